"""Choosing which of an image's numbers the network sees as black and white."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from denoisecli.inference.settings import Scale

_SAMPLES = 1 << 18
_TAIL = 0.1
"""The percentage of values at each end, such as hot pixels, that do not set the scale."""
_NARROW = 1 / 4
_BLIND_OVERSHOOT, _GAUSSIAN_OVERSHOOT = 0.5, 2.0
"""How far beyond black and white, in spans, noise that was never clipped can reach."""
_HEADROOM = 0.05
_KNEE = 0.7
_WIDEST_RATIO = 1e5


@dataclass(frozen=True)
class Levels:
    scale: Scale
    ordinary: bool = False
    """Whether the engine can take the stored values as they are."""
    knee: float | None = None
    """For linear light, the share of white above which it is compressed like a logarithm."""

    def encode(self, values: np.ndarray) -> np.ndarray:
        """Turn values on a scale of 0 to 1 into what the network sees."""
        if self.knee is None:
            return values
        return np.asarray(np.arcsinh(values / self.knee) / float(np.arcsinh(1 / self.knee)))

    def decode(self, seen: np.ndarray) -> np.ndarray:
        if self.knee is None:
            return seen
        return np.asarray(np.sinh(seen * float(np.arcsinh(1 / self.knee))) * self.knee)


def choose_levels(
    planes: Sequence[np.ndarray], white: float, *, linear: bool, known_sigma: bool
) -> Levels:
    """One scale for H x W x C arrays, which may have holes, whose declared white is `white`."""
    first, full = planes[0], Scale(0, white, white)
    eight_bit = first.dtype == np.uint8 and white == 255
    if eight_bit and (known_sigma or first.shape[2] == 3):
        return Levels(full, ordinary=True)
    lowest, highest = _extremes(planes)
    if not lowest < highest:
        return Levels(Scale(lowest - white / 2, lowest + white / 2, white))
    overshoot = white * (_GAUSSIAN_OVERSHOOT if known_sigma else _BLIND_OVERSHOOT)
    bounded = -overshoot <= lowest and highest <= white + overshoot
    if known_sigma:  # The noise is Gaussian in the stored values, so they may only be scaled.
        fills = bounded and highest - lowest >= _NARROW * white
        return Levels(full if fills else Scale(lowest, highest, white), ordinary=True)

    sample = _sample(planes)
    low, middle, high = map(float, np.percentile(sample, [_TAIL, 50, 100 - _TAIL]))
    if not low < high:
        low, high = lowest, highest
    looks_like_hdr = first.dtype.kind == "f" and first.shape[2] == 3 and high > 10 * middle > 0
    if high > 0 and (linear or (looks_like_hdr and not bounded)):
        knee = max(_KNEE * float(np.median(np.abs(sample))) / high, 1 / _WIDEST_RATIO)
        return Levels(Scale(0, high, white), knee=knee)
    if eight_bit and highest - lowest >= _NARROW * white:
        return Levels(full, ordinary=True)
    if low >= -overshoot and high <= white + overshoot and high - low >= _NARROW * white:
        return Levels(full, ordinary=bounded)
    margin = _HEADROOM * (high - low)
    return Levels(Scale(low - margin, high + margin, white))


def _finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)] if values.dtype.kind == "f" else values


def _extremes(planes: Sequence[np.ndarray]) -> tuple[float, float]:
    lows, highs = [], []
    for plane in planes:
        low, high = plane.min(), plane.max()
        if not (np.isfinite(low) and np.isfinite(high)):
            if not (values := _finite(plane)).size:
                continue
            low, high = values.min(), values.max()
        lows.append(float(low))
        highs.append(float(high))
    return min(lows, default=0.0), max(highs, default=0.0)


def _sample(planes: Sequence[np.ndarray]) -> np.ndarray:
    """Finite values from a grid over every plane, or all of them if the grid meets only holes."""
    step = max(1, int((sum(plane.size for plane in planes) / _SAMPLES) ** 0.5)) | 1
    for stride in (step, 1):
        values = np.concatenate([_finite(plane[::stride, ::stride]).ravel() for plane in planes])
        if values.size:
            break
    return values.astype(np.float64)
