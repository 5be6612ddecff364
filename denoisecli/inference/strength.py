"""What `--strength` does beyond choosing blocks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from denoisecli.inference.guards import CEILING_MARGIN, under_ceiling
from denoisecli.inference.settings import DEFAULT_STRENGTH

_RADIUS = 4
_FLATTEN = 60 / 255
"""Detail is halved where its variance is this many times the amplitude of the noise near it."""
_LEAST_AT_FULL = 1.12
"""What strength 1 removes, as a multiple of what the default does."""
_UNSEEN = 2 / 255
"""Taking more than all of the noise puts it back inverted, so the excess is held to this RMS."""


def sigma_factor(strength: float) -> float:
    """For a network that is told the sigma: 0 at strength 0, 1 at the default, 3 at strength 1."""
    return float(np.interp(strength, (0, DEFAULT_STRENGTH, 1), (0, 1, 3)))


@dataclass(frozen=True)
class Blend:
    """What is removed: the noise found, plus a share of the faint detail near it, times a gain."""

    gain: float = 1
    smoothing: float = 0
    ceiling: float = math.inf
    """On the local RMS of the noise."""
    cast: np.ndarray | None = None
    """To be left in each channel."""

    @property
    def margin(self) -> int:
        return 2 * _RADIUS * (self.smoothing > 0) + CEILING_MARGIN * (self.ceiling < math.inf)

    def removed(self, image: np.ndarray, noise: np.ndarray) -> np.ndarray:
        noise = under_ceiling(noise, self.ceiling)
        if self.cast is not None:
            noise = noise - self.cast
        if self.smoothing:
            noise = noise + self.smoothing * _faint_detail(image, noise)
        return noise if self.gain == 1 else self.gain * noise


def fit_blend(
    strength: float, images: Sequence[np.ndarray], usual: np.ndarray, found: np.ndarray
) -> Blend:
    """Make the RMS that is removed from sample `images` rise evenly with the strength.

    `usual` is the noise that the default's blocks find in them, `found` what this strength's do.
    More blocks are more exact, not always stronger, so the blend makes up the difference.
    """
    default = _rms(usual)
    if strength < DEFAULT_STRENGTH:
        wanted = default * strength / DEFAULT_STRENGTH
        return Blend(min(1, wanted / _rms(found)))

    smoothest = _rms(usual + np.stack(list(map(_faint_detail, images, usual))))
    full = max(smoothest, _LEAST_AT_FULL * default)
    wanted = float(np.interp(strength, (DEFAULT_STRENGTH, 1), (default, full)))
    detail = np.stack(list(map(_faint_detail, images, found)))
    # Solves rms(found + smoothing * detail) = wanted. Smoothing gets its share before any gain.
    aim = float(np.interp(strength, (DEFAULT_STRENGTH, 1), (default, smoothest)))
    a, b, c = _rms(detail) ** 2, float((found * detail).mean()), _rms(found) ** 2 - aim**2
    smoothing = min(max((math.sqrt(max(b * b - a * c, 0)) - b) / a, 0), 1.5)
    reached = _rms(found + smoothing * detail)
    return Blend(min(wanted / reached, 1 + _UNSEEN / reached, 1.5), smoothing)


def _rms(values: np.ndarray) -> float:
    return math.sqrt(np.square(values).mean(dtype=np.float64)) + 1e-9


def _faint_detail(image: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """What a self-guided filter (He, Sun and Tang) takes from the result, sparing strong edges."""
    import cv2

    def local_mean(values: np.ndarray) -> np.ndarray:
        return cv2.blur(values, (2 * _RADIUS + 1,) * 2).reshape(values.shape)

    clean = image - noise
    across = np.full((clean.shape[2], 1), 1 / clean.shape[2], np.float32)
    mean = local_mean(clean)
    variance = (local_mean(np.square(clean) @ across) - np.square(mean) @ across).clip(0)
    tolerance = _FLATTEN * np.sqrt(local_mean(np.square(noise) @ across).clip(0))
    flatness = tolerance / (variance + tolerance + np.float32(1e-6))
    return local_mean(flatness) * clean - local_mean(flatness * mean)
