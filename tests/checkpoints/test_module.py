"""`denoisecli.load`."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

import denoisecli
from denoisecli.networks import mosaic
from tests.checkpoints.tiny import TINY_PHOTON, TINY_RAW
from tests.support import TINY_DRDN, TINY_PLAIN, TINY_PYRAMID, save_model, scenes, with_noise


def as_batch(pixels):
    return torch.tensor(pixels / 255, dtype=torch.float32).permute(2, 0, 1)[None]


@pytest.mark.parametrize(
    ("name", "channels", "options"), [("dncnn-esure", 3, {"sigma": 25}), ("dncnn-photon", 2, {})]
)
def test_the_module_gives_what_denoise_gives(name, channels, options):
    noisy = as_batch(with_noise(scenes()[0][:61, :75, :channels], 25))
    expected = denoisecli.denoise(noisy[0], axes="SYX", model=name, **options)
    result = denoisecli.load(name)(noisy, **options)[0]
    assert (result - expected).std() < 0.05 * (noisy[0] - expected).std()


@pytest.mark.parametrize(
    ("config", "channels", "options"),
    [
        (TINY_PYRAMID, 3, {"sigma": torch.tensor([10.0, 30.0])}),
        (replace(TINY_PYRAMID, channels=1), 2, {"sigma": 20}),
        (TINY_PLAIN, 3, {}),
        (TINY_DRDN, 1, {"route": [1, 0, 1, 1]}),
        (TINY_PHOTON, 1, {}),
        (TINY_RAW, 1, {"boost": 0.5}),
    ],
)
def test_it_is_differentiable_and_keeps_images_apart(tmp_path, config, channels, options):
    network = denoisecli.load(save_model(tmp_path / "m", config))
    noisy = torch.rand(2, channels, 13, 22, requires_grad=True)
    clean = network(noisy, **options)
    assert clean.shape == (2, 3 if config is TINY_RAW else channels, 13, 22)
    clean[0].square().sum().backward()
    assert noisy.grad.isfinite().all()
    assert (noisy.grad[0].any(), noisy.grad[1].any()) == (True, False)
    assert next(network.parameters()).grad.any()


def test_a_raw_model_sees_what_it_saw_in_training(tmp_path):
    network = denoisecli.load(save_model(tmp_path / "m", TINY_RAW))
    values = 0.01 * as_batch(scenes()[0][..., :1])
    knee = mosaic.find_knee(values[0].permute(1, 2, 0).numpy())
    sites = as_batch(255 * mosaic.sites_of(mosaic.BAYER, 96, 96).astype(np.uint8))
    seen = mosaic.network_input(values / knee, sites)
    expected = mosaic.from_curve(seen[:, :3] - network.network(seen)) * knee
    torch.testing.assert_close(network(values), expected)


def test_training_a_module_leaves_the_next_one_as_shipped():
    first = denoisecli.load("dncnn-esure")
    next(first.parameters()).detach().zero_()
    assert next(denoisecli.load("dncnn-esure").parameters()).any()


@pytest.mark.parametrize(
    ("name", "shape", "options", "words"),
    [
        ("dncnn-esure", (1, 3, 8, 8), {}, "give sigma"),
        ("dncnn-esure", (1, 1, 8, 8), {"sigma": 9}, "grey"),
        ("dncnn-esure", (1, 3, 8, 8), {"sigma": 9, "route": [1]}, "no route"),
        ("dncnn-photon", (1, 1, 8, 8), {"boost": 1}, "no boost"),
        ("drdn", (1, 3, 8, 8), {"sigma": 9}, "no sigma"),
        ("drdn", (3, 8, 8), {}, "N x C x H x W"),
        ("drdn", (1, 8, 8, 3), {}, "8 channels"),
        ("drdn", (1, 3, 8, 8), {"route": [1]}, "this route has 1"),
        ("drdn", (1, 3, 8, 8), {"route": [0] * 9}, "always runs"),
    ],
)
def test_wrong_arguments(name, shape, options, words):
    with pytest.raises(denoisecli.UsageError, match=words):
        denoisecli.load(name)(torch.zeros(shape), **options)


def test_importing_the_package_does_not_import_torch():
    code = "import sys, denoisecli; print('torch' in sys.modules, hasattr(denoisecli, 'other'))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False False\n"
