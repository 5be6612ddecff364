"""The one engine behind the command, the Python API, `eval` and `bench`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import torch

from denoisecli.checkpoints.locate import choose_model
from denoisecli.errors import DenoiseError
from denoisecli.images import samples
from denoisecli.inference.devices import CPU, pick_device, reuse_freed_memory
from denoisecli.inference.guards import is_drawing
from denoisecli.inference.model import Model, load_model
from denoisecli.inference.passes import find_noise
from denoisecli.inference.settings import Scale, Settings
from denoisecli.inference.sigma import KnownNoise
from denoisecli.inference.steering import Course, normalised, steer
from denoisecli.inference.strength import sigma_factor
from denoisecli.inference.tiles import Tile, plan_tiles

_TILE = 1000
_SMALLEST_RETRY_TILE = 128

Progress = Callable[[float], None]
"""Is told the share of the image that is done."""


@dataclass(frozen=True)
class Denoised:
    pixels: np.ndarray
    model: str
    route: tuple[bool, ...] | None
    """Which of a DRDN's blocks ran."""

    @property
    def skip_ratio(self) -> float | None:
        return None if self.route is None else self.route.count(False) / len(self.route)


class Denoiser:
    """Runs `settings` on images. `notify` gets a line whenever it has to fall back."""

    def __init__(self, settings: Settings, notify: Callable[[str], None]) -> None:
        self.settings, self._notify = settings, notify
        self.device = pick_device(settings.device)
        self._tile = settings.tile or _TILE
        self._load = cache(load_model)
        if settings.model is not None:
            self._load(settings.model).check(settings)
        reuse_freed_memory()

    def model_for(self, channels: int) -> Model:
        named, gaussian = self.settings.model, self.settings.has_sigma
        return self._load(choose_model(named, gaussian=gaussian, grey=channels == 1))

    def run(self, pixels: np.ndarray, scale: Scale, progress: Progress | None = None) -> Denoised:
        """Denoise a finite H x W x C array, C being 1 or 3, into a new one of the same dtype.

        Integers are rounded and clipped to their type; floats are not clipped.
        """
        if _is_grey_in_colour(pixels) and self.model_for(1).network.takes_grey:
            grey = self.run(pixels[..., :1], scale, progress)
            return replace(grey, pixels=grey.pixels.repeat(3, axis=2))
        model = self.model_for(pixels.shape[2])
        if pixels.shape[2] == 1 and not model.network.takes_grey:
            raise DenoiseError(f"{model.name} has colour weights, and this image is grey")
        known = self._known_noise(model, pixels, scale) if model.network.conditioned else None
        if self.settings.strength == 0 or (known.sigma == 0 if known else is_drawing(pixels)):
            return Denoised(pixels.copy(), model.name, (False,) * model.network.gate_count or None)
        while True:
            tried = self.device, self._tile
            try:
                return self._attempt(model, pixels, scale, known, progress)
            except (RuntimeError, MemoryError) as error:
                if tried == (self.device, self._tile):  # Another image of a batch may come first.
                    self._fall_back(error)

    def _known_noise(self, model: Model, pixels: np.ndarray, scale: Scale) -> KnownNoise:
        sigma, counts = self.settings.sigma, self.settings.sigma_counts
        if counts is None:
            assert sigma is not None
            counts = sigma / 255 * scale.declared_white
        if counts > scale.span:
            raise DenoiseError(
                f"a sigma of {counts:g} in the image's own numbers is wider than all of its data;"
                " --sigma is in 255ths of white, --sigma-counts in those numbers"
            )
        low, high = model.description.sigma_range or (0, math.inf)
        whole_range = (scale.black, scale.white) == (0, scale.declared_white)
        clipped = whole_range and pixels.min() >= 0 and pixels.max() <= scale.white
        factor = sigma_factor(self.settings.strength)
        return KnownNoise(counts / scale.span, factor, (low / 255, high / 255), bool(clipped))

    def _attempt(
        self,
        model: Model,
        pixels: np.ndarray,
        scale: Scale,
        known: KnownNoise | None,
        progress: Progress | None,
    ) -> Denoised:
        network = model.on(self.device)
        course = Course() if known else steer(model, network, pixels, scale, self.settings.strength)
        route = course.route
        around = (known or course.blend).margin
        margin = network.margin(route) + around
        tiles = plan_tiles(pixels.shape[0], pixels.shape[1], self._tile, margin, network.stride)
        result = np.empty(pixels.shape, pixels.dtype)
        for done, tile in enumerate(tiles, start=1):

            def in_tile(image: np.ndarray, sigma: float = 0, tile: Tile = tile) -> np.ndarray:
                wanted = tile.around_core(around) if len(tiles) > 1 else None
                return find_noise(network, image[None], route, sigma, wanted).noise[0]

            image = normalised(pixels[tile.window], scale)
            if course.found is not None:
                noise = course.found[tile.window]
            else:
                noise = known.find(image, in_tile) if known else in_tile(image)
            removed = course.blend.removed(image, noise)[tile.core_in_window]
            _subtract(pixels[tile.core], removed, scale, out=result[tile.core])
            del image, noise, removed
            if progress is not None:
                progress(done / len(tiles))
        return Denoised(result, model.name, route)

    def _fall_back(self, error: RuntimeError | MemoryError) -> None:
        cause = (str(error).splitlines() or ["out of memory"])[0]
        out_of_memory = isinstance(error, MemoryError | torch.OutOfMemoryError) or "memory" in cause
        if out_of_memory and self._tile > _SMALLEST_RETRY_TILE:
            self._tile //= 2
            self._notify(f"{self.device} ran out of memory; going on with {self._tile}-pixel tiles")
        elif self.device != CPU:
            self._notify(f"{self.device} failed ({cause}); going on with the CPU")
            self.device, self._tile = CPU, self.settings.tile or _TILE
        else:
            raise DenoiseError(f"cannot denoise: {cause}") from error


def _is_grey_in_colour(pixels: np.ndarray) -> bool:
    """Three equal channels. A glance at a few pixels settles it for nearly every photo."""
    views = (pixels[::16, ::16], pixels)
    return pixels.shape[2] == 3 and all((view[..., 1:] == view[..., :1]).all() for view in views)


def _subtract(pixels: np.ndarray, removed: np.ndarray, scale: Scale, out: np.ndarray) -> None:
    exact = np.result_type(pixels.dtype, np.float32)
    for band in samples.bands(pixels):
        values = np.multiply(removed[band], -scale.span, dtype=exact)
        values += pixels[band]
        if pixels.dtype.kind == "f":
            values.clip(np.finfo(exact).min, np.finfo(exact).max, out=values)
        out[band] = samples.cast(values, pixels.dtype)
