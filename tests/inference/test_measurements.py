"""What the shipped models promise about measured intensities."""

import numpy as np
import pytest

from denoisecli import denoise
from denoisecli.images.picture import Colour, Frame
from denoisecli.inference.engine import Denoiser
from denoisecli.inference.settings import Settings
from tests.specimens import best_blur, counted, decibels, specimen, spot
from tests.support import rms


@pytest.mark.parametrize("photons", [0.05, 0.5, 5, 500])
def test_it_beats_the_best_gaussian_blur_and_keeps_the_mean(photons):
    light = specimen(photons, side=256)
    noisy = counted(light)
    assert decibels(denoise(noisy), light) > best_blur(noisy, light)
    for counts in (noisy, noisy.astype(np.uint16)):
        assert denoise(counts).mean() == pytest.approx(noisy.mean(), rel=0.005)


@pytest.mark.parametrize(("gain", "offset"), [(257, 0), (1e-6, 0), (3.7, -900), (1, 1e9)])
def test_gain_and_offset_do_not_matter(gain, offset):
    noisy = counted(specimen(10)).astype(float)
    assert rms((denoise(gain * noisy + offset) - offset) / gain, denoise(noisy)) < 0.01


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_a_bright_bead_leaves_the_background_level_and_clean(channels, dtype):
    light = np.dstack([120 + 60_000 * spot((160, 160), (40, 40), 3)] * channels)
    noisy = counted(light).astype(dtype)
    result, far = denoise(noisy), np.s_[80:, 80:]
    assert result[far].mean() == pytest.approx(noisy[far].mean(), rel=0.002)
    assert result[far].std() < noisy[far].std() / 3
    assert result[25:56, 25:56].mean() == pytest.approx(noisy[25:56, 25:56].mean(), rel=0.005)


def test_a_bright_object_does_not_ring_or_reach_far():
    glare = spot((192, 192), (48, 48), 2)
    plain = counted(np.full(glare.shape, 20))
    alone, beside = denoise(plain), denoise(plain + counted(20_000 * glare, 1))
    ring = (glare < 1e-6) & (glare > 1e-30)
    assert np.abs(beside - 20)[ring].max() < 20**0.5
    assert np.abs(beside - alone)[96:, 96:].max() < 0.05 * 20**0.5


@pytest.mark.parametrize("photons", [0.05, 1])
def test_no_spots_are_invented_in_the_dark(photons):
    result = denoise(counted(np.full((256, 256), photons)))
    assert result.max() < photons + 0.7 * photons**0.5


def test_each_frame_of_a_bleaching_series_is_as_it_is_alone():
    light = np.stack([specimen(photons, 96) for photons in (2000, 200, 20, 2)])
    movie = 100 + counted(light)
    for frame, result in zip(movie, denoise(movie, axes="TYX"), strict=True):
        assert rms(result, denoise(frame)) < 1e-3 * frame.std()


def test_neighbours_help_on_a_still_scene_and_do_not_smear_a_moving_one():
    wide = specimen(5, 200)
    for step, least in ((0, 1.5), (6, -0.2)):
        light = np.stack([wide[:160, step * frame :][:, :160] for frame in range(5)])
        movie = counted(light)
        together = denoise(movie, axes="TYX", neighbours=2)[2]
        assert decibels(together, light[2]) > decibels(denoise(movie[2]), light[2]) + least


def test_a_flash_stays_in_its_own_frame():
    flash = spot((96, 96), (48, 48), 2.5)
    light = 10 + 60 * flash * np.array([0, 0, 1, 0, 0])[:, None, None]
    result = denoise(counted(light), axes="TYX", neighbours=2)
    kept = ((result - 10) * flash).sum(axis=(1, 2)) / (60 * flash**2).sum()
    assert kept == pytest.approx([0, 0, 1, 0, 0], abs=0.06)


def test_neighbours_of_ink_or_under_alpha_are_read_as_their_frame_is():
    def middle(planes, colour, **fields):
        frames = [Frame(plane, colour, stack=1, **fields) for plane in planes]
        return list(Denoiser(Settings(neighbours=1), print).denoise(frames))[1].pixels[..., 0]

    movie = counted(np.stack([specimen(5, 64)] * 3)).astype(np.float32)[..., None] / 100
    plain = middle(movie, Colour.GREY)
    ink = middle(1 - movie.repeat(4, axis=3), Colour.CMYK)
    covered = np.concatenate([movie / 2, np.full_like(movie, 0.5)], axis=3)
    halved = middle(covered, Colour.GREY, alphas=(1,), premultiplied=True)
    assert max(rms(1 - ink, plain), rms(2 * halved, plain)) < 0.01 * movie.std()
