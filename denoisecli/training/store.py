"""Training images, kept in memory up to a budget and on disk beyond it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import Generator

from denoisecli.datasets.scenes import fingerprint, group_scenes

MEMORY_BUDGET = 1 << 30


@dataclass(frozen=True)
class Item:
    """A window on one or two aligned images of a scene, held as layers x H x W x C."""

    layers: np.ndarray | Path
    left: int
    height: int
    width: int
    channels: int
    black: float
    white: float
    sigma: float
    """Of the noise in each layer where that is known, with white at 1."""
    fingerprint: np.ndarray
    scene: str | None

    def crop(self, rng: Generator, size: int) -> np.ndarray:
        """A random square, turned and flipped at random, in float32 with white at 1."""
        layers = self.layers
        # A map that lives for one crop keeps the pages that it touched out of the process.
        pixels = np.load(layers, mmap_mode="r") if isinstance(layers, Path) else layers
        height, width = min(size, self.height), min(size, self.width)
        top = rng.integers(self.height - height + 1)
        left = self.left + rng.integers(self.width - width + 1)
        square = pixels[:, top : top + height, left : left + width]
        if (height, width) != (size, size):
            square = np.pad(square, [(0, 0), (0, size - height), (0, size - width), (0, 0)], "wrap")
        square = np.rot90(square[:, :: rng.choice((1, -1))], int(rng.integers(4)), axes=(1, 2))
        patch = square.astype(np.float32, order="C")
        patch -= self.black
        patch *= 1 / (self.white - self.black)
        return patch


class Store:
    def __init__(self, spill_folder: Path, budget: int = MEMORY_BUDGET) -> None:
        self._folder, self._budget, self._spilled = spill_folder, budget, 0

    def add(
        self,
        layers: Sequence[np.ndarray],
        levels: tuple[float, float],
        sigma: float = 0,
        scene: str | None = None,
    ) -> Item:
        stack = np.stack(layers)
        kept: np.ndarray | Path = stack
        if stack.nbytes <= self._budget:
            self._budget -= stack.nbytes
        else:
            self._spilled += 1
            kept = self._folder / f"{self._spilled}.npy"
            np.save(kept, stack)
        _, height, width, channels = stack.shape
        mark = fingerprint(layers[-1])
        return Item(kept, 0, height, width, channels, *levels, sigma, mark, scene)


def hold_out(items: Sequence[Item], share: float) -> tuple[list[Item], list[Item]]:
    """Split into training and validation by whole scenes; a lone scene gives up its right side."""
    scenes = group_scenes([item.fingerprint for item in items], [item.scene for item in items])
    count = scenes.max() + 1
    if count == 1:
        cuts = [(item, max(1, item.width * 3 // 4)) for item in items]
        return (
            [replace(item, width=cut) for item, cut in cuts],
            [
                replace(item, left=min(cut, item.width - 1), width=max(1, item.width - cut))
                for item, cut in cuts
            ],
        )
    held = np.isin(
        scenes, np.random.default_rng(0).permutation(count)[: max(1, int(count * share))]
    )
    return (
        [item for item, out in zip(items, held, strict=True) if not out],
        [item for item, out in zip(items, held, strict=True) if out],
    )
