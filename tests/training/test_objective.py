import pytest
import torch

from denoisecli.training.batches import Batch
from denoisecli.training.objective import Objective
from denoisecli.training.recipe import Pairs, Recipe, Shots, Stage
from tests.support import TINY_DRDN, TINY_PYRAMID, random_network


@pytest.mark.parametrize(("share", "expected"), [(0, 8), (0.25, 2), (1, 8)])
def test_which_steps_teach_the_gates(share, expected):
    recipe = Recipe(data=Pairs(folders=["x"]), loss="mse", preset="drdn-compact", steps=8)
    network, sigma = random_network(TINY_DRDN), torch.zeros(2, 1, 1, 1)
    objective = Objective(network, recipe, low_precision=False)
    batch = Batch(torch.rand(2, 3, 32, 32), torch.rand(2, 3, 32, 32), sigma, sigma)
    stage, taught = Stage(gates="free", random_thresholds=share), 0
    for step in range(8):
        network.zero_grad()
        objective(batch, stage, step, 0.1, torch.Generator()).loss.backward()
        assert network.pyramid.head.weight.grad.any()
        taught += network.gates.output.weight.grad is not None
    assert taught == expected


def test_a_weight_on_the_means_keeps_both_passes_of_sure():
    sigma, noisy = torch.full((2, 1, 1, 1), 0.1), torch.rand(2, 3, 32, 32)
    data, errors = Shots(folders=["x"], sigma=(25, 25), simulated=1), []
    for weight in (0, 1e-9):
        recipe = Recipe(data=data, loss="sure", start="x", steps=1, mean_weight=weight)
        objective = Objective(random_network(TINY_PYRAMID), recipe, low_precision=False)
        batch, rng = Batch(noisy, noisy, sigma, sigma), torch.Generator().manual_seed(0)
        errors.append(objective(batch, Stage(), 0, 0, rng).error)
    assert errors[1] == pytest.approx(errors[0])


@pytest.mark.parametrize("gates", ["open", "free", "reinforce"])
@pytest.mark.parametrize(("slope", "is_penalised"), [(0.5, False), (0, True), (-0.5, True)])
def test_a_higher_strength_is_made_to_remove_more(monkeypatch, gates, slope, is_penalised):
    network, zeros = random_network(TINY_DRDN), torch.zeros(3, 1, 1, 1)
    find_noise = network.find_noise

    def in_proportion(noisy, boost, *rest):
        return 0 * find_noise(noisy, boost, *rest) + 0.05 * (1 + slope * boost.view(-1, 1, 1, 1))

    monkeypatch.setattr(network, "find_noise", in_proportion)
    boost, data = torch.tensor([0, 0.4, 1]).view_as(zeros), Pairs(folders=["x"])
    batch, losses = Batch(*torch.rand(2, 3, 3, 32, 32), zeros, zeros, boost=boost), []
    for weight in (0, 1):
        recipe = Recipe(data=data, loss="mse", start="x", steps=1, order_weight=weight)
        objective, rng = Objective(network, recipe, False), torch.Generator().manual_seed(0)
        losses.append(objective(batch, Stage(gates=gates), 0, 0, rng).loss.item())
    assert (losses[1] > losses[0]) == is_penalised
