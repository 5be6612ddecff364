"""Trains a new stripe finder on its own, before the network that holds it.

It needs longer lines than the network's patches have, and far more scenery that resembles banding.
"""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from denoisecli.networks.stripes import StripeFinder
from denoisecli.training import line_means
from denoisecli.training.mix import CameraMix
from denoisecli.training.optimiser import KernelSoap, scale_rates

STEPS = 4000
_BATCH = 48
_RATE = 0.004
_OTHER_ERROR = 2.0
"""In levels of 255: what a denoised picture is off by anyway, so smaller stripes matter less."""
_HARMLESS = 0.15


def train_finder(finder: StripeFinder, source: CameraMix, steps: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    pool = line_means.unbanded_means(rng, source, pictures=steps)
    difficulty = np.ones(len(pool))
    kernels, biases = ([p for p in finder.parameters() if p.ndim == axes] for axes in (4, 1))
    optimisers = [KernelSoap(kernels, _RATE, 0.003), torch.optim.Adam(biases, _RATE)]
    for step in range(steps):
        done = step / steps
        chosen = rng.choice(len(pool), _BATCH, p=difficulty / difficulty.sum())
        # At first, doing nothing must not be the best that the finder can do.
        banded = rng.random(_BATCH) < (0.4 if done > 0.04 else 0.8)
        lined = rng.random(_BATCH) < 0.33
        means, stripes = _batch(rng, pool[chosen], banded, lined)
        errors = (255 * (finder.offsets(means) - stripes)).square().mean(dim=(1, 2, 3))
        # A root keeps its slope at a large harm, which a logarithm would give up on.
        harm = min(0.15 + 4 * done, 1.2) * (errors + _HARMLESS**2).sqrt()
        finder.zero_grad()
        left = (errors / _OTHER_ERROR**2).log1p()
        torch.where(torch.from_numpy(banded), left, harm).mean().backward()
        torch.nn.utils.clip_grad_norm_(finder.parameters(), 1.0)
        scale_rates(optimisers, min((step + 1) / 50, 1, (1 - done) / 0.7))
        for optimiser in optimisers:
            optimiser.step()
        # The pictures that it harms are drawn more often.
        plain = ~banded & ~lined
        latest = 1 + 25 * np.sqrt(errors.detach().numpy()[plain]).clip(max=2)
        difficulty[chosen[plain]] += 0.4 * (latest - difficulty[chosen[plain]])


def _batch(
    rng: Generator, pictures: np.ndarray, banded: np.ndarray, lined: np.ndarray
) -> tuple[Tensor, Tensor]:
    """Line means, and the stripes in them."""
    cells = rng.choice(line_means.CELLS, p=np.array([1, 2, 2, 2, 2]) / 9) + 1
    pairs = []
    for picture, has_banding, has_lines in zip(pictures, banded, lined, strict=True):
        clean = line_means.varied(rng, picture, cells)
        clean = line_means.with_straight_lines(rng, clean) if has_lines else clean
        noisy = line_means.with_banding(rng, clean) if has_banding else clean
        pairs.append((noisy, noisy - clean))
    means, stripes = torch.from_numpy(np.stack(pairs, axis=1, dtype=np.float32))
    return means, stripes
