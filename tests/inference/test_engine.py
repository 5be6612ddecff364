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
from denoisecli.images.picture import Frame
from denoisecli.inference import devices, engine, predict
from denoisecli.inference.settings import Settings
from denoisecli.inference.tiles import plan_tiles
from denoisecli.networks import layers
from tests.support import (
    TINY_DRDN,
    TINY_PLAIN,
    needs_cuda,
    photo,
    psnr,
    random_network,
    rms,
    save_model,
    scenes,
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
    clean = photo()[60:, 120:][:height, :width, 0 if grey else slice(3)]
    image = with_noise(clean, sigma or 10)
    result = denoise(image, sigma=sigma, strength=strength)
    assert (result.shape, result.dtype) == (image.shape, image.dtype)
    # The mean of so few noisy pixels may be off by what their noise explains, and no more.
    told = sigma * max(1, 4 * strength - 1) if sigma else 10
    assert abs(result.mean() - image.mean()) < 1 + told * (0.1 + 2 / image.size**0.5)


@pytest.mark.parametrize("tile", [150])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"strength": 0.3},
        {"strength": 1},
        {"sigma": 25},
        {"sigma": 3},
        {"sigma": 100},
        {"grain": 0.5},
        {"axes": "YXC"},
    ],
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
        ({"grain": 2}, "--grain"),
        ({"neighbours": 3}, "--neighbours"),
        ({"neighbours": 1, "model": "drdn"}, "neighbouring frames"),
        ({"dtype": "uint8"}, "--dtype"),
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
    expected, to_tensor = denoise(noisy, sigma=25), predict.to_tensor

    def cramped(pixels, device):
        if pixels.size == noisy.size:
            raise torch.OutOfMemoryError("out of memory")
        return to_tensor(pixels, device)

    monkeypatch.setattr(predict, "to_tensor", cramped)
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


def use_bfloat16(monkeypatch, halved):
    """On a CPU where oneDNN has no bfloat16, torch's own convolutions emulate it."""
    monkeypatch.setattr(devices, "has_fast_bfloat16", lambda _: halved)
    if halved and not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        monkeypatch.setattr(layers, "_FUSES", False)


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
        use_bfloat16(monkeypatch, halved)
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
        use_bfloat16(monkeypatch, halved)
        columns.append(denoise(noisy, sigma=sigma, device="cpu").mean(axis=(0, 2)))
    assert np.abs(columns[1] - columns[0]).max() < 257 / 10


def test_a_cpu_held_to_avx2_runs_without_bfloat16(monkeypatch):
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    script = "import denoisecli, numpy; denoisecli.denoise(numpy.eye(64), device='cpu')"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@needs_cuda
@pytest.mark.parametrize(
    ("model", "sigma"),
    [
        ("drdn", None),
        ("drdn-large", None),
        ("dncnn-photon", None),
        ("dncnn-esure", 25),
        ("dncnn-esure-large", 25),
    ],
)
def test_cuda_agrees_with_the_cpu(model, sigma):
    results = [
        denoisecli.denoise(NOISY, model=model, sigma=sigma, device=name) for name in ("cpu", "cuda")
    ]
    assert psnr(*results) > 50


def test_a_drdn_without_gates_still_has_a_strength(tmp_path):
    model = save_model(tmp_path / "m", replace(TINY_DRDN, gated=False))
    removed = [rms(denoise(NOISY, model=model, strength=s), NOISY) for s in (0.25, 0.5, 1)]
    assert removed[0] == pytest.approx(removed[1] / 2, rel=0.1)
    assert removed[1] == removed[2]


def small_frames():
    noisy = (with_noise(each, sigma) for each, sigma in zip(scenes(), (0, 3, 25, 50), strict=True))
    return [*map(Frame.of, noisy), Frame.of(NOISY[:50, :96])]


