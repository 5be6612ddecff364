"""What the shipped RAW model promises, on the counts of a simulated sensor."""

import numpy as np
import pytest

from denoisecli import DenoiseError
from denoisecli.images.colour import SRGB_CURVE
from denoisecli.images.picture import Frame, Sensor
from denoisecli.inference.engine import Denoiser
from denoisecli.inference.settings import Settings
from denoisecli.networks.mosaic import BAYER, X_TRANS, sites_of
from tests.support import needs_cuda, photo, psnr, rms

BLACK, WHITE, GAINS = 4000, 64000, np.array([2, 1, 1.5])
LIGHT = SRGB_CURVE.decode(photo()[40:232, 130:322] / 255)


def shot(light, pattern=BAYER, electrons=200, exposure=1.0):
    """A frame of white-balanced `light`, with two electrons of read noise."""
    gains, rng = GAINS if light.shape[2] == 3 else np.ones(1), np.random.default_rng(0)
    seen = light / gains
    if pattern is not None:
        seen = (seen * sites_of(pattern, *light.shape[:2])).sum(axis=2, keepdims=True)
    seen = (rng.poisson(seen * electrons) + rng.normal(0, 2, seen.shape)) / electrons
    counts = np.rint(BLACK + seen * exposure * (WHITE - BLACK)).clip(0, WHITE).astype(np.uint16)
    return Frame.of(counts, declared_white=WHITE, sensor=Sensor(pattern, BLACK, tuple(gains)))


def cleaned(frame, **options):
    """White-balanced light."""
    (result,) = Denoiser(Settings(**options), print).denoise([frame])
    return (result.pixels.astype(float) - BLACK) / (WHITE - BLACK) * frame.sensor.gains


def shown(light):
    return 255 * SRGB_CURVE.encode(light.clip(0, 1))


@pytest.mark.parametrize(
    ("pattern", "least"),
    [
        *((np.roll(BAYER, shift, (0, 1)), 30) for shift in np.ndindex(2, 2)),
        (X_TRANS, 30),
        (np.roll(X_TRANS, (1, 4), (0, 1)), 30),
        (None, 30),
    ],
)
def test_every_layout_is_cleaned_and_demosaiced(pattern, least):
    assert psnr(shown(cleaned(shot(LIGHT, pattern))), shown(LIGHT)) > least


def test_a_monochrome_sensor_is_cleaned():
    frame = shot(LIGHT[..., 1:2], None)
    noisy = (frame.pixels.astype(float) - BLACK) / (WHITE - BLACK)
    scores = [psnr(shown(each), shown(LIGHT[..., 1:2])) for each in (noisy, cleaned(frame))]
    assert scores[1] > scores[0] + 5.5


def test_underexposure_changes_nothing():
    bright, dark = (cleaned(shot(LIGHT, exposure=share)) / share for share in (0.8, 0.1))
    assert rms(shown(dark), shown(bright)) < 0.6


@pytest.mark.parametrize("pattern", [BAYER, X_TRANS, None], ids=["Bayer", "X-Trans", "linear"])
@pytest.mark.parametrize("electrons", [1, 3])
def test_a_neutral_patch_under_the_read_noise_keeps_its_level(pattern, electrons):
    frame = shot(np.full((384, 384, 3), electrons / 1000), pattern, 1000)
    assert cleaned(frame).mean(axis=(0, 1)) * 1000 == pytest.approx([electrons] * 3, rel=0.1)


def test_black_keeps_its_negative_values():
    light = cleaned(shot(np.zeros((192, 192, 3)), None)) * 200
    assert light.min() < 0
    assert abs(light.mean()) < 0.1


def test_hot_pixels_go_and_blown_highlights_stay_at_white():
    light = np.full((192, 192, 3), 0.02)
    light[:48, :48] = 9
    frame = shot(light, electrons=1000)
    frame.pixels[100:180:13, 100:180:13] = WHITE
    result = cleaned(frame)
    assert np.abs(result[80:, 80:] - 0.02).max() < 0.008
    assert (result[:44, :44] == GAINS).all()


@pytest.mark.parametrize("pattern", [np.roll(BAYER, 1, 0), X_TRANS], ids=["Bayer", "X-Trans"])
def test_tiles_do_not_change_the_result(pattern):
    frame = shot(SRGB_CURVE.decode(photo()[:331, :381] / 255), pattern)
    whole, tiled = (cleaned(frame, tile=tile, grain=0.3) for tile in (None, 100))
    assert np.abs(shown(tiled) - shown(whole)).max() <= 1


def test_strength_and_grain_leave_noise_in_proportion():
    frame = shot(np.full((192, 192, 3), 0.2))
    spreads = [cleaned(frame, strength=strength).std() for strength in (0.1, 0.3, 0.5)]
    assert spreads[0] == pytest.approx(2 * spreads[1], rel=0.1)
    assert spreads[2] < spreads[1] / 3
    grain = cleaned(frame, grain=0.5) - cleaned(frame)
    assert grain.std() > spreads[0] / 4
    assert np.ptp(grain, axis=2).max() < 1e-4
    assert np.array_equal(
        next(Denoiser(Settings(strength=0), print).denoise([frame])).pixels, frame.pixels
    )


@pytest.mark.parametrize("options", [{"sigma": 5}, {"model": "drdn"}])
def test_a_model_for_pictures_is_refused(options):
    with pytest.raises(DenoiseError, match="cannot take a RAW file"):
        cleaned(shot(LIGHT), **options)


@needs_cuda
@pytest.mark.parametrize("pattern", [BAYER, X_TRANS, None])
def test_cuda_agrees_with_the_cpu(pattern):
    frame = shot(LIGHT, pattern)
    assert psnr(*(shown(cleaned(frame, device=name)) for name in ("cpu", "cuda"))) > 50
