"""Bringing a picture within what another format holds, and naming what that costs."""

from dataclasses import replace

import numpy as np

from denoisecli.images import colour, exif, formats, samples
from denoisecli.images.formats import Format
from denoisecli.images.picture import Colour, Frame, Metadata, Picture, UnsupportedError

_METADATA_NAMES = {
    "icc": "the ICC profile",
    "cicp": "colour tags",
    "exif": "EXIF",
    "xmp": "XMP",
    "iptc": "IPTC",
    "dpi": "the resolution",
}
_TAKE_PREMULTIPLIED = (formats.TIFF, formats.JPEG_XL, formats.EXR)


def check(picture: Picture, target: Format) -> None:
    """Raise UnsupportedError if writing as `target` would lose frames, or cannot be done."""
    frames = [frame for frame in picture.frames if not frame.preview]
    if picture.format == target.name:
        return
    if target is formats.RAW:
        raise UnsupportedError("only a RAW file can be written as DNG")
    if target is formats.TIFF:
        return
    sizes = {frame.pixels.shape[:2] for frame in frames}
    if len(frames) > 1 and ("frames" not in target.holds or len(sizes) > 1):
        what = f"{len(frames)} frames" + " of different sizes" * ("frames" in target.holds)
        raise UnsupportedError(f"{target.name} cannot hold its {what}; TIFF can")
    if frames[0].colour is Colour.GREY and frames[0].further_channels:
        count = frames[0].pixels.shape[2]
        raise UnsupportedError(f"{target.name} cannot hold its {count} channels; TIFF can")
    if max(map(max, sizes)) > target.longest_side:
        raise UnsupportedError(f"{target.name} holds at most {target.longest_side} pixels a side")


def fit(picture: Picture, target: Format, dropped: list[str]) -> Picture:
    """A picture from another format as `target` can hold it. Adds what is lost to `dropped`."""
    dropped += picture.native_only
    dropped += ["smaller copies" for frame in picture.frames if frame.preview]
    frames = [_fit_channels(each, target, dropped) for each in picture.frames if not each.preview]
    if target is not formats.TIFF:
        frames = _alike(frames)
    elif len({frame.milliseconds for frame in frames}) > 1 or picture.plays:
        dropped += ["frame timing"] * (len(frames) > 1)
    span = _span(frames)
    frames = [_fit_samples(frame, target, span, dropped) for frame in frames]
    frames = [_fit_metadata(frame, target, dropped) for frame in frames]
    return Picture(frames, target.name, picture.lossy, picture.plays)


def plain_colour(frame: Frame) -> Frame:
    """The frame as grey or RGB alone, in uint8, uint16 or float32, with the type's own white."""
    frame = _keep(_as_grey_or_rgb(frame), alpha=False)
    dtype = frame.pixels.dtype
    if dtype not in (np.uint8, np.uint16):
        dtype = np.dtype(np.float32)
    return _rescaled(frame, dtype, 1 if dtype.kind == "f" else np.iinfo(dtype).max)


def for_display(frame: Frame, like: Frame) -> np.ndarray:
    """The frame as upright eight-bit RGB, stretched as `like` must be for it to be seen."""
    values = like.pixels[..., : like.colour.channels]
    low, high = _extremes([values])
    frame = _as_grey_or_rgb(frame)
    visible = values.dtype == np.uint8 or frame.linear or low >= 0 < like.white / 4 < high
    span = (0, frame.white) if visible and (high <= 2 * like.white or frame.linear) else (low, high)
    frame = _fit_samples(_fit_channels(frame, formats.JPEG, []), formats.JPEG, span, [])
    pixels = samples.upright(frame.pixels, frame.metadata.orientation)
    return np.broadcast_to(pixels, (*pixels.shape[:2], 3))


def _keep(frame: Frame, alpha: bool) -> Frame:
    """The frame with its colour channels, its first alpha if asked, and no others."""
    count, alphas = frame.colour.channels, frame.alphas[: int(alpha)]
    if count + len(alphas) == frame.pixels.shape[2]:
        return frame
    pixels = frame.pixels[..., [*range(count), *alphas]]
    return replace(frame, pixels=pixels, alphas=(count,) * len(alphas))


