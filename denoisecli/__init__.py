"""Denoise images with trained networks: `clean = denoisecli.denoise(array)`."""

from __future__ import annotations

import os
import warnings
from typing import TYPE_CHECKING

from denoisecli.errors import DenoiseError, UsageError
from denoisecli.inference.settings import DEFAULT_STRENGTH, Settings

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike

__all__ = ["DenoiseError", "UsageError", "denoise"]
__version__ = "0.3.0"


def denoise(
    array: ArrayLike,
    *,
    sigma: float | None = None,
    sigma_counts: float | None = None,
    strength: float = DEFAULT_STRENGTH,
    model: str | os.PathLike[str] | None = None,
    device: str = "auto",
    tile: int | None = None,
) -> np.ndarray:
    """Return a denoised copy of an H x W or H x W x C array, with its shape and dtype.

    Args:
        array: The image. White is an integer type's largest value, or 1.0 for floats.
        sigma: The level of Gaussian noise, in 255ths of white. Without it the model is blind.
        sigma_counts: The same in the array's own numbers.
        strength: From 0, which returns the input, to 1; 0.5 is the most faithful.
        model: A shipped model's name, a file, or `hf://owner/name[@revision][/file]`.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`. Falling back from it is a warning.
        tile: The side of the tiles in pixels. Smaller tiles need less memory.

    Raises:
        UsageError: The arguments are wrong. It is a DenoiseError and a ValueError.
        DenoiseError: The model cannot be loaded or run.
    """
    import numpy as np

    from denoisecli.inference.arrays import denoise_array
    from denoisecli.inference.cores import use_threads
    from denoisecli.inference.engine import Denoiser

    name = None if model is None else os.fspath(model)
    settings = Settings(name, sigma, sigma_counts, strength, device, tile)
    use_threads(None)
    return denoise_array(Denoiser(settings, warnings.warn), np.asarray(array)).pixels
