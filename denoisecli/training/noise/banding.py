"""Offsets that whole rows or columns share."""

import numpy as np
from numpy.random import Generator

from denoisecli.training.noise.fields import NoisyPair, grain_field, log_uniform, normal


def stripes(
    rng: Generator, size: tuple[int, ...], channels: int = 1, widest: float = 2.5
) -> np.ndarray:
    """Of unit variance, along rows or along columns, and shaped to add to H x W x `channels`."""
    axis = int(rng.random() < 0.3)
    radius = log_uniform(rng, 0.4, widest) if rng.random() < 0.3 else 0
    lines = np.array([grain_field(rng, (1, size[axis]), radius)[0] for _ in range(channels)])
    return np.expand_dims(lines.T, 1 - axis)


def by_tone(rng: Generator, clean: np.ndarray) -> np.ndarray:
    """A tone curve stretches the sensor's offsets in the shadows, and white hides them."""
    return np.asarray((2.5 * clean + 0.2) ** -rng.uniform(0, 0.8) * (12 * (1 - clean)).clip(0, 1))


def banding(rng: Generator, clean: np.ndarray) -> NoisyPair:
    """Stripes in brightness or in colour, under white noise."""
    level = log_uniform(rng, 2, 10) / 255
    noise = stripes(rng, clean.shape, rng.choice((1, 1, 3))) * level
    if rng.random() < 0.25:
        noise = noise + stripes(rng, clean.shape) * (level * rng.random())
    if rng.random() < 0.3:
        noise = noise * by_tone(rng, clean)
    return clean + noise + normal(rng, clean.shape) * (level * log_uniform(rng, 0.3, 2.5)), clean
