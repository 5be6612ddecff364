"""Pixels with no value, or none that can be seen, which must not spread into their neighbours."""

import numpy as np


def find_holes(
    stored: np.ndarray, alpha: np.ndarray | None, premultiplied: bool
) -> np.ndarray | None:
    """H x W x 1, true where there is no value, or none that can be seen. None if nowhere."""
    holes = None if alpha is None else ~(alpha > 0)
    if holes is not None and holes.all() and not premultiplied:
        holes = None  # An alpha that hides everything is a fourth channel that nobody filled in.
    if stored.dtype.kind == "f" and not (finite := np.isfinite(stored)).all():
        missing = ~finite.all(axis=2, keepdims=True)
        holes = missing if holes is None else holes | missing
    return holes if holes is not None and holes.any() else None


def filled(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`values` with the nearest averages where they are not known, so that holes make no edges."""
    height, width = known.shape[:2]
    if known.all() or height * width == 1:
        return values

    def halved(array: np.ndarray) -> np.ndarray:
        even = np.pad(array, ((0, height % 2), (0, width % 2), (0, 0)))
        return np.asarray(even[::2, ::2] + even[1::2, ::2] + even[::2, 1::2] + even[1::2, 1::2])

    counts = halved(known.astype(np.uint8))
    coarse = filled(halved(values * known) / np.maximum(counts, 1), counts > 0)
    np.copyto(values, coarse.repeat(2, 0).repeat(2, 1)[:height, :width], where=~known)
    return values
