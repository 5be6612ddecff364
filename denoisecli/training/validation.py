"""Scoring on held-out patches, and fitting equation 11 to a trained DRDN."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from denoisecli.checkpoints.description import ThresholdFit
from denoisecli.networks.gate import Gating
from denoisecli.training.batches import PatchStream, make_batch
from denoisecli.training.objective import DEFAULT_THRESHOLD, Objective
from denoisecli.training.recipe import Stage
from denoisecli.training.sources import Source

_SAMPLE = Stage(batch=16, patch=96)
_BATCHES = 12
_LEAST_ERROR = (1 / 255) ** 2
_TOLERANCE = 0.1
"""In dB: what the default threshold may give up against the best one, to skip more blocks."""


@dataclass(frozen=True)
class Score:
    psnr: float
    skip_ratio: float


class Validation:
    def __init__(self, source: Source, objective: Objective, device: torch.device) -> None:
        self._objective, self._rng = objective, torch.Generator(device).manual_seed(0)
        stream = PatchStream(source, _SAMPLE, seed=(0,))
        self._batches = [
            make_batch(stream[i], objective.recipe, self._rng) for i in range(_BATCHES)
        ]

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
        errors, decisions = [], []
        for batch in self._batches:
            gating = None if threshold is None else Gating(threshold)
            errors.append(objective.errors(batch, gating, self._rng, loss))
            decisions += gating.decisions if gating else []
        objective.train()
        error = torch.cat(errors)
        # An estimate for one small patch can be negative, so only exact errors are scored singly.
        error = error + _LEAST_ERROR if recipe.balance == "log" else error.mean()
        psnr = -10 * error.clamp(min=1e-10).log10().mean().item()
        skip_ratio = 1 - torch.cat(decisions).mean().item() if decisions else 0.0
        return Score(psnr if math.isfinite(psnr) else -math.inf, skip_ratio)

    def fit_threshold(self) -> ThresholdFit:
        """A skip ratio of 0.5 is put at the best threshold; least squares gives the slope."""
        thresholds = np.linspace(0.1, 0.9, 9)
        scores = [self.score(threshold) for threshold in thresholds]
        psnr = np.array([score.psnr for score in scores])
        best = thresholds[psnr >= psnr.max() - _TOLERANCE].max()
        offsets = np.array([score.skip_ratio for score in scores]) - 0.5
        slope = offsets @ (thresholds - best) / max(offsets @ offsets, 1e-9)
        omega = float(np.clip(slope, 0.1, 0.95))
        return ThresholdFit(omega, float(best - omega / 2) / (1 - omega))
