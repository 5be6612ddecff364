"""Small operations on samples that several codecs need."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from denoisecli.images.picture import Frame

_BAND_SAMPLES = 1 << 16


def bands(pixels: np.ndarray) -> Iterator[slice]:
    """Slices of rows, so that arithmetic on a large frame needs no large temporaries."""
    rows = max(1, _BAND_SAMPLES // pixels[0].size)
    return (slice(top, top + rows) for top in range(0, len(pixels), rows))


def cast(values: np.ndarray, dtype: np.dtype, white: float | None = None) -> np.ndarray:
    """Real `values` as `dtype`: within its range, and for integers rounded and at most `white`."""
    if dtype.kind == "f":
        largest = np.finfo(dtype).max
        if values.dtype.itemsize > dtype.itemsize:
            values = np.where(np.isfinite(values), values.clip(-largest, largest), values)
        return values.astype(dtype, copy=False)
    limits = np.iinfo(dtype)
    top = float(limits.max if white is None else white)
    if top > limits.max:  # The largest 64-bit integers round up on their way to a float.
        top = float(np.nextafter(top, 0))
    return np.asarray(np.rint(values).clip(limits.min, top).astype(dtype))


def squeezed(pixels: np.ndarray) -> np.ndarray:
    """Contiguous pixels with no axis for a single channel, as codec libraries take them."""
    return np.ascontiguousarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def packed_rows(pixels: np.ndarray, bits: int) -> np.ndarray:
    """Rows of bytes holding `bits` bits a sample, most significant first."""
    rows = pixels.reshape(len(pixels), -1)
    shifts = np.arange(bits - 1, -1, -1, dtype=np.uint8)
    return np.concatenate(
        [
            np.packbits((rows[band, :, None] >> shifts & 1).reshape(-1, rows.shape[1] * bits), 1)
            for band in bands(rows)
        ]
    )


def with_alpha(frame: Frame) -> Frame:
    if frame.alphas:
        return frame
    opaque = np.full_like(frame.pixels[..., :1], frame.white)
    return replace(frame, pixels=np.dstack([frame.pixels, opaque]), alphas=(frame.pixels.shape[2],))


def without_unused_alpha(frames: list[Frame]) -> list[Frame]:
    """Frames whose last channel is alpha, without it if all of them are opaque."""
    if any((frame.pixels[..., -1] != frame.white).any() for frame in frames):
        return frames
    return [replace(frame, pixels=frame.pixels[..., :-1], alphas=()) for frame in frames]


def straightened(frame: Frame) -> Frame:
    """The frame with its colour divided by its alpha, which is the last channel."""
    pixels = frame.pixels.copy()
    for band in bands(pixels):
        cover = pixels[band, :, -1:] / np.float64(frame.white)
        straight = pixels[band, :, :-1] / np.where(cover > 0, cover, 1)
        pixels[band, :, :-1] = cast(straight, pixels.dtype, frame.white)
    return replace(frame, pixels=pixels, premultiplied=False)


def over(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """One integer image laid over another; the last channel of each is straight alpha."""
    white = np.iinfo(top.dtype).max
    upper = top[..., -1:] / white
    lower = bottom[..., -1:] / white * (1 - upper)
    cover = upper + lower
    colour = (top[..., :-1] * upper + bottom[..., :-1] * lower) / np.where(cover, cover, 1)
    return cast(np.dstack([colour, cover * white]), top.dtype)


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """A view of the pixels as they are displayed under an EXIF orientation."""
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    rows = -1 if orientation in (3, 4, 7, 8) else 1
    columns = -1 if orientation in (2, 3, 6, 7) else 1
    return pixels[::rows, ::columns]
