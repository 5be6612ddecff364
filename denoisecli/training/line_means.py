"""Training data for the stripe finder: means along lines, as cells x lines x 3.

Banding, and the scenery that resembles it, can be added to such means directly. That is many
times cheaper than making a picture for each sample.
"""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from denoisecli.networks.stripes import CELL
from denoisecli.training.mix import CameraMix
from denoisecli.training.noise import banding
from denoisecli.training.noise.fields import log_uniform, normal
from denoisecli.training.photos import with_contrast

LINES = 144
CELLS = 5
_SIDE = CELLS * CELL
_MIX = {"banding": 0, "sensor": 14, "white": 16, "clean_photo": 30, "clean_graphic": 14}
"""Changes to the recipe's mix: sharp and clean pictures are the easiest to harm."""


def unbanded_means(rng: Generator, source: CameraMix, pictures: int) -> np.ndarray:
    """Of the rows and of the columns of so many pictures."""
    source = replace(source, mix=source.mix | _MIX, boosted=0)
    means = []
    for index in range(pictures):
        picture = source.draw(rng, _SIDE).layers[0] if index % 12 else _wood_grain(rng, source)
        for turned in (picture, picture.swapaxes(0, 1)):
            cells = cv2.resize(turned, (CELLS, _SIDE), interpolation=cv2.INTER_AREA)
            means.append(cells.swapaxes(0, 1))
    return np.stack(means)


def varied(rng: Generator, means: np.ndarray, cells: int) -> np.ndarray:
    """A part of one picture's means, perhaps mirrored, recoloured, darker or flatter."""
    cell, line = rng.integers(CELLS - cells + 1), rng.integers(_SIDE - LINES + 1)
    part = means[cell : cell + cells, line : line + LINES][:, :: rng.choice((1, -1))]
    if rng.random() < 0.3:
        part = part[..., rng.permutation(3)]
    if rng.random() < 0.25:
        part = part * rng.uniform(0.25, 1)
    return with_contrast(part, log_uniform(rng, 0.15, 1)) if rng.random() < 0.3 else part


def with_banding(rng: Generator, means: np.ndarray) -> np.ndarray:
    """Only fine stripes: coarser ones are too much like scenery, and are left to the pyramid."""
    stripes = banding.stripes(rng, (LINES, LINES), rng.choice((1, 1, 3)), widest=1.2)
    stripes = stripes.reshape(1, LINES, -1) * (12 ** rng.random() ** 0.75 / 255)
    if rng.random() < 0.4:
        stripes = stripes * banding.by_tone(rng, means)
    return np.asarray(means + stripes).clip(0, 1)


def with_straight_lines(rng: Generator, means: np.ndarray) -> np.ndarray:
    """Scenery that runs along the lines, over some or all of them."""
    cells, lines = len(means), np.arange(LINES)
    profile = _blinds(rng, cells) if rng.random() < 0.75 else _ledges(rng)
    first = rng.uniform(-1, 0.6) * LINES
    profile = profile * ((lines > first) & (lines < first + rng.uniform(0.4, 4) * LINES))
    if rng.random() < 0.5:
        profile = profile * (1 + 0.4 * normal(rng, (cells, 1))).clip(min=0)
    colour = (1 + 0.15 * normal(rng, (3,))) * log_uniform(rng, 1.5, 38) / 255
    lighting = 2 * means if rng.random() < 0.5 else 1
    return np.asarray(means + profile[..., None] * colour * lighting).clip(0, 1)


def _wood_grain(rng: Generator, source: CameraMix) -> np.ndarray:
    """A photo stretched along its rows, until it is like wood, ripples or brushed metal."""
    photo = source.photos.sharp(rng, _SIDE)[:, : int(_SIDE / rng.uniform(1.5, 7))]
    return cv2.resize(photo, (_SIDE, _SIDE), interpolation=cv2.INTER_CUBIC).clip(0, 1)


def _blinds(rng: Generator, cells: int) -> np.ndarray:
    """Any periodic profile, perhaps a little tilted or in perspective."""
    tilt, perspective = rng.normal(0, (0.7, 0.09)) * (rng.random(2) < 0.5)
    places = np.arange(LINES) + tilt * np.arange(cells)[:, None]
    period = log_uniform(rng, 2, 40)
    phase = places / period * (1 + perspective * places / LINES)
    harmonics = np.arange(1, min(period // 2, 7) + 1)
    sizes = normal(rng, harmonics.shape) * harmonics ** -rng.uniform(0.3, 4)
    waves = np.cos(2 * np.pi * (phase[..., None] * harmonics + rng.random(len(harmonics))))
    return np.asarray(waves @ sizes)


def _ledges(rng: Generator) -> np.ndarray:
    """A few thin lines, or a few edges."""
    spikes = normal(rng, (LINES + 1,)) * (rng.random(LINES + 1) < rng.uniform(0.01, 0.1))
    lines = spikes[1:] + spikes[:-1]
    profile = 1.5 * lines if rng.random() < 0.5 else lines.cumsum()
    return np.asarray(profile - profile.mean())[None]
