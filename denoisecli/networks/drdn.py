"""The dynamic residual dense network."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn

from denoisecli.networks.base import Network
from denoisecli.networks.config import DRDNConfig
from denoisecli.networks.gate import Gates, Gating, Route
from denoisecli.networks.layers import Conv, Fusion
from denoisecli.networks.pyramid import Pyramid, stage_scales


class DenseBlock(nn.Module):
    """Densely connected convolutions, local fusion and a local residual (equations 5 to 7)."""

    def __init__(self, width: int, growth: int, convs: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(Conv(width + index * growth, growth) for index in range(convs))
        self.fusion = Fusion(width + convs * growth, width, gain=0.1)

    def forward(self, features: Tensor) -> Tensor:
        dense, newest = features, None
        for conv in self.convs:
            dense = dense if newest is None else torch.cat([dense, newest], dim=1)
            newest = torch.relu_(conv(dense))
        assert newest is not None
        return self.fusion.over([dense, newest]).add_(features)


class GlobalFusion(nn.Module):
    """Joins the outputs of a stage's blocks, and adds the stage's input (equations 3 and 4)."""

    def __init__(self, width: int, blocks: int, outer_conv: bool) -> None:
        super().__init__()
        self.pointwise = Fusion(width * blocks, width, gain=0.5)
        self.conv = Conv(width, width, gain=0.1) if outer_conv else None

    def forward(self, entry: Tensor, outputs: list[Tensor]) -> Tensor:
        fused = self.pointwise.over(outputs)
        return (fused if self.conv is None else self.conv(fused)).add_(entry)


class DRDN(Network):
    """One stage of gated dense blocks for each step along the pyramid."""

    config: DRDNConfig

    def __init__(self, config: DRDNConfig) -> None:
        super().__init__()
        self.config = config
        scales = stage_scales(len(config.widths))
        stages = list(zip(config.blocks, scales, strict=True))
        widths, outer = config.widths, config.outer_convs

        self.pyramid = Pyramid(config.channels, config.fold, widths, conditioned=False)
        self.entries = nn.ModuleList(
            Conv(widths[scale], widths[scale]) if outer else nn.Identity() for scale in scales
        )
        self.blocks = nn.ModuleList(
            DenseBlock(widths[scale], growth, config.block_convs)
            for (count, scale), growth in zip(stages, config.growths, strict=True)
            for _ in range(count)
        )
        self.fusions = nn.ModuleList(
            GlobalFusion(widths[scale], count, outer) for count, scale in stages
        )
        gate_widths = [widths[scale] for count, scale in stages for _ in range(count)]
        self.gates = Gates(gate_widths, config.energy_gates) if config.gated else None

        self.gate_count = len(self.blocks) if config.gated else 0
        self.first_blocks = [0, *accumulate(config.blocks)]
        self.stride = self.pyramid.stride

    def margin(self, route: Sequence[bool] | None = None) -> int:
        runs = route or [True] * len(self.blocks)
        counts = [sum(runs[first:end]) for first, end in pairwise(self.first_blocks)]
        outer = 2 * self.config.outer_convs
        return self.pyramid.margin([count * self.config.block_convs + outer for count in counts])

    def find_noise(self, noisy: Tensor, sigma: Tensor | None, route: Route) -> Tensor:
        noise: Tensor = self.pyramid(noisy, lambda index, x: self._stage(index, x, route))
        return noise

    def _stage(self, stage: int, entry: Tensor, route: Route) -> Tensor:
        features = self.entries[stage](entry)
        outputs = []
        for block in range(self.first_blocks[stage], self.first_blocks[stage + 1]):
            features = self._block(block, features, route)
            outputs.append(features)
        fused: Tensor = self.fusions[stage](entry, outputs)
        return fused

    def _block(self, index: int, features: Tensor, route: Route) -> Tensor:
        """Equation 10. Only a gate's gradient is a reason to compute a block that it skips."""
        block = self.blocks[index]
        if not isinstance(route, Gating):
            return block(features) if route is None or route[index] else features
        if self.gates is None:
            return block(features)
        runs = self.gates(index, features, route)
        if not runs.requires_grad and runs.min() == runs.max():
            return block(features) if runs[0] else features
        return torch.lerp(features, block(features), runs.to(features).view(-1, 1, 1, 1))
