"""Synthetic camera noise. Each function takes a clean RGB patch and returns (noisy, target).

Patches are float32, H x W x 3, with white at 1 and even sides.
"""

import math

import cv2
import numpy as np
from numpy.random import Generator

NoisyPair = tuple[np.ndarray, np.ndarray]

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_FROM_YCC = np.array([[1, 0, 1.402], [1, -0.344, -0.714], [1, 1.772, 0]], np.float32)
_TO_YCC = np.linalg.inv(_FROM_YCC)
_PHONES = np.array(
    [
        [[1.32, -0.38, 0.30], [-0.19, 1.37, -0.20], [-0.01, -0.53, 1.48]],
        [[1.38, -0.35, 0.20], [-0.20, 1.27, -0.10], [-0.02, -0.42, 1.36]],
        [[1.86, -0.42, -0.18], [-0.20, 1.53, -0.34], [0.05, -0.36, 1.26]],
        [[1.36, -0.43, 0.30], [-0.17, 1.05, 0.08], [-0.01, -0.32, 1.26]],
        [[1.43, -0.70, 0.53], [-0.19, 1.35, -0.19], [-0.03, -0.54, 1.50]],
    ]
)
"""Colour matrices solved from SIDD's training crops: undone by its own, a crop is exactly the
Malvar demosaic of a mosaic with shot and read noise, clipped at black."""
_SCORES = np.linspace(0, 4, 33)
_LIFTS = [
    math.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * math.erfc(z / math.sqrt(2)) / 2
    for z in _SCORES
]
"""What clipping at black adds to the mean of Gaussian noise so many sigmas above it, in sigmas."""
_SUBSAMPLINGS = (
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422,
    cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
)


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def blur(image: np.ndarray, radius: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), radius) if radius > 0.25 else image


def to_bytes(image: np.ndarray) -> np.ndarray:
    return (image.clip(0, 1) * 255 + 0.5).astype(np.uint8)


def jpeg(rng: Generator, image: np.ndarray, quality: int) -> np.ndarray:
    return plain_jpeg(image, quality, _SUBSAMPLINGS[rng.integers(len(_SUBSAMPLINGS))])


def plain_jpeg(
    image: np.ndarray, quality: int = 75, sampling: int = _SUBSAMPLINGS[0]
) -> np.ndarray:
    """The defaults are those of most programs."""
    options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling]
    encoded = cv2.imencode(".jpg", to_bytes(image)[..., ::-1], options)[1]
    decoded = cv2.imdecode(encoded, cv2.IMREAD_COLOR if image.shape[2] == 3 else 0)
    assert decoded is not None
    return decoded.reshape(image.shape)[..., ::-1] / np.float32(255)


def sensor(
    rng: Generator, clean: np.ndarray, shot: tuple[float, float] = (3.5e-4, 3.5e-2)
) -> NoisyPair:
    """Photons counted on a Bayer mosaic, with read noise, developed with no noise reduction.

    The target is the mean of many such shots, so it keeps what clipping at black adds to shadows.
    """
    is_phone = rng.random() < 0.75
    to_rgb = _colour_matrix(rng, is_phone)
    warmth = rng.uniform(-0.4, 0.4)
    gains = np.array([1.8 * np.exp(-warmth), 1, 2.1 * np.exp(warmth)], np.float32)
    gains[::2] *= rng.uniform(0.8, 1.3, 2)
    contrast = rng.uniform(0, 0.8) * (rng.random() < (0.1 if is_phone else 0.7))

    exposed = clean.clip(0, 1) * (rng.uniform(0.35, 1) if rng.random() < 0.65 else 1)
    raw = cv2.transform(_linearise(exposed), np.linalg.inv(to_rgb) / gains[:, None]).clip(0)
    mosaic, gain_map = _mosaic(raw), _mosaic(np.broadcast_to(gains, raw.shape))
    photon = log_uniform(rng, *shot)
    read = math.hypot(photon * rng.uniform(1, 3.3), log_uniform(rng, 4e-4, 2e-3))
    counted = (rng.poisson(mosaic / photon) * photon).astype(np.float32)
    counted += _normal(rng, mosaic.shape) * read
    if rng.random() < 0.15:
        counted += _normal(rng, (len(mosaic), 1)) * read * rng.uniform(0, 0.25)
    spread = np.sqrt(mosaic * photon + read**2)
    expected = mosaic + spread * np.interp(mosaic / spread, _SCORES, _LIFTS).astype(np.float32)
    method = cv2.COLOR_BayerRGGB2RGB_EA if not is_phone and rng.random() < 0.4 else None

    def develop(photosites: np.ndarray) -> np.ndarray:
        rgb = _demosaic((photosites * gain_map).clip(0, 1), method)
        shown = _encode(cv2.transform(rgb.clip(0, 1), to_rgb).clip(0, 1))
        toned: np.ndarray = shown + contrast * (shown * shown * (3 - 2 * shown) - shown)
        return toned

    return develop(counted), develop(expected)


