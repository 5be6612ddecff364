"""The part of libjxl's C interface that JPEG XL files need.

The library is the one inside imagecodecs, whose own functions neither give nor take a profile,
an orientation or frame timing.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_double, c_float, c_int32, c_size_t, c_uint8, c_uint32, c_void_p
from ctypes.util import find_library
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from denoisecli.images.picture import UnsupportedError

SUCCESS = 0
NEED_MORE_INPUT = NEED_MORE_OUTPUT = 2
NEED_IMAGE_OUT_BUFFER = 5
BASIC_INFO, COLOUR_ENCODING, FRAME, FULL_IMAGE = 0x40, 0x100, 0x400, 0x1000
PROFILE_OF_PIXELS = 1
EFFORT = ALPHA = 0
DEPTH_OF_CODESTREAM, DEPTH_AS_GIVEN = 1, 2
_DATA_TYPES = {"float32": 0, "uint8": 2, "uint16": 3, "float16": 5}


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class BasicInfo(ctypes.Structure):
    _fields_ = (
        *_fields(c_uint32, "have_container xsize ysize bits_per_sample exponent_bits_per_sample"),
        *_fields(c_float, "intensity_target min_nits"),
        ("relative_to_max_display", c_int32),
        ("linear_below", c_float),
        *_fields(c_uint32, "uses_original_profile have_preview have_animation orientation"),
        *_fields(c_uint32, "num_color_channels num_extra_channels alpha_bits alpha_exponent_bits"),
        *_fields(c_uint32, "alpha_premultiplied preview_xsize preview_ysize tps_numerator"),
        *_fields(c_uint32, "tps_denominator num_loops have_timecodes"),
        *_fields(c_uint32, "intrinsic_xsize intrinsic_ysize"),
        ("padding", c_uint8 * 100),
    )


class ColourEncoding(ctypes.Structure):
    _fields_ = (
        *_fields(c_int32, "color_space white_point"),
        ("white_point_xy", c_double * 2),
        ("primaries", c_int32),
        ("primaries_xy", c_double * 6),
        ("transfer_function", c_int32),
        ("gamma", c_double),
        ("rendering_intent", c_int32),
    )


class FrameHeader(ctypes.Structure):
    _fields_ = (
        *_fields(c_uint32, "duration timecode name_length is_last"),
        ("layer_info", c_uint32 * 10),
    )


class ExtraChannelInfo(ctypes.Structure):
    _fields_ = (
        *_fields(c_uint32, "type bits_per_sample exponent_bits_per_sample dim_shift name_length"),
        ("alpha_premultiplied", c_int32),
        ("spot_color", c_float * 4),
        ("cfa_channel", c_uint32),
    )


class PixelFormat(ctypes.Structure):
    _fields_ = (*_fields(c_uint32, "num_channels data_type endianness"), ("align", c_size_t))


class BitDepth(ctypes.Structure):
    _fields_ = tuple(_fields(c_uint32, "type bits_per_sample exponent_bits_per_sample"))


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(import_module("imagecodecs._jpegxl").__file__)
    if hasattr(library, "JxlDecoderCreate"):
        return library
    if installed := find_library("jxl"):
        return ctypes.CDLL(installed)
    raise UnsupportedError("JPEG XL needs libjxl 0.10 or later installed on this system")


def status(name: str, *arguments: Any) -> int:
    """Call `Jxl<name>`. Structures go by reference, and arrays as their address and size."""
    passed: list[Any] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            passed += [c_void_p(argument.ctypes.data), c_size_t(argument.nbytes)]
        else:
            by_reference = isinstance(argument, ctypes.Structure)
            passed.append(ctypes.byref(argument) if by_reference else argument)
    return int(getattr(_library(), "Jxl" + name)(*passed))


def call(name: str, *arguments: Any) -> None:
    if status(name, *arguments) != SUCCESS:
        raise ValueError(f"libjxl failed in {name}")


def create(name: str, *arguments: Any) -> c_void_p:
    function = getattr(_library(), f"Jxl{name}Create")
    function.restype = c_void_p
    return c_void_p(function(*arguments, None))


@contextmanager
def session(name: str) -> Iterator[c_void_p]:
    """A "Decoder" or an "Encoder"."""
    handle = create(name)
    try:
        yield handle
    finally:
        status(name + "Destroy", handle)


def pixel_format(pixels: np.ndarray) -> PixelFormat:
    return PixelFormat(pixels.shape[2], _DATA_TYPES[pixels.dtype.name])
