"""Single sites that are far too bright, or dead."""

import numpy as np
from numpy.random import Generator

from denoisecli.training.noise.fields import NoisyPair, blur, log_uniform, normal, often_darkened


def hot_pixels(rng: Generator, clean: np.ndarray) -> NoisyPair:
    """Sparse dots in one channel or in all, sometimes spread by demosaicing, on mild noise."""
    clean = often_darkened(rng, clean)  # Long exposures are dark.
    noisy = clean + normal(rng, clean.shape) * (log_uniform(rng, 1, 10) / 255)
    count = int(log_uniform(rng, 3e-4, 1e-2) * clean[..., 0].size) + 1
    rows, columns = (rng.integers(length, size=count) for length in clean.shape[:2])
    lit = np.eye(3)[rng.integers(3, size=count)]
    lit[rng.random(count) < rng.choice((0, 0.3, 1), p=(0.6, 0.25, 0.15))] = 1
    dots = np.zeros_like(clean)
    heights = 1 if rng.random() < 0.5 else rng.uniform(0.2, 1, (count, 1))
    dead = rng.random((count, 1)) < rng.choice((0, 0, 0.4))
    dots[rows, columns] = lit * np.where(dead, -1, heights)
    if rng.random() < 0.2:
        dots = blur(dots, rng.uniform(0.4, 0.7)) * 2
    return noisy + dots, clean
