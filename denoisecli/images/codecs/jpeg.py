"""JPEG, with its metadata segments and whatever follows the image carried over as bytes."""

import io
import re
import struct
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import Image
from PIL.JpegImagePlugin import JpegImageFile, get_sampling

from denoisecli.images import exif
from denoisecli.images.containers import jpeg_segments as segments
from denoisecli.images.containers import photoshop
from denoisecli.images.containers.jpeg_segments import APP0, APP1, APP2, APP13, APP14, Segment
from denoisecli.images.limits import Budget
from denoisecli.images.picture import (
    DEFAULT_QUALITY,
    Colour,
    Frame,
    Metadata,
    Output,
    Picture,
    UnsupportedError,
)

_JFIF, _ADOBE, _ICC, _PHOTOSHOP = b"JFIF\0", b"Adobe", b"ICC_PROFILE\0", b"Photoshop 3.0\0"
_XMP, _EXTENDED_XMP = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"
_GAIN_MAP = re.compile(rb"hdr-gain-map|hdrgainmap|iso:ts:21496", re.IGNORECASE)
_AUXILIARY = re.compile(_GAIN_MAP.pattern + rb"|AuxiliaryImageType", re.IGNORECASE)
_COLOURS = {1: Colour.GREY, 3: Colour.RGB, 4: Colour.CMYK}
_FULL_CHROMA = 0


@dataclass
class _Source:
    """How one image of the file was stored."""

    segments: list[Segment]
    tables: list[list[int]] = field(default_factory=list)
    """Each component's quantisation table."""
    subsampling: int = _FULL_CHROMA
    luma_and_chroma: bool = True
    start: int = 0
    end: int = 0
    following: bytes = b""
    """The bytes from here to the next frame: gain maps, previews, a motion photo's video."""


def read(path: Path) -> Picture:
    data, budget = path.read_bytes(), Budget()
    frames = [_read_frame(data, budget)]
    starts = segments.Index(data).starts
    for start in sorted(starts[1:]):
        if start >= frames[-1].native.end and _is_another_view(data[start:], frames[0]):
            frames.append(_read_frame(data[start:], budget))
            frames[-1].native.start = start
            frames[-1].native.end += start
    ends = [*(frame.native.start for frame in frames[1:]), len(data)]
    for frame, end in zip(frames, ends, strict=True):
        frame.native.following = data[frame.native.end : end]
    return Picture(frames, lossy=True, native=starts, native_only=_native_only(frames))


def _describe(header: list[Segment]) -> JpegImageFile:
    coding = segments.join(each for each in header if not each.is_metadata)
    try:
        return JpegImageFile(io.BytesIO(coding))
    except SyntaxError as error:
        raise UnsupportedError(f"this kind of JPEG cannot be read: {error}") from error


def _is_another_view(data: bytes, first: Frame) -> bool:
    """Whether an indexed image is a photograph like the first, as in a stereo pair."""
    if not data.startswith(segments.START):
        return False
    header, _ = segments.header(data)
    auxiliary = any(_AUXILIARY.search(each.payload) for each in header)
    return not auxiliary and _describe(header).size[::-1] == first.pixels.shape[:2]


def _read_frame(data: bytes, budget: Budget) -> Frame:
    header, scan = segments.header(data)
    described = _describe(header)
    budget.claim(*described.size, described.layers)
    if not described.quantization:
        raise UnsupportedError("lossless JPEG cannot be read")
    end = segments.end_of_image(data, scan)
    pixels = np.atleast_3d(imagecodecs.jpeg8_decode(data[:end]))
    colour = _COLOURS[described.layers]
    if colour is Colour.CMYK:
        np.invert(pixels, out=pixels)
    adobe = segments.payloads(header, APP14, _ADOBE)
    source = _Source(
        [each for each in header if each.is_metadata and not each.starts(APP14, _ADOBE)],
        tables=[list(described.quantization[layer[3]]) for layer in described.layer],
        subsampling=max(get_sampling(described), _FULL_CHROMA),
        luma_and_chroma=colour is Colour.RGB and not (adobe and adobe[0][6:7] == b"\0"),
        end=end,
    )
    return Frame(pixels, colour, metadata=_read_metadata(header), native=source)


def _read_metadata(header: list[Segment]) -> Metadata:
    dpi = None
    for jfif in segments.payloads(header, APP0, _JFIF):
        unit, x, y = struct.unpack_from(">BHH", jfif.ljust(7, b"\0"), 2)
        if (per_inch := {1: 1.0, 2: 2.54}.get(unit)) and x and y:
            dpi = (x * per_inch, y * per_inch)
    profile = b"".join(part[2:] for part in sorted(segments.payloads(header, APP2, _ICC)))
    metadata = Metadata(
        icc=profile or None,
        exif=next(iter(segments.payloads(header, APP1, exif.MARKER)), None),
        xmp=next(iter(segments.payloads(header, APP1, _XMP)), None),
        iptc=photoshop.unwrap_iptc(b"".join(segments.payloads(header, APP13, _PHOTOSHOP))),
        dpi=dpi,
    )
    return exif.completed(metadata)


