"""Choosing which of an image's numbers the network sees as black and white."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from denoisecli.inference.settings import Scale

SHOWN, SHOWN_WITH_SIGMA = (-0.5, 1.5), (-3.0, 4.0)
"""What a network is shown of the scale. A value beyond it is clipped for the network, and kept."""
_SAMPLES = 1 << 18
_TAIL = 0.1
"""The percentage of values at each end, such as hot pixels, that do not set the scale."""
_NARROW = 1 / 4
_BLIND_OVERSHOOT, _GAUSSIAN_OVERSHOOT = 0.5, 2.0
"""How far beyond black and white, in spans, noise that was never clipped can reach."""
_FARTHEST_OUTLIER = 100
_HEADROOM = 0.05
_LARGEST = 1e300
"""Beyond this, the arithmetic on a range would overflow."""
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
        reach = max(white, abs(lowest))
        return Levels(Scale(lowest - reach, lowest + reach, white))
    overshoot = white * (_GAUSSIAN_OVERSHOOT if known_sigma else _BLIND_OVERSHOOT)
    bounded = -overshoot <= lowest and highest <= white + overshoot
    spread = highest - lowest >= _NARROW * white
    if spread and bounded and (known_sigma or eight_bit):
        return Levels(full, ordinary=True)

    sample = _sample(planes)
    low, high = _bulk(sample, lowest, highest)
    if known_sigma:  # The noise is Gaussian in the stored values, so they may only be scaled.
        if highest - lowest < _FARTHEST_OUTLIER * (high - low):
            return Levels(Scale(lowest, highest, white), ordinary=True)
    elif high > 0 and (linear or (not bounded and _looks_like_hdr(first, sample, high))):
        knee = max(_KNEE * float(np.median(np.abs(sample))) / high, 1 / _WIDEST_RATIO)
        return Levels(Scale(0, high, white), knee=knee)
    if low >= -overshoot and high <= white + overshoot and high - low >= _NARROW * white:
        return Levels(full, ordinary=bounded)
    margin = _HEADROOM * (high - low)
    return Levels(Scale(low - margin, high + margin, white))


def _bulk(sample: np.ndarray, lowest: float, highest: float) -> tuple[float, float]:
    """The range of nearly all values. The very lowest and highest often stand for no data."""
    inner = sample[(sample > lowest) & (sample < highest)]
    low, high = np.percentile(inner, [_TAIL, 100 - _TAIL]) if inner.size else (0, 0)
    return (float(low), float(high)) if low < high else (lowest, highest)


def _looks_like_hdr(plane: np.ndarray, sample: np.ndarray, high: float) -> bool:
    in_colour = plane.dtype.kind == "f" and plane.shape[2] == 3
    return in_colour and high > 10 * float(np.median(sample)) > 0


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
    low, high = np.clip([min(lows, default=0), max(highs, default=0)], -_LARGEST, _LARGEST)
    return float(low), float(high)


def _sample(planes: Sequence[np.ndarray]) -> np.ndarray:
    """Finite values from a grid over every plane, or all of them if the grid meets only holes."""
    step = max(1, int((sum(plane.size for plane in planes) / _SAMPLES) ** 0.5)) | 1
    for stride in (step, 1):
        values = np.concatenate([_finite(plane[::stride, ::stride]).ravel() for plane in planes])
        if values.size:
            break
    return values.astype(np.float64)
