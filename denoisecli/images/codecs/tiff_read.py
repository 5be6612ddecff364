"""Reading a TIFF: tifffile decodes each page, and the page's tags are kept as they are."""

import math
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import PHOTOMETRIC

from denoisecli.images import exif
from denoisecli.images.containers import ifd, tiff_pixels
from denoisecli.images.containers.ifd import Directory, Kind, Tag
from denoisecli.images.containers.tiff_pixels import Layout
from denoisecli.images.limits import Budget, check_frame_count
from denoisecli.images.picture import Colour, Frame, Metadata, Picture, UnsupportedError

_COLOURS: dict[int, Colour] = {
    PHOTOMETRIC.MINISWHITE: Colour.GREY,
    PHOTOMETRIC.MINISBLACK: Colour.GREY,
    PHOTOMETRIC.MASK: Colour.GREY,
    PHOTOMETRIC.PALETTE: Colour.GREY,
    PHOTOMETRIC.RGB: Colour.RGB,
    PHOTOMETRIC.YCBCR: Colour.RGB,
    PHOTOMETRIC.SEPARATED: Colour.CMYK,
    PHOTOMETRIC.CIELAB: Colour.LAB,
    PHOTOMETRIC.ICCLAB: Colour.LAB,
}
_ASSOCIATED_ALPHA = 1
# Private tags that cannot move to another file, because they hold offsets into this one.
_ANCHORED = {
    "MetaMorph's tags": (33628, 33629, 33630, 33631),
    "Zeiss LSM tags": (34412,),
}
_LAYERS = 37724
_LAYERS_REMARK = "only the merged picture is denoised; Photoshop shows the layers, which are not"
_FOREIGN_ONLY = {
    "Photoshop layers": _LAYERS,
    "GeoTIFF tags": 34735,
    "the lookup table": Tag.COLOUR_MAP,
}


@dataclass
class Page:
    """How a frame was stored."""

    directory: Directory
    layout: Layout
    subsidiary: bool = False
    """Whether it hangs from the last main page, as the levels of a pyramid do."""


def toggle_encoding(pixels: np.ndarray, photometric: int, white: float) -> np.ndarray:
    """Turn stored samples into a `Frame`'s, or back: each of the two changes undoes itself."""
    if pixels.dtype.kind != "u":
        return pixels
    if photometric == PHOTOMETRIC.MINISWHITE:
        pixels = pixels.copy()
        pixels[..., 0] = int(white) - pixels[..., 0]
    elif photometric == PHOTOMETRIC.CIELAB:
        pixels = pixels.copy()
        pixels[..., 1:3] ^= (int(white) + 1) // 2
    return pixels


def read(path: Path) -> Picture:
    with ifd.mapped(path) as data:
        directories = list(_walk(ifd.read_chain(data)))
        size = len(data)
    budget = Budget()
    for directory, _ in directories:
        width, height = int(directory.number(Tag.WIDTH)), int(directory.number(Tag.HEIGHT))
        budget.claim(width, height, int(directory.number(Tag.SAMPLES, 1)))
    with tifffile.TiffFile(path, _multifile=False, is_lsm=False, is_scanimage=False) as tiff:
        scientific = tiff.is_imagej or tiff.is_ome
        _check_ome(directories[0][0].text(Tag.DESCRIPTION) if tiff.is_ome else "")
        stacks = _stacks(tiff) if scientific or tiff.is_shaped else {}
        frames = []
        for index, (directory, subsidiary) in enumerate(directories):
            tiff.filehandle.seek(directory.offset)
            page = tifffile.TiffPage(tiff, index)
            _check(page, size)
            frame = _frame(_decode(page, path), page, directory, scientific)
            frame.native.subsidiary = subsidiary
            frame.preview = index > 0 and bool(page.is_reduced)
            frame.stack = stacks.get(directory.offset, (frame.colour, frame.pixels.shape))
            frames.append(frame)
        if len(frames) == 1 and (scientific or tiff.is_stk or tiff.is_shaped):
            frames = _unlisted_planes(tiff, frames[0])
        description = "ImageJ or OME metadata" if scientific else None
        first = directories[0][0]
        tags = first.without({Tag.DESCRIPTION}) if scientific or tiff.is_shaped else first
    frames[0].metadata = replace(frames[0].metadata, exif=_exif_block(tags))
    kept = frames[0].native.directory
    return Picture(
        frames,
        copyable=b"FileName=" not in (first.data(Tag.DESCRIPTION) or b""),
        native=path.name,
        native_only=[name for name, tag in _FOREIGN_ONLY.items() if tag in kept]
        + ([description] if description else []),
        remarks=[_LAYERS_REMARK] * (_LAYERS in kept),
        unread=[name for name, tags in _ANCHORED.items() if any(tag in first for tag in tags)],
    )


