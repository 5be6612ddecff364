"""Clean content for synthetic noise: crops of photos, with some drawings among them."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from denoisecli.training import graphics
from denoisecli.training.noise.fields import blur, log_uniform
from denoisecli.training.store import Item

_DENSE_TRIES = 24


@dataclass(frozen=True)
class Photos:
    """Groups of photos, and how often each group is drawn from. Patches are size x size x 3."""

    groups: list[list[Item]]
    weights: list[float]

    def crop(self, rng: Generator, size: int, zoom: float) -> np.ndarray:
        item = any_of(rng, self.groups[weighted_choice(rng, self.weights)])
        return resized_crop(rng, item, size, zoom)

    def sharp(self, rng: Generator, size: int, tries: int = 1) -> np.ndarray:
        """The finest-grained of `tries` crops, perhaps reduced or sharpened to look like noise."""
        zoom = 1 if rng.random() < 0.65 else rng.uniform(0.45, 0.9)
        crops = (self.crop(rng, size, zoom) for _ in range(tries))
        photo = max(crops, key=lambda crop: float(np.median(np.abs(np.diff(crop[::4, :, 1])))))
        sharpening = rng.uniform(0.2, 1.2) * (rng.random() < 0.25)
        return (photo + sharpening * (photo - blur(photo, 0.8))).clip(0, 1)

    def dense(self, rng: Generator, size: int) -> np.ndarray:
        """The busiest of many crops, judged by the calmest part of each."""
        crops = (self.crop(rng, size, log_uniform(rng, 0.7, 1.6)) for _ in range(_DENSE_TRIES))
        return max(crops, key=_least_detail)

    def soft(self, rng: Generator, size: int) -> np.ndarray:
        """As smooth as a camera's pixels, and often as low in contrast as its lens leaves them."""
        if rng.random() < 0.6:
            photo = self.crop(rng, size, log_uniform(rng, 1.2, 4.5))
        else:
            photo = blur(self.crop(rng, size, log_uniform(rng, 1, 3)), rng.uniform(0.5, 1.3))
        return with_contrast(photo, rng.uniform(0.45, 1)) if rng.random() < 0.6 else photo

    def scene(self, rng: Generator, size: int, sharp: float) -> np.ndarray:
        """Clean content; all but the share `sharp` is soft."""
        kind = rng.random()
        if kind < 0.07:
            softness = rng.uniform(0, 0.5) if rng.random() < sharp else rng.uniform(0.6, 1.6)
            flat = blur(graphics.drawing(rng, size), softness)
            return flat * rng.uniform(0.5, 0.85) + rng.uniform(0.02, 0.15)
        if kind < 0.085:
            return graphics.stars(rng, size)
        if kind < 0.11:
            return graphics.ramp(rng, size)
        photo = self.sharp(rng, size) if rng.random() < sharp else self.soft(rng, size)
        if rng.random() < 0.15:
            photo = photo[..., rng.permutation(3)]
        if rng.random() < 0.3:
            photo = photo * rng.uniform(0.65, 1.15, 3).astype(np.float32)
        return photo.clip(0, 1)


def _least_detail(photo: np.ndarray) -> float:
    green = photo[::4, :, 1]
    return float(np.quantile(np.abs(green[:, 2:] - green[:, :-2]), 0.25))


def with_contrast(image: np.ndarray, contrast: float) -> np.ndarray:
    return contrast * image + (1 - contrast) * np.array(cv2.mean(image)[:3], np.float32)


def resized_crop(rng: Generator, item: Item, size: int, zoom: float) -> np.ndarray:
    patch: np.ndarray = item.crop(rng, round(size / zoom))[-1]
    if len(patch) != size:
        method = cv2.INTER_CUBIC if zoom > 1 else cv2.INTER_AREA
        patch = cv2.resize(patch, (size, size), interpolation=method).clip(0, 1)
    return patch


def any_of(rng: Generator, items: list[Item]) -> Item:
    return items[rng.integers(len(items))]


def weighted_choice(rng: Generator, weights: list[float]) -> int:
    return int(np.searchsorted(np.cumsum(weights), rng.random() * sum(weights)))
