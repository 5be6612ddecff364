"""What the shipped weights promise."""

import re
import shutil

import cv2
import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw

from denoisecli import DenoiseError, denoise
from denoisecli.checkpoints import file
from denoisecli.checkpoints.locate import locate
from denoisecli.images import read_pixels
from denoisecli.inference.arrays import denoise_array
from denoisecli.inference.engine import Denoiser
from denoisecli.inference.settings import Settings
from denoisecli.training.noise import jpeg, sensor
from tests.support import TINY_PYRAMID, photo, psnr, rms, save_model, with_noise

CLEAN = photo("coffee")[:320, 140:460]


def run(image, **settings):
    return denoise_array(Denoiser(Settings(**settings), print), image)


def shot(variance):
    """Enlarged first, since a lens is softer than a reduced photo."""
    scene = cv2.resize(CLEAN[:200, 60:260], (400, 400), interpolation=cv2.INTER_CUBIC)
    pair = sensor.sensor(np.random.default_rng(0), scene / np.float32(255), (variance, variance))
    return [jpeg.to_bytes(image) for image in pair]


@pytest.mark.parametrize("variance", [1e-3, 4e-3])
def test_strength_is_a_real_control(variance):
    noisy, clean = shot(variance)
    results = [run(noisy, strength=step / 20) for step in range(0, 21, 2)]
    removed = np.array([rms(result.pixels, noisy) for result in results])
    scores = [psnr(result.pixels, clean) for result in results]
    assert removed[0] == 0
    assert (np.diff(removed) > -0.002 * removed[1:]).all()
    assert (np.diff([result.route for result in results], axis=0, n=1).sum(axis=0) <= 1).all()
    assert 0.3 < removed[3] / removed[5] < 0.8
    assert scores[5] > max(scores) - 0.2


@pytest.mark.parametrize("variance", [3e-4, 2e-2])
def test_a_lower_strength_skips_more_blocks(variance):
    noisy, _ = shot(variance)
    assert run(noisy, strength=0.25).skip_ratio > run(noisy).skip_ratio


def test_full_strength_removes_mottle_and_keeps_edges():
    clean = np.full((160, 160, 3), 90.0)
    clean[:, 80:] = 170
    grain = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 10, (160, 160)), (0, 0), 2)
    noisy = with_noise(cv2.GaussianBlur(clean, (0, 0), 1) + grain[..., None], 2)
    usual, full = (denoise(noisy, strength=each, dtype="float32") for each in (0.5, 1))
    assert full[:, :64].std() < 0.9 * usual[:, :64].std()
    assert np.diff(full[:, 79:81], axis=1).mean() > 0.95 * np.diff(usual[:, 79:81], axis=1).mean()


def test_more_strength_removes_more_film_grain():
    sharp = photo("gravel")[:192, :192, None] * np.array([0.5, 0.45, 0.4])
    grain = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 35, (192, 192)), (0, 0), 1.2)
    noisy = with_noise(sharp + grain[..., None], 1)
    removed = [rms(denoise(noisy, strength=each), noisy) for each in (0.5, 0.75, 1)]
    assert (np.diff(removed) > 0).all()


def test_strength_scales_the_sigma():
    noisy = with_noise(CLEAN, 20)
    assert np.array_equal(denoise(noisy, sigma=20, strength=0.25), denoise(noisy, sigma=10))
    assert rms(denoise(noisy, sigma=20, strength=1), noisy) > 1.05 * rms(
        denoise(noisy, sigma=20), noisy
    )


def test_cleaner_photos_skip_more_blocks():
    noisy, clean = shot(3e-3)
    assert run(clean).skip_ratio > run(noisy).skip_ratio


@pytest.mark.parametrize(
    "colour", [(0, 0, 0), (255, 255, 255), (128, 128, 128), (255, 0, 0), (20, 60, 200)]
)
def test_flat_colours_and_ramps_are_unharmed(colour):
    flat = np.full((96, 256, 3), colour, np.uint8)
    ramp = np.linspace(flat[:, 0], 255 - flat[:, 0], 256, axis=1).round().astype(np.uint8)
    for image in (flat, ramp, ramp[..., 0], ramp.swapaxes(0, 1)):
        assert psnr(denoise(image), image) >= 48


@pytest.mark.parametrize(
    "name", ["coffee", "chelsea", "camera", "brick", "grass", "gravel", "logo"]
)
@pytest.mark.parametrize("model", ["drdn", "drdn-large"])
def test_clean_pictures_are_unharmed(name, model):
    assert psnr(denoise(photo(name), model=model), photo(name)) >= 36


def test_text_and_drawings_are_unharmed():
    page = Image.new("RGB", (320, 240), "white")
    pen = ImageDraw.Draw(page)
    for line, size in enumerate((8, 10, 12, 16, 24)):
        pen.text(
            (4, 4 + 24 * line), "The quick brown fox jumps, 0123456789", "black", font_size=size
        )
    for x in range(0, 320, 7):
        pen.line((x, 140, 320 - x, 240), (x % 255, 0, 200))
    assert psnr(denoise(np.asarray(page)), np.asarray(page)) >= 36