def _walk(chain: Iterator[Directory]) -> Iterator[tuple[Directory, bool]]:
    for directory in chain:
        yield directory, False
        yield from ((child, True) for child in directory.children.get(Tag.SUB_IFDS, []))


def _check_ome(xml: str) -> None:
    """tifffile makes room for every plane that the XML claims, present or not."""
    images = re.findall(r"<(?:\w+:)?Pixels\s[^<>]*", xml)
    sizes = (re.findall(r"\sSize[ZCT]=.(\d+)", image) for image in images)
    check_frame_count(sum(math.prod(map(int, each)) for each in sizes))


def _check(page: Any, file_size: int) -> None:
    if page.photometric not in _COLOURS or page.dtype is None or page.dtype.kind not in "buif":
        kind = getattr(page.photometric, "name", page.photometric)
        raise UnsupportedError(f"a TIFF of {kind} samples of type {page.dtype} cannot be denoised")
    if page.imagedepth > 1 or not isinstance(page.bitspersample, int):
        raise UnsupportedError("a TIFF with 3-D tiles or channels of unequal depth cannot be read")
    pieces = zip(page.dataoffsets, page.databytecounts, strict=True)
    if not page.dataoffsets or any(offset + count > file_size for offset, count in pieces):
        raise ValueError("it is cut short")


def _decode(page: Any, path: Path) -> np.ndarray:
    if page.photometric == PHOTOMETRIC.YCBCR and page.compression != tifffile.COMPRESSION.JPEG:
        with TiffImageFile(path) as image:  # libtiff undoes the subsampling; tifffile cannot.
            image.seek(page.index)
            image.tag_v2.pop(Tag.ORIENTATION, None)
            image.getexif().pop(Tag.ORIENTATION, None)
            return np.array(image.convert("RGB"))
    return _interleaved(page.asarray(squeeze=False, maxworkers=1))


def _interleaved(stored: np.ndarray) -> np.ndarray:
    """H x W x C, from tifffile's planes x depth x H x W x interleaved samples."""
    pixels = np.moveaxis(stored[:, 0], 0, 2).reshape(*stored.shape[2:4], -1)
    return pixels.view(np.uint8) if pixels.dtype == bool else pixels