def _native_only(frames: list[Frame]) -> list[str]:
    header = frames[0].native.segments
    following = b"".join(frame.native.following for frame in frames).strip(b"\0\xff")
    names = []
    if following:
        names.append("the gain map" if _GAIN_MAP.search(following) else "data after the image")
    if segments.payloads(header, APP1, _EXTENDED_XMP):
        names.append("extended XMP")
    if segments.payloads(header, segments.COMMENT, b""):
        names.append("the JPEG comment")
    if any(APP2 < each.marker < APP13 for each in header):
        names.append("makers' own JPEG segments")
    return names


def write(picture: Picture, output: Output) -> None:
    sources = [
        frame.native or _Source(_segments_for(frame, output.dropped)) for frame in picture.frames
    ]
    images = [
        _encode(frame, source, output.quality)
        for frame, source in zip(picture.frames, sources, strict=True)
    ]
    if picture.native:
        images[0] = _reindexed(images, sources, picture.native)
    for image, source in zip(images, sources, strict=True):
        output.stream.write(image)
        output.stream.write(source.following)


def _reindexed(images: list[bytes], sources: list[_Source], starts: list[int]) -> bytes:
    """The first image, with its index pointing to where the others now are."""
    first, index = bytearray(images[0]), segments.Index(images[0])
    sizes = {source.start: len(image) for image, source in zip(images, sources, strict=True)}
    for entry, start in enumerate(starts):
        before = [source for source in sources if source.end <= start]
        growth = sum(sizes[source.start] - (source.end - source.start) for source in before)
        index.update(first, entry, start + growth, sizes.get(start))
    return bytes(first)


def _encode(frame: Frame, source: _Source, quality: int | None) -> bytes:
    mode = {Colour.GREY: "L", Colour.RGB: "RGB", Colour.CMYK: "CMYK"}[frame.colour]
    pixels = np.ascontiguousarray(frame.pixels)
    image = Image.frombuffer(mode, pixels.shape[1::-1], pixels, "raw", mode, 0, 1)
    fineness = {"qtables": _tables(frame, source)} if quality is None else {"quality": quality}
    stream = io.BytesIO()
    image.save(stream, "JPEG", subsampling=source.subsampling, **fineness)
    data = stream.getvalue()
    header, scan = segments.header(data)
    coding = [each for each in header if not each.starts(APP0, _JFIF)]
    return segments.join(source.segments + coding) + memoryview(data)[scan:]


def _tables(frame: Frame, source: _Source) -> list[list[int]]:
    """Quantisation steps no larger than the source's, and no larger than the default quality's."""
    luma, chroma = _default_tables()
    if frame.colour is Colour.RGB and source.luma_and_chroma:
        groups = [[luma, *source.tables[:1]], [chroma, *source.tables[1:]]]
    else:
        groups = [[luma, *source.tables]]
    return [np.min(group, axis=0).clip(1).tolist() for group in groups]


@cache
def _default_tables() -> list[list[int]]:
    stream = io.BytesIO()
    Image.new("RGB", (1, 1)).save(stream, "JPEG", quality=DEFAULT_QUALITY)
    stream.seek(0)
    return [list(table) for table in JpegImageFile(stream).quantization.values()]


def _segments_for(frame: Frame, dropped: list[str]) -> list[Segment]:
    metadata, made = frame.metadata, []
    if frame.colour is not Colour.CMYK:
        x, y = (min(max(round(value), 1), 65535) for value in metadata.dpi or (1, 1))
        density = struct.pack(">BBBHHBB", 1, 1, bool(metadata.dpi), x, y, 0, 0)
        made.append(Segment(APP0, _JFIF + density))
    for name, marker, prefix, data in (
        ("EXIF", APP1, exif.MARKER, metadata.exif),
        ("XMP", APP1, _XMP, metadata.xmp),
        ("IPTC", APP13, _PHOTOSHOP, metadata.iptc and photoshop.wrap_iptc(metadata.iptc)),
    ):
        if data and len(prefix + data) > segments.LARGEST_PAYLOAD:
            dropped.append(f"{name} (over 64 KB)")
            data = exif.oriented(Metadata(), metadata.orientation).exif if name == "EXIF" else None
        if data:
            made.append(Segment(marker, prefix + data))
    profile, step = metadata.icc or b"", segments.LARGEST_PAYLOAD - len(_ICC) - 2
    parts = [profile[start : start + step] for start in range(0, len(profile), step)]
    for number, part in enumerate(parts, start=1):
        made.append(Segment(APP2, _ICC + bytes([number, len(parts)]) + part))
    return made
