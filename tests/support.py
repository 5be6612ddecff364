"""Pictures, measures and tiny models that many tests need."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import torch
from PIL import Image

from denoisecli.checkpoints import file
from denoisecli.checkpoints.description import Description, ThresholdFit, Training
from denoisecli.networks import build
from denoisecli.networks.config import DRDNConfig, PlainConfig, PyramidConfig

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"

TINY_DRDN = DRDNConfig(widths=(8, 8), growths=(4, 4, 4), blocks=(1, 2, 1))
TINY_PYRAMID = PyramidConfig(widths=(8, 8), blocks=(1, 1, 1))
TINY_PLAIN = PlainConfig(depth=4, width=8)

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


@cache
def photo(name="astronaut"):
    pixels = getattr(skimage.data, name)()
    pixels.flags.writeable = False
    return pixels


def with_noise(clean, sigma, seed=0):
    noisy = clean + np.random.default_rng(seed).normal(0, sigma, clean.shape)
    return noisy.round().clip(0, 255).astype(np.uint8)


def rms(first, second):
    return np.sqrt(np.mean(np.square(first.astype(float) - second)))


def psnr(first, second):
    return 20 * np.log10(255 / max(rms(first, second), 1e-3))


def save_image(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def scenes(count=4, side=96):
    """Crops that do not overlap, so each is a scene of its own."""
    corners = [(top, left) for top in (40, 200, 360) for left in (140, 300, 10)]
    return [photo()[top : top + side, left : left + side] for top, left in corners[:count]]


def random_network(config, seed=0):
    """No layer is zero, so every one of them shows in the output."""
    torch.manual_seed(seed)
    network = build(config).arranged().eval()
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.add_(0.03 * torch.randn_like(parameter))
    return network


def save_model(path, config, sigma_range=None, network=None):
    network = network or random_network(config)
    description = Description(
        spec=file.spec_of(network),
        architecture=file.describe(config),
        training=Training("no method", "no data"),
        sigma_range=sigma_range,
        threshold_fit=ThresholdFit(0.9, 0.5) if network.gate_count else None,
    )
    file.save(file.Checkpoint(network, description), path)
    return path
