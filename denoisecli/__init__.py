"""Denoise images with trained networks: `clean = denoisecli.denoise(array)`."""

from __future__ import annotations

import importlib
import os
import warnings
from typing import TYPE_CHECKING, Any

from denoisecli.errors import DenoiseError, UsageError
from denoisecli.inference.settings import DEFAULT_STRENGTH, Settings

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    from denoisecli import losses
    from denoisecli.checkpoints.module import DenoisingModule

__all__ = ["DenoiseError", "UsageError", "denoise", "load", "losses"]
__version__ = "0.11.0"


def denoise(
    array: ArrayLike,
    *,
    axes: str | None = None,
    sigma: float | None = None,
    sigma_counts: float | None = None,
    strength: float = DEFAULT_STRENGTH,
    grain: float = 0,
    neighbours: int = 0,
    dtype: DTypeLike | None = None,
    model: str | os.PathLike[str] | None = None,
    device: str = "auto",
    tile: int | None = None,
) -> Any:
    """Return a denoised copy of an array or a tensor, with its shape and dtype.

    Args:
        array: The image or stack. White is an integer type's largest value, or 1.0 for floats.
            A torch tensor comes back as a tensor, on its device.
        axes: A letter for each axis: Y and X, S for the colours of a picture, C for measured
            channels, T for time, Z for depth. Without it, an array is H x W or H x W x C.
        sigma: The level of Gaussian noise, in 255ths of white. Without it the model is blind.
        sigma_counts: The same in the array's own numbers.
        strength: From 0, which returns the input, to 1; 0.5 is the most faithful.
        grain: From 0 to 1: the share of the brightness noise that stays.
        neighbours: How many frames on each side to use as well, up to 2; along T, or else Z.
        dtype: `float32` or `float64`, for a result that is not rounded. The scale stays the same.
        model: A shipped model's name, a file, or `hf://owner/name[@revision][/file]`.
        device: `auto`, `cpu`, `cuda`, `cuda:N` or `mps`. Falling back from it is a warning.
        tile: The side of the tiles in pixels. Smaller tiles need less memory.

    Raises:
        UsageError: The arguments are wrong. It is a DenoiseError and a ValueError.
        DenoiseError: The model cannot be loaded or run.
    """
    import numpy as np
    import torch

    from denoisecli.inference.arrays import denoise_array
    from denoisecli.inference.cores import survive_forks
    from denoisecli.inference.engine import Denoiser

    name = None if model is None else os.fspath(model)
    # A type, a dtype of numpy's or torch's and a name all spell the name in their own way.
    kind = None if dtype is None else getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    kind = "float64" if kind == "float" else kind
    settings = Settings(name, sigma, sigma_counts, strength, device, tile, grain, neighbours, kind)
    survive_forks()
    denoiser = Denoiser(settings, warnings.warn)
    if not isinstance(array, torch.Tensor):
        return denoise_array(denoiser, np.asarray(array), axes).pixels
    values = (array.float() if array.dtype == torch.bfloat16 else array).numpy(force=True)
    result = torch.from_numpy(denoise_array(denoiser, values, axes).pixels)
    return result.to(array.device, result.dtype if kind else array.dtype)


def load(model: str | os.PathLike[str]) -> DenoisingModule:
    """Return a model as a differentiable torch module, in float32 on the CPU, in eval mode.

    `clean = load("dncnn-esure")(noisy, sigma=25)` takes N x C x H x W images with white at 1.

    Args:
        model: A shipped model's name, a file, or `hf://owner/name[@revision][/file]`.

    Raises:
        DenoiseError: The model cannot be loaded.
    """
    from denoisecli.checkpoints.module import load_module

    return load_module(os.fspath(model))


def __getattr__(name: str) -> Any:
    """`losses` needs torch, so it is imported when it is first used."""
    if name == "losses":
        return importlib.import_module("denoisecli.losses")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
