"""A DnCNN for measured data, whose result follows any gain and offset: f(a x + b) = a f(x) + b.

The first convolutions sum to zero, which removes the offset. Their output is divided by the local
contrast, and the predicted noise is multiplied by it again, which removes the gain. That also
bounds the features beside a very bright object, so it cannot ring. Last, the noise is made to
sum to zero locally, so the result keeps the light of every region.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from denoisecli.networks.base import (
    Network,
    Region,
    pad_edges,
    pad_to_multiple,
    region_around,
    within,
)
from denoisecli.networks.config import PhotonConfig
from denoisecli.networks.dncnn import residual_stages
from denoisecli.networks.flux import FLUX_CELL, FLUX_REACH, stray_flux
from denoisecli.networks.gate import Gating, Route
from denoisecli.networks.layers import Conv, FirstConv
from denoisecli.networks.pyramid import Pyramid

NEIGHBOUR_STEPS = (-1, 1, -2, 2)
"""The order in which the neighbours of a frame follow it."""
_LINEAR_RANGE = 4
"""Detail up to about this many times the typical contrast around it is not compressed."""
_POOLED = 4
"""How many 2 x 2 cells lie along the side of one cell of the map of typical contrast."""
_BLURS = (2, 4, 8)
"""The sides of the squares that are averaged for each of the plain blurs."""
_MISMATCH = 0.25
"""The ratio of coarse to fine change at which a neighbour is half trusted."""
_CONTRAST_REACH = 24
_ROUNDING = 3e-6
_TINY = 1e-30


class ZeroSumConv(FirstConv):
    """Folds 2 x 2 pixels into channels and convolves them with kernels that ignore an offset."""

    def __init__(self, outputs: int, gain: float) -> None:
        super().__init__(4, outputs, gain=gain, bias=False)

    def forward(self, image: Tensor) -> Tensor:
        folded = functional.pixel_unshuffle(pad_edges(image, 2, 2, 2, 2), 2)
        kernels = self.weight - self.weight.mean(dim=(1, 2, 3), keepdim=True)
        return functional.conv2d(folded.contiguous(memory_format=torch.channels_last), kernels)


class PhotonDnCNN(Network):
    """Takes one frame, or that frame followed by its neighbours.

    A neighbour that is missing is given as a copy of the frame itself.
    """

    config: PhotonConfig

    def __init__(self, config: PhotonConfig) -> None:
        super().__init__()
        self.config = config
        widths = config.widths
        self.pyramid = Pyramid(config, ZeroSumConv(widths[0], gain=6))
        self.coarse_heads = nn.ModuleList(ZeroSumConv(width, gain=3) for width in widths[1:])
        self.neighbour_head = FirstConv(8 * config.neighbours, widths[0], gain=1, bias=False)
        self.stages = residual_stages(config)
        self.gates = Conv(widths[-1], len(_BLURS), 1, gain=0.0)
        self.stride = max(FLUX_CELL, self.pyramid.stride)
        self._depths = [2 * count for count in config.blocks]

    def margin(self, route: Route | None = None) -> int:
        return FLUX_CELL + 2 * _BLURS[-1] + self.pyramid.margin(self._depths) + _CONTRAST_REACH

    def find_noise(
        self, noisy: Tensor, condition: Tensor | None, route: Route | Gating | None, wanted: Region
    ) -> Tensor:
        frames = pad_to_multiple(noisy, self.pyramid.stride)
        with torch.autocast(noisy.device.type, enabled=False):
            inputs, unit = self._embed(frames)

        choices = []

        def stage(index: int, features: Tensor) -> Tensor:
            if 0 < index < len(inputs):
                features = features + inputs[index]
            staged: Tensor = self.stages[index](features)
            if index == len(inputs) - 1:
                choices.append(self.gates(staged).float())
            return staged

        rows, columns = region_around(wanted, FLUX_CELL, FLUX_REACH // FLUX_CELL, noisy.shape[2:])
        unit = _enlarged(unit, 2)[..., rows, columns]
        noise = self.pyramid(lambda: inputs[0], stage, self._depths, (rows, columns)) * unit
        # Each blur's share, against that of no blur. All of them start out small.
        shares = functional.pad(choices[0] - 4, (0, 0, 0, 0, 0, 1)).softmax(dim=1)[:, :-1]
        shares = _smoothly_enlarged(shares.contiguous(), self.pyramid.stride)[..., rows, columns]
        noise = noise + _blurred_away(frames[:, :1, rows, columns] - noise, shares, 3 * unit)
        noise = noise - stray_flux(noise, unit)
        return noise[..., *within(wanted, (rows, columns))]

    def _embed(self, frames: Tensor) -> tuple[list[Tensor], Tensor]:
        """Features for each scale on the way down, and the unit of the finest ones."""
        image = frames[:, :1]
        energy = _detail_energy(image)
        floor = (_LINEAR_RANGE * _typical(energy)).square() + _TINY
        unit = (energy + floor).sqrt()
        inputs = [self.pyramid.head(image) / unit]
        if frames.shape[1] > 1:
            change = frames[:, 1:] - image
            weights = _agreement(change) * (_cell_energy(change) + unit.square()).rsqrt()
            change = change * _enlarged(weights, 2)
            change = functional.pixel_unshuffle(change, 2)
            inputs[0] += self.neighbour_head(change.contiguous(memory_format=torch.channels_last))
        for head in self.coarse_heads:
            # Averaging four pixels halves their noise, so the sum is halved and not quartered.
            image, floor = 2 * functional.avg_pool2d(image, 2), functional.avg_pool2d(floor, 2)
            inputs.append(head(image) * (_detail_energy(image) + floor).rsqrt())
        return [self.pyramid.working(features) for features in inputs], unit


def _local_mean(values: Tensor) -> Tensor:
    """Over 3 x 3, as two sums of shifted copies: torch's own pooling is several times slower."""
    padded = functional.pad(values, (1, 1, 1, 1), mode="replicate")
    if torch.compiler.is_exporting():
        # An export takes time for every operation that it traces.
        return functional.avg_pool2d(padded, 3, stride=1)
    rows = (padded[..., :-2, :] + padded[..., 1:-1, :]).add_(padded[..., 2:, :])
    return (rows[..., :-2] + rows[..., 1:-1]).add_(rows[..., 2:]).div_(9)


