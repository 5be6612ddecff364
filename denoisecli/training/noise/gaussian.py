"""Gaussian noise, white or coarse."""

import numpy as np
from numpy.random import Generator

from denoisecli.training.noise.fields import NoisyPair, grain_field, log_uniform, normal


def white(
    rng: Generator, clean: np.ndarray, sigmas: tuple[float, float, float] = (5, 22, 55)
) -> NoisyPair:
    """Independent in every sample. `sigmas` are the lowest, the likeliest and the highest."""
    return clean + normal(rng, clean.shape) * (rng.triangular(*sigmas) / 255), clean


def generic(rng: Generator, clean: np.ndarray) -> NoisyPair:
    """White, photon or coarse noise, in colour or in luma alone: scans, film and instruments."""
    size = clean.shape[:2]
    level = (rng.uniform(4, 55) if rng.random() < 0.6 else log_uniform(rng, 2, 75)) / 255
    coarse = rng.random() < 0.35
    radius = log_uniform(rng, 0.4, 1.5) if coarse else 0
    noise = np.dstack([grain_field(rng, size, radius) for _ in range(3)])
    if rng.random() < (0.6 if coarse else 0.2):
        # Strong noise with no colour in it looks just like gravel or fur.
        level = min(level, rng.uniform(10, 28) / 255)
        shared = 1.0 if rng.random() < 0.5 else rng.random()
        noise = (
            noise * (1 - shared) ** 0.5 + grain_field(rng, size, radius)[..., None] * shared**0.5
        )
    if rng.random() < 0.3:
        noise *= np.sqrt(2 * clean.clip(0) + rng.uniform(0.01, 0.3))
    return clean + noise * level / (1 + radius), clean
