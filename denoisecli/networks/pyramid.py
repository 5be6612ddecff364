"""The U of scales that the compact DnCNN and the DRDN both hang their blocks on."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from denoisecli.networks.base import pad_to_multiple
from denoisecli.networks.layers import Conv


def stage_scales(scales: int) -> list[int]:
    """The scale of each stage along the U: 0, 1, 2, 1, 0 for three scales."""
    return [*range(scales), *reversed(range(scales - 1))]


class Pyramid(nn.Module):
    """The first and last convolutions, and the steps between scales, with additive skips."""

    def __init__(self, channels: int, fold: int, widths: Sequence[int], conditioned: bool) -> None:
        super().__init__()
        self.fold = fold
        self.stride: int = fold * 2 ** (len(widths) - 1)
        self.head = Conv(channels * fold**2 + conditioned, widths[0])
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2) for a, b in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, stride=2) for a, b in pairwise(widths))
        self.tail = Conv(widths[0], channels * fold**2, gain=0.0)

    def margin(self, stage_depths: Sequence[int]) -> int:
        """The reach beyond a stride-aligned region, given the 3x3 convolutions in each stage."""
        bottom = len(self.down)
        cells = 1
        for depth in reversed(stage_depths[bottom + 1 :]):
            cells = math.ceil((cells + depth) / 2)
        cells += stage_depths[bottom]
        for depth in reversed(stage_depths[:bottom]):
            cells = 2 * cells + depth
        return self.fold * (cells + 1)

    def forward(
        self, noisy: Tensor, stage: Callable[[int, Tensor], Tensor], sigma: Tensor | None = None
    ) -> Tensor:
        height, width = noisy.shape[-2:]
        # Centred like this, 8-bit levels are multiples of 1/64, which bfloat16 holds exactly.
        centred = pad_to_multiple(noisy, self.stride).mul(255 / 64).sub_(2).to(self.head.weight)
        features = functional.pixel_unshuffle(centred, self.fold)
        if sigma is not None:
            level = (4 * sigma).to(features).view(-1, 1, 1, 1)
            features = torch.cat([features, level.expand_as(features[:, :1])], dim=1)
        features = self.head(features.contiguous(memory_format=torch.channels_last))

        skips = []
        for index, down in enumerate(self.down):
            skips.append(stage(index, features))
            features = down(skips[-1])
        features = stage(len(self.down), features)
        for index, up in enumerate(reversed(self.up), start=len(self.down) + 1):
            features = stage(index, up(features).add_(skips.pop()))

        noise = functional.pixel_shuffle(self.tail(features), self.fold)
        return noise[..., :height, :width].float().mul_(0.125)
