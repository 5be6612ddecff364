"""Batches that depend on nothing but the seed and the step, so that a run resumes exactly."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from denoisecli.training.camera import jpeg
from denoisecli.training.recipe import Recipe, References, Shots, Stage
from denoisecli.training.sources import Source

_LEAST_ADDED = 0.6
"""One-pass eSURE's variance explodes as the added sigma falls below this share of the target's."""


class Patches(NamedTuple):
    layers: Tensor
    sigma: Tensor


@dataclass(frozen=True)
class Batch:
    """Images are N x C x H x W, and sigmas N x 1 x 1 x 1, with white at 1."""

    noisy: Tensor
    target: Tensor
    sigma: Tensor
    """Of all the noise in `noisy`; 0 where unknown."""
    target_sigma: Tensor
    """Of the noise that `target` shares with `noisy`."""
    added: Tensor | None = None
    """The Gaussian noise that was put on `target` to make `noisy`, before any clipping."""


@dataclass(frozen=True)
class PatchStream(Dataset[Patches]):
    source: Source
    stage: Stage
    seed: tuple[int, ...]

    def rng(self, step: int) -> np.random.Generator:
        return np.random.default_rng((*self.seed, step))

    def __getitem__(self, step: int) -> Patches:
        rng = self.rng(step)
        drawn = [self.source.draw(rng, self.stage.patch) for _ in range(self.stage.batch)]
        layers = np.stack([patch for patch, _ in drawn], axis=1, dtype=np.float32)
        for index in np.flatnonzero(rng.random(len(drawn)) < self.stage.jpeg):
            layers[0, index] = jpeg(rng, layers[0, index], int(rng.integers(60, 100)))
        sigma = torch.tensor([sigma for _, sigma in drawn]).view(-1, 1, 1, 1)
        return Patches(torch.from_numpy(np.ascontiguousarray(layers)).permute(0, 1, 4, 2, 3), sigma)


def make_batch(patches: Patches, recipe: Recipe, rng: torch.Generator) -> Batch:
    """Choose input and target as the method asks, drawing any noise on the generator's device."""
    layers, sigma = (tensor.to(rng.device, non_blocking=True) for tensor in patches)
    data, first, last = recipe.data, layers[0], layers[-1]
    if isinstance(data, References):
        least = sigma * (1 + _LEAST_ADDED**2) ** 0.5 if recipe.loss == "esure" else sigma
        low = least.clamp(min=data.sigma[0] / 255)
        total = low + (data.sigma[1] / 255 - low).clamp(min=0) * uniform(sigma, rng) ** data.skew
        added = normal(first, rng) * (total**2 - sigma**2).clamp(min=1e-12).sqrt()
        noisy = first + added
        saved = noisy.clamp(0, 1).mul_(255).round_().div_(255)
        noisy = torch.where(uniform(sigma, rng) < data.clipped, saved, noisy)
        return Batch(noisy, first, total, sigma, added)
    if isinstance(data, Shots):
        if recipe.loss.startswith("esure"):
            mean, half = (first + last) / 2, sigma * 0.5**0.5
            added = normal(mean, rng) * half
            return Batch(mean + added, mean, sigma, half, added)
        swap = uniform(sigma, rng) < 0.5
        first, last = torch.where(swap, last, first), torch.where(swap, first, last)
        if recipe.loss == "sure":
            return Batch(first, first, sigma, sigma)
    return Batch(first, last, sigma, torch.zeros_like(sigma))


def uniform(like: Tensor, rng: torch.Generator) -> Tensor:
    return torch.rand(like.shape, generator=rng, device=like.device)


def normal(like: Tensor, rng: torch.Generator) -> Tensor:
    count, channels, height, width = like.shape
    values = torch.randn(count, height, width, channels, generator=rng, device=like.device)
    return values.permute(0, 3, 1, 2)
