"""What is decided once for a whole image: the precision, the blocks that run, and the blend."""

from dataclasses import dataclass, field

import numpy as np
import torch

from denoisecli.checkpoints.description import ThresholdFit
from denoisecli.inference.devices import has_fast_bfloat16
from denoisecli.inference.model import Model
from denoisecli.inference.sampling import large_sample, small_sample
from denoisecli.inference.settings import DEFAULT_STRENGTH, Scale
from denoisecli.inference.strength import Blend, fit_blend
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

    usual = route = None
    if network.gate_count:
        probabilities = torch.cat(gating.probabilities)
        usual, route = (
            tuple((probabilities > fit.threshold(ratio)).tolist()) for ratio in (0.5, 1 - strength)
        )
    if strength <= DEFAULT_STRENGTH and route == usual:
        done = network is tried and noise.shape == (1, *pixels.shape)
        return Course(
            network, route, Blend(strength / DEFAULT_STRENGTH), noise[0] if done else None
        )
    if strength > DEFAULT_STRENGTH:
        sample = normalised(large_sample(pixels), scale)
        noise = find_noise(network, sample, usual)
    found = noise if route == usual else find_noise(network, sample, route)
    whole = found[0] if found.shape == (1, *pixels.shape) else None
    return Course(network, route, fit_blend(strength, list(sample), noise, found), whole)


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
