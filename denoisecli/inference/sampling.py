"""Samples of an image, from which to decide for all of its tiles at once."""

import numpy as np

_LEAST_SIDE = 32
"""Of an image that the gates can read at their coarsest scale."""
_GOLDEN = (5**0.5 - 1) / 2


def small_sample(pixels: np.ndarray) -> np.ndarray:
    """A small image is its own sample; a larger one gives a few patches for each megapixel."""
    side, area = 96, pixels.shape[0] * pixels.shape[1]
    count = min(max(area // (12 * side**2), 8), 32)
    patches = pixels[None] if area <= 320**2 else _patches(pixels, side, count)
    short = [(0, max(_LEAST_SIDE - length, 0)) for length in patches.shape[1:3]]
    return np.pad(patches, [(0, 0), *short, (0, 0)], "symmetric")


def large_sample(pixels: np.ndarray) -> np.ndarray:
    side, count = 160, 24
    whole = pixels.shape[0] * pixels.shape[1] <= count * side**2
    return pixels[None] if whole else _patches(pixels, side, count)


def _patches(pixels: np.ndarray, side: int, count: int) -> np.ndarray:
    """Spread over the image by a golden-ratio lattice, whatever the tiles will be.

    Borders and burnt-out skies say nothing about the noise, so their patches are passed over.
    """
    below, beside = (max(length - side, 0) for length in pixels.shape[:2])
    for tried in (count, 5 * count):
        steps = np.arange(tried) + 0.5
        corners = dict.fromkeys(
            (int(below * step / tried), int(beside * (step * _GOLDEN % 1))) for step in steps
        )
        patches = [pixels[top : top + side, left : left + side] for top, left in corners]
        telling = [patch for patch in patches if _flat_share(patch) < 0.7]
        if len(telling) == len(patches):
            break
    patches = telling or patches
    return np.stack(patches[:: -(-len(patches) // count)])


def _flat_share(patch: np.ndarray) -> float:
    """How much of the patch has one and the same value."""
    values = patch[::4, ::4].sum(axis=2, dtype=float)
    return float((values == np.median(values)).mean())
