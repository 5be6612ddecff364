"""Training data for the blind photo model: real pairs, synthetic noise, and clean pictures."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from denoisecli.errors import UsageError
from denoisecli.training import graphics
from denoisecli.training.boost import draw_boost, with_mottle
from denoisecli.training.noise import (
    banding,
    blotches,
    film,
    gaussian,
    hot_pixels,
    photon,
    processed,
    sensor,
    uneven,
)
from denoisecli.training.noise.fields import (
    LUMA,
    NoisyPair,
    blur,
    log_uniform,
    normal,
    often_darkened,
)
from denoisecli.training.noise.jpeg import jpeg, plain_jpeg, to_bytes
from denoisecli.training.photos import Photos, any_of, resized_crop, weighted_choice, with_contrast
from denoisecli.training.sample import Sample
from denoisecli.training.store import Item

_GREY_SHARE = 0.14
_DOUBTFUL_MIX = {"film": 3.0, "blotches": 2, "banding": 1, "transplant": 2, "jpeg_pair": 2}
_DOUBTFUL_SHARE = 0.35
"""Of the samples at full boost, those with coarse or faint noise and no mottle. Without them, a
network learns that a higher strength means mottle, and leaves more of any other grain."""
_JPEG_GRID = 16
_BORDER = 8
"""Patches are made this much larger and then cut, which puts their grids at every phase."""
_ALIGNED_SHARE = 0.5
"""Cut on the JPEG grid, as a file that was never cropped reaches the network."""
_mild_white = partial(gaussian.white, sigmas=(4, 14, 27))
"""As faint as people leave in the pictures that they publish."""


@dataclass(frozen=True)
class CameraMix:
    photos: Photos
    raw_pairs: list[Item]
    jpeg_pairs: list[Item]
    mix: dict[str, float]
    boosted: float = 0
    """The share of samples that stand for a strength above the default."""
    channels: int = 3

    def __post_init__(self) -> None:
        if unknown := self.mix.keys() - KINDS.keys():
            raise UsageError(f"the mix has no {min(unknown)!r}; it has {', '.join(KINDS)}")

    def draw(self, rng: Generator, size: int) -> Sample:
        boost = draw_boost(rng, self.boosted)
        is_doubtful = rng.random() < _DOUBTFUL_SHARE * boost
        mix = _DOUBTFUL_MIX if is_doubtful else self.mix
        kind = list(mix)[weighted_choice(rng, list(mix.values()))]
        pair = _cut(rng, KINDS[kind](self, rng, size + _BORDER), size)
        if boost and not is_doubtful:
            pair[0] = with_mottle(rng, pair[0], pair[1], boost).clip(0, 1)
        if rng.random() < _GREY_SHARE:
            pair = (pair @ LUMA)[..., None].repeat(3, axis=3)
        unchanged = np.array_equal(pair[0], pair[1])
        if rng.random() < 0.9:
            pair[0] = to_bytes(pair[0]) / np.float32(255)
        return Sample(pair[[0, 0]] if unchanged else pair, boost=boost)

    def _reference(self, rng: Generator, size: int) -> np.ndarray:
        """The clean side of a real pair: things and lettering, as soft as a lens leaves them."""
        if rng.random() < 0.5:
            patch = resized_crop(rng, any_of(rng, self.raw_pairs), size, rng.uniform(0.7, 1.1))
            patch = patch * min(rng.uniform(1, 2.2), 1 / max(patch.max(), 0.1))
        else:
            zoom = rng.uniform(0.6, 1.4)
            crops = (resized_crop(rng, any_of(rng, self.jpeg_pairs), size, zoom) for _ in range(2))
            patch = max(crops, key=_detail)
        return patch[..., rng.permutation(3)] if rng.random() < 0.25 else patch

    def sensor(self, rng: Generator, size: int) -> NoisyPair:
        scene = (
            self._reference(rng, size) if rng.random() < 0.35 else self.photos.scene(rng, size, 0.1)
        )
        pair = sensor.sensor(rng, scene)
        return _saved(rng, *pair) if rng.random() < 0.1 else pair

    def processed_sensor(self, rng: Generator, size: int) -> NoisyPair:
        return _saved(
            rng, *processed.processed_sensor(rng, self.photos.scene(rng, size, sharp=0.1))
        )

    def camera_grain(self, rng: Generator, size: int) -> NoisyPair:
        return _saved(rng, *processed.camera_grain(rng, self.photos.scene(rng, size, sharp=0.12)))

    def white(self, rng: Generator, size: int) -> NoisyPair:
        plain = rng.random() < 0.8
        return gaussian.white(
            rng, self.photos.crop(rng, size, 1) if plain else self.photos.scene(rng, size, 0.5)
        )

    def generic(self, rng: Generator, size: int) -> NoisyPair:
        pair = gaussian.generic(rng, self.photos.scene(rng, size, sharp=0.6))
        return _saved(rng, *pair) if rng.random() < 0.25 else pair

    def resampled(self, rng: Generator, size: int) -> NoisyPair:
        """A noisy picture that was then resized and perhaps sharpened, as for the web."""
        makers = sensor.sensor, gaussian.generic, processed.camera_grain, _mild_white
        maker = makers[rng.integers(len(makers))]
        side = 2 * round(size * log_uniform(rng, 0.33, 1.6) / 2)
        method = (cv2.INTER_CUBIC, cv2.INTER_LINEAR, cv2.INTER_LANCZOS4)[rng.integers(3)]
        sharpening = rng.uniform(0, 1.5) * (rng.random() < 0.5)
        resized = (
            cv2.resize(image.clip(0, 1), (size, size), interpolation=method)
            for image in maker(rng, self.photos.scene(rng, side, sharp=0.7))
        )
        noisy, target = (image + sharpening * (image - blur(image, 1)) for image in resized)
        return _saved(rng, noisy, target) if rng.random() < 0.6 else (noisy, target)

    def photon(self, rng: Generator, size: int) -> NoisyPair:
        return photon.photon(rng, self.photos.scene(rng, size, sharp=0.25))

    def one_channel(self, rng: Generator, size: int) -> NoisyPair:
        return photon.photons_in_one_channel(rng, self.photos.scene(rng, size, sharp=0.6))

    def uneven(self, rng: Generator, size: int) -> NoisyPair:
        maker = (gaussian.white, gaussian.white, gaussian.generic, sensor.sensor)[rng.integers(4)]
        return uneven.uneven(rng, *maker(rng, self.photos.scene(rng, size, sharp=0.7)))

    def hot_pixels(self, rng: Generator, size: int) -> NoisyPair:
        return hot_pixels.hot_pixels(rng, self.photos.scene(rng, size, sharp=0.8))

    def banding(self, rng: Generator, size: int) -> NoisyPair:
        return banding.banding(rng, self.photos.scene(rng, size, sharp=0.8))

    def blotches(self, rng: Generator, size: int) -> NoisyPair:
        return blotches.colour_blotches(rng, self.photos.scene(rng, size, sharp=0.8))

    def film(self, rng: Generator, size: int) -> NoisyPair:
        maker = film.monochrome_film if rng.random() < 0.4 else film.film_grain
        pair = maker(rng, self.photos.scene(rng, size, sharp=0.8))
        return _saved(rng, *pair, plain=0) if rng.random() < 0.3 else pair

    def resaved(self, rng: Generator, size: int) -> NoisyPair:
        """A noisy picture that was then compressed hard."""
        maker = gaussian.generic if rng.random() < 0.6 else _mild_white
        noisy, target = maker(rng, self.photos.scene(rng, size, sharp=0.8))
        return jpeg(rng, noisy, int(rng.integers(45, 86))), target

    def raw_pair(self, rng: Generator, size: int) -> NoisyPair:
        noisy, target = any_of(rng, self.raw_pairs).crop(rng, size)
        return noisy, target

    def jpeg_pair(self, rng: Generator, size: int) -> NoisyPair:
        """The references are plain JPEGs. Saved so too, a noisy shot loses the same fine detail."""
        side = _JPEG_GRID * math.ceil((size + _BORDER) / _JPEG_GRID)
        spots = [self._jpeg_noise(rng, side) for _ in range(2)]
        noise, target = max(spots, key=lambda spot: _detail(spot[1]))
        noise = noise * (1 if rng.random() < 0.7 else rng.uniform(1, 2))
        if rng.random() < 0.4:
            noisy = plain_jpeg(target + noise) if rng.random() < 0.5 else target + noise
            return noisy[:size, :size], target[:size, :size]
        # Real scenes are few, so most are recoloured, cropped off their grid and saved again.
        order = rng.permutation(3) if rng.random() < 0.5 else np.arange(3)
        tint = rng.uniform(0.75, 1.25) * rng.uniform(0.85, 1.15, 3).astype(np.float32)
        target = with_contrast(target, log_uniform(rng, 0.7, 1.5)) * tint
        top, left = rng.integers(_BORDER, size=2)
        window = slice(top, top + size), slice(left, left + size), order
        return plain_jpeg((target + noise)[window]), plain_jpeg(target[window])

    def transplant(self, rng: Generator, size: int) -> NoisyPair:
        """A camera's own noise on other content."""
        noise = self._flat_noise(rng, size)
        target = self.photos.scene(rng, size, sharp=0.1)
        if rng.random() < 0.5:
            noise = noise * 1.2 * processed.by_brightness(rng, target)
        noisy = target + noise * log_uniform(rng, 0.8, 2.8)
        return _saved(rng, noisy, target, plain=0.8) if rng.random() < 0.6 else (noisy, target)

    def saturated(self, rng: Generator, size: int) -> NoisyPair:
        """A camera's noise on a colour so deep that one channel is clipped at black.

        The target keeps what the clipping adds, as the mean of many shots would.
        """
        noise = self._flat_noise(rng, size)
        gains = rng.permutation([rng.uniform(0, 0.06), rng.uniform(0.3, 0.9), 1])
        target = self.photos.soft(rng, size) * gains.astype(np.float32)
        noisy, target = _saved(rng, target + noise * log_uniform(rng, 0.8, 2.8), target, plain=0.8)
        return noisy, target + blur(noisy - target, 16)

    def clean_photo(self, rng: Generator, size: int) -> NoisyPair:
        photo = self.photos.sharp(rng, size, tries=int(rng.choice((1, 1, 3, 6))))
        if rng.random() < 0.12:
            photo = np.dstack([photo @ LUMA] * 3)
        return photo, photo

    def clean_export(self, rng: Generator, size: int) -> NoisyPair:
        """Pores and foliage as they are published: perhaps darkened, and often compressed."""
        photo = self.photos.sharp(rng, size, tries=int(rng.choice((2, 4, 8))))
        photo = often_darkened(rng, photo)
        photo = jpeg(rng, photo, int(rng.integers(60, 96))) if rng.random() < 0.6 else photo
        return photo, photo

    def clean_grey(self, rng: Generator, size: int) -> NoisyPair:
        """Grass, gravel and the like in grey, where no colour tells texture from noise."""
        grey = self.photos.sharp(rng, size, tries=8) @ LUMA
        grey = grey.mean() + (grey - grey.mean()) * rng.uniform(0.4, 1)
        photo = np.dstack([grey] * 3)
        return photo, photo

    def clean_dense(self, rng: Generator, size: int) -> NoisyPair:
        """Grey texture from edge to edge, with a trace of fine grain that the texture hides.

        Without these, a network takes that trace for film, and removes some of the texture too.
        """
        grey = with_contrast(self.photos.dense(rng, size), rng.uniform(0.6, 1.4)) @ LUMA
        trace = rng.uniform(0, 0.4) * (grey - blur(grey, 1.5)).std()
        photo = np.dstack([grey + trace * normal(rng, grey.shape)] * 3)
        return photo, photo

    def clean_graphic(self, rng: Generator, size: int) -> NoisyPair:
        makers = (graphics.ramp, graphics.pattern, graphics.drawing)
        graphic = makers[weighted_choice(rng, [0.25, 0.25, 0.5])](rng, size)
        return graphic, graphic

    def _flat_noise(self, rng: Generator, size: int) -> np.ndarray:
        """From a flat spot, where the reference is exact."""
        spots = [self._jpeg_noise(rng, size) for _ in range(3)]
        return min(spots, key=lambda spot: _detail(spot[1]))[0]

    def _jpeg_noise(self, rng: Generator, size: int) -> NoisyPair:
        """The light flickered between such shots, so a difference in their means is not noise."""
        noisy, target = any_of(rng, self.jpeg_pairs).crop(rng, size, _JPEG_GRID)
        shift = np.array(cv2.mean(noisy - target)[:3], np.float32)
        return noisy - target - shift, target + shift


