import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import denoisecli
from denoisecli import DenoiseError, UsageError, denoise
from denoisecli.inference import engine
from denoisecli.inference import model as models
from denoisecli.inference.tiles import plan_tiles
from tests.support import (
    TINY_DRDN,
    TINY_PLAIN,
    photo,
    psnr,
    random_network,
    rms,
    save_model,
    with_noise,
)

NOISY = with_noise(photo()[60:263, 120:391], 25)


@given(
    st.integers(1, 300),
    st.integers(1, 300),
    st.integers(16, 200),
    st.integers(0, 40),
    st.sampled_from([1, 8]),
)
def test_tiles_cover_the_image_once(height, width, side, margin, stride):
    image, covered = np.arange(height * width).reshape(height, width), np.zeros((height, width))
    for tile in plan_tiles(height, width, side, margin, stride):
        covered[tile.core] += 1
        assert np.array_equal(image[tile.window][tile.core_in_window], image[tile.core])
        assert all(window.start % stride == 0 for window in tile.window)
    assert (covered == 1).all()


@given(
    st.integers(1, 20),
    st.integers(1, 20),
    st.booleans(),
    st.sampled_from([None, 2, 25, 99]),
    st.sampled_from([0.2, 0.5, 1]),
)
def test_any_size_works(height, width, grey, sigma, strength):
    image = NOISY[:height, :width, 0] if grey else NOISY[:height, :width]
    result = denoise(image, sigma=sigma, strength=strength)
    assert (result.shape, result.dtype) == (image.shape, image.dtype)
    assert abs(result.mean() - image.mean()) < 60


@pytest.mark.parametrize("tile", [70, 200])
@pytest.mark.parametrize(
    "options",
    [{}, {"strength": 0.3}, {"strength": 1}, {"sigma": 25}, {"sigma": 3}, {"sigma": 100}],
    ids=str,
)
def test_tiles_do_not_change_the_result(tile, options):
    image = with_noise(photo()[:333, :379], 25)
    difference = denoise(image, tile=tile, **options).astype(int) - denoise(image, **options)
    assert np.abs(difference).max() <= 1


def test_the_input_is_left_alone():
    image = NOISY.astype(np.float32) / 255
    kept = image.copy()
    assert not np.shares_memory(denoise(image, strength=0), image)
    denoise(image)
    assert np.array_equal(image, kept)


def test_sigma_in_counts_and_in_255ths_agree():
    deep = NOISY.astype(np.uint16) * 257
    assert np.array_equal(denoise(deep, sigma=25), denoise(deep, sigma_counts=25 * 257))
    with pytest.raises(DenoiseError, match="--sigma-counts"):
        denoise(NOISY.astype(np.uint16), sigma=25)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"strength": 1.5}, "--strength"),
        ({"strength": float("nan")}, "--strength"),
        ({"sigma": -1}, "--sigma"),
        ({"sigma": 1, "sigma_counts": 1}, "not both"),
        ({"tile": 2}, "--tile"),
        ({"device": "gpu"}, "--device"),
        ({"model": "drdn", "sigma": 25}, "blind"),
        ({"model": "dncnn-esure"}, "give --sigma"),
    ],
)
def test_wrong_arguments(options, words):
    with pytest.raises(UsageError, match=words):
        denoise(NOISY, **options)


def test_a_fixed_sigma_model_takes_its_own_sigma_only(tmp_path):
    model = save_model(tmp_path / "m", TINY_PLAIN, (25, 25))
    assert np.array_equal(denoise(NOISY, model=model), denoise(NOISY, model=model, sigma=25))
    with pytest.raises(UsageError, match="25 only"):
        denoise(NOISY, model=model, sigma=15)


def test_running_out_of_memory_shrinks_the_tiles(monkeypatch):
    noisy = with_noise(photo(), 25)
    expected, find_noise = denoise(noisy, sigma=25), engine.find_noise

    def cramped(network, images, *rest):
        if images.size == noisy.size:
            raise torch.OutOfMemoryError("out of memory")
        return find_noise(network, images, *rest)

    monkeypatch.setattr(engine, "find_noise", cramped)
    with pytest.warns(UserWarning, match="ran out of memory"):
        assert np.abs(denoise(noisy, sigma=25).astype(int) - expected).max() <= 1


def test_a_failing_device_gives_way_to_the_cpu(monkeypatch):
    expected = denoise(NOISY, device="cpu")
    monkeypatch.setattr(engine, "pick_device", lambda _: torch.device("meta"))
    with pytest.warns(UserWarning, match="going on with the CPU"):
        assert np.array_equal(denoise(NOISY), expected)


def test_a_non_finite_result_is_refused(tmp_path):
    network = random_network(TINY_PLAIN)
    network.tail.bias.data[0] = float("nan")
    with pytest.raises(DenoiseError, match="not finite"):
        denoise(NOISY, model=save_model(tmp_path / "m", TINY_PLAIN, network=network))


@pytest.mark.parametrize("told", [False, True])
@pytest.mark.parametrize(
    ("dtype", "sigma"), [(np.uint8, 3), (np.uint8, 25), (np.uint16, 1), (np.uint16, 5)]
)
def test_bfloat16_costs_under_a_fiftieth_of_a_decibel(monkeypatch, told, dtype, sigma):
    clean, unit = photo()[60:263, 120:391], np.iinfo(dtype).max // 255
    clean = cv2.GaussianBlur(clean.astype(float), (0, 0), 1.5)
    noisy = (clean + np.random.default_rng(0).normal(0, sigma, clean.shape)).clip(0, 255) * unit
    scores = []
    for halved in (False, True):
        monkeypatch.setattr(models, "has_fast_bfloat16", lambda _, halved=halved: halved)
        result = denoise(noisy.round().astype(dtype), sigma=sigma if told else None, device="cpu")
        scores.append(psnr(result / unit, clean))
    assert scores[1] > scores[0] - 0.02


@pytest.mark.parametrize("sigma", [None, 2])
@pytest.mark.parametrize("noise", [0, 500])
def test_bfloat16_does_not_band_a_16_bit_ramp(monkeypatch, sigma, noise):
    ramp = np.tile(np.linspace(3000, 62000, 768)[:, None], (96, 1, 3))
    noisy = (ramp + np.random.default_rng(0).normal(0, noise, ramp.shape)).astype(np.uint16)
    columns = []
    for halved in (False, True):
        monkeypatch.setattr(models, "has_fast_bfloat16", lambda _, halved=halved: halved)
        columns.append(denoise(noisy, sigma=sigma, device="cpu").mean(axis=(0, 2)))
    assert np.abs(columns[1] - columns[0]).max() < 257 / 10


def test_a_cpu_held_to_avx2_runs_without_bfloat16(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    script = "import denoisecli, numpy; denoisecli.denoise(numpy.eye(64), device='cpu')"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("sigma", [None, 25])
def test_cuda_agrees_with_the_cpu(sigma):
    assert (
        psnr(*(denoisecli.denoise(NOISY, sigma=sigma, device=name) for name in ("cpu", "cuda")))
        > 50
    )


def test_a_drdn_without_gates_still_has_a_strength(tmp_path):
    model = save_model(tmp_path / "m", replace(TINY_DRDN, gated=False))
    removed = [rms(denoise(NOISY, model=model, strength=s), NOISY) for s in (0.25, 0.5, 1)]
    assert removed[0] < removed[1] < removed[2]
