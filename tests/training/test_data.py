from dataclasses import replace

import numpy as np
import pytest
import torch

from denoisecli.errors import UsageError
from denoisecli.training.batches import PatchStream
from denoisecli.training.mix import KINDS, CameraMix
from denoisecli.training.noise import sensor
from denoisecli.training.photos import Photos
from denoisecli.training.recipe import Pairs, References, Stage, read_recipe
from denoisecli.training.resident import ResidentCrops
from denoisecli.training.sources import Crops, Loader
from denoisecli.training.store import Store, hold_out
from tests.benchmarks.papers import make_data
from tests.support import ROOT, save_image, scenes, with_noise

LEVELS = (0, 255)


def camera_mix(folder, kind):
    store = Store(folder)
    photos = [store.add([scene], LEVELS) for scene in scenes()]
    pairs = [store.add([with_noise(scene, 5), scene], LEVELS) for scene in scenes()]
    return CameraMix(Photos([photos], [1]), pairs, pairs, {kind: 1})


def test_images_beyond_the_budget_go_to_disk_and_crop_alike(tmp_path):
    store, image = Store(tmp_path, budget=scenes()[0].nbytes), scenes()[0]
    held, spilled = store.add([image], LEVELS), store.add([image], LEVELS)
    assert spilled.layers.parent == tmp_path
    assert np.array_equal(*(item.crop(np.random.default_rng(1), 32) for item in (held, spilled)))


def test_a_scene_is_held_out_whole(tmp_path):
    store = Store(tmp_path)
    items = [
        store.add([with_noise(scene, 10, shot)], LEVELS, sigma=n)
        for n, scene in enumerate(scenes())
        for shot in range(3)
    ]
    training, validation = ([item.sigma for item in side] for side in hold_out(items, 0.25))
    assert len(validation) == 3
    assert not set(training) & set(validation)


def test_a_lone_scene_is_split_side_by_side(tmp_path):
    (training,), (validation,) = hold_out([Store(tmp_path).add(scenes(1), LEVELS)], 0.1)
    assert (training.left, training.width, validation.left, validation.width) == (0, 72, 72, 24)


def test_simulated_references_keep_their_noise_and_not_the_clean_image(tmp_path):
    save_image(tmp_path / "c/flat.png", np.full((128, 128), 100, np.uint8))
    data = References(folders=["c"], reference_sigma=5, simulated=True)
    (item,) = Loader(tmp_path, Store(tmp_path), False, 0, print).load(data)[0].items
    assert len(item.layers) == 1
    assert 255 * item.layers.astype(float).std() == pytest.approx(5, rel=0.03)


@pytest.mark.parametrize("kind", KINDS)
def test_the_camera_mix(tmp_path, kind):
    mix, rng = camera_mix(tmp_path, kind), np.random.default_rng(0)
    drawn = np.stack([mix.draw(rng, 48)[0] for _ in range(40)])
    assert drawn.shape == (40, 2, 48, 48, 3)
    assert 0 <= drawn.min() < drawn.max() <= 1
    noise = 255 * (drawn[:, 0] - drawn[:, 1]).std()
    assert noise == 0 if kind.startswith("clean") else 2 < noise < 40


def test_the_sensors_target_keeps_what_clipping_adds_to_black():
    rng, black = np.random.default_rng(0), np.zeros((64, 64, 3), np.float32)
    pairs = np.array([sensor.sensor(rng, black, shot=(0.01, 0.02)) for _ in range(20)])
    noisy, target = sensor.linearise(pairs).mean(axis=(0, 2, 3, 4))
    assert target > 0.01
    # The colour matrix clips once more, so the shots come out a little brighter still.
    assert 1 < noisy / target < 1.35


def test_a_saturated_colours_target_keeps_what_clipping_adds_to_black(tmp_path):
    mix, rng = camera_mix(tmp_path, "saturated"), np.random.default_rng(0)
    noisy, target = 255 * np.mean(
        [mix.saturated(rng, 64) for _ in range(20)], axis=(2, 3)
    ).swapaxes(0, 1)
    assert noisy.min(axis=1).max() < 20
    assert np.abs(noisy - target).max() < 0.2


def test_patches_fall_on_the_jpeg_grid_and_off_it(monkeypatch):
    rows = np.indices((56, 56, 3))[0] // 8 / np.float32(8)
    monkeypatch.setitem(KINDS, "blocks", lambda *_: (rows, rows))
    mix, rng = CameraMix(Photos([], []), [], [], {"blocks": 1}), np.random.default_rng(0)
    patches = [mix.draw(rng, 48)[0][1] for _ in range(200)]
    on_grid = [np.ptp(patch[:8, :8]) < 1e-3 for patch in patches]
    assert 0.4 < np.mean(on_grid) < 0.7


@pytest.mark.parametrize("name", ["dncnn-esure", "dncnn-esure-grey"])
def test_the_shipped_esure_recipes_have_no_clean_target(name):
    recipe = read_recipe(ROOT / "weights" / name / "recipe.toml")
    assert (recipe.loss, recipe.data.simulated) == ("esure", True)
    assert recipe.data.reference_sigma >= 5


def test_patches_cut_on_the_device_are_the_same_patches(tmp_path):
    store, (a, b, c) = Store(tmp_path), scenes(3)
    items = [store.add([image, image // 2], LEVELS, 0.1) for image in (a, b[:20], c[:, :50, :1])]
    source = Crops([*items, replace(items[0], left=70, width=26)], channels=3)
    stream = PatchStream(source, Stage(batch=64, patch=32), seed=(1,))
    torch.testing.assert_close(ResidentCrops(source, torch.device("cpu")).cut(stream, 5), stream[5])


@pytest.mark.parametrize(("folder", "camera"), [("SIDD_Medium_Srgb", "S6"), ("RENOIR", "T3i")])
def test_a_split_by_camera(tmp_path, monkeypatch, folder, camera):
    monkeypatch.chdir(tmp_path)
    make_data(side=40)
    loader = Loader(tmp_path, Store(tmp_path), False, 0, print)
    training, validation = loader.load(Pairs(folders=[folder], holdout_cameras=[camera]))
    assert (len(training.items), len(validation.items)) == (2, 1)
    assert np.array_equal(validation.items[0].layers[1], scenes(2, 40)[1])
    with pytest.raises(UsageError, match=f"from the camera X; there are .*{camera}"):
        loader.load(Pairs(folders=[folder], holdout_cameras=["X"]))