def _as_grey_or_rgb(frame: Frame) -> Frame:
    if frame.colour in (Colour.GREY, Colour.RGB):
        return frame
    frame = _rescaled(_keep(frame, alpha=True), np.dtype(np.uint8), 255)
    own, alpha = np.split(frame.pixels, [frame.colour.channels], axis=2)
    pixels = np.dstack([colour.to_srgb(own, frame.colour, frame.metadata.icc), alpha])
    metadata = replace(frame.metadata, icc=None)
    alphas = (3,) * len(frame.alphas)
    return replace(frame, pixels=pixels, colour=Colour.RGB, alphas=alphas, metadata=metadata)


def _fit_channels(frame: Frame, target: Format, dropped: list[str]) -> Frame:
    if frame.colour.value not in {*target.holds, "grey", "RGB"}:
        dropped.append(f"{frame.colour.value} (converted to 8-bit sRGB)")
        frame = _as_grey_or_rgb(frame)
    if "channels" not in target.holds:
        dropped += ["extra channels"] * (bool(frame.further_channels) or len(frame.alphas) > 1)
        frame = _keep(frame, alpha=True)
    if frame.alphas and "alpha" not in target.holds:
        dropped += ["transparency"] * bool((frame.pixels[..., -1] < frame.white).any())
        return _flattened(frame)
    if frame.alphas and frame.premultiplied and target not in _TAKE_PREMULTIPLIED:
        return _straightened(frame)
    return frame


def _flattened(frame: Frame) -> Frame:
    """The frame laid on white paper."""
    paper = 0 if frame.colour is Colour.CMYK else frame.white
    pixels = np.empty_like(frame.pixels[..., :-1])
    for band in samples.bands(pixels):
        cover = frame.pixels[band, :, -1:] / np.float64(frame.white)
        ink = frame.pixels[band, :, :-1] * (1.0 if frame.premultiplied else cover)
        pixels[band] = samples.cast(ink + paper * (1 - cover), pixels.dtype, frame.white)
    return replace(frame, pixels=pixels, alphas=(), premultiplied=False)


def _straightened(frame: Frame) -> Frame:
    pixels = frame.pixels.copy()
    for band in samples.bands(pixels):
        cover = pixels[band, :, -1:] / np.float64(frame.white)
        straight = pixels[band, :, :-1] / np.where(cover > 0, cover, 1)
        pixels[band, :, :-1] = samples.cast(straight, pixels.dtype, frame.white)
    return replace(frame, pixels=pixels, premultiplied=False)


def _as_rgb(frame: Frame) -> Frame:
    if frame.colour is not Colour.GREY:
        return frame
    pixels, alphas = frame.pixels[..., [0, 0, 0, *frame.alphas]], (3,) * len(frame.alphas)
    return replace(frame, pixels=pixels, colour=Colour.RGB, alphas=alphas)


def _alike(frames: list[Frame]) -> list[Frame]:
    """Pages of mixed kinds, with the channels and depth that an animation of them needs."""
    if len({frame.colour for frame in frames}) > 1:
        frames = [_as_rgb(frame) for frame in frames]
    if any(frame.alphas for frame in frames):
        frames = [samples.with_alpha(frame) for frame in frames]
    deepest = max(frames, key=lambda frame: (frame.pixels.itemsize, frame.white))
    return [_rescaled(frame, deepest.pixels.dtype, deepest.white) for frame in frames]


def _extremes(arrays: list[np.ndarray]) -> tuple[float, float]:
    finite = [each[np.isfinite(each)] if each.dtype.kind == "f" else each for each in arrays]
    low = min((float(each.min()) for each in finite if each.size), default=0.0)
    high = max((float(each.max()) for each in finite if each.size), default=0.0)
    return low, high if high > low else low + 1


def _span(frames: list[Frame]) -> tuple[float, float] | None:
    """For measurements that black and white do not bound, their own lowest and highest values."""
    first = frames[0]
    if first.linear or (first.pixels.dtype.kind == "u" and first.pixels.itemsize <= 2):
        return None
    low, high = _extremes([frame.pixels[..., : frame.colour.channels] for frame in frames])
    if first.pixels.dtype.kind == "f":
        return (low, high) if low < -1 or high > 2 else None
    return (low, high) if low < 0 or high < first.white / 256 else None


