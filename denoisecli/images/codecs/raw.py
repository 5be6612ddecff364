"""RAW in, through LibRaw, and DNG out.

The frame is the sensor's data demosaiced and white-balanced, linear and unclipped. For a DNG both
steps are undone again, so that an editor gets a mosaic like the camera's and treats it alike.
"""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import rawpy

from denoisecli.images import exif, samples
from denoisecli.images.codecs import dng_tags, raw_tags
from denoisecli.images.containers import ifd, tiff_pixels
from denoisecli.images.containers.ifd import Directory, Tag
from denoisecli.images.containers.tiff_pixels import Layout
from denoisecli.images.limits import Budget
from denoisecli.images.picture import Frame, Metadata, Output, Picture, UnsupportedError

_FULL = 65535
_SATURATED = 0.99
_SRGB_CURVE = (2.4, 12.92)
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)  # By LibRaw's `flip`.
_FLOATING_POINT = 3


@dataclass
class _Sensor:
    tags: Directory
    """The DNG's tags, but for those that say how samples are stored."""
    pattern: np.ndarray | None
    """Which colour each site of the repeating mosaic sees; None if every site sees all."""
    gains: np.ndarray
    """The white balance in the frame, with 1 for the channel that is amplified most."""
    noisy: np.ndarray
    """The frame's samples as they were read, laid out as in the DNG."""


def read(path: Path) -> Picture:
    source = raw_tags.read(path)
    stored = dng_tags.sensor_directory(source)
    if Tag.WIDTH in stored:
        Budget().claim(int(stored.number(Tag.WIDTH)), int(stored.number(Tag.HEIGHT)), 3)
    camera = raw_tags.camera_name(source)
    if stored.number(Tag.SAMPLE_FORMAT) == _FLOATING_POINT:
        raise _refusal(camera, "its samples are floating-point")
    with path.open("rb") as stream, rawpy.RawPy() as raw:
        try:
            raw.open_buffer(stream)
            raw.unpack()
        except rawpy.LibRawFileUnsupportedError as error:
            raise _refusal(camera, "LibRaw does not know its format") from error
        _check_sensor(raw, camera, is_dng=Tag.DNG_VERSION in source)
        source = raw_tags.completed(source, raw)
        sizes, pattern, balance = raw.sizes, _pattern(raw), _white_balance(raw)
        tags = dng_tags.describe(source, raw, balance)
        pixels = _demosaiced(raw, balance)
    if pixels.shape[:2] != (sizes.height, sizes.width):  # Diagonal or oblong sites were resampled.
        pattern, tags = None, tags.without(dng_tags.CROP)
    gains = (balance / balance.max())[: pixels.shape[2]]
    metadata = Metadata(
        exif=exif.serialise(exif.descriptive(source)),
        xmp=source.data(Tag.XMP),
        iptc=source.data(Tag.IPTC),
        orientation=_ORIENTATIONS[sizes.flip],
    )
    tags.set(Tag.ORIENTATION, ifd.Kind.SHORT, [metadata.orientation])
    frame = Frame.of(pixels, linear=True, metadata=metadata)
    sensor = _Sensor(tags, pattern, gains, _sensor_values(pixels, pattern, gains))
    is_dng = Tag.DNG_VERSION in source
    return Picture([frame], copyable=is_dng, native=sensor, unread=dng_tags.left_behind(source))


def _refusal(camera: str, cause: str) -> UnsupportedError:
    return UnsupportedError(f"RAW from {camera} cannot be developed properly: {cause}")


def _check_sensor(raw: Any, camera: str, is_dng: bool) -> None:
    colours = raw.color_desc.decode()
    if raw.num_colors != 1 and (raw.num_colors != 3 or not colours.startswith("RGB")):
        raise _refusal(camera, f"its sensor has the colours {colours}")
    if raw.raw_type == rawpy.RawType.Stack:
        if not is_dng and not raw.rgb_xyz_matrix.any():
            raise _refusal(camera, "LibRaw has no colour data for it, as with scanners and Foveon")
    elif len(raw.raw_pattern) not in (1, 2, 6):
        raise _refusal(camera, "its mosaic is neither Bayer nor X-Trans")


