"""The dynamic residual dense network."""

import math
from functools import partial
from itertools import accumulate, pairwise
from typing import cast

import torch
from torch import Tensor, nn

from denoisecli.networks import stripes
from denoisecli.networks.base import Network, Region, region_around, within
from denoisecli.networks.config import DRDNConfig
from denoisecli.networks.gate import Gates, Gating, Route
from denoisecli.networks.layers import Conv
from denoisecli.networks.pyramid import Pyramid, picture_head, stage_scales


class DenseBlock(nn.Module):
    """Densely connected convolutions, local fusion and a local residual (equations 5 to 7)."""

    def __init__(self, width: int, growth: int, convs: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(Conv(width + index * growth, growth) for index in range(convs))
        self.fusion = Conv(width + convs * growth, width, 1, gain=0.1)

    def forward(self, features: Tensor) -> Tensor:
        dense = [features]
        for conv in self.convs:
            dense.append(cast(Conv, conv).fused_forward(dense, relu=True))
        return self.fusion.fused_forward(dense, plus=features)


class GlobalFusion(nn.Module):
    """Joins the outputs of a stage's blocks, and adds the stage's input (equations 3 and 4)."""

    def __init__(self, width: int, blocks: int, outer_conv: bool) -> None:
        super().__init__()
        self.pointwise = Conv(width * blocks, width, 1, gain=0.5)
        self.conv = Conv(width, width, gain=0.1) if outer_conv else None

    def forward(self, entry: Tensor, outputs: list[Tensor]) -> Tensor:
        if self.conv is None:
            return self.pointwise.fused_forward(outputs, plus=entry)
        return self.conv.fused_forward([self.pointwise.fused_forward(outputs)], plus=entry)


class DRDN(Network):
    """One stage of gated dense blocks for each step along the pyramid."""

    config: DRDNConfig

    def __init__(self, config: DRDNConfig) -> None:
        super().__init__()
        self.config = config
        scales = stage_scales(len(config.widths))
        stages = list(zip(config.blocks, scales, strict=True))
        widths, outer = config.widths, config.outer_convs

        sites = 2 * config.fold**2 if config.mosaic else 0
        self.pyramid = Pyramid(config, picture_head(config, sites, gain=3))
        if config.mosaic:  # On a logarithmic curve, zero is no likelier than any other level.
            self.pyramid.head.padding_mode = "replicate"
        self.boosts = nn.ParameterList(
            torch.zeros(2, widths[scale]) for scale in scales if config.boost
        )
        self.entries = nn.ModuleList(
            Conv(widths[scale], widths[scale]) if outer else nn.Identity() for scale in scales
        )
        self.blocks = nn.ModuleList(
            DenseBlock(widths[scale], growth, config.block_convs)
            for (count, scale), growth in zip(stages, config.growths, strict=True)
            for _ in range(count)
        )
        self.fusions = nn.ModuleList(
            GlobalFusion(widths[scale], count, outer)
            for count, scale in stages
            if config.global_fusion
        )
        block_scales = [scale for count, scale in stages for _ in range(count)]
        ends = 0 if config.gated_ends else 1
        self.gated_blocks = range(ends, len(self.blocks) - ends) if config.gated else ()
        gate_widths = [widths[block_scales[block]] for block in self.gated_blocks]
        self.gates = Gates(gate_widths, config.energy_gates) if config.gated else None
        self.stripes = stripes.StripeFinder(config.channels) if config.stripes else None

        costs = [
            sum(weight.numel() for weight in block.parameters()) / 4**scale
            for block, scale in zip(self.blocks, block_scales, strict=True)
        ]
        self.block_costs = tuple(cost / sum(costs) for cost in costs)
        self.gate_count = len(self.blocks) if config.gated else 0
        self.first_blocks = [0, *accumulate(config.blocks)]
        self.stride = math.lcm(self.pyramid.stride, stripes.CELL if config.stripes else 1)

    def margin(self, route: Route | None = None) -> int:
        margin = self.pyramid.margin(self._depths(route))
        if self.stripes is None:
            return margin
        return stripes.CELL * math.ceil(margin / stripes.CELL) + stripes.REACH

    def find_noise(
        self, noisy: Tensor, condition: Tensor | None, route: Route | Gating | None, wanted: Region
    ) -> Tensor:
        depths = self._depths(None if isinstance(route, Gating) else route)
        stage = partial(self._stage, route=route, boost=condition if self.boosts else None)
        if self.stripes is None:
            return self.pyramid(lambda: self.pyramid.embed(noisy), stage, depths, wanted)
        # The pyramid reads only its own, smaller margin.
        cell = self.pyramid.stride
        reach = math.ceil(self.pyramid.margin(depths) / cell)
        read = region_around(wanted, cell, reach, noisy.shape[2:])
        found = self.stripes(noisy)

        def embed() -> Tensor:
            return self.pyramid.embed(noisy[..., *read] - found[..., *read])

        return self.pyramid(embed, stage, depths, within(wanted, read)) + found[..., *wanted]

    def _depths(self, route: Route | None) -> list[int]:
        runs = route or [True] * len(self.blocks)
        counts = [sum(runs[first:end]) for first, end in pairwise(self.first_blocks)]
        return [count * self.config.block_convs + 2 * self.config.outer_convs for count in counts]

    def _stage(
        self, stage: int, entry: Tensor, route: Route | Gating | None, boost: Tensor | None
    ) -> Tensor:
        if boost is not None:
            # A gain and an offset for each feature, in proportion to the boost.
            gain, offset = (boost.view(-1, 1) * self.boosts[stage][:, None])[..., None, None]
            entry = torch.addcmul(offset.to(entry), entry, (1 + gain).to(entry))
        features = self.entries[stage](entry)
        outputs = []
        for block in range(self.first_blocks[stage], self.first_blocks[stage + 1]):
            features = self._block(block, features, route)
            outputs += [features] if self.fusions else []
        return self.fusions[stage](entry, outputs) if self.fusions else features

    def _block(self, index: int, features: Tensor, route: Route | Gating | None) -> Tensor:
        """Equation 10. Only a gate's gradient is a reason to compute a block that it skips."""
        block = self.blocks[index]
        if not isinstance(route, Gating):
            return block(features) if route is None or route[index] else features
        if self.gates is None:
            return block(features)
        if index not in self.gated_blocks:
            route.pass_ungated(features)
            return block(features)
        runs = self.gates(self.gated_blocks.index(index), features, route)
        if runs.requires_grad:
            return torch.lerp(features, block(features), runs.to(features).view(-1, 1, 1, 1))
        parts, chosen = list(features.split(1)), runs.nonzero().flatten().tolist()
        if len(chosen) in (0, len(runs)):
            return block(features) if chosen else features
        changed = block(torch.cat([parts[sample] for sample in chosen]))
        for sample, part in zip(chosen, changed.split(1), strict=True):
            parts[sample] = part
        return torch.cat(parts)
