from dataclasses import replace

import numpy as np
import pytest
import torch

from denoisecli.evaluation.cost import multiply_adds
from denoisecli.networks import build
from denoisecli.networks.config import PRESETS
from denoisecli.networks.gate import Gating
from tests.support import TINY_DRDN, TINY_PLAIN, TINY_PYRAMID, random_network

SIGMA = torch.tensor([0.1])


def parameters(config):
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in build(config).parameters())


def test_the_paper_drdn_has_the_papers_size():
    assert parameters(PRESETS["drdn-paper"]) == 5_587_294
    assert parameters(replace(PRESETS["drdn-paper"], gated=False)) == 5_468_803


def test_the_paper_dncnn_has_the_papers_cost():
    assert multiply_adds(build(PRESETS["dncnn-paper"]), 3, None) == 667_008


@pytest.mark.parametrize("preset", PRESETS)
def test_a_new_network_finds_no_noise(preset):
    channels = 5 if preset == "drdn-raw" else 3
    noise = build(PRESETS[preset])(torch.rand(1, channels, 9, 13), SIGMA)
    assert noise.shape == (1, 3, 9, 13)
    assert noise.abs().max() <= (0.06 if preset == "dncnn-photon" else 0)  # Its blurs start small.


@pytest.mark.parametrize(
    ("config", "route"),
    [
        (TINY_PLAIN, None),
        (TINY_PYRAMID, None),
        (PRESETS["dncnn-compact"], None),
        (PRESETS["drdn-compact"], None),
        (replace(PRESETS["drdn-compact"], blocks=(1, 1, 2, 0, 1)), None),
        (TINY_DRDN, (True, False, False, True)),
        (replace(TINY_DRDN, outer_convs=True, block_convs=3), (False, True, False, True)),
    ],
)
def test_the_margin_is_exactly_the_reach(config, route):
    network = random_network(config)
    image = torch.rand(1, 3, 16, 320, requires_grad=True)
    start, end = 152, 152 + network.stride
    network(image, SIGMA, route)[..., start:end].square().sum().backward()
    reached = image.grad.abs().sum(dim=(0, 1, 2)).nonzero()
    assert start - reached.min() == reached.max() + 1 - end == network.margin(route)


@pytest.mark.parametrize(
    "config",
    [
        TINY_PLAIN,
        PRESETS["dncnn-photon"],
        PRESETS["dncnn-compact"],
        PRESETS["drdn-compact"],
        replace(TINY_DRDN, outer_convs=True, block_convs=3),
        replace(TINY_DRDN, stripes=True),
    ],
)
@pytest.mark.parametrize("wanted", [np.s_[0:20, 101:163], np.s_[75:181, 0:203], np.s_[88:96, 5:6]])
def test_fused_and_cropped_inference_equals_the_plain_pass(config, wanted):
    network, image = random_network(config), torch.rand(1, 3, 181, 203)
    with torch.no_grad():
        plain = network(image, SIGMA)
    with torch.inference_mode():
        lean = network(image, SIGMA, wanted=wanted)
    tolerance = 1e-4 * plain.abs().max().item()
    torch.testing.assert_close(lean, plain[..., *wanted], rtol=0, atol=tolerance)


def test_the_margin_covers_the_stripe_finders_reach():
    network = random_network(replace(TINY_DRDN, stripes=True))
    image = torch.rand(1, 3, 576, 576, requires_grad=True)
    network(image)[..., 256:320, 256:320].square().sum().backward()
    reached = image.grad.abs().sum(dim=(0, 1)).nonzero()
    assert 256 - reached.min() == reached.max() + 1 - 320 == network.margin()


def test_rows_and_columns_get_the_same_stripes():
    finder, image = (
        random_network(replace(TINY_DRDN, stripes=True)).stripes,
        torch.rand(2, 3, 70, 150),
    )
    stripes = finder(image)
    assert stripes.any()
    torch.testing.assert_close(finder(image.mT).mT, stripes)


def test_each_image_of_a_batch_runs_only_its_own_blocks():
    network, images, counts = random_network(TINY_DRDN), torch.rand(3, 3, 32, 32), []
    routes = torch.tensor([[1, 0, 1, 0], [0, 0, 1, 1], [1, 0, 1, 1]])
    with torch.no_grad():
        alone = [network(images[i, None], route=routes[i].tolist()) for i in range(3)]
        for block in network.blocks:
            block.register_forward_hook(lambda _, __, output: counts.append(len(output)))
        torch.testing.assert_close(network(images, route=Gating(1 - routes.T)), torch.cat(alone))
    assert counts == [2, 3, 2]


def test_ungated_ends_run_at_any_threshold():
    network, gating = random_network(replace(TINY_DRDN, gated_ends=False)), Gating(threshold=1)
    network(torch.rand(1, 3, 32, 32), route=gating)
    assert torch.cat(gating.decisions).tolist() == [1, 0, 0, 1]


def test_a_skipped_block_is_not_computed():
    network, called = random_network(TINY_DRDN), []
    for index, block in enumerate(network.blocks):
        block.register_forward_hook(lambda *_, index=index: called.append(index))
    with torch.no_grad():
        network(torch.rand(1, 3, 32, 32), route=(True, False, True, False))
        network(torch.rand(1, 3, 32, 32), route=Gating(threshold=1))
    assert called == [0, 2]


def test_live_gates_and_their_fixed_decisions_agree():
    network, image = random_network(TINY_DRDN), torch.rand(1, 3, 32, 32)
    gating = Gating(torch.tensor([[0.0], [1], [1], [0]]))
    live = network(image, route=gating)
    assert torch.cat(gating.decisions).tolist() == [1, 0, 0, 1]
    torch.testing.assert_close(live, network(image, route=(True, False, False, True)))


def test_a_closed_gate_gets_a_gradient_and_its_block_none():
    network = random_network(TINY_DRDN)
    network(torch.rand(2, 3, 32, 32), route=Gating(threshold=1)).square().sum().backward()
    assert network.gates.output.weight.grad.any()
    assert not any(parameter.grad.any() for parameter in network.blocks.parameters())


def test_grey_weights_take_each_colour_alone():
    network, image = random_network(replace(TINY_PYRAMID, channels=1)), torch.rand(1, 3, 16, 16)
    torch.testing.assert_close(network(image, SIGMA)[:, 2:], network(image[:, 2:], SIGMA))


@pytest.mark.parametrize("frames", [1, 5])
@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 0), (300, 2000), (1, -7)])
def test_the_photon_network_follows_gain_and_offset(frames, gain, offset):
    network, image = random_network(PRESETS["dncnn-photon"]), torch.rand(1, frames, 64, 96)
    noise = network(image)
    tolerance = 2e-3 * noise.abs().max().item()
    torch.testing.assert_close(network(gain * image + offset) / gain, noise, rtol=0, atol=tolerance)
    assert noise.mean().abs() < 1e-4 * noise.std()


def test_the_photon_networks_margin_covers_its_reach():
    network, image = random_network(PRESETS["dncnn-photon"]), torch.rand(1, 5, 16, 480)
    image.requires_grad_()
    network(image)[..., 224:256].square().sum().backward()
    reached = image.grad.abs().sum(dim=(0, 1, 2)).nonzero()
    assert max(224 - reached.min(), reached.max() - 255) in range(100, network.margin() + 1)
