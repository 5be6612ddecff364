"""Any array to calls of the engine."""

from dataclasses import replace

import numpy as np

from denoisecli.inference.engine import Denoised, Denoiser, Progress
from denoisecli.inference.settings import Scale


def denoise_array(
    denoiser: Denoiser, array: np.ndarray, progress: Progress | None = None
) -> Denoised:
    """Denoise an H x W or H x W x C array into one of the same shape and dtype."""
    white = float(np.iinfo(array.dtype).max) if array.dtype.kind in "iu" else 1.0
    result = denoiser.run(np.atleast_3d(array), Scale(0, white, white), progress)
    return replace(result, pixels=result.pixels.reshape(array.shape))