@pytest.mark.parametrize("model", ["drdn", "drdn-large"])
@pytest.mark.parametrize("shape", [(256, 1, 1), (1, 256, 1)], ids=["rows", "columns"])
def test_banding_is_removed_from_texture(model, shape):
    clean = photo("gravel")[:256, :256, None] * np.array([0.6, 0.55, 0.5]) + 30
    stripes = np.random.default_rng(0).normal(0, 6, shape)
    error = denoise(with_noise(clean + stripes, 3), model=model) - clean
    assert error.mean(axis=(shape.index(1), 2)).std() < 0.7 * stripes.std()


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_the_stripe_finder_works_in_half_precision(dtype):
    network = file.load(locate("drdn")).network
    rows = np.random.default_rng(0).normal(0, 6, (len(CLEAN), 1, 1))
    noisy = torch.tensor(with_noise(CLEAN + rows, 3)).permute(2, 0, 1)[None] / 255
    exact = network.stripes(noisy)
    assert (network.in_precision(dtype).stripes(noisy) - exact).std() < 0.03 * exact.std()


@pytest.mark.parametrize("period", [3, 4.5, 8, 21])
def test_regular_lines_are_not_taken_for_banding(period):
    blinds = 25 * np.sin(2 * np.pi * np.arange(len(CLEAN)) / period)[:, None, None]
    clean = 0.5 * CLEAN + 60
    left = denoise(with_noise(clean + blinds, 3)) - clean
    assert (left * blinds).mean() > 0.9 * np.square(blinds).mean()


@pytest.mark.parametrize("grey", [False, True])
@pytest.mark.parametrize(("sigma", "gain"), [(3, 1.5), (25, 9), (75, 13), (120, 14)])
def test_any_sigma_works_on_8_bit_files(grey, sigma, gain):
    clean = CLEAN[..., 1] if grey else CLEAN
    noisy = with_noise(clean, sigma)
    assert psnr(denoise(noisy, sigma=sigma), clean) > psnr(noisy, clean) + gain


def test_a_camera_jpeg_keeps_its_mean_colour(shared):
    for path in sorted(shared.glob("data/test/polyu100/*_real.JPG"))[::9]:
        noisy = read_pixels(path)
        assert np.abs((denoise(noisy) - noisy.astype(float)).mean(axis=(0, 1))).max() < 0.5, path


@pytest.mark.parametrize(
    ("options", "least"),
    [
        (["--clean", "cbsd68", "--sigma", 25], 30.6),
        (["--clean", "cbsd68", "--sigma", 25, "--model", "dncnn-esure-large"], 30.74),
        (["--clean", "bsd68", "--sigma", 25], 28.43),
        (["--clean", "cbsd68", "--sigma", 25, "--clip", "--model", "drdn"], 30.03),
        (["polyu100"], 38.09),
        (["sidd160"], 37.89),
        (["sidd160", "--model", "drdn-large"], 37.94),
        (["wild/colour-blotches"], 31.93),
        (["wild/few-photons-in-green"], 36.19),
        (["wild/hot-pixels"], 37.88),
        (["wild/banding"], 34.74),
        (["wild/film-grain"], 28.34),
        (["wild/enlarged"], 34.36),
        (["wild/colour-blotches", "--model", "drdn-large"], 32.04),
        (["wild/film-grain", "--model", "drdn-large"], 28.22),
        (["wild/enlarged", "--model", "drdn-large"], 34.81),
    ],
)
def test_the_scores(cli, shared, tmp_path, options, least):
    """On every fifth picture of a large set, which catches damage in a fifth of the time."""
    name = options[options[0] == "--clean"]
    paths = sorted(path for path in (shared / "data/test" / name).rglob("*") if path.is_file())
    scene_of = {path: re.sub("_mean$|_real$", "", path.stem) for path in paths}
    scenes = sorted(set(scene_of.values()))
    for path in paths:
        if len(scenes) < 10 or scene_of[path] in scenes[::5]:
            copy = tmp_path / path.relative_to(shared / "data/test")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    assert cli("eval", *options, "--json").json["psnr"] >= least


def test_colour_weights_are_not_used_on_grey(tmp_path):
    grey = with_noise(CLEAN[..., 1], 20)
    for model in ("dncnn-esure", "dncnn-esure-large"):
        assert run(grey, sigma=20, model=model).model == "dncnn-esure-grey"
    with pytest.raises(DenoiseError, match="colour weights"):
        denoise(grey, sigma=20, model=save_model(tmp_path / "m", TINY_PYRAMID))


def test_a_pattern_of_few_colours_is_left_alone():
    rows, columns = np.indices((64, 64)) // 2
    checks = np.array([(255, 0, 0), (0, 255, 255)], np.uint8)[(rows + columns) % 2]
    assert psnr(denoise(checks), checks) >= 36


def test_a_flat_border_does_not_shield_a_noisy_photo():
    noisy, clean = shot(3e-3)
    framed = np.pad(noisy, [(160, 160), (160, 160), (0, 0)], constant_values=128)
    assert psnr(denoise(framed)[160:-160, 160:-160], clean) > psnr(denoise(noisy), clean) - 1