def _pattern(raw: Any) -> np.ndarray | None:
    if raw.raw_type == rawpy.RawType.Stack or raw.num_colors == 1:
        return None
    side = len(raw.raw_pattern)
    sites = raw.raw_colors_visible[:side, :side]
    return np.asarray(np.where(sites == 3, 1, sites))  # LibRaw numbers the second green apart.


def _white_balance(raw: Any) -> np.ndarray:
    """The camera's gains for red, green and blue; those for daylight if it recorded none."""
    for stated in (raw.camera_whitebalance, raw.daylight_whitebalance):
        if raw.num_colors == 3 and min(stated[:3]) > 0:
            return np.array(stated[:3]) / float(stated[1])
    return np.ones(3)


def _demosaiced(raw: Any, balance: np.ndarray) -> np.ndarray:
    return np.atleast_3d(
        raw.postprocess(
            user_wb=[*balance, balance[1]],
            highlight_mode=rawpy.HighlightMode.Ignore,
            output_color=rawpy.ColorSpace.raw,
            gamma=(1, 1),
            output_bps=16,
            no_auto_bright=True,
            adjust_maximum_thr=0,
            user_flip=0,
        )
    )


def _sensor_values(pixels: np.ndarray, pattern: np.ndarray | None, gains: np.ndarray) -> np.ndarray:
    """What the sensor would have recorded of `pixels`, with black at 0 and saturation at 65535."""
    tables = samples.cast(np.arange(_FULL + 1) / gains[:, None], pixels.dtype)
    if pattern is None:
        return np.dstack([table[pixels[..., channel]] for channel, table in enumerate(tables)])
    mosaic, side = np.empty_like(pixels[..., :1]), len(pattern)
    for (row, column), channel in np.ndenumerate(pattern):
        sites = np.s_[row::side, column::side]
        mosaic[sites][..., 0] = tables[channel][pixels[sites][..., channel]]
    return mosaic


def write(picture: Picture, output: Output) -> None:
    sensor = picture.native
    values = _sensor_values(picture.frames[0].pixels, sensor.pattern, sensor.gains)
    # Editors find blown highlights, and LibRaw sets its exposure, by the highest values.
    peak = sensor.noisy.max()
    np.minimum(values, peak, out=values)
    np.copyto(values, sensor.noisy, where=sensor.noisy >= _SATURATED * peak)
    _write_dng(values, sensor.tags, sensor.pattern, output.stream)


def _write_dng(
    values: np.ndarray, tags: Directory, pattern: np.ndarray | None, stream: BinaryIO
) -> None:
    directory = dng_tags.with_storage(tags, pattern, values.shape[2], _FULL)
    writer = ifd.Writer(stream, directory.order, directory.maker_note)
    tiff_pixels.store(values, Layout(tiff_pixels.UNCOMPRESSED), directory, writer)
    writer.finish([directory])


def develop(picture: Picture) -> Picture:
    """The picture in 16-bit sRGB, cropped and upright, with the camera's white balance."""
    sensor, frame, stream = picture.native, picture.frames[0], io.BytesIO()
    tags = sensor.tags.without({Tag.EXIF, *dng_tags.CROP})
    _write_dng(_sensor_values(frame.pixels, None, sensor.gains), tags, None, stream)
    stream.seek(0)
    with rawpy.imread(stream) as raw:
        balance = sensor.gains if len(sensor.gains) == 3 else np.ones(3)
        pixels = raw.postprocess(
            user_wb=[*balance, balance[1]],
            gamma=_SRGB_CURVE,
            output_bps=16,
            no_auto_bright=True,
            user_flip=0,
        )
    pixels = samples.upright(pixels[dng_tags.crop(sensor.tags)], frame.metadata.orientation)
    return Picture([Frame.of(pixels, metadata=exif.oriented(frame.metadata, 1))])
