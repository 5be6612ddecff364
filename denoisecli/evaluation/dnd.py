"""The Darmstadt Noise Dataset: its crops in, its upload bundle out."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import scipy.io

from denoisecli.atomic import atomic_write
from denoisecli.errors import DenoiseError
from denoisecli.evaluation.benchmark import Runner

CROPS = 1000
_EXPECTED = (
    "expected DND's info.mat and images_srgb/0001.mat onwards;"
    " get them from https://noise.visinf.tu-darmstadt.de/"
)


@dataclass(frozen=True)
class Scene:
    path: Path
    boxes: np.ndarray
    """Rows of top, left, bottom and right, counted from 1 and inclusive."""


def find_scenes(folder: Path) -> list[Scene]:
    """h5py shows each of MATLAB's arrays with its axes reversed."""
    try:
        with h5py.File(folder / "info.mat") as file:
            boxes = [
                file[reference][()].T.astype(int)
                for reference in file["info/boundingboxes"][()].ravel()
            ]
    except (OSError, KeyError, TypeError) as error:
        raise DenoiseError(f"{folder}: no readable info.mat; {_EXPECTED}") from error
    scenes = [
        Scene(folder / "images_srgb" / f"{n:04}.mat", each) for n, each in enumerate(boxes, start=1)
    ]
    for scene in scenes:
        if not scene.path.is_file():
            raise DenoiseError(f"{scene.path}: missing; {_EXPECTED}")
    return scenes


def write_bundle(
    scenes: list[Scene], folder: Path, runner: Runner, advance: Callable[[], None]
) -> None:
    """Nothing is written until every crop is done, so an interrupted run leaves no part-bundle."""
    results = {}
    for scene in scenes:
        image = _read(scene.path)
        kept = []
        for top, left, bottom, right in scene.boxes:
            crop = image[top - 1 : bottom, left - 1 : right]
            if crop.shape != (bottom - top + 1, right - left + 1, 3):
                raise DenoiseError(f"{scene.path}: a box of info.mat does not fit this image")
            kept.append(runner.denoise(crop))
            advance()
        results[scene.path.name] = kept
    for name, kept in results.items():
        cell = np.empty(len(kept), object)
        for index, path in enumerate(kept):
            cell[index] = runner.read(path).clip(0, 1)
        with atomic_write(folder / name) as stream:
            scipy.io.savemat(stream, {"Idenoised": cell, "israw": False, "eval_version": "1.0"})


def _read(path: Path) -> np.ndarray:
    try:
        with h5py.File(path) as file:
            image: np.ndarray = file["InoisySRGB"].astype(np.float32)[()].T
    except (OSError, KeyError) as error:
        raise DenoiseError(f"{path}: damaged, or it has no InoisySRGB") from error
    return image
