"""What is decided once for a whole image: the precision, the blocks that run, and the blend."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from denoisecli.checkpoints.description import ThresholdFit
from denoisecli.inference.devices import has_fast_bfloat16
from denoisecli.inference.guards import find_ceiling, under_ceiling
from denoisecli.inference.model import Model
from denoisecli.inference.sampling import large_sample, small_sample
from denoisecli.inference.settings import DEFAULT_STRENGTH, Scale
from denoisecli.inference.strength import Blend, fit_blend, suffices
from denoisecli.networks import Network
from denoisecli.networks.gate import Gating, Route

_HIDES_ROUNDING = 4 / 255
"""From this much noise up, bfloat16's rounding is lost in what the denoiser gets wrong anyway."""


@dataclass(frozen=True)
class Course:
    network: Network
    route: tuple[bool, ...] | None = None
    blend: Blend = field(default_factory=Blend)
    found: np.ndarray | None = None
    """The noise in the whole image, if the image was its own sample and took this route."""


def network_for(
    model: Model, device: torch.device, pixels: np.ndarray, scale: Scale, noise: float
) -> Network:
    """In bfloat16 where that is faster and harmless: it holds 8-bit levels exactly."""
    eight_bit = pixels.dtype == np.uint8 and (scale.black, scale.white) == (0, 255)
    harmless = eight_bit or noise >= _HIDES_ROUNDING
    return model.on(device, halved=harmless and device.type == "cpu" and has_fast_bfloat16(device))


def steer(
    model: Model, device: torch.device, pixels: np.ndarray, scale: Scale, strength: float
) -> Course:
    """The course for a model that is not told the sigma.

    A gate sees what the blocks before it did, so its probability is always taken along the default
    path, and only then compared with this strength's threshold. More strength never drops a block.
    """
    sample = normalised(small_sample(pixels), scale)
    fit = model.description.threshold_fit or ThresholdFit()
    network, gating = (
        network_for(model, device, pixels, scale, noise=1),
        Gating(fit.threshold(0.5), shared=True),
    )
    noise = find_noise(network, sample, gating)
    tried, network = network, network_for(model, device, pixels, scale, float(noise.std()))

    # Gaussian models are given that noise everywhere, and need no such doubt.
    ceiling = math.inf if model.description.sigma_range else find_ceiling(sample, noise)
    probabilities = [float(probability) for probability in gating.probabilities]

    def route_at(threshold: float) -> tuple[bool, ...] | None:
        return tuple(probability > threshold for probability in probabilities) or None

    threshold = fit.threshold(1 - strength)
    usual, route = route_at(fit.threshold(0.5)), route_at(threshold)
    if strength > DEFAULT_STRENGTH:
        sample = normalised(large_sample(pixels), scale)
        tried, noise = network, find_noise(network, sample, usual)
    found = noise if route == usual else find_noise(network, sample, route)
    # Some routes remove next to nothing: lower the threshold until this one removes its share.
    while strength < DEFAULT_STRENGTH and route != usual and not suffices(strength, noise, found):
        threshold = math.nextafter(max(p for p in probabilities if p <= threshold), -1)
        route = route_at(threshold)
        found = noise if route == usual else find_noise(network, sample, route)
    whole = network is tried and found.shape == (1, *pixels.shape)
    blend = Blend()
    if strength != DEFAULT_STRENGTH:
        limited = (
            np.stack([under_ceiling(one, ceiling) for one in each]) for each in (noise, found)
        )
        blend = fit_blend(strength, list(sample), *limited)
    return Course(network, route, replace(blend, ceiling=ceiling), found[0] if whole else None)


def normalised(pixels: np.ndarray, scale: Scale) -> np.ndarray:
    values = pixels.astype(np.result_type(pixels.dtype, np.float32), order="C")
    if scale.black:
        values -= scale.black
    values /= scale.span
    return values.astype(np.float32, copy=False)


def find_noise(network: Network, images: np.ndarray, route: Route, sigma: float = 0) -> np.ndarray:
    """Run N x H x W x C images through the network, on whichever device it is."""
    device = next(network.parameters()).device
    batch = torch.from_numpy(images).permute(0, 3, 1, 2).to(device)
    noise = network(batch, torch.full((len(images),), sigma, device=device), route)
    if not noise.sum().isfinite():
        raise RuntimeError("the network's result is not finite")
    return noise.permute(0, 2, 3, 1).cpu().numpy()
