"""Colour conversions, for formats that cannot hold a picture's own colour model or curve."""

import io
from dataclasses import dataclass

import numpy as np

from denoisecli.images.picture import Colour

SRGB = (1, 13)
LINEAR_TRANSFER = 8
UNSPECIFIED = 2


def stated_cicp(primaries: int, transfer: int) -> tuple[int, int] | None:
    """The colour tags, or None if they say no more than an untagged picture does."""
    plain = primaries in (SRGB[0], UNSPECIFIED) and transfer in (SRGB[1], UNSPECIFIED)
    return None if plain else (primaries, transfer)


@dataclass(frozen=True)
class Curve:
    """A power law between light and stored values, with a straight piece up to `knee`."""

    power: float
    offset: float
    slope: float
    knee: float

    def encode(self, light: np.ndarray) -> np.ndarray:
        curved = (1 + self.offset) * np.maximum(light, self.knee) ** self.power - self.offset
        return np.asarray(np.where(light > self.knee, curved, self.slope * light))

    def decode(self, values: np.ndarray) -> np.ndarray:
        curved = ((np.maximum(values, 0) + self.offset) / (1 + self.offset)) ** (1 / self.power)
        return np.asarray(np.where(values > self.slope * self.knee, curved, values / self.slope))


SRGB_CURVE = Curve(1 / 2.4, 0.055, 12.92, 0.0031308)
BT709_CURVE = Curve(0.45, 0.099, 4.5, 0.018)


def to_srgb(pixels: np.ndarray, colour: Colour, icc: bytes | None) -> np.ndarray:
    """Eight-bit CMYK or Lab pixels as sRGB, through their profile if they have one."""
    from PIL import Image, ImageCms

    if colour is Colour.LAB:
        image = Image.merge("LAB", [Image.fromarray(pixels[..., band]) for band in range(3)])
        return np.array(image.convert("RGB"))
    image = Image.frombytes("CMYK", pixels.shape[1::-1], pixels.tobytes())
    if icc:
        target = ImageCms.createProfile("sRGB")
        return np.array(ImageCms.profileToProfile(image, io.BytesIO(icc), target, outputMode="RGB"))
    return np.array(image.convert("RGB"))


def profile_describes(icc: bytes, colour: Colour) -> bool:
    spaces = {Colour.GREY: b"GRAY", Colour.RGB: b"RGB ", Colour.CMYK: b"CMYK", Colour.LAB: b"Lab "}
    return icc[16:20] == spaces[colour]
