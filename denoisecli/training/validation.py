"""Scoring on held-out patches, and fitting equation 11 to a trained DRDN."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import msgspec
import numpy as np
import torch

from denoisecli.checkpoints.description import ThresholdFit
from denoisecli.errors import DenoiseError
from denoisecli.evaluation.cost import multiply_adds
from denoisecli.networks.gate import Gating
from denoisecli.training.batches import PatchStream, make_batch
from denoisecli.training.losses import unclipped_regions
from denoisecli.training.objective import DEFAULT_THRESHOLD, Objective
from denoisecli.training.recipe import Stage
from denoisecli.training.sources import Source

_SAMPLE = Stage(batch=16, patch=96)
_BATCHES = 12
_CPU_MULTIPLY_ADDS = 2e11
"""What one validation may cost on a CPU, which is a few seconds."""
_FEWEST_PATCHES = 4
_LEAST_ERROR = (1 / 255) ** 2
_TOLERANCE = 0.05
"""In dB: what the default threshold may give up against the best one, to skip more blocks."""


@dataclass(frozen=True)
class Score:
    psnr: float
    skip_ratio: float
    probabilities: torch.Tensor = field(repr=False)
    """Every output of the gates, in no order."""


def validation_size(cost_per_pixel: int, device: torch.device) -> tuple[int, int]:
    """How many batches to score, and of how many patches: fewer for a large network on a CPU."""
    patches = _BATCHES * _SAMPLE.batch
    if device.type == "cpu":
        affordable = int(_CPU_MULTIPLY_ADDS / (cost_per_pixel * _SAMPLE.patch**2))
        patches = min(patches, max(affordable, _FEWEST_PATCHES))
    return max(patches // _SAMPLE.batch, 1), min(patches, _SAMPLE.batch)


class Validation:
    def __init__(self, source: Source, objective: Objective, device: torch.device) -> None:
        self._objective, self._rng = objective, torch.Generator(device).manual_seed(0)
        single = PatchStream(source, msgspec.structs.replace(_SAMPLE, batch=1), seed=(0,))[0]
        self.channels = make_batch(single, objective.recipe, torch.Generator()).noisy.shape[1]
        """Of the network's input, with any that only guide it."""
        count, size = validation_size(multiply_adds(objective.network, self.channels, None), device)
        stream = PatchStream(source, msgspec.structs.replace(_SAMPLE, batch=size), seed=(0,))
        self._batches = [make_batch(stream[i], objective.recipe, self._rng) for i in range(count)]
        usable = [unclipped_regions(batch.target, batch.sigma).mean() for batch in self._batches]
        if objective.clipped_targets and max(usable) < 0.01:
            raise DenoiseError(
                "nearly all of the held-out images lie within two sigmas of black or white,"
                " where noise is clipped; use clean partners, or two shots with no --sigma"
            )

    @property
    def measure(self) -> str:
        loss = self._objective.recipe.loss
        if loss == "n2n":
            return "PSNR against the other noisy image"
        return "PSNR" if loss in ("mse", "l1") else "PSNR as the loss estimates it"

    @torch.no_grad()
    def score(self, threshold: float | None = DEFAULT_THRESHOLD) -> Score:
        """With no threshold, every block runs."""
        objective, recipe = self._objective, self._objective.recipe
        loss = "mse" if recipe.loss == "l1" else recipe.loss
        objective.eval()
        self._rng.manual_seed(1)
        errors, decisions, probabilities = [], [], [torch.empty(0, device=self._rng.device)]
        for batch in self._batches:
            gating = None if threshold is None else Gating(threshold)
            errors.append(objective.errors(batch, gating, self._rng, loss)[0])
            decisions += gating.decisions if gating else []
            probabilities += gating.probabilities if gating else []
        objective.train()
        psnr = self._psnr(torch.cat(errors))
        skip_ratio = 1 - torch.cat(decisions).mean().item() if decisions else 0.0
        return Score(-math.inf if math.isnan(psnr) else psnr, skip_ratio, torch.cat(probabilities))

    def _psnr(self, errors: torch.Tensor) -> float:
        """Infinite if an estimate is further below zero than chance explains."""
        if self._objective.recipe.is_relative:
            return -10 * (errors.clamp(min=0) + _LEAST_ERROR).log10().mean().item()
        variance = torch.cat([batch.target_sigma for batch in self._batches]).square().mean().item()
        if errors.mean() < -0.05 * variance:
            return math.inf
        return -10 * errors.mean().clamp(min=0.01 * variance + 1e-12).log10().item()

    def fit_threshold(self) -> ThresholdFit:
        """A skip ratio of 0.5 is put at the best threshold; least squares gives the slope."""
        thresholds = np.linspace(0.1, 0.9, 9)
        scores = [self.score(thresholds[0])]
        for lower, higher in pairwise(thresholds):
            # If no gate's output lies between two thresholds, both give the same routes.
            said = scores[-1].probabilities
            is_same = torch.equal(said > lower, said > higher)
            scores.append(scores[-1] if is_same else self.score(higher))
        psnr = np.array([score.psnr for score in scores])
        best = thresholds[psnr >= psnr.max() - _TOLERANCE].max()
        skip_ratios = [score.skip_ratio for score in scores]
        response = np.polyfit(thresholds, skip_ratios, 1)[0]
        omega = float(np.clip(1 / max(response, 1e-9), 0.1, 0.95))
        return ThresholdFit(omega, float(best - omega / 2) / (1 - omega))
