"""The U of scales that the compact DnCNN and the DRDN both hang their blocks on."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from denoisecli.networks.base import Region, cells_around, pad_to_multiple, shifted
from denoisecli.networks.config import DRDNConfig, PhotonConfig, PyramidConfig
from denoisecli.networks.layers import Conv, FirstConv, in_working_precision


def stage_scales(scales: int) -> list[int]:
    """The scale of each stage along the U: 0, 1, 2, 1, 0 for three scales."""
    return [*range(scales), *reversed(range(scales - 1))]


def picture_head(config: PyramidConfig | DRDNConfig, extra: int, gain: float) -> FirstConv:
    """A first convolution for the folded picture, followed by `extra` channels of other facts."""
    folded = config.channels * config.fold**2
    head = FirstConv(folded + extra, config.widths[0])
    if not head.weight.is_meta:
        # Brightness dwarfs noise, and would drown it in every feature at the start.
        taps = head.weight.detach()[:, :folded].view(config.widths[0], config.channels, -1)
        taps -= 0.95 * taps.mean(dim=2, keepdim=True)
        taps *= gain
    return head


class Pyramid(nn.Module):
    """The first and last convolutions, and the steps between scales, with their skips."""

    def __init__(self, config: PyramidConfig | PhotonConfig | DRDNConfig, head: FirstConv) -> None:
        super().__init__()
        channels, fold, widths = config.channels, config.fold, config.widths
        self.fold = fold
        self.stride: int = fold * 2 ** (len(widths) - 1)
        self.head = head
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2) for a, b in pairwise(widths))
        self.up = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, stride=2) for a, b in pairwise(widths))
        self.tail = Conv(widths[0], channels * fold**2, gain=0.0)
        scaled = pairwise(widths if config.scaled_skips else ())
        self.skip_scales = nn.ModuleList(Conv(b, a, 1, gain=0.3) for a, b in scaled)

    def margin(self, depths: Sequence[int]) -> int:
        """The reach beyond a stride-aligned region, given the 3x3 convolutions in each stage."""
        bottom = len(self.down)
        cells = self._rising_reaches(depths)[-1] + depths[bottom]
        for depth in reversed(depths[:bottom]):
            cells = 2 * cells + depth
        return self.fold * (cells + 1)

    def _rising_reaches(self, depths: Sequence[int]) -> list[int]:
        """How many cells around a region each scale must have right as it leaves, finest first."""
        reaches = [1]
        for depth in reversed(depths[len(self.down) + 1 :]):
            reaches.append(math.ceil((reaches[-1] + depth) / 2))
        return reaches

    def embed(self, noisy: Tensor, sigma: Tensor | None = None) -> Tensor:
        """The first features of a picture with white at 1."""
        features = pad_to_multiple(noisy, self.stride).mul(255 / 64).sub_(2)
        if sigma is None and self.head.padding_mode == "zeros":
            return self.working(self.head.folding(features, self.fold))
        features = functional.pixel_unshuffle(features, self.fold)
        if sigma is not None:
            level = (4 * sigma).to(features).view(-1, 1, 1, 1)
            features = torch.cat([features, level.expand_as(features[:, :1])], dim=1)
        return self.working(self.head(features.contiguous(memory_format=torch.channels_last)))

    def working(self, features: Tensor) -> Tensor:
        return in_working_precision(features, self.tail)

    def forward(
        self,
        first_features: Callable[[], Tensor],
        stage: Callable[[int, Tensor], Tensor],
        depths: Sequence[int],
        wanted: Region,
    ) -> Tensor:
        """The noise in the `wanted` pixels. `stage` runs the blocks of each step along the U.

        The first features are made here, so that no caller keeps them in memory after their use.
        """
        features, skips = first_features(), []
        for index, down in enumerate(self.down):
            skips.append(stage(index, features))
            features = down(skips[-1])
        features = stage(len(self.down), features)

        # On the way up, each stage needs less of the margin around what is wanted.
        reaches, top, left = self._rising_reaches(depths), 0, 0
        for index, scale in enumerate(reversed(range(len(self.up))), start=len(self.down) + 1):
            cell, reach = self.fold * 2 ** (scale + 1), reaches[scale + 1]
            rows, columns = (cells_around(span, cell, reach) for span in wanted)
            features = features[..., shifted(rows, -top), shifted(columns, -left)]
            features = features.contiguous(memory_format=torch.channels_last)
            top, left = 2 * rows.start, 2 * columns.start
            finer = slice(top, 2 * rows.stop), slice(left, 2 * columns.stop)
            features = self._joined(scale, features, skips.pop()[..., *finer])
            features = stage(index, features)

        noise = self._unfolded_noise(features)
        rows, columns = shifted(wanted[0], -self.fold * top), shifted(wanted[1], -self.fold * left)
        return noise[..., rows, columns].float()

    def _unfolded_noise(self, features: Tensor) -> Tensor:
        """The last convolution and a pixel shuffle.

        With the kernels sorted by pixel and not by colour, the shuffle moves whole runs of values.
        """
        weight, bias = (
            0.125 * values.unflatten(0, (-1, self.fold**2)).transpose(0, 1).flatten(0, 1)
            for values in self.tail.parameters()
        )
        cells = functional.conv2d(features, weight, bias, padding=1).permute(0, 2, 3, 1)
        rows = cells.unflatten(3, (self.fold, -1)).transpose(2, 3).flatten(1, 2)
        return rows.unflatten(3, (self.fold, -1)).flatten(2, 3).permute(0, 3, 1, 2)

    def _joined(self, scale: int, coarse: Tensor, skip: Tensor) -> Tensor:
        raised: Tensor = self.up[scale](coarse)
        if not self.skip_scales:
            return raised.add_(skip)
        kept = self.skip_scales[scale](coarse).sigmoid_()
        return raised.addcmul_(skip, functional.interpolate(kept, scale_factor=2))
