from dataclasses import replace

import pytest
import torch

from denoisecli.checkpoints import file
from denoisecli.checkpoints.locate import locate
from denoisecli.networks import build
from denoisecli.networks.config import PRESETS
from denoisecli.networks.gate import Gating
from denoisecli.training.growth import inherit
from tests.support import photo, with_noise

WIDER = {"widths": (40, 72, 136)}
WIDER_DRDN = {"widths": (40, 72, 136, 168)}
DEEPER = {"blocks": (3, 2, 4, 2, 3)}
FOUR_SCALES = {"widths": (32, 64, 128, 48), "blocks": (2, 2, 3, 1, 1, 2, 2)}


def grown(name, **changes):
    small = file.load(locate(name)).network
    torch.manual_seed(0)
    large = build(replace(small.config, **changes))
    inherit(large, small)
    return large, small


def noisy():
    pixels = with_noise(photo("astronaut")[100:164, 180:244], 20)
    return torch.tensor(pixels).permute(2, 0, 1)[None] / 255


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("dncnn-esure", WIDER),
        ("dncnn-esure", DEEPER),
        ("dncnn-esure", FOUR_SCALES),
        ("drdn", WIDER_DRDN | {"growths": (72,) * 7}),
        ("drdn", {"blocks": (3, 2, 4, 2, 1, 2, 3)}),
        ("drdn", {"widths": (32, 64, 128, 160, 48), "growths": (64,) * 9, "blocks": (2,) * 9}),
    ],
)
def test_a_grown_network_starts_with_the_result_of_the_small_one(name, changes):
    large, small = grown(name, **changes)
    expected, found = (network(noisy(), torch.tensor([20 / 255])) for network in (small, large))
    assert (found - expected).square().mean().sqrt() < 0.02 * expected.std()


def test_every_layer_of_a_grown_network_can_learn():
    large, _ = grown("dncnn-esure", widths=(40, 72, 104, 48), blocks=FOUR_SCALES["blocks"])
    optimiser = torch.optim.Adam(large.parameters(), 1e-3)
    for _ in range(4):
        optimiser.zero_grad()
        large(noisy(), torch.tensor([0.1])).square().mean().backward()
        optimiser.step()
    assert [name for name, each in large.named_parameters() if not each.grad.any()] == []
    assert large.pyramid.head.weight.grad[32:].all()


def test_a_wider_network_keeps_its_gates():
    large, small = grown("drdn", **WIDER_DRDN)
    gatings = Gating(0.5), Gating(0.5)
    for network, gating in zip((large, small), gatings, strict=True):
        network(noisy(), None, gating)
    found, expected = (torch.cat(gating.probabilities) for gating in gatings)
    assert torch.allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"widths": (16, 64, 96)}, "narrower"),
        ({"blocks": (1, 1, 1, 1, 1)}, "lose blocks"),
        ({"widths": (32, 64), "blocks": (2, 2, 2)}, "lose a scale"),
        (WIDER | {"fold": 1}, "`fold` cannot change"),
    ],
)
def test_a_network_cannot_shrink(changes, cause):
    with pytest.raises(ValueError, match=cause):
        grown("dncnn-esure", **changes)


def test_the_photon_network_cannot_grow():
    config = PRESETS["dncnn-photon"]
    with pytest.raises(ValueError, match="only a compact"):
        inherit(build(replace(config, **WIDER)), build(config))