def _frame(pixels: np.ndarray, page: Any, source: Directory, scientific: bool) -> Frame:
    anchored = {tag for tags in _ANCHORED.values() for tag in tags}
    directory = source.without(tiff_pixels.LAYOUT_TAGS | anchored | {Tag.SUB_IFDS})
    photometric, bits = page.photometric, page.bitspersample
    if Tag.PHOTOMETRIC not in source:
        photometric = PHOTOMETRIC.MINISBLACK
    colour, extras = _COLOURS[photometric], list(page.extrasamples)
    if photometric == PHOTOMETRIC.PALETTE and bits > 1 and not scientific:
        pixels = _true_colour(pixels, page.colormap)
        photometric, colour, bits = PHOTOMETRIC.RGB, Colour.RGB, 8 * pixels.itemsize
        directory = directory.without({Tag.COLOUR_MAP, 280, Tag.MAX_SAMPLE})
    elif photometric == PHOTOMETRIC.YCBCR:
        photometric = PHOTOMETRIC.RGB
    if pixels.shape[2] - len(extras) < colour.channels:
        colour = Colour.GREY
    directory.set(Tag.PHOTOMETRIC, Kind.SHORT, [photometric])

    packed = bits if pixels.dtype.kind == "u" and bits < 8 * pixels.itemsize else None
    compression = page.compression
    if compression not in (tiff_pixels.UNCOMPRESSED, tiff_pixels.LZW):
        compression = tiff_pixels.DEFLATE
    layout = Layout(
        compression,
        predict=page.predictor != 1 or compression != page.compression,
        planar=page.planarconfig == 2,
        tile=(page.tilelength, page.tilewidth) if page.is_tiled else None,
        bits=packed,
    )
    first_extra = pixels.shape[2] - len(extras)
    frame = Frame(
        pixels,
        colour,
        alphas=tuple(first_extra + index for index, kind in enumerate(extras) if kind),
        premultiplied=_ASSOCIATED_ALPHA in extras,
        declared_white=2**packed - 1 if packed else _declared_white(pixels, directory),
        metadata=Metadata(
            icc=source.data(Tag.ICC),
            xmp=source.data(Tag.XMP),
            iptc=source.data(Tag.IPTC),
            dpi=exif.resolution(source),
            orientation=exif.orientation(source),
        ),
        native=Page(directory, layout),
    )
    frame.pixels = toggle_encoding(pixels, photometric, frame.white)
    return frame


def _declared_white(pixels: np.ndarray, directory: Directory) -> float | None:
    """MaxSampleValue, where it names a depth: some programs put the brightest pixel there."""
    top = int(max(directory.numbers(Tag.MAX_SAMPLE), default=0))
    names_depth = pixels.dtype == np.uint16 and 255 < top < 65535 and top & (top + 1) == 0
    return top if names_depth and pixels.max() <= top else None


def _true_colour(pixels: np.ndarray, colour_map: np.ndarray) -> np.ndarray:
    table = colour_map.T
    high, low = np.divmod(table, 256)
    if not high.any():
        table = low.astype(np.uint8)
    elif pixels.dtype == np.uint8:
        table = high.astype(np.uint8)
    return np.dstack([table[pixels[..., 0]], pixels[..., 1:].astype(table.dtype)])


def _exif_block(directory: Directory) -> bytes | None:
    tags = exif.descriptive(directory)
    stated_elsewhere = {Tag.X_RESOLUTION, Tag.Y_RESOLUTION, Tag.RESOLUTION_UNIT, Tag.ORIENTATION}
    return exif.serialise(tags) if tags.children or set(tags.fields) - stated_elsewhere else None


def _channel_of(series: Any, plane: int) -> int:
    """Which channel the plane with this number belongs to."""
    outer = series.axes[: len(series.axes) - len(series.keyframe.axes)]
    if "C" not in outer:
        return 0
    axis = outer.index("C")
    return int(plane // math.prod(series.shape[axis + 1 : len(outer)]) % series.shape[axis])


def _stacks(tiff: Any) -> dict[int, Hashable]:
    """For each page's offset, the series and the channel that it is a plane of."""
    return {
        page.offset: (number, _channel_of(level, plane))
        for number, series in enumerate(tiff.series)
        for level in series.levels
        for plane, page in enumerate(level.pages)
        if page is not None
    }


def _unlisted_planes(tiff: Any, first: Frame) -> list[Frame]:
    """The planes of a stack that has one directory for them all, as large ImageJ stacks do."""
    series = tiff.series[0]
    height, width, channels = first.pixels.shape
    count = series.size // first.pixels.size
    if count <= 1:
        return [first]
    Budget().claim(width, height, channels, count)
    photometric = int(first.native.directory.number(Tag.PHOTOMETRIC))
    bare = first.native.directory.only({Tag.PHOTOMETRIC, Tag.EXTRA_SAMPLES, Tag.COLOUR_MAP})
    return [
        replace(
            first,
            pixels=toggle_encoding(_interleaved(stored), photometric, first.white),
            stack=_channel_of(series, plane),
            native=replace(first.native, directory=bare) if plane else first.native,
        )
        for plane, stored in enumerate(series.asarray().reshape(count, *series.keyframe.shaped))
    ]
