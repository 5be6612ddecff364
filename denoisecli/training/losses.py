"""Each loss gives an error for every pixel; all but L1's have the true squared error as their mean.

`h` is the denoiser. Noise2Noise is `squared_error` against a second shot, and is off by that
shot's variance, which does not move the optimum.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from denoisecli.training import Loss
from denoisecli.training.batches import Batch, normal

Denoise = Callable[[Tensor], Tensor]

_EPSILON_PER_SIGMA = 1.6e-4 * 255


def squared_error(h: Denoise, batch: Batch, rng: torch.Generator) -> Tensor:
    return (h(batch.noisy) - batch.target).square()


def absolute_error(h: Denoise, batch: Batch, rng: torch.Generator) -> Tensor:
    return (h(batch.noisy) - batch.target).abs()


def stein_two_pass(h: Denoise, batch: Batch, rng: torch.Generator) -> Tensor:
    """(y1 - h(y2))^2 - s1^2 + 2 s1^2 n (h(y2 + e n) - h(y2)) / e: eSURE, or MC-SURE if y2 = y1."""
    probe = normal(batch.noisy, rng)
    epsilon = (_EPSILON_PER_SIGMA * batch.sigma).clamp(min=1e-5)
    output = h(batch.noisy)
    divergence = probe * (h(batch.noisy + epsilon * probe) - output) / epsilon
    return (batch.target - output).square() + batch.target_sigma**2 * (2 * divergence - 1)


def stein_one_pass(h: Denoise, batch: Batch, rng: torch.Generator) -> Tensor:
    """(y1 - k z - h(y2))^2 - s1^2 (1 + k), with y2 = y1 + z and k = s1^2 / sz^2.

    Stein's lemma on z turns eSURE's divergence into a correlation with z.
    """
    assert batch.added is not None
    shared = batch.target_sigma**2
    k = shared / (batch.sigma**2 - shared).clamp(min=1e-12)
    return (batch.target - k * batch.added - h(batch.noisy)).square() - shared * (1 + k)


LOSSES: dict[Loss, Callable[[Denoise, Batch, torch.Generator], Tensor]] = {
    "mse": squared_error,
    "n2n": squared_error,
    "l1": absolute_error,
    "sure": stein_two_pass,
    "esure-two-pass": stein_two_pass,
    "esure": stein_one_pass,
}


def unclipped_regions(target: Tensor, sigma: Tensor) -> Tensor:
    """1 where the local mean is two sigmas clear of black and white, so the noise is Gaussian."""
    local = functional.avg_pool2d(target, 9, stride=1, padding=4, count_include_pad=False)
    clearance = (2 * sigma).clamp(max=0.4)
    return ((local > clearance) & (local < 1 - clearance)).float()
