"""Finds banding: offsets that whole rows or columns share.

Under texture, a stripe shows only in the mean of hundreds of pixels along it. The pyramid has no
view that is so long and so thin, so this small network runs first, on means along each line.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from denoisecli.networks.base import pad_to_multiple
from denoisecli.networks.layers import in_working_precision

CELL = 64
"""Each line is averaged in runs of this many pixels."""
_CELLS_AROUND = 2
REACH = CELL * _CELLS_AROUND
"""How far it looks along a line, beyond a cell. It looks less far across the lines."""
_BANDS = 4
_FREQUENCIES = 16
_FILTERS = 8
_WIDTH = 32
_GROUP = 8
"""This many neighbouring lines share their gains."""
_STEP_GAIN = 64


def _across(inputs: int, outputs: int, taps: int, step: int = 1, bias: bool = True) -> nn.Conv2d:
    """A convolution over neighbouring lines."""
    padding = 0, step * (taps // 2)
    return nn.Conv2d(inputs, outputs, (1, taps), padding=padding, dilation=(1, step), bias=bias)


def _weighting(inputs: int) -> nn.Sequential:
    """From facts about each line to a weight between 0 and 1."""
    return nn.Sequential(
        _across(inputs, 8, 3), nn.ReLU(inplace=True), _across(8, 1, 3, step=2), nn.Sigmoid()
    )


class StripeFinder(nn.Module):
    """Averages the steps between lines over nearby cells, trusting flat cells most.

    A bank of filters turns those steps into offsets. The filters' gains depend on how well the
    cells agree, and on the steps' spectrum: banding has a broad one, and blinds or lines of text
    have peaks. Rows and columns share all the weights.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.bands = _across(channels, _BANDS, 5, bias=False)
        self.trust = _weighting(_BANDS)
        self.kept = _weighting(2 * _BANDS)
        self.spectrum = _across(channels, _FREQUENCIES, 19, bias=False)
        self.gains = nn.Sequential(
            _across(_FREQUENCIES + 2 * _BANDS + 3, _WIDTH, 3),
            nn.ReLU(inplace=True),
            _across(_WIDTH, _WIDTH, 3, step=2),
            nn.ReLU(inplace=True),
            _across(_WIDTH, _WIDTH, 3, step=5),
            nn.ReLU(inplace=True),
            _across(_WIDTH, _FILTERS, 1),
            nn.ReLU(inplace=True),
        )
        self.filters = _across(channels, _FILTERS, 15, bias=False)
        self.output = _across(_FILTERS, channels, 1, bias=False)
        nn.init.zeros_(self.output.weight)
        nn.init.constant_(self.gains[-2].get_parameter("bias"), 0.5)
        if not self.spectrum.weight.is_meta:
            self.spectrum.weight.detach().mul_(0.1).add_(_band_passes(*self.spectrum.weight.shape))

    @property
    def is_new(self) -> bool:
        return not self.output.weight.any()

    def forward(self, pixels: Tensor) -> Tensor:
        """The stripes in N x C x H x W pixels."""
        _, channels, height, width = pixels.shape
        # With the colours last, a run along a row is one short vector, which a matrix can average
        # or fill several times faster than pooling or interpolation can.
        fill = torch.eye(channels, device=pixels.device).repeat(1, CELL)
        with torch.autocast(pixels.device.type, enabled=False):
            padded = pad_to_multiple(pixels, CELL).permute(0, 2, 3, 1)
            along_rows = padded.unflatten(2, (-1, CELL)).flatten(3) @ (fill.T / CELL)
            along_columns = padded.unflatten(1, (-1, CELL)).mean(dim=2)
            rows = self.offsets(along_rows.transpose(1, 2)).transpose(1, 2).contiguous()
            stripes = (rows @ fill).flatten(2).unflatten(1, (-1, CELL))
            stripes += self.offsets(along_columns).flatten(2)[:, :, None]
        whole_cells = stripes.view(padded.shape).permute(0, 3, 1, 2)
        return whole_cells.narrow(2, 0, height).narrow(3, 0, width)

    def offsets(self, means: Tensor) -> Tensor:
        """The offset of each line in each cell, from their means: N x cells x lines x C."""
        means = means.contiguous().permute(0, 3, 1, 2)
        steps = functional.pad(_STEP_GAIN * (means[..., 1:] - means[..., :-1]), (1, 0))
        steps = in_working_precision(steps, self.bands)
        brightness = means.mean(dim=1, keepdim=True).to(steps)
        bands = self.bands(steps)
        trust = self.trust(_logged(bands.abs())) + 1e-3
        total = _sum_nearby(trust)
        shared = _sum_nearby(trust * steps) / total
        agreed = self.bands(shared)
        agreement = torch.cat([agreed, bands - agreed], dim=1).abs()

        sizes = self.spectrum(shared).abs(), agreement, total, brightness
        around = _sum_nearby(trust * brightness) / total
        groups = [functional.avg_pool2d(each, (1, _GROUP)) for each in (*sizes, around)]
        gains = self.gains(_logged(torch.cat(groups, dim=1).abs()))
        filtered = self.filters(shared * self.kept(_logged(agreement)))
        gains = functional.interpolate(gains, scale_factor=(1, _GROUP))
        found: Tensor = self.output(filtered * gains)
        return found.permute(0, 2, 3, 1).float() / _STEP_GAIN


def _band_passes(count: int, channels: int, _: int, taps: int) -> Tensor:
    """Windowed cosines at evenly spaced frequencies. The last three are left for colour."""
    frequencies = torch.linspace(0.17, 3.07, count - 3)[:, None]
    waves = (frequencies * (torch.arange(taps) - taps // 2)).cos() / (frequencies + 0.3)
    window = 0.12 * torch.hann_window(taps + 2, periodic=False)[1:-1]
    return functional.pad(waves * window, (0, 0, 0, 3))[:, None, None].expand(-1, channels, 1, -1)


def _sum_nearby(values: Tensor) -> Tensor:
    """Over each cell and those around it along the line."""
    cells = torch.arange(values.shape[2], device=values.device)
    nearby = ((cells - cells[:, None]).abs() <= _CELLS_AROUND).to(values)
    lines = values.permute(0, 2, 3, 1)
    return (nearby @ lines.flatten(2)).view(lines.shape).permute(0, 3, 1, 2)


def _logged(sizes: Tensor) -> Tensor:
    return sizes.add(0.02).log()
