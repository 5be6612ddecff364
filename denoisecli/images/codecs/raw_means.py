"""Holding a denoised RAW's local colour to the original's, as both look once developed.

A camera's matrix and the curve after it turn a small change in a saturated or dark colour into a
large one, which the network, working before either, cannot see.
"""

from functools import cache

import numpy as np

from denoisecli.images import colour, samples

_BLOCK = 16
_CURVE = colour.BT709_CURVE  # LibRaw's default.
_TOLERANCE = 1 / 255
_STEPS = 1 << 14


@cache
def _curve_table() -> np.ndarray:
    return _CURVE.encode(np.arange(_STEPS + 1) / _STEPS).astype(np.float32)


class LocalMeans:
    """Made from white-balanced camera RGB that saturates at `white`."""

    def __init__(self, noisy: np.ndarray, srgb_from_camera: np.ndarray, white: float) -> None:
        self._white = white
        self._matrix = (srgb_from_camera.T / white).astype(np.float32)
        self._original = self._means(noisy)

    def _developed(self, pixels: np.ndarray) -> np.ndarray:
        light = np.minimum(pixels, np.float32(self._white)) @ self._matrix
        return np.asarray(_curve_table()[(light.clip(0, 1) * _STEPS).astype(np.uint16)])

    def _means(self, pixels: np.ndarray) -> np.ndarray:
        lefts = np.arange(0, pixels.shape[1], _BLOCK)
        widths = np.diff(lefts, append=pixels.shape[1])[:, None]
        strips = (pixels[top : top + _BLOCK] for top in range(0, len(pixels), _BLOCK))
        rows = [np.add.reduceat(self._developed(strip).mean(axis=0), lefts) for strip in strips]
        return np.asarray(np.array(rows) / widths)

    def restore(self, pixels: np.ndarray) -> None:
        """Take back, in place, whatever a block has moved beyond the tolerance."""
        moved = self._original - self._means(pixels)
        excess = (moved - moved.clip(-_TOLERANCE, _TOLERANCE)).astype(np.float32)
        inverse = np.linalg.inv(self._matrix)
        height, width = pixels.shape[:2]
        for top in range(0, height, _BLOCK):
            strip = pixels[top : top + _BLOCK]
            rows = _between_blocks(excess, np.arange(top, top + len(strip))).swapaxes(0, 1)
            near = np.convolve(rows.any(axis=(1, 2)), np.ones(3))[1:-1] > 0
            columns = np.flatnonzero(near.repeat(_BLOCK)[:width])
            shift = _between_blocks(rows, columns).swapaxes(0, 1)
            now = self._developed(strip[:, columns])
            change = _CURVE.decode((now + shift).clip(0, 1)) - _CURVE.decode(now)
            strip[:, columns] = samples.cast(strip[:, columns] + change @ inverse, pixels.dtype)


def _between_blocks(blocks: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Values along the first axis at these pixels, running linearly between blocks' centres."""
    where = ((positions + 0.5) / _BLOCK - 0.5).clip(0, len(blocks) - 1)
    before = where.astype(int)
    after, share = np.minimum(before + 1, len(blocks) - 1), (where - before)[:, None, None]
    return np.asarray(blocks[before] * (1 - share) + blocks[after] * share, np.float32)