def _colour_matrix(rng: Generator, is_phone: bool) -> np.ndarray:
    """From a sensor's balanced colours to sRGB's: near a phone's, or any camera's."""
    if is_phone:
        matrix = _PHONES[rng.integers(len(_PHONES))] + rng.normal(0, 0.03, (3, 3))
    else:
        # RAW files reach the network in the sensor's own colours.
        saturation = rng.uniform(0.3, 1.2) * (rng.random() < 0.75)
        mixing = saturation * rng.uniform(
            [[0, 0.45, -0.2], [0.1, 0, 0.15], [-0.05, 0.45, 0]],
            [[0, 0.8, 0.2], [0.35, 0, 0.4], [0.1, 0.9, 0]],
        )
        matrix = np.diag(1 + mixing.sum(axis=1)) - mixing
    return matrix.astype(np.float32)


def processed_sensor(rng: Generator, clean: np.ndarray) -> NoisyPair:
    """Sensor noise after a camera's own chroma smoothing, luma smoothing and sharpening."""
    noisy, target = sensor(rng, clean, shot=(1e-4, 6e-3))
    noise = noisy - target
    noise = cv2.transform(noise - noise.mean(axis=(0, 1)), _TO_YCC)
    chroma = blur(noise, log_uniform(rng, 0.7, 3.5))
    luma = noise[..., 0]
    luma = luma + rng.uniform(0, 0.9) * (blur(luma, rng.uniform(0.5, 1.5)) - luma)
    if rng.random() < 0.4:
        # Coring flattens the small excursions and leaves specks.
        core = luma.std() * rng.uniform(0.3, 1.5)
        luma = luma - rng.uniform(0.3, 0.8) * luma.clip(-core, core)
    chroma[..., 0] = luma + rng.uniform(0, 1.2) * (luma - blur(luma, rng.uniform(0.8, 1.6)))
    return target + cv2.transform(chroma, _FROM_YCC), target


def camera_grain(rng: Generator, clean: np.ndarray) -> NoisyPair:
    """Fine luma grain and coarse chroma mottle, both varying with brightness."""
    size = clean.shape[:2]
    luma_level = log_uniform(rng, 1.2, 12) / 255
    chroma_level = luma_level * log_uniform(rng, 0.25, 1.2)
    luma = _field(rng, size, rng.uniform(0.3, 0.85))
    luma += rng.uniform(0, 0.4) * _field(rng, size, rng.uniform(1, 2.5))
    radius = log_uniform(rng, 0.9, 4)
    chroma = [_field(rng, size, radius) * chroma_level * rng.uniform(0.7, 1.3) for _ in range(2)]
    noise = cv2.transform(np.dstack([luma * luma_level, *chroma]), _FROM_YCC)
    return clean + noise * by_brightness(rng, clean), clean


def by_brightness(rng: Generator, clean: np.ndarray) -> np.ndarray:
    """How a camera's noise varies over a picture: most in the shadows, least near white."""
    shape = rng.uniform([0.4, 0.9, 0.7, 0.4, 0.15], [1.3, 1.4, 1.2, 1.0, 0.7])
    brightness = clean if rng.random() < 0.4 else (clean @ LUMA)[..., None]
    return np.interp(brightness, [0, 0.15, 0.45, 0.75, 1], shape).astype(np.float32)


def white(rng: Generator, clean: np.ndarray) -> NoisyPair:
    """Gaussian noise, independent in every sample."""
    return clean + _normal(rng, clean.shape) * (rng.triangular(5, 22, 55) / 255), clean


