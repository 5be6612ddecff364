"""PSNR and SSIM of H x W x C images with white at 1."""

from collections.abc import Callable

import cv2
import numpy as np
from scipy.ndimage import correlate1d

_RADIUS = 5
_WINDOW = cv2.getGaussianKernel(2 * _RADIUS + 1, 1.5)
_BAND = 256
IDENTICAL = 100.0
"""The PSNR given to identical images, since JSON has no infinity."""


def psnr(image: np.ndarray, reference: np.ndarray) -> float:
    """Over all channels, with no border cut."""
    error = np.square(image - reference).mean(dtype=np.float64)
    return min(IDENTICAL, float(-10 * np.log10(error + 1e-30)))


def ssim(image: np.ndarray, reference: np.ndarray) -> float:
    """Wang and others' 2-D SSIM where the window fits, averaged over channels."""
    edge = _RADIUS if min(image.shape[:2]) > 2 * _RADIUS else 0
    return _mean_ssim(image, reference, _smooth, edge)


def ssim_volume(image: np.ndarray, reference: np.ndarray) -> float:
    """MATLAB's `ssim` on the colour image as a volume, with replicated edges."""
    across = correlate1d(np.eye(image.shape[2]), _WINDOW.ravel(), axis=1, mode="nearest")
    return _mean_ssim(image, reference, lambda values: _smooth(values) @ across, 0)


def _smooth(values: np.ndarray) -> np.ndarray:
    smooth = cv2.sepFilter2D(values, -1, _WINDOW, _WINDOW, borderType=cv2.BORDER_REPLICATE)
    return smooth.reshape(values.shape)


def _mean_ssim(
    image: np.ndarray, reference: np.ndarray, smooth: Callable[[np.ndarray], np.ndarray], edge: int
) -> float:
    """In bands of rows, since the statistics of a whole photo would take gigabytes."""
    height, width, channels = image.shape
    total = 0.0
    for top in range(edge, height - edge, _BAND):
        first, end = max(top - _RADIUS, 0), min(top + _BAND, height - edge)
        x, y = (side[first : end + _RADIUS].astype(np.float64) for side in (image, reference))
        mean_x, mean_y = smooth(x), smooth(y)
        product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
        luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
        structure = (2 * (smooth(x * y) - product) + 0.03**2) / (
            smooth(x * x + y * y) - squares + 0.03**2
        )
        total += (luminance * structure)[top - first : end - first, edge : width - edge].sum()
    return total / ((height - 2 * edge) * (width - 2 * edge) * channels)
