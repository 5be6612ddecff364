"""What is decided once for a whole image: the blocks that run, and the blend."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from denoisecli.checkpoints.description import ThresholdFit
from denoisecli.inference.guards import find_cast, find_ceiling, is_noisy_throughout
from denoisecli.inference.model import Model
from denoisecli.inference.passes import Blocks, find_noise
from denoisecli.inference.sampling import large_sample, small_sample
from denoisecli.inference.settings import DEFAULT_STRENGTH, Scale
from denoisecli.inference.strength import Blend, fit_blend
from denoisecli.networks import Network

_NEXT_TO_NOTHING = 1 / 255


@dataclass(frozen=True)
class Course:
    route: Blocks = None
    blend: Blend = field(default_factory=Blend)
    found: np.ndarray | None = None
    """The noise in the whole image, if the image was its own sample and took this route."""


def steer(
    model: Model, network: Network, pixels: np.ndarray, scale: Scale, strength: float
) -> Course:
    """The course for a model that is not told the sigma."""
    fit = model.description.threshold_fit or ThresholdFit()
    threshold = fit.threshold(0.5)
    sample = normalised(small_sample(pixels), scale)
    probe = _Probe.through_gates(network, sample, threshold)
    usual = probe.route_at(threshold)
    # A gate on the last block can act as a switch, and be off for mild noise on a sharp picture.
    is_off = usual is not None and not usual[-1] and probe.noise(usual).std() < _NEXT_TO_NOTHING
    if is_off and is_noisy_throughout(sample, probe.noise(probe.route_at(-1))):
        threshold = probe.lowered(threshold, probe.route_at(-1), share=0.8)
        usual = probe.route_at(threshold)
    limits = Blend()
    # A Gaussian model is only given images with that noise everywhere, and needs no limits.
    if model.description.sigma_range is None:
        cast = find_cast(sample, probe.noise(usual)) if pixels.dtype == np.uint8 else None
        limits = Blend(ceiling=find_ceiling(sample, probe.noise(usual)), cast=cast)

    if strength < DEFAULT_STRENGTH:
        share = strength / DEFAULT_STRENGTH
        raised = max(fit.threshold(1 - strength), probe.raised(threshold, share))
        threshold = probe.lowered(raised, usual, share)
    elif strength > DEFAULT_STRENGTH:
        threshold = min(threshold, fit.threshold(1 - strength))
        probe = _Probe(network, normalised(large_sample(pixels), scale), probe.probabilities)
    route, blend = probe.route_at(threshold), limits
    if strength != DEFAULT_STRENGTH:
        found = (
            np.stack(list(map(limits.removed, probe.sample, probe.noise(r))))
            for r in (usual, route)
        )
        fitted = fit_blend(strength, list(probe.sample), *found)
        blend = replace(limits, gain=fitted.gain, smoothing=fitted.smoothing)
    whole = probe.sample.shape == (1, *pixels.shape)
    return Course(route, blend, probe.noise(route)[0] if whole else None)


@dataclass
class _Probe:
    """Tries routes on a sample.

    A gate sees what the blocks before it did, so its probability is taken once, along the default
    path, and only then compared with other thresholds. A lower one then never drops a block.
    """

    network: Network
    sample: np.ndarray
    probabilities: list[float]
    _found: dict[Blocks, np.ndarray] = field(default_factory=dict)

    @classmethod
    def through_gates(cls, network: Network, sample: np.ndarray, threshold: float) -> "_Probe":
        found = find_noise(network, sample, float(threshold))
        probe = cls(network, sample, found.probabilities)
        probe._found[probe.route_at(threshold)] = found.noise
        return probe

    def route_at(self, threshold: float) -> Blocks:
        return tuple(value > threshold or value == 1 for value in self.probabilities) or None

    def noise(self, route: Blocks) -> np.ndarray:
        if route not in self._found:
            self._found[route] = find_noise(self.network, self.sample, route).noise
        return self._found[route]

    def raised(self, threshold: float, share: float) -> float:
        """The threshold that keeps `share` of the open gates open, however sure of it they are."""
        ranked = sorted((v for v in self.probabilities if threshold < v < 1), reverse=True)
        return [*ranked, threshold][round(share * len(ranked))]

    def lowered(self, threshold: float, fuller: Blocks, share: float) -> float:
        """The highest threshold up to this one that finds `share` of what a fuller route finds."""
        wanted = self.noise(fuller)
        while (route := self.route_at(threshold)) != fuller:
            if (self.noise(route) * wanted).mean() >= share * np.square(wanted).mean():
                break
            threshold = math.nextafter(max(v for v in self.probabilities if v <= threshold), -1)
        return threshold


def normalised(pixels: np.ndarray, scale: Scale) -> np.ndarray:
    exact = np.result_type(pixels.dtype, np.float32)
    values = np.subtract(pixels, scale.black, dtype=exact) if scale.black else pixels
    return np.divide(values, scale.span, dtype=exact, order="C").astype(np.float32, copy=False)
