"""The random fields, filters and colour axes from which the kinds of noise are made."""

import cv2
import numpy as np
from numpy.random import Generator

from denoisecli.inference import encodings

NoisyPair = tuple[np.ndarray, np.ndarray]

LUMA = np.array(encodings.LUMA, np.float32)
FROM_YCC = np.array([[1, 0, 1.402], [1, -0.344, -0.714], [1, 1.772, 0]], np.float32)
TO_YCC = np.linalg.inv(FROM_YCC)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def often_darkened(rng: Generator, image: np.ndarray) -> np.ndarray:
    return image * (rng.uniform(0.3, 1) if rng.random() < 0.5 else 1)


def blur(image: np.ndarray, radius: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), radius) if radius > 0.25 else image


def normal(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def grain_field(rng: Generator, size: tuple[int, ...], radius: float) -> np.ndarray:
    """Noise of unit variance whose grains are about `radius` wide."""
    if radius <= 0.25:
        return normal(rng, size)
    edge = int(3 * radius) + 1
    kernel = cv2.getGaussianKernel(2 * edge + 1, radius, cv2.CV_32F)
    kernel = kernel / np.linalg.norm(kernel)
    wide = normal(rng, (size[0] + 2 * edge, size[1] + 2 * edge))
    return cv2.sepFilter2D(wide, -1, kernel, kernel)[edge:-edge, edge:-edge]
