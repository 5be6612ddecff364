"""A file in, pixels plus all that must survive, a file out."""

from pathlib import Path

import numpy as np

from denoisecli.errors import DenoiseError

_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*", b"BM", b"P5", b"P6")


def is_image(path: Path) -> bool:
    """Whether the file starts as a picture does, whatever its name."""
    try:
        with path.open("rb") as stream:
            return stream.read(4).startswith(_SIGNATURES)
    except OSError:
        return False


def read_pixels(path: Path) -> np.ndarray:
    """The first frame's colour as H x W x C (C is 1 or 3), at full depth, as it is stored."""
    import cv2

    flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR | cv2.IMREAD_IGNORE_ORIENTATION
    try:
        pixels = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    except (OSError, cv2.error) as error:
        raise DenoiseError(f"{path}: cannot read: {error}") from error
    if pixels is None:
        raise DenoiseError(f"{path}: not a picture, or a damaged one")
    return np.ascontiguousarray(np.atleast_3d(pixels)[..., ::-1])
