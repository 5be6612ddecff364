from functools import partial

import numpy as np
import pytest
import torch

from denoisecli import DenoiseError, denoise
from denoisecli.inference import engine, passes
from denoisecli.inference.arrays import denoise_array
from denoisecli.inference.groups import in_groups
from denoisecli.inference.passes import find_noise, together
from denoisecli.inference.settings import Settings
from tests.support import TINY_PLAIN, random_network, scenes, with_noise

IMAGES = [with_noise(scene, sigma) for scene, sigma in zip(scenes(), (0, 3, 25, 50), strict=True)]


@pytest.fixture
def batch_sizes(monkeypatch):
    sizes, run = [], passes._run
    monkeypatch.setattr(passes, "_run", lambda batch: sizes.append(len(batch)) or run(batch))
    return sizes


@pytest.mark.parametrize("options", [{}, {"strength": 0.2}, {"strength": 1}, {"sigma": 9}], ids=str)
def test_a_batch_gives_each_image_its_own_result(batch_sizes, options):
    images = [*IMAGES, IMAGES[2][:50]]
    results = together([partial(denoise, image, **options) for image in images])
    assert batch_sizes[:2] == [4, 1]
    for image, result in zip(images, results, strict=True):
        assert np.abs(result.astype(int) - denoise(image, **options)).max() <= 1


def test_an_image_that_spoils_a_batch_fails_alone():
    network = random_network(TINY_PLAIN)

    def is_finite(value):
        try:
            return bool(find_noise(network, np.full((1, 8, 8, 3), value, np.float32), None))
        except RuntimeError:
            return False

    assert together([partial(is_finite, value) for value in (0, np.nan, 1)]) == [True, False, True]


def test_a_whole_batch_falls_back_to_the_cpu(monkeypatch):
    monkeypatch.setattr(engine, "pick_device", lambda _: torch.device("meta"))
    notes = []
    denoiser = engine.Denoiser(Settings(), notes.append)
    results = together([partial(denoise_array, denoiser, image) for image in IMAGES])
    assert [result.pixels.shape for result in results] == [image.shape for image in IMAGES]
    assert len(notes) == 1


def test_an_error_leaves_the_batch():
    with pytest.raises(DenoiseError):
        together([partial(denoise, IMAGES[0]), partial(denoise, IMAGES[1], strength=2)])


def test_only_small_images_are_grouped():
    areas = [200_000] * 4 + [10**7] + [1] * 33
    assert [len(group) for group in in_groups(areas, int)] == [3, 1, 1, 32, 1]
