"""From the noise that a network found in a tile to the pixels of the result."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from denoisecli.inference.predict import Prediction, to_tensor
from denoisecli.inference.prepare import Prepared
from denoisecli.networks.base import Region, within
from denoisecli.networks.flux import FLUX_CELL, stray_flux

_Z_ORDER = torch.arange(FLUX_CELL**2).view([2] * 10).permute(0, 5, 1, 6, 2, 7, 3, 8, 4, 9).flatten()
"""A path through a cell's 32 x 32 pixels that finishes each small square before it moves on."""


def restore(prediction: Prediction) -> None:
    """Write the tile's core into its image's result."""
    image, tile, encoding = prediction.image, prediction.tile, prediction.image.encoding
    assert encoding is not None
    wanted = tile.around_core(encoding.reach)
    # A sigma carries the strength itself. Otherwise, a low strength removes a share of the noise.
    share, grain = 1 if encoding.sigma else image.settings.share_removed, image.settings.grain
    clean, removed = prediction.decode(prediction.noise, wanted)
    if encoding.conserved and encoding.reach:
        shift = stray_flux(removed, _variance_of(removed)).mul_(encoding.conserved)
        clean, removed = clean.add_(shift), removed.sub_(shift)
    if share < 1 or grain:
        noise = encoding.spread(removed, tile.in_image(wanted))
        clean = clean + noise.lerp(grain * encoding.brightness(noise), share)
        removed = removed * (share * (1 - grain))
    rows, columns = within(tile.core_in_window, wanted)
    clean, removed = clean[..., rows, columns], removed[..., rows, columns]
    image.square_change += float(torch.linalg.vector_norm(removed)) ** 2 / removed.shape[1]
    _store(image, clean, tile.core)


def _variance_of(noise: Tensor) -> Tensor:
    """The noise's relative variance in squares of four pixels a side."""
    relative = noise / (noise.abs().max() + 1e-30)
    coarse = functional.avg_pool2d(relative.square_(), 4, ceil_mode=True) + 1e-20
    return functional.interpolate(coarse, scale_factor=4)[..., : noise.shape[2], : noise.shape[3]]


def _store(image: Prepared, values: Tensor, core: Region) -> None:
    """Undo what `prepare` did, and bring 1 x C x H x W values into the result's type."""
    assert image.encoding is not None
    out = image.result[core]
    if image.cover is not None:
        values = values.clamp_(max=image.white if out.dtype.kind == "u" else np.inf)
        values = values * to_tensor(image.cover[core], values.device)
    if out.dtype.kind != "f":
        values = _diffused(values) if image.encoding.conserved else values.round_()
    if image.is_ink:  # After the rounding, as the subtraction could move a value onto a tie.
        values = image.white - values
    if out.dtype.kind == "f":
        limits = np.finfo(out.dtype if out.itemsize <= values.element_size() else np.float32)
        values = values.clamp_(float(limits.min), float(limits.max))
    else:
        lowest, highest = np.iinfo(out.dtype).min, image.limit or np.iinfo(out.dtype).max
        # The largest 64-bit integers round up on their way to a float.
        highest = np.nextafter(float(highest), 0) if highest > 2**53 else highest
        values = values.clamp_(float(lowest), float(highest))
    dtype = getattr(torch, out.dtype.name, torch.float64)
    pixels = values[0].permute(1, 2, 0).to(dtype).cpu().numpy()
    if image.no_data is not None and out.dtype.kind in "iu":
        # A valid sample that lands on the mark for no data steps back toward what it was.
        step = np.sign(image.shown[core][..., : out.shape[2]].astype(float) - image.no_data)
        pixels = np.where(pixels == image.no_data, pixels + step, pixels).astype(out.dtype)
    np.copyto(out, pixels, where=True if image.holes is None else ~image.holes[core])


def _diffused(values: Tensor) -> Tensor:
    """Round up or down so that each cell keeps its sum. Plain rounding would erase a level of
    under half a count."""
    whole, (height, width) = values.floor(), values.shape[2:]
    fractions = functional.pad(values - whole, (0, -width % FLUX_CELL, 0, -height % FLUX_CELL))
    cells = functional.pixel_unshuffle(fractions.transpose(0, 1), FLUX_CELL)
    totals = cells[:, _Z_ORDER].cumsum(dim=1).round_()
    cells[:, _Z_ORDER] = totals.diff(dim=1, prepend=torch.zeros_like(totals[:, :1]))
    return whole + functional.pixel_shuffle(cells, FLUX_CELL).transpose(0, 1)[..., :height, :width]
