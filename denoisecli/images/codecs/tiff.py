"""TIFF. Pixel data is written in one run before the directories, which is what ImageJ expects."""

from xml.sax.saxutils import quoteattr

from tifffile import PHOTOMETRIC

from denoisecli.images import exif
from denoisecli.images.codecs.tiff_read import Page, read, toggle_encoding
from denoisecli.images.containers import ifd, tiff_pixels
from denoisecli.images.containers.ifd import Directory, Kind, Tag
from denoisecli.images.containers.tiff_pixels import Layout
from denoisecli.images.picture import Colour, Frame, Output, Picture

__all__ = ["read", "write"]

_PHOTOMETRICS = {
    Colour.GREY: PHOTOMETRIC.MINISBLACK,
    Colour.RGB: PHOTOMETRIC.RGB,
    Colour.CMYK: PHOTOMETRIC.SEPARATED,
    Colour.LAB: PHOTOMETRIC.CIELAB,
}


def write(picture: Picture, output: Output) -> None:
    pages: list[Page] = [frame.native or _new_page(frame) for frame in picture.frames]
    first = pages[0].directory
    size = sum(frame.pixels.nbytes for frame in picture.frames)
    big = tiff_pixels.needs_big_offsets(size, pages[0].layout.compression)
    writer = ifd.Writer(output.stream, first.order, first.maker_note, big)
    directories: list[Directory] = []
    for frame, page in zip(picture.frames, pages, strict=True):
        directory = page.directory.without(())
        if directory.order != first.order:
            directory = _new_page(frame, Directory(first.order)).directory
            output.dropped.append("the EXIF of later pages")
        photometric = int(directory.number(Tag.PHOTOMETRIC))
        pixels = toggle_encoding(frame.pixels, photometric, frame.white)
        tiff_pixels.store(pixels, page.layout, directory, writer)
        if page.subsidiary:
            directories[-1].children.setdefault(Tag.SUB_IFDS, []).append(directory)
        else:
            directories.append(directory)
    if picture.native:
        _rename_in_ome(directories[0], picture.native, output.name)
    writer.finish(directories)


def _new_page(frame: Frame, directory: Directory | None = None) -> Page:
    metadata = frame.metadata
    directory = directory or exif.parse(metadata.exif)
    directory.set(Tag.PHOTOMETRIC, Kind.SHORT, [_PHOTOMETRICS[frame.colour]])
    if frame.alphas or frame.further_channels:
        alpha_kind = 1 if frame.premultiplied else 2
        extras = range(frame.colour.channels, frame.pixels.shape[2])
        kinds = [alpha_kind if channel in frame.alphas else 0 for channel in extras]
        directory.set(Tag.EXTRA_SAMPLES, Kind.SHORT, kinds)
    if metadata.dpi:
        exif.set_resolution(directory, metadata.dpi)
    for tag, kind, data in (
        (Tag.ICC, Kind.UNDEFINED, metadata.icc),
        (Tag.XMP, Kind.BYTE, metadata.xmp),
        (Tag.IPTC, Kind.UNDEFINED, metadata.iptc),
    ):
        if data:
            directory.set(tag, kind, data)
    return Page(directory, Layout())


def _rename_in_ome(directory: Directory, old: str, new: str) -> None:
    """OME-XML names the file that holds each plane; left alone, it would name the noisy one."""
    before, after = (f"FileName={quoteattr(name)}".encode(errors="replace") for name in (old, new))
    description = directory.data(Tag.DESCRIPTION) or b""
    if before in description:
        directory.set(Tag.DESCRIPTION, Kind.ASCII, description.replace(before, after))
