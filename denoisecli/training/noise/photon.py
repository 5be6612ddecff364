"""Counted photons in an 8-bit picture."""

import numpy as np
from numpy.random import Generator

from denoisecli.training.noise.fields import (
    LUMA,
    NoisyPair,
    blur,
    log_uniform,
    normal,
    often_darkened,
)


def photon(rng: Generator, clean: np.ndarray) -> NoisyPair:
    """Counted photons in a dim grey picture, as from a microscope or a telescope."""
    grey = (clean @ LUMA).clip(0, 1) ** rng.uniform(1, 3) * rng.uniform(0.3, 1)
    photons = log_uniform(rng, 3, 600)
    noise = (rng.poisson(grey * photons) / photons - grey).astype(np.float32)
    noise += normal(rng, grey.shape) * (rng.uniform(0, 3) / 255)
    noise = blur(noise, rng.uniform(0, 0.55))
    return np.dstack([grey + noise] * 3), np.dstack([grey] * 3)


def photons_in_one_channel(rng: Generator, clean: np.ndarray) -> NoisyPair:
    """One or two channels are starved of light, and the others are clean or empty."""
    starved = rng.permutation(3)[: 1 + (rng.random() < 0.25)]
    target = often_darkened(rng, clean)
    if rng.random() < 0.6:  # A fluorescent stain: bright parts on a dark ground, in one colour.
        target = target ** rng.uniform(1, 2.5)
        target[..., np.setdiff1d(range(3), starved)] *= rng.uniform(0, 0.3) * (rng.random() < 0.3)
    photons = log_uniform(rng, 4, 200)
    noisy = target.copy()
    noisy[..., starved] = rng.poisson(target[..., starved].clip(0) * photons) / photons
    return noisy, target