@pytest.mark.parametrize("options", [{}, {"strength": 0.2}, {"strength": 1}, {"sigma": 9}], ids=str)
def test_a_batch_gives_each_frame_its_own_result(monkeypatch, options):
    sizes, run = [], predict._predict_batch
    monkeypatch.setattr(
        predict, "_predict_batch", lambda batch, on: sizes.append(len(batch)) or run(batch, on)
    )
    frames = small_frames()
    results = list(engine.Denoiser(Settings(**options), print).denoise(frames))
    assert sizes[:2] == [4, 1]
    for frame, result in zip(frames, results, strict=True):
        assert np.abs(result.pixels.astype(int) - denoise(frame.pixels, **options)).max() <= 1


def test_a_whole_batch_falls_back_to_the_same_pixels(monkeypatch):
    expected = list(engine.Denoiser(Settings(device="cpu"), print).denoise(small_frames()))
    monkeypatch.setattr(engine, "pick_device", lambda _: torch.device("meta"))
    notes = []
    results = engine.Denoiser(Settings(), notes.append).denoise(small_frames())
    for result, wanted in zip(results, expected, strict=True):
        assert np.array_equal(result.pixels, wanted.pixels)
    assert len(notes) == 1


@pytest.mark.parametrize("options", [{}, {"sigma": 25}, {"model": "dncnn-photon"}], ids=str)
def test_parts_get_the_pixels_of_the_whole_frame(options):
    frames = [Frame.of(with_noise(photo()[:400, :440], 25))]
    denoiser, parts = engine.Denoiser(Settings(**options), print), [np.s_[201:260, 303:440]]
    (whole,) = denoiser.denoise(frames)
    (part,) = denoiser.denoise_parts(frames, parts)
    assert np.abs(part.astype(int) - whole.pixels[parts[0]]).max() <= 1


def test_the_result_says_how_much_was_removed():
    (result,) = engine.Denoiser(Settings(), print).denoise([Frame.of(NOISY)])
    assert result.removed == pytest.approx(rms(result.pixels, NOISY), rel=0.03)


@pytest.mark.parametrize("options", [{}, {"sigma": 25}, {"model": "dncnn-photon"}], ids=str)
def test_grain_keeps_a_share_of_the_brightness_noise_and_none_of_the_colour(options):
    noisy = NOISY / np.float32(255)
    plain, grainy = (denoise(noisy, grain=grain, **options) for grain in (0, 0.4))
    kept = 0.4 * (noisy - plain) @ np.array([0.299, 0.587, 0.114])
    if "model" in options:  # Measured channels have no colour, so each keeps its own noise.
        assert np.allclose(grainy - plain, 0.4 * (noisy - plain), atol=1e-5)
    else:
        assert np.allclose(grainy - plain, kept[..., None], atol=1e-5)


_HOST = """
import ctypes, multiprocessing, numpy, torch, PIL.Image, denoisecli
def clean(_):
    return denoisecli.denoise(numpy.eye(200), device="cpu").shape
def state():
    return torch.get_num_threads(), PIL.Image.MAX_IMAGE_PIXELS, torch.is_grad_enabled()
torch.set_num_threads(3)
before, ctypes.CDLL = state(), None
clean(0)
assert state() == before
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.map_async(clean, [0]).get(100) == [(200, 200)]
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_call_leaves_its_process_as_it_was_and_able_to_fork():
    assert subprocess.run([sys.executable, "-c", _HOST], check=False).returncode == 0


@pytest.mark.parametrize(
    ("capability", "dtype", "trains_in_bfloat16"),
    [((6, 1), torch.float32, False), ((7, 5), torch.float16, False), ((8, 0), torch.float16, True)],
)
def test_the_precision_is_the_chosen_gpus(monkeypatch, capability, dtype, trains_in_bfloat16):
    chosen = torch.device("cuda:1")
    monkeypatch.setattr(torch.cuda, "get_device_capability", {chosen: capability}.get)
    assert devices.working_dtype(chosen) == dtype
    assert devices.has_fast_bfloat16(chosen) == trains_in_bfloat16