def generic(rng: Generator, clean: np.ndarray) -> NoisyPair:
    """White, photon or coarse noise, in colour or in luma alone: scans, film and instruments."""
    size = clean.shape[:2]
    level = (rng.uniform(4, 55) if rng.random() < 0.6 else log_uniform(rng, 2, 75)) / 255
    coarse = rng.random() < 0.35
    radius = log_uniform(rng, 0.4, 1.5) if coarse else 0
    noise = np.dstack([_field(rng, size, radius) for _ in range(3)])
    if rng.random() < (0.6 if coarse else 0.2):
        # Strong noise with no colour in it looks just like gravel or fur.
        level = min(level, rng.uniform(10, 28) / 255)
        shared = 1.0 if rng.random() < 0.5 else rng.random()
        noise = noise * (1 - shared) ** 0.5 + _field(rng, size, radius)[..., None] * shared**0.5
    if rng.random() < 0.3:
        noise *= np.sqrt(2 * clean.clip(0) + rng.uniform(0.01, 0.3))
    return clean + noise * level / (1 + radius), clean


def photon(rng: Generator, clean: np.ndarray) -> NoisyPair:
    """Counted photons in a dim grey picture, as from a microscope or a telescope."""
    grey = (clean @ LUMA).clip(0, 1) ** rng.uniform(1, 3) * rng.uniform(0.3, 1)
    photons = log_uniform(rng, 15, 600)
    noise = (rng.poisson(grey * photons) / photons - grey).astype(np.float32)
    noise += _normal(rng, grey.shape) * (rng.uniform(0, 3) / 255)
    noise = blur(noise, rng.uniform(0, 0.55))
    return np.dstack([grey + noise] * 3), np.dstack([grey] * 3)


def _normal(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    return rng.standard_normal(shape, np.float32)


def _field(rng: Generator, size: tuple[int, ...], radius: float) -> np.ndarray:
    """Noise of unit variance whose grains are about `radius` wide."""
    if radius <= 0.25:
        return _normal(rng, size)
    edge = int(3 * radius) + 1
    kernel = cv2.getGaussianKernel(2 * edge + 1, radius, cv2.CV_32F)
    kernel = kernel / np.linalg.norm(kernel)
    wide = _normal(rng, (size[0] + 2 * edge, size[1] + 2 * edge))
    return cv2.sepFilter2D(wide, -1, kernel, kernel)[edge:-edge, edge:-edge]


def _linearise(shown: np.ndarray) -> np.ndarray:
    return np.where(shown < 0.04045, shown / 12.92, ((shown + 0.055) / 1.055) ** 2.4)


def _encode(linear: np.ndarray) -> np.ndarray:
    return np.where(linear < 0.0031308, linear * 12.92, 1.055 * linear ** (1 / 2.4) - 0.055)


def _mosaic(rgb: np.ndarray) -> np.ndarray:
    mosaic = rgb[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = rgb[::2, ::2, 0], rgb[1::2, 1::2, 2]
    return mosaic


def _kernel(*top_rows: list[float]) -> np.ndarray:
    """A 5x5 kernel, symmetric both ways, from its top left 3x3."""
    return np.pad(np.array(top_rows, np.float32) / 8, (0, 2), mode="reflect")


_GREEN = _kernel([0, 0, -1], [0, 0, 2], [-1, 2, 4])
_BESIDE = _kernel([0, 0, 0.5], [0, -1, 0], [-1, 4, 5])
_DIAGONAL = _kernel([0, 0, -1.5], [0, 2, 0], [-1.5, 0, 6])


def _demosaic(mosaic: np.ndarray, method: int | None) -> np.ndarray:
    """By an OpenCV method, or else by Malvar, He and Cutler's linear filters."""
    if method is not None:
        return cv2.cvtColor((mosaic * 65535).astype(np.uint16), method) / np.float32(65535)
    green, beside, above, diagonal = (
        cv2.filter2D(mosaic, -1, kernel) for kernel in (_GREEN, _BESIDE, _BESIDE.T, _DIAGONAL)
    )
    sites = {
        (0, 0): (mosaic, green, diagonal),
        (0, 1): (beside, mosaic, above),
        (1, 0): (above, mosaic, beside),
        (1, 1): (diagonal, green, mosaic),
    }
    rgb = np.empty((*mosaic.shape, 3), np.float32)
    for (row, column), planes in sites.items():
        for channel, plane in enumerate(planes):
            rgb[row::2, column::2, channel] = plane[row::2, column::2]
    return rgb