def _rescaled(frame: Frame, dtype: np.dtype, white: float) -> Frame:
    if frame.pixels.dtype == dtype and frame.white == white:
        return frame
    pixels = np.empty(frame.pixels.shape, dtype)
    for band in samples.bands(pixels):
        pixels[band] = samples.cast(
            frame.pixels[band] * np.float64(white / frame.white), dtype, white
        )
    return replace(frame, pixels=pixels, declared_white=white if dtype.kind in "iu" else None)


def _fit_samples(
    frame: Frame, target: Format, span: tuple[float, float] | None, dropped: list[str]
) -> Frame:
    dtype = frame.pixels.dtype
    ordinary = dtype.kind == "u" and dtype.itemsize <= 2
    if "any type" in target.holds and not ordinary:
        return frame
    if "float" in target.holds and (dtype.kind == "f" or not target.depths):
        dropped += ["precision beyond 32-bit floats"] * (dtype.itemsize > 4)
        real = _rescaled(frame, np.dtype(np.float16 if dtype == np.float16 else np.float32), 1)
        return _as_light(real, decode=dtype.kind != "f") if target is formats.EXR else real
    bits = next((each for each in target.depths if ordinary and each >= frame.bits), 0)
    if not bits:
        bits = target.depths[-1]
        dropped.append(f"depth ({f'{frame.bits} bits' if ordinary else dtype.name} to {bits} bits)")
    new_type, white = np.dtype(np.uint8 if bits == 8 else np.uint16), 2**bits - 1
    if ordinary and span is None:
        return _rescaled(frame, new_type, white)
    low, high = span or (0, frame.white)
    dropped += [f"the scale ({low:g} is now black and {high:g} white)"] * bool(span)
    curve, count = frame.linear and not frame.metadata.icc, frame.colour.channels
    pixels = np.empty(frame.pixels.shape, new_type)
    for band in samples.bands(pixels):
        stored = frame.pixels[band].astype(np.float64)
        values = (stored[..., :count] - low) / (high - low)
        if not ((values >= 0) & (values <= 1)).all():
            dropped.append("values beyond black and white")
        values = colour.SRGB_CURVE.encode(values) if curve else values
        values = np.nan_to_num(np.dstack([values, stored[..., count:] / frame.white]).clip(0, 1))
        pixels[band] = samples.cast(values * white, new_type, white)
    return replace(frame, pixels=pixels, declared_white=white, linear=frame.linear and not curve)


def _as_light(frame: Frame, decode: bool) -> Frame:
    """EXR's values are linear and premultiplied."""
    if frame.alphas and frame.premultiplied:
        if frame.linear or not decode:
            return frame
        frame = _straightened(frame)
    pixels, count = frame.pixels.copy(), frame.colour.channels
    if decode and not frame.linear:
        pixels[..., :count] = colour.SRGB_CURVE.decode(pixels[..., :count])
    if frame.alphas:
        pixels[..., :count] *= pixels[..., count:]
    return replace(frame, pixels=pixels, linear=True, premultiplied=True)


def _fit_metadata(frame: Frame, target: Format, dropped: list[str]) -> Frame:
    metadata, pixels = frame.metadata, frame.pixels
    if "orientation" not in target.holds and metadata.orientation != 1:
        pixels = samples.upright(pixels, metadata.orientation)
        metadata = replace(metadata, orientation=1)
    stored_as = Colour.RGB if target is formats.WEBP else frame.colour
    if metadata.icc and not colour.profile_describes(metadata.icc, stored_as):
        dropped.append(_METADATA_NAMES["icc"])
        metadata = replace(metadata, icc=None)
    if metadata.dpi and "dpi" not in target.holds and "exif" in target.holds:
        metadata = _with_resolution_in_exif(metadata)
    if metadata.icc and "cicp" not in target.holds:
        metadata = replace(metadata, cicp=None)
    for name, spoken in _METADATA_NAMES.items():
        if getattr(metadata, name) and name not in target.holds:
            dropped.append(spoken)
    metadata = exif.oriented(metadata, metadata.orientation)
    return replace(frame, pixels=pixels, metadata=metadata, native=None)


def _with_resolution_in_exif(metadata: Metadata) -> Metadata:
    tags = exif.parse(metadata.exif)
    if metadata.dpi and not exif.resolution(tags):
        exif.set_resolution(tags, metadata.dpi)
        metadata = replace(metadata, exif=exif.serialise(tags))
    return replace(metadata, dpi=None)