def _cell_energy(values: Tensor) -> Tensor:
    """For each 2 x 2 cell, the mean square over the 6 x 6 pixels that a first convolution sees."""
    return _local_mean(functional.avg_pool2d(values.square(), 2))


def _detail_energy(image: Tensor) -> Tensor:
    """Never below float32's rounding, which is all that a kernel finds in a flat region."""
    return _cell_energy((image - _local_mean(image)).abs() + _ROUNDING * image.abs())


def _agreement(change: Tensor) -> Tensor:
    """Near 1 where the change from a frame to its neighbour is fine-grained, as noise is, and near
    0 where it is coarse, because something moved or flashed."""
    cells = functional.avg_pool2d(change, 2)
    smooth = _local_mean(cells)
    coarse = _local_mean(smooth.square())
    fine = _MISMATCH * _local_mean(_detail_energy(change))
    nearby = (fine / (fine + coarse + _TINY)).square()
    # With few photons, motion shows only in larger blocks, and over a wider area.
    blocks = functional.avg_pool2d(cells, _POOLED, ceil_mode=True)
    coarse = _local_mean((blocks - _local_mean(blocks)).square())
    detail = (cells - smooth).square()
    fine = _MISMATCH * _local_mean(functional.avg_pool2d(detail, _POOLED, ceil_mode=True))
    widely = _enlarged(1 / (1 + (coarse / (fine + _TINY)) ** 4), _POOLED)
    return nearby * widely[..., : nearby.shape[2], : nearby.shape[3]]


def _blurred_away(image: Tensor, shares: Tensor, limit: Tensor) -> Tensor:
    """What a mix of plain blurs takes from the image.

    Where photons are scarce, this evens out what is left of each one. The limit keeps a bright
    object's blur out of its surroundings.
    """
    total = torch.zeros_like(image)
    for side, share in zip(_BLURS, shares.split(1, dim=1), strict=True):
        means = _local_mean(functional.avg_pool2d(image, side, ceil_mode=True))
        blurred = _smoothly_enlarged(means, side)[..., : image.shape[2], : image.shape[3]]
        total = total.addcmul(share, (image - blurred).clamp(-limit, limit))
    return total


def _typical(energy: Tensor) -> Tensor:
    """The contrast around each cell, as a mean of fourth roots, which one spot hardly moves."""
    roots = functional.avg_pool2d((energy + _TINY) ** 0.125, _POOLED, ceil_mode=True)
    roots = _smoothly_enlarged(_local_mean(roots), _POOLED)
    return roots[..., : energy.shape[2], : energy.shape[3]].square().square()


def _enlarged(values: Tensor, factor: int) -> Tensor:
    return functional.interpolate(values, scale_factor=factor)


def _smoothly_enlarged(values: Tensor, factor: int) -> Tensor:
    return functional.interpolate(values, scale_factor=factor, mode="bilinear")
