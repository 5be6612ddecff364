"""What a blind network cannot see from one spot: the whole picture's cleanness and colour."""

import math

import numpy as np
from PIL import Image

_MID_TONES = (0.16, 0.9)
_FEWEST_WITNESSES = 4
_PLAINLY_NOISE = 1.5 / 255
_MILD_NOISE = 5 / 255
_UNSEEN_SHIFT = 0.2 / 255
_RADIUS = 6
CEILING_MARGIN = _RADIUS


def is_drawing(pixels: np.ndarray) -> bool:
    """Noise makes many colours, so a picture of 16, or of two greys, has none."""
    if pixels.dtype != np.uint8:
        return False
    most, plane = (2, pixels[..., 0]) if pixels.shape[2] == 1 else (16, pixels)
    return all(Image.fromarray(view).getcolors(most) for view in (plane[::8, ::8], plane))


def find_ceiling(images: np.ndarray, noise: np.ndarray) -> float:
    """The most RMS to remove anywhere, from the `noise` found in a sample of N x H x W x C.

    Grass or gravel can look just like noise, but real noise spares no part of the mid-tones.
    Shadows, highlights and flat fills do not count: they are clean in noisy pictures too.
    """
    brightness, removed, varied = _cell_means(images), _cell_rms(noise), _varied_cells(images)
    witnesses = removed[varied & (brightness > _MID_TONES[0]) & (brightness < _MID_TONES[1])]
    if len(witnesses) < max(_FEWEST_WITNESSES, removed.size / 4):
        return math.inf
    ceiling = 1 / 255 + 4 * float(np.quantile(witnesses, 0.15))
    return ceiling if removed.max() > ceiling else math.inf


def is_noisy_throughout(images: np.ndarray, noise: np.ndarray) -> bool:
    removed = _cell_rms(noise)[_varied_cells(images)]
    return removed.size > 0 and bool(np.median(removed) > _PLAINLY_NOISE)


def find_cast(images: np.ndarray, noise: np.ndarray) -> np.ndarray | None:
    """For each channel, the part of the noise's mean that would show as a colour shift, if any.

    Strong noise has a mean of its own, from clipping and the camera's gamma. Mild noise has none.
    """
    shift = (images - (images - noise).clip(0, 1)).mean(axis=(0, 1)).mean(axis=0, dtype=float)
    allowed = _UNSEEN_SHIFT + max(0, float(noise.std()) - _MILD_NOISE)
    cast = (shift - shift.clip(-allowed, allowed)).astype(np.float32)
    return cast if cast.any() else None


def under_ceiling(noise: np.ndarray, ceiling: float) -> np.ndarray:
    if ceiling == math.inf:
        return noise
    import cv2

    energy = cv2.blur(np.square(noise).mean(axis=2), (2 * _RADIUS + 1,) * 2)
    return noise * (ceiling / np.sqrt(np.maximum(energy, ceiling**2)))[..., None]


def _cell_rms(noise: np.ndarray) -> np.ndarray:
    return np.sqrt(_cell_means(np.square(noise)))


def _varied_cells(images: np.ndarray) -> np.ndarray:
    return _cell_means(images != np.roll(images, 1, axis=2)) > 0.1


def _cell_means(images: np.ndarray, side: int = 32) -> np.ndarray:
    count, height, width, channels = images.shape
    rows, columns = height // side, width // side
    cells = images[:, : rows * side, : columns * side].reshape(
        count, rows, side, columns, side * channels
    )
    return cells.sum(axis=2, dtype=np.float32).sum(axis=3).ravel() / (side * side * channels)
