"""Deciding once, for a whole image, which of a DRDN's blocks run."""

import numpy as np
import torch
from torch import Tensor

from denoisecli.checkpoints.description import ThresholdFit
from denoisecli.networks import Network
from denoisecli.networks.gate import Gating

_GOLDEN = (5**0.5 - 1) / 2


def small_sample(pixels: np.ndarray) -> np.ndarray:
    """An eighth of the image at most, unless it is tiny, in patches that the gates can read."""
    side, area = 64, pixels.shape[0] * pixels.shape[1]
    patches = _patches(pixels, side, count=min(max(area // (8 * side**2), 4), 36))
    padding = [(0, 0), (0, side - patches.shape[1]), (0, side - patches.shape[2]), (0, 0)]
    return np.pad(patches, padding, "symmetric")


def large_sample(pixels: np.ndarray) -> np.ndarray:
    side, count = 160, 24
    whole = pixels.shape[0] * pixels.shape[1] <= count * side**2
    return pixels[None] if whole else _patches(pixels, side, count)


def _patches(pixels: np.ndarray, side: int, count: int) -> np.ndarray:
    """Spread over the image by a golden-ratio lattice, whatever the tiles will be."""
    below, beside = (max(length - side, 0) for length in pixels.shape[:2])
    steps = np.arange(count) + 0.5
    corners = dict.fromkeys(
        (int(below * step / count), int(beside * (step * _GOLDEN % 1))) for step in steps
    )
    return np.stack([pixels[top : top + side, left : left + side] for top, left in corners])


def choose_blocks(
    network: Network, fit: ThresholdFit, patches: Tensor, skip_ratio: float
) -> tuple[tuple[bool, ...], tuple[bool, ...]]:
    """The blocks that run by default, and those that run at equation 11's threshold.

    A gate sees what the blocks before it did, so the probabilities are always taken along the
    default path. A lower threshold can then only add blocks.
    """
    gating = Gating(fit.threshold(0.5), shared=True)
    network(patches, route=gating)
    probabilities = torch.cat(gating.probabilities)
    usual, asked = (
        tuple((probabilities > fit.threshold(ratio)).tolist()) for ratio in (0.5, skip_ratio)
    )
    return usual, asked
