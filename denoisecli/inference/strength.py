"""What `--strength` does beyond choosing blocks."""

import numpy as np

from denoisecli.inference.settings import DEFAULT_STRENGTH

_RADIUS = 4
_FLATTEN = 12.0
"""Detail whose variance is this many times that of the noise removed near it is halved."""
SMOOTHING_MARGIN = 2 * _RADIUS


def sigma_factor(strength: float) -> float:
    """For a network that is told the sigma: 0 at strength 0, 1 at the default, 3 at strength 1."""
    return float(np.interp(strength, (0, DEFAULT_STRENGTH, 1), (0, 1, 3)))


def apply_strength(image: np.ndarray, noise: np.ndarray, strength: float) -> np.ndarray:
    """What to remove from `image`, given the `noise` that a network found in it.

    Below the default, a share of that noise. Above it, also the faint detail that is left where
    noise was found: subtracting more than all of the noise would put it back, inverted.
    """
    if strength == DEFAULT_STRENGTH:
        return noise
    if strength < DEFAULT_STRENGTH:
        return noise * np.float32(strength / DEFAULT_STRENGTH)
    excess = (strength - DEFAULT_STRENGTH) / (1 - DEFAULT_STRENGTH)
    removed: np.ndarray = noise + np.float32(excess**0.75) * _faint_detail(image - noise, noise)
    return removed


def _faint_detail(clean: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """What a self-guided filter (He, Sun and Tang) takes from `clean`, sparing strong edges."""
    import cv2

    def local_mean(values: np.ndarray) -> np.ndarray:
        return cv2.blur(values, (2 * _RADIUS + 1,) * 2).reshape(values.shape)

    across = np.full((clean.shape[2], 1), 1 / clean.shape[2], np.float32)
    mean = local_mean(clean)
    variance = (local_mean(np.square(clean) @ across) - np.square(mean) @ across).clip(0)
    tolerance = _FLATTEN * local_mean(np.square(noise) @ across).clip(0)
    flatness = tolerance / (variance + tolerance + np.float32(1e-6))
    detail: np.ndarray = local_mean(flatness) * clean - local_mean(flatness * mean)
    return detail
