"""From a recipe's data to two sources of patches: one to train on, one held out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.random import Generator

from denoisecli.datasets.checks import usable_pairs
from denoisecli.datasets.pairs import list_images, pair_up
from denoisecli.datasets.pixels import as_float, white_of
from denoisecli.errors import DenoiseError, UsageError
from denoisecli.images import read_pixels
from denoisecli.inference.levels import choose_levels
from denoisecli.training.camera import LUMA
from denoisecli.training.mix import CameraMix
from denoisecli.training.recipe import Camera, Pairs, References, Shots
from denoisecli.training.store import Item, Store, hold_out


class Source(Protocol):
    @property
    def channels(self) -> int: ...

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
                if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
                    raise DenoiseError(f"{path}: holds NaN or infinite values")
                if greyed and pixels.shape[2] == 3:
                    pixels = (as_float(pixels) @ LUMA)[..., None]
                yield pixels

    def _singles(self, folders: list[str], sigma: float) -> Iterator[Item]:
        for pixels in self._read(folders, greyed=self.grey and not sigma):
            yield self._keep([pixels], sigma)

    def _simulated(
        self, folders: list[str], sigmas: tuple[float, float], shots: int
    ) -> Iterator[Item]:
        """Only the noisy shots are kept, so nothing later can see the clean image."""
        rng = np.random.default_rng(self.seed)
        for pixels in self._read(folders, greyed=self.grey):
            sigma = rng.uniform(*sigmas) / 255
            noise = rng.standard_normal((shots, *pixels.shape), np.float32) * sigma
            layers = (as_float(pixels) + noise).astype(np.float16)
            yield self.store.add(list(layers), (0, 1), sigma)

    def _pairs(self, folders: list[str], partners: str | None, sigma: float = 0) -> Iterator[Item]:
        for folder in folders:
            pairing = pair_up(
                self.root / folder, None if partners is None else self.root / partners
            )
            for pair, layers in usable_pairs(pairing, self.notify, mend=True):
                yield self._keep(layers, sigma, pair.scene)

    def _keep(self, layers: Sequence[np.ndarray], sigma: float, scene: str | None = None) -> Item:
        """On the scale that the engine would choose, so that training sees what denoising will."""
        white = white_of(layers[0])
        levels = choose_levels(layers[:1], white, linear=False, known_sigma=sigma > 0)
        scale = levels.scale
        if levels.knee is not None:
            curved = [levels.encode((layer - scale.black) / scale.span) for layer in layers]
            return self.store.add(curved, (0, 1), scene=scene)
        level = sigma / 255 * white / scale.span
        if level > 1:
            raise UsageError("the sigma is wider than all of the data: it is in 255ths of white")
        return self.store.add(layers, (scale.black, scale.white), level, scene)
