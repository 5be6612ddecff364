"""From a recipe's data to two sources of patches: one to train on, one held out."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.random import Generator

from denoisecli.datasets.pairs import Pairing, find_pairs, list_images, match_folders
from denoisecli.errors import DenoiseError, UsageError
from denoisecli.images import read_pixels
from denoisecli.training.camera import LUMA
from denoisecli.training.mix import KINDS, CameraMix
from denoisecli.training.recipe import Camera, Pairs, References, Shots
from denoisecli.training.store import Item, Store, hold_out


class Source(Protocol):
    def draw(self, rng: Generator, size: int) -> tuple[np.ndarray, float]:
        """Aligned patches, layers x size x size x C, and the sigma of their noise if known."""


@dataclass(frozen=True)
class Crops:
    items: list[Item]
    channels: int

    def draw(self, rng: Generator, size: int) -> tuple[np.ndarray, float]:
        item = self.items[rng.integers(len(self.items))]
        patch = item.crop(rng, size)
        return np.broadcast_to(patch, (*patch.shape[:3], self.channels)), item.sigma


@dataclass(frozen=True)
class Loader:
    root: Path
    store: Store
    grey: bool
    """Whether clean colour images are to be made grey."""
    seed: int
    notify: Callable[[str], None]

    def load(self, data: References | Shots | Pairs | Camera) -> tuple[Source, Source]:
        if isinstance(data, Camera):
            return self._camera(data)
        items = list(self._items(data))
        channels = max(item.channels for item in items)
        training, validation = hold_out(items, data.holdout)
        return Crops(training, channels), Crops(validation, channels)

    def _items(self, data: References | Shots | Pairs) -> Iterator[Item]:
        if isinstance(data, References):
            sigma = data.reference_sigma
            if data.simulated:
                return self._simulated(data.folders, (sigma, sigma), shots=1)
            return self._singles(data.folders, sigma)
        if isinstance(data, Pairs):
            return self._pairs(data.folders, data.clean)
        if data.simulated and data.sigma:
            return self._simulated(data.folders, data.sigma, data.simulated)
        sigma = data.sigma[1] if data.sigma else 0
        if data.second is None:
            return self._singles(data.folders, sigma)
        return self._pairs(data.folders, data.second, sigma)

    def _camera(self, data: Camera) -> tuple[Source, Source]:
        if unknown := data.mix.keys() - KINDS.keys():
            raise UsageError(f"the mix has no {min(unknown)!r}; it has {', '.join(KINDS)}")
        groups = [self._pairs([data.raw_pairs], None), self._pairs([data.jpeg_pairs], None)]
        groups += [self._singles([folder], 0) for folder in data.photos]
        splits = [hold_out(list(group), data.holdout) for group in groups]
        if any(item.channels != 3 for split in splits for side in split for item in side):
            raise DenoiseError("the camera mix takes colour images only")
        training, validation = (
            CameraMix(photos, list(data.photos.values()), raw, jpeg, data.mix)
            for raw, jpeg, *photos in zip(*splits, strict=True)
        )
        return training, validation

    def _read(self, folders: Iterable[str], *, greyed: bool) -> Iterator[np.ndarray]:
        for folder in folders:
            for path in list_images(self.root / folder):
                pixels = read_pixels(path)
                if greyed and pixels.shape[2] == 3:
                    pixels = (pixels @ LUMA)[..., None] / np.float32(_white(pixels))
                yield pixels

    def _singles(self, folders: list[str], sigma: float) -> Iterator[Item]:
        for pixels in self._read(folders, greyed=self.grey and not sigma):
            yield self.store.add([pixels], (0, _white(pixels)), sigma / 255)

    def _simulated(
        self, folders: list[str], sigmas: tuple[float, float], shots: int
    ) -> Iterator[Item]:
        """Only the noisy shots are kept, so nothing later can see the clean image."""
        rng = np.random.default_rng(self.seed)
        for pixels in self._read(folders, greyed=self.grey):
            sigma = rng.uniform(*sigmas) / 255
            noise = rng.standard_normal((shots, *pixels.shape), np.float32) * sigma
            layers = (pixels / np.float32(_white(pixels)) + noise).astype(np.float16)
            yield self.store.add(list(layers), (0, 1), sigma)

    def _pairs(self, folders: list[str], partners: str | None, sigma: float = 0) -> Iterator[Item]:
        for folder in folders:
            pairing: Pairing = (
                find_pairs(self.root / folder)
                if partners is None
                else match_folders(self.root / folder, self.root / partners)
            )
            for problem in pairing.problems:
                self.notify(problem)
            for pair in pairing.pairs:
                layers = [read_pixels(pair.noisy), read_pixels(pair.partner)]
                yield self.store.add(layers, (0, _white(layers[0])), sigma / 255, pair.scene)


def _white(pixels: np.ndarray) -> float:
    return float(np.iinfo(pixels.dtype).max) if pixels.dtype.kind in "iu" else 1.0
