"""Telling which images show the same scene, so that a scene is held out whole."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.sparse.csgraph import connected_components

_SIDE = 24
_ALIKE = 0.8


def fingerprint(pixels: np.ndarray) -> np.ndarray:
    """A thumbnail's structure, as a unit vector that noise and exposure hardly move."""
    step = max(1, min(pixels.shape[:2]) // 512)
    grey = pixels[::step, ::step].mean(axis=2, dtype=np.float32)
    thumbnail = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    structure = (thumbnail - cv2.blur(thumbnail, (7, 7))).ravel()
    unit: np.ndarray = structure / (np.linalg.norm(structure) + 1e-12)
    return unit


def group_scenes(fingerprints: Sequence[np.ndarray], names: Sequence[str | None]) -> np.ndarray:
    """A scene number for each image. Images that look alike or share a scene name get the same."""
    vectors = np.stack(fingerprints)
    linked = vectors @ vectors.T > _ALIKE
    first_with_name: dict[str, int] = {}
    for index, name in enumerate(names):
        if name is not None:
            linked[index, first_with_name.setdefault(name, index)] = True
    labels: np.ndarray = connected_components(linked, directed=False)[1]
    return labels
