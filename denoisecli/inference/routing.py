"""Deciding once, for a whole image, which of a DRDN's blocks run."""

import math

import numpy as np
import torch
from torch import Tensor

from denoisecli.checkpoints.description import ThresholdFit
from denoisecli.networks import Network
from denoisecli.networks.gate import Gating

_PATCH = 64
_PIXELS_PER_PATCH = 1 << 15
_FEWEST, _MOST = 4, 36
_GOLDEN = (5**0.5 - 1) / 2


def sample_patches(pixels: np.ndarray) -> np.ndarray:
    """Patches spread over the image by a golden-ratio lattice, whatever the tiles will be."""
    height, width = pixels.shape[:2]
    count = min(max(height * width // _PIXELS_PER_PATCH, _FEWEST), _MOST)
    tall, wide = min(height, _PATCH), min(width, _PATCH)
    corners = dict.fromkeys(
        (
            int((height - tall) * (index + 0.5) / count),
            int((width - wide) * math.modf((index + 0.5) * _GOLDEN)[0]),
        )
        for index in range(count)
    )
    patches = np.stack([pixels[top : top + tall, left : left + wide] for top, left in corners])
    return np.pad(patches, [(0, 0), (0, _PATCH - tall), (0, _PATCH - wide), (0, 0)], "symmetric")


def choose_blocks(
    network: Network, fit: ThresholdFit, patches: Tensor, skip_ratio: float
) -> tuple[bool, ...]:
    """Compare the gates' probabilities with equation 11's threshold.

    A gate sees what the blocks before it did, so the probabilities are always taken along the
    default path. A lower threshold can then only add blocks.
    """
    gating = Gating(fit.threshold(0.5), shared=True)
    network(patches, route=gating)
    return tuple((torch.cat(gating.probabilities) > fit.threshold(skip_ratio)).tolist())
