"""What a step minimises: the loss, balanced across samples, plus the price of the blocks run."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from denoisecli.checkpoints.file import spec_of
from denoisecli.networks import Network
from denoisecli.networks.gate import Gating
from denoisecli.training import Loss
from denoisecli.training.batches import Batch, uniform
from denoisecli.training.losses import LOSSES, TWO_PASS_LOSSES, unclipped_regions
from denoisecli.training.recipe import Recipe, References, Shots, Stage

DEFAULT_THRESHOLD = 0.5
_MEAN_SIDE = 48
_ERROR_FLOOR = 1.5 / 255
"""Under a relative balance, errors below this matter less and less."""
_OPENING = 0.55
"""How far the full boost lowers the gates' threshold."""
_LEAST_GAIN = 0.25 / 255
"""What the full boost should add to the root mean square of the noise removed, at the least."""
_ROUNDING = 0.3 / 255


@dataclass(frozen=True)
class Outcome:
    loss: Tensor
    error: float
    skip_ratio: float | None


class Objective(nn.Module):
    def __init__(self, network: Network, recipe: Recipe, low_precision: bool) -> None:
        super().__init__()
        self.network, self.recipe, self.low_precision = network, recipe, low_precision
        self.takes_sigma = spec_of(network).conditioning == "sigma"
        data = recipe.data
        self.clipped_targets = (
            isinstance(data, References | Shots)
            and not data.simulated
            and (recipe.loss == "sure" or recipe.loss.startswith("esure"))
        )

    def errors(
        self, batch: Batch, route: Gating | None, rng: torch.Generator, loss: Loss
    ) -> tuple[Tensor, Tensor]:
        """The mean error of each sample, and the noise that the network found."""
        # The difference between two passes is smaller than bfloat16's rounding.
        low_precision = self.low_precision and loss not in TWO_PASS_LOSSES
        condition = batch.sigma if self.takes_sigma else batch.boost
        condition = None if condition is None else condition.flatten()
        found: list[Tensor] = []

        def denoise(noisy: Tensor) -> Tensor:
            # A second pass repeats the first one's decisions.
            taken = route.replay() if route and route.decisions else route
            with torch.autocast(noisy.device.type, torch.bfloat16, enabled=low_precision):
                noise: Tensor = self.network(noisy, condition, taken)
            found.append(noise)
            return batch.show(noisy[:, : noise.shape[1]] - noise)

        errors = LOSSES[loss](denoise, batch, rng)
        if self.clipped_targets:
            usable = unclipped_regions(batch.target, batch.sigma)
            errors = errors * usable / usable.mean().clamp(min=1e-3)
        return errors.mean(dim=(1, 2, 3)), found[0]

    def forward(
        self, batch: Batch, stage: Stage, step: int, alpha: float, rng: torch.Generator
    ) -> Outcome:
        gating = self._gating(batch, stage, step, rng)
        errors, noise = self.errors(batch, gating, rng, self.recipe.loss)
        if self.recipe.mean_weight:
            result = batch.show(batch.picture - noise)
            shifts = functional.avg_pool2d(result - batch.target, _MEAN_SIDE, ceil_mode=True)
            errors = errors + self.recipe.mean_weight * shifts.square().mean(dim=(1, 2, 3))
        losses = self._balanced(errors, batch)
        if self.recipe.order_weight and batch.boost is not None:
            losses = losses + self.recipe.order_weight * self._shortfalls(batch, noise, gating, rng)
        if gating is None:
            return Outcome(losses.mean(), errors.mean().item(), None)

        probabilities, decisions = torch.stack(gating.probabilities), torch.stack(gating.decisions)
        price = alpha * self._relative_price(batch)
        if stage.gates == "reinforce":
            losses = losses + _reinforce(probabilities, decisions, losses.detach(), price)
        elif gating.straight_through:
            cost = probabilities.new_tensor(self.network.block_costs) @ probabilities
            losses = losses + price * cost
        skip_ratio = (probabilities <= DEFAULT_THRESHOLD).float().mean().item()
        return Outcome(losses.mean(), errors.mean().item(), skip_ratio)

    def _shortfalls(
        self, batch: Batch, noise: Tensor, gating: Gating | None, rng: torch.Generator
    ) -> Tensor:
        """For each sample, the share by which `noise` fails to exceed a lower strength's.

        The two strengths run different blocks, so nothing else keeps their results in order.
        """
        assert batch.boost is not None
        boost = batch.boost.flatten()
        chosen = boost > 0
        # About a third are compared with the default strength itself.
        drop = boost * (1.4 * uniform(boost, rng)).clamp(max=1)
        if gating is not None:
            raised = gating.threshold + _OPENING * drop
            gating = Gating(raised[..., chosen], straight_through=False)
        # Without a gradient through this pass, every strength would learn to remove too much.
        with torch.autocast(noise.device.type, torch.bfloat16, enabled=self.low_precision):
            weaker = self.network(batch.noisy[chosen], (boost - drop)[chosen], gating)
        least = _size(weaker) + _LEAST_GAIN * drop[chosen]
        shortfalls = (1 - _size(noise[chosen]) / least).relu()
        return torch.zeros_like(boost).masked_scatter(chosen, shortfalls)

    def _gating(self, batch: Batch, stage: Stage, step: int, rng: torch.Generator) -> Gating | None:
        if stage.gates == "open" or not self.network.gate_count:
            return None
        samples = batch.sigma.flatten()
        if stage.gates == "reinforce":
            # Against a uniform threshold for each block, a gate opens with its own probability.
            draws = uniform(samples.expand(self.network.gate_count, -1), rng)
            return Gating(draws, straight_through=False)
        # A higher strength lowers the threshold, so its samples must meet the blocks that it opens.
        lowered = 0 if batch.boost is None else _OPENING * batch.boost.flatten()
        share = stage.random_thresholds
        if int((step + 1) * share) > int(step * share):
            # Some open every gate, so that no block goes untrained, and some close them all.
            return Gating(uniform(samples, rng) * 1.15 - 0.1 - lowered)
        # Training at one threshold pulls the gates' outputs toward it, so the gates learn here only
        # if no step has random thresholds. Otherwise the skipped blocks need not be computed.
        return Gating(DEFAULT_THRESHOLD - lowered, straight_through=not share)

    def _balanced(self, errors: Tensor, batch: Batch) -> Tensor:
        if self.recipe.balance == "sigma":
            return errors / (batch.sigma.flatten() + 0.01)
        if not self.recipe.is_relative:
            return errors
        floor = _ERROR_FLOOR if self.recipe.loss == "l1" else _ERROR_FLOOR**2
        relative = 1 + errors.clamp(min=0) / floor
        # Clean samples use a square root: a flatter loss has almost no gradient once their
        # texture is erased.
        unchanged = (batch.picture == batch.target).flatten(1).all(dim=1)
        is_clean = unchanged & (batch.sigma.flatten() == 0)
        if self.recipe.balance == "log":
            return torch.where(is_clean, relative.sqrt(), relative.log())
        return torch.where(is_clean, relative.sqrt() / 2, 4 * relative**0.25)

    def _relative_price(self, batch: Batch) -> Tensor | float:
        """A relative error hides how noisy a sample is, so clean ones pay more for blocks."""
        if not self.recipe.is_relative:
            return 1.0
        levels = (
            255 * (batch.show(batch.picture) - batch.target).square().mean(dim=(1, 2, 3)).sqrt()
        )
        return (levels + 1).rsqrt()


def _size(noise: Tensor) -> Tensor:
    """Each sample's root mean square, with what rounding to 8 bits would add."""
    return (noise.square().mean(dim=(1, 2, 3)) + _ROUNDING**2).sqrt()


def _reinforce(
    probabilities: Tensor, decisions: Tensor, losses: Tensor, beta: Tensor | float
) -> Tensor:
    """The paper's algorithm 1 with equation 13's rewards, less the batch's mean as a baseline."""
    rewards = beta * (1 - decisions) - losses
    returns = rewards.flip(0).cumsum(0).flip(0)
    likelihood = torch.where(decisions > 0, probabilities, 1 - probabilities).clamp(min=1e-6).log()
    return -(likelihood * (returns - returns.mean(dim=1, keepdim=True))).sum(dim=0)
