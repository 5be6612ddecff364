"""Keeping an image's mean, and its brightness in linear light, through denoising."""

import numpy as np

from denoisecli.images import samples
from denoisecli.inference.levels import SHOWN

MEAN_TOLERANCE = 0.009
"""How far a channel's mean may move, as a share of the channel's range."""

_BRIGHTNESS_BINS = 24
_FEW_PIXELS = 200


def mean_is_kept(before: np.ndarray, after: np.ndarray) -> bool:
    drift = float(after.mean(dtype=np.float64) - before.mean(dtype=np.float64))
    return abs(drift) <= MEAN_TOLERANCE * (float(before.max()) - float(before.min()))


def keep_brightness(removed: np.ndarray, clean: np.ndarray, holes: np.ndarray | None) -> None:
    """Make what is removed average zero at each brightness.

    Smoothing on a curve darkens noisy light, because the curve presses the peaks of the noise
    harder than its troughs. `clean` is on the curve and `removed` is linear.
    """
    step = max(1, int((removed.shape[0] * removed.shape[1] / 2**20) ** 0.5)) | 1
    grid = np.s_[::step, ::step]
    known = np.ones(removed[grid].shape[:2], bool) if holes is None else ~holes[grid][..., 0]
    low, high = SHOWN
    count = int((high - low) * _BRIGHTNESS_BINS)
    fine = np.linspace(0, count, 64 * count + 1)

    def position(values: np.ndarray) -> np.ndarray:
        return np.asarray(((values - low) * (64 * _BRIGHTNESS_BINS)).clip(0, 64 * count - 1), int)

    for channel in range(removed.shape[2]):
        bins = position(clean[grid][..., channel][known]) // 64
        sums = np.bincount(bins, removed[grid][..., channel][known], count)
        bias = sums / (np.bincount(bins, minlength=count) + _FEW_PIXELS)
        table = np.interp(fine, np.arange(count) + 0.5, bias).astype(np.float32)
        for band in samples.bands(removed):
            removed[band, :, channel] -= table[position(clean[band, :, channel])]