KINDS: dict[str, Callable[[CameraMix, Generator, int], NoisyPair]] = {
    maker.__name__: maker
    for maker in (
        CameraMix.sensor,
        CameraMix.processed_sensor,
        CameraMix.camera_grain,
        CameraMix.white,
        CameraMix.generic,
        CameraMix.resampled,
        CameraMix.photon,
        CameraMix.one_channel,
        CameraMix.uneven,
        CameraMix.hot_pixels,
        CameraMix.banding,
        CameraMix.blotches,
        CameraMix.film,
        CameraMix.resaved,
        CameraMix.raw_pair,
        CameraMix.jpeg_pair,
        CameraMix.transplant,
        CameraMix.saturated,
        CameraMix.clean_photo,
        CameraMix.clean_export,
        CameraMix.clean_grey,
        CameraMix.clean_dense,
        CameraMix.clean_graphic,
    )
}


def _cut(rng: Generator, pair: NoisyPair, size: int) -> np.ndarray:
    """Both squares in one array, mirrored at random. JPEG's tables are not alike once turned."""
    aligned = rng.random() < _ALIGNED_SHARE
    top, left = _BORDER * rng.integers(2, size=2) if aligned else rng.integers(_BORDER, size=2)
    rows, columns = 1 - 2 * rng.integers(2, size=2)
    turned = not aligned and rng.random() < 0.5
    squares = np.empty((2, size, size, 3), np.float32)
    for square, image in zip(squares, pair, strict=True):
        window = image[top : top + size, left : left + size][::rows, ::columns]
        square[:] = window.swapaxes(0, 1) if turned else window
    return squares.clip(0, 1, out=squares)


def _detail(image: np.ndarray) -> float:
    green = image[::4, ::4, 1]
    return float(np.abs(np.diff(green, axis=0)).mean() + np.abs(np.diff(green, axis=1)).mean())


def _saved(rng: Generator, noisy: np.ndarray, target: np.ndarray, plain: float = 0.4) -> NoisyPair:
    """What a plain JPEG does to detail is not noise, so there the target goes through it too."""
    if rng.random() < plain:
        quality = int(rng.choice((75, 75, 75, 80, 85)))
        return plain_jpeg(noisy, quality), plain_jpeg(target, quality)
    return jpeg(rng, noisy, int(rng.integers(86, 100))), target
