"""OpenEXR. Each colour layer of each part is a frame; depth, normals and the like pass through."""

from pathlib import Path
from typing import Any

import numpy as np
import OpenEXR

from denoisecli.images.limits import Budget
from denoisecli.images.picture import Colour, Frame, Output, Picture, UnsupportedError

_EXACT = ("NO", "RLE", "ZIPS", "ZIP", "PIZ")
_DATA_LAYERS = ("crypto", "normal", "position", "vector", "motion", "depth", "uv")
_LUMINANCE = np.array([0.2126, 0.7152, 0.0722], np.float32)


def read(path: Path) -> Picture:
    budget = Budget()
    with path.open("rb") as stream:
        headers = OpenEXR.File(stream, header_only=True).parts
        for part in headers:
            low, high = (corner.astype(int) for corner in part.header["dataWindow"])
            width, height = (high - low + 1).tolist()
            budget.claim(width, height, len(part.header["channels"]))
            if "deep" in part.type().name:
                raise UnsupportedError("a deep EXR cannot be denoised")
        stream.seek(0)
        file = OpenEXR.File(stream, separate_channels=True)
    if len(file.parts) < max(len(headers), 1):  # The library leaves out a part that it cannot read.
        raise ValueError("its pixels cannot be decoded")
    parts = [(dict(part.header), _planes(part)) for part in file.parts]
    frames = [
        Frame.of(
            np.dstack([planes[name] for name in names]),
            premultiplied=True,
            linear=True,
            stack=(number, names[0]),
            native=(number, names),
        )
        for number, (_, planes) in enumerate(parts)
        for names in _layers(planes)
    ]
    if not frames:
        raise UnsupportedError("it has no colour or luminance channels")
    for frame in frames:
        number, names = frame.native
        frame.native = (number, {name: parts[number][1].pop(name).dtype for name in names})
    others = sorted(name for _, planes in parts for name in planes)
    native_only = ["EXR attributes"] + [f"the channels {' '.join(others)}"] * bool(others)
    return Picture(frames, native=parts, native_only=native_only)


def _planes(part: Any) -> dict[str, np.ndarray]:
    """A part's channels at full size, with luminance and chroma turned into RGB."""
    planes = {
        name: channel.pixels.repeat(channel.ySampling, 0).repeat(channel.xSampling, 1)
        if channel.xSampling * channel.ySampling > 1
        else channel.pixels
        for name, channel in part.channels.items()
    }
    if {"Y", "RY", "BY"} <= planes.keys():
        luminance = planes.pop("Y")
        red, blue = ((planes.pop(name) + np.float32(1)) * luminance for name in ("RY", "BY"))
        green = (luminance - red * _LUMINANCE[0] - blue * _LUMINANCE[2]) / _LUMINANCE[1]
        for name, plane in zip("RGB", (red, green, blue), strict=True):
            planes[name] = plane.astype(luminance.dtype)
    return planes


def _layers(planes: dict[str, np.ndarray]) -> list[list[str]]:
    """The names of each layer's colour channels, followed by that of its alpha."""
    real = {name for name, plane in planes.items() if plane.dtype.kind == "f"}
    layers = []
    for prefix in sorted({name[: name.rfind(".") + 1] for name in real}):
        present = {name.removeprefix(prefix) for name in real if name.startswith(prefix)}
        if any(word in prefix.lower() for word in _DATA_LAYERS):
            continue
        if present >= set("RGB"):
            colour = "RGB"
        elif "Y" in present and "X" not in present:
            colour = "Y"
        else:
            continue
        layers.append([prefix + name for name in colour + "A" * ("A" in present)])
    return layers


def write(picture: Picture, output: Output) -> None:
    parts = [(dict(header), dict(planes)) for header, planes in picture.native or [({}, {})]]
    for frame in picture.frames:
        names = ("RGB" if frame.colour is Colour.RGB else "Y") + "A" * bool(frame.alphas)
        number, types = frame.native or (0, dict.fromkeys(names, frame.pixels.dtype))
        for channel, (name, dtype) in enumerate(types.items()):
            parts[number][1][name] = np.ascontiguousarray(frame.pixels[..., channel], dtype)
    for header, _ in parts:
        for derived in ("channels", "chunkCount"):
            header.pop(derived, None)
        if "compression" not in header or header["compression"].name.split("_")[0] not in _EXACT:
            header["compression"] = OpenEXR.ZIP_COMPRESSION
        if "tiles" in header and header["tiles"].mode != OpenEXR.ONE_LEVEL:
            header["tiles"].mode = OpenEXR.ONE_LEVEL
            output.dropped.append("the smaller levels of the texture")
    written = [OpenEXR.Part(header, planes, header.get("name", "")) for header, planes in parts]
    OpenEXR.File(written).write(output.stream)
