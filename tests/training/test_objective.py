import pytest
import torch

from denoisecli.training.batches import Batch
from denoisecli.training.objective import Objective
from denoisecli.training.recipe import Pairs, Recipe, Stage
from tests.support import TINY_DRDN, random_network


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
