"""Finding a RAW file's EXIF, wherever its maker keeps it."""

import re
from pathlib import Path
from typing import Any

import rawpy

from denoisecli.images import exif
from denoisecli.images.containers import ifd, jpeg_segments
from denoisecli.images.containers.ifd import Directory, Field, Kind, Tag

_CR3_HEADER = 1 << 18
_EXPOSURE_TIME, _F_NUMBER, _ISO, _TAKEN, _FOCAL_LENGTH = 33434, 33437, 34855, 36867, 37386


def read(path: Path) -> Directory:
    """The first directory of a RAW that is a TIFF or a CR3; an empty one for any other."""
    with ifd.mapped(path) as data:
        if data[4:12] == b"ftypcrx ":
            return _from_cr3(data[:_CR3_HEADER])
        try:
            return ifd.read_first(data)
        except ValueError:
            return Directory()


def _from_cr3(header: bytes) -> Directory:
    """Canon keeps each directory as a TIFF block in a box of its own."""
    blocks = {
        found[1]: ifd.read_first(header[found.start(2) :])
        for found in re.finditer(rb"CMT([124])(II\*\0)", header)
    }
    first = blocks.get(b"1", Directory())
    for box, tag in ((b"2", Tag.EXIF), (b"4", Tag.GPS)):
        if box in blocks:
            first.children[tag] = [blocks[box]]
    if b"2" in blocks and (found := re.search(rb"(?s)(....)CMT3II\*\0", header)):
        block = header[found.start() + 8 : found.start() + int.from_bytes(found[1])]
        blocks[b"2"].fields[Tag.MAKER_NOTE] = Field(Kind.UNDEFINED, block[8:], offset=8)
    return first


def camera_name(source: Directory) -> str:
    make, model = source.text(Tag.MAKE), source.text(Tag.MODEL)
    if make and not model.lower().startswith(make.split()[0].lower()):
        return f"{make} {model}".strip()
    return model or "an unnamed camera"


def completed(source: Directory, raw: Any) -> Directory:
    """`source`; or if it has no EXIF, that of the preview, else the little that LibRaw knows."""
    if Tag.DNG_VERSION in source or source.maker_note:
        return source
    preview = _preview_tags(raw)
    if preview.maker_note or (Tag.EXIF in preview.children and Tag.EXIF not in source.children):
        return preview
    if Tag.EXIF not in source.children:
        shot, stated = Directory(source.order), raw.other
        for tag, kind, value in (
            (_EXPOSURE_TIME, Kind.RATIONAL, stated.shutter_speed),
            (_F_NUMBER, Kind.RATIONAL, stated.aperture),
            (_FOCAL_LENGTH, Kind.RATIONAL, stated.focal_length),
            (_ISO, Kind.SHORT, min(stated.iso_speed, 65535)),
        ):
            if tag in source:
                shot.fields[tag] = source.fields[tag]
            elif value:
                shot.set(tag, kind, [value])
        if stated.timestamp and stated.timestamp.year > 1970:
            taken = f"{stated.timestamp:%Y:%m:%d %H:%M:%S}\0".encode()
            shot.fields[_TAKEN] = Field(Kind.ASCII, taken)
        source.children[Tag.EXIF] = [shot]
    return source


def _preview_tags(raw: Any) -> Directory:
    try:
        preview = raw.extract_thumb()
        if preview.format != rawpy.ThumbFormat.JPEG:
            return Directory()
        header, _ = jpeg_segments.header(preview.data)
    except (rawpy.LibRawError, ValueError):
        return Directory()
    blocks = jpeg_segments.payloads(header, jpeg_segments.APP1, exif.MARKER)
    return exif.parse(next(iter(blocks), None))
