"""What every network has in common."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from denoisecli.networks.config import Config
from denoisecli.networks.gate import Gating, Route
from denoisecli.networks.layers import FirstConv

Region = tuple[slice, slice]
"""Rows and columns."""


class Network(nn.Module):
    """Maps a batch of noisy images, white at 1, to the noise that it finds in them.

    The caller subtracts the noise, and so can keep the image itself in full precision.
    """

    config: Config
    stride: int = 1
    """Shifting the input by a multiple of this shifts the output alike."""
    gate_count: int = 0
    """How many blocks a route has, if any can be skipped."""
    gated_blocks: Sequence[int] = ()
    """Those of them that have a gate. The others always run."""
    block_costs: tuple[float, ...] = ()
    """Each block's share of the blocks' multiply-adds."""

    def arranged(self) -> Self:
        """Put the kernels in the memory layout that convolutions run fastest in."""
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self

    def in_precision(self, dtype: torch.dtype) -> Self:
        """Cast the convolutions, which do the work. The first ones and the gates stay float32."""
        for module in self.modules():
            is_conv = isinstance(module, nn.Conv2d | nn.ConvTranspose2d)
            if is_conv and not isinstance(module, FirstConv):
                module.to(dtype)
        return self

    def forward(
        self,
        noisy: Tensor,
        condition: Tensor | None = None,
        route: Route | Gating | None = None,
        wanted: Region | None = None,
    ) -> Tensor:
        """Grey weights take each colour alone; colour weights see grey in all three channels.

        Args:
            noisy: N x C x H x W, followed by any further channels that the network takes.
            condition: For each image, the sigma or the boost in strength, if the network takes one.
            route: The blocks to run, or a `Gating` to let the gates choose. None runs them all.
            wanted: The part of the result to compute and return, if not all of it.
        """
        wanted = wanted or (slice(0, noisy.shape[2]), slice(0, noisy.shape[3]))
        channels = noisy.shape[1], self.config.channels
        if channels == (1, 3):
            noise = self.find_noise(noisy.expand(-1, 3, -1, -1), condition, route, wanted)
            return noise.mean(1, keepdim=True)
        if channels == (3, 1):
            planes = noisy.reshape(-1, 1, *noisy.shape[2:])
            condition = None if condition is None else condition.repeat_interleave(3)
            noise = self.find_noise(planes, condition, route, wanted)
            return noise.reshape(-1, 3, *noise.shape[2:])
        return self.find_noise(noisy, condition, route, wanted)

    def margin(self, route: Route | None = None) -> int:
        """How far around a stride-aligned region the input can affect that region's output."""
        raise NotImplementedError

    def find_noise(
        self, noisy: Tensor, condition: Tensor | None, route: Route | Gating | None, wanted: Region
    ) -> Tensor:
        raise NotImplementedError


def pad_to_multiple(images: Tensor, multiple: int) -> Tensor:
    """Extend the bottom and right edges."""
    # As whole multiples, and not remainders, the padded sides stay simple for an export to trace.
    below, beside = (multiple * _cells_in(side, multiple) - side for side in images.shape[-2:])
    if torch.compiler.is_exporting() or below or beside:
        return pad_edges(images, 0, beside, 0, below)
    return images


def pad_edges(images: Tensor, left: int, right: int, top: int, bottom: int) -> Tensor:
    """By reflection, so that the noise stays noise. Too small an image repeats its edges."""
    height, width = images.shape[-2:]
    if not torch.compiler.is_exporting():
        fits = max(top, bottom) < height and max(left, right) < width
        return functional.pad(
            images, (left, right, top, bottom), "reflect" if fits else "replicate"
        )
    # An exported graph cannot branch on the size, so it looks up each row and column instead.
    rows, columns = torch.arange(-top, height + bottom), torch.arange(-left, width + right)
    down, across = _reflected(rows, height), _reflected(columns, width)
    reflects = torch.minimum(down.min(), across.min()) >= 0
    down = torch.where(reflects, down, rows.clamp(0, height - 1))
    across = torch.where(reflects, across, columns.clamp(0, width - 1))
    return images.index_select(2, down).index_select(3, across)


def _reflected(places: Tensor, length: int) -> Tensor:
    """Negative where one reflection does not lead back into the image."""
    return (length - 1) - (places.abs() - (length - 1)).abs()


def cells_around(pixels: slice, cell: int, reach: int) -> slice:
    """The cells of `cell` pixels that a span of pixels touches, and `reach` more on each side."""
    return slice(max(pixels.start // cell - reach, 0), _cells_in(pixels.stop, cell) + reach)


def _cells_in(length: int, cell: int) -> int:
    return (length + cell - 1) // cell


def region_around(region: Region, cell: int, reach: int, size: Sequence[int]) -> Region:
    """The pixels of the cells around a region, as far as an image of `size` goes."""
    spans = (cells_around(span, cell, reach) for span in region)
    rows, columns = (
        slice(cell * cells.start, min(cell * cells.stop, length))
        for cells, length in zip(spans, size, strict=True)
    )
    return rows, columns


def within(inner: Region, outer: Region) -> Region:
    """Where `inner` lies in a crop to `outer`."""
    return shifted(inner[0], -outer[0].start), shifted(inner[1], -outer[1].start)


def shifted(span: slice, step: int) -> slice:
    return slice(span.start + step, span.stop + step)
