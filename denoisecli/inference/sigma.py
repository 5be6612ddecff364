"""Serving any sigma with a network that was trained on a range of them."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

_BASE_RADIUS = 7
_STRONG_DETAIL = 0.3

FindNoise = Callable[[np.ndarray, float], np.ndarray]
"""From an H x W x C image and a sigma, both with white at 1, to the noise in it."""


@dataclass(frozen=True)
class KnownNoise:
    sigma: float
    factor: float
    """What the strength multiplies the sigma by."""
    trained: tuple[float, float]
    clipped: bool
    """Whether the noise was cut off at black and white."""

    @property
    def margin(self) -> int:
        return _BASE_RADIUS * (self.sigma * self.factor < self.trained[0])

    def find(self, image: np.ndarray, network: FindNoise) -> np.ndarray:
        told, (lowest, highest) = self.sigma * self.factor, self.trained
        if told < lowest:
            return _find_faint(image, network, lowest / max(told, 1e-9), lowest)
        if told <= highest:
            return network(image, told)
        if not self.clipped:
            return _find_squeezed(image, network, told, highest / told)
        # Squeezed, the network cannot tell that the noise was clipped, and returns its mean.
        levels = np.linspace(0, 1, 65)
        draws = np.array([NormalDist().inv_cdf((rank + 0.5) / 999) for rank in range(999)])
        outcomes = (levels[:, None] + self.sigma * draws).clip(0, 1)
        told = 1.05 * self.factor * float(outcomes.std(axis=1).mean())
        biased = image - _find_squeezed(image, network, told, min(0.5, highest / told))
        return image - np.interp(biased, outcomes.mean(axis=1), levels).astype(np.float32)


def _find_faint(image: np.ndarray, network: FindNoise, gain: float, sigma: float) -> np.ndarray:
    """Amplify the detail and its noise about the local mean, which keeps brightness in range."""
    import cv2

    base = cv2.blur(image, (2 * _BASE_RADIUS + 1,) * 2).reshape(image.shape)
    detail = gain * (image - base)
    # Amplified edges are stronger than any in training, and hide the noise anyway: spare them.
    energy = cv2.blur(np.square(detail).mean(axis=2), (5, 5))[..., None] / _STRONG_DETAIL**2
    return network(base + detail.clip(-1, 1), sigma) / (gain * (1 + np.square(energy)))


def _find_squeezed(image: np.ndarray, network: FindNoise, sigma: float, gain: float) -> np.ndarray:
    return network(0.5 + gain * (image - 0.5), gain * sigma) / gain
