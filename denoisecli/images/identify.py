"""Telling a file's format from its content."""

import re
from pathlib import Path

from denoisecli.images import formats
from denoisecli.images.containers import ifd
from denoisecli.images.containers.ifd import Tag
from denoisecli.images.formats import Format
from denoisecli.images.picture import UnsupportedError

_SIGNATURES = (
    (rb"\xff\xd8\xff", formats.JPEG),
    (rb"\x89PNG\r\n\x1a\n", formats.PNG),
    (rb"II\*\0....(CR\x02|IIII)|II(RO|RS|U\0)|MMOR|FUJIFILM|\0MRM|FOVb", formats.RAW),
    (rb"II....HEAPCCDR|....ftypcrx ", formats.RAW),
    (rb"II[*+]\0|MM\0[*+]", formats.TIFF),
    (rb"RIFF....WEBP", formats.WEBP),
    (rb"....ftyp(....){0,10}?avi[fs]", formats.AVIF),
    (rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)", formats.HEIC),
    (rb"\xff\x0a|\0\0\0\x0cJXL ", formats.JPEG_XL),
    (rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", formats.BMP),
    (rb"GIF8[79]a", formats.GIF),
    (rb"P[1-6]\s+(#|\d+\s+[\d#])|P7\s+(#|[A-Z]{5})", formats.PNM),
    (rb"v/1\x01", formats.EXR),
)
_SENSOR_PHOTOMETRICS = (32803, 34892)


def identify(path: Path) -> Format | None:
    """The format of the file at `path`, or None if it is not a picture. Raises OSError."""
    with path.open("rb") as stream:
        head = stream.read(64)
    for signature, format in _SIGNATURES:
        if re.match(signature, head, re.DOTALL):
            return formats.RAW if format is formats.TIFF and _holds_sensor_data(path) else format
    return None


def _holds_sensor_data(path: Path) -> bool:
    """Most RAW files are TIFFs in which a camera's preview comes first, or no picture does."""
    try:
        with ifd.mapped(path) as data:
            first = ifd.read_first(data)
    except (ValueError, OverflowError, UnsupportedError):
        return False
    subsidiary = first.children.get(Tag.SUB_IFDS, [])
    photometrics = [each.number(Tag.PHOTOMETRIC) for each in (first, *subsidiary)]
    if any(each in _SENSOR_PHOTOMETRICS for each in photometrics):
        return True
    preview_first = first.number(Tag.SUBFILE_TYPE) == 1 and bool(subsidiary)
    return Tag.MAKE in first and (preview_first or Tag.WIDTH not in first)
