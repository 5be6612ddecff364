"""From a frame to the grey or three-channel images that a network takes, each with its model."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from denoisecli.checkpoints.description import DataKind
from denoisecli.checkpoints.locate import default_model
from denoisecli.errors import DenoiseError
from denoisecli.images.picture import Colour, Frame
from denoisecli.inference.encodings import Encoding
from denoisecli.inference.encodings.gaussian import Gaussian
from denoisecli.inference.encodings.measured import Measured
from denoisecli.inference.encodings.photo import Photo, choose_levels
from denoisecli.inference.encodings.raw import Raw, bayer_shift
from denoisecli.inference.holes import filled, find_holes
from denoisecli.inference.model import Model
from denoisecli.inference.settings import Settings
from denoisecli.networks.base import Region, shifted
from denoisecli.networks.gate import Route
from denoisecli.networks.photon import NEIGHBOUR_STEPS


@dataclass(eq=False)
class Prepared:
    """One group of a frame's channels on its way through a network. Arrays are H x W x C."""

    model: Model
    settings: Settings
    shown: np.ndarray
    """The values to denoise, with any holes filled, followed by any neighbouring frames."""
    result: np.ndarray
    """Where the tiles are written."""
    white: float
    workload: float
    """Its share of the frame's pixels, for a progress bar."""
    encoding: Encoding | None = None
    """None if nothing is to be removed."""
    limit: float | None = None
    """The largest integer that the result may hold, if that is less than its type's."""
    holes: np.ndarray | None = None
    no_data: float | None = None
    cover: np.ndarray | None = None
    """The alpha that the result is to be multiplied by."""
    is_ink: bool = False
    """Whether `shown` is the light that the stored ink leaves."""
    origin: tuple[int, int] = (0, 0)
    """Where the frame's first pixel lies in these arrays."""
    route: Route | None = None
    square_change: float = 0
    """Summed over the pixels restored so far."""

    @property
    def area(self) -> int:
        return int(self.shown.shape[0] * self.shown.shape[1])

    @property
    def geometry(self) -> tuple[int, int]:
        """The margin and the stride that make its tiles independent of each other."""
        assert self.encoding is not None
        network, encoding = self.model.network, self.encoding
        stride = math.lcm(network.stride, encoding.reach or 1)
        return network.margin(self.route) + encoding.context + encoding.reach, stride

    def located(self, part: Region) -> Region:
        return shifted(part[0], self.origin[0]), shifted(part[1], self.origin[1])


def neighbours_of(frames: Sequence[Frame], reach: int) -> list[list[Frame]]:
    """For each frame of a stack, those at -1, +1, -2 and +2; itself where there is none to use."""
    stacks: dict[Hashable, list[int]] = defaultdict(list)
    for index, frame in enumerate(frames):
        if reach and frame.stack is not None:
            stacks[frame.stack].append(index)
    around: list[list[Frame]] = [[] for _ in frames]
    for members in (members for members in stacks.values() if len(members) > 1):
        for place, index in enumerate(members):
            for step in NEIGHBOUR_STEPS:
                usable = abs(step) <= reach and 0 <= place + step < len(members)
                around[index].append(frames[members[place + step] if usable else index])
    return around


def prepare(
    frame: Frame, neighbours: list[Frame], settings: Settings, load: Callable[[str], Model]
) -> tuple[np.ndarray, list[Prepared]]:
    """The array that will hold the frame's result, and the images that will fill it in."""
    pixels = frame.pixels
    if frame.bilevel:
        return pixels, []

    def model_for(kind: DataKind, channels: int) -> Model:
        model = load(settings.model or default_model(kind, gaussian=settings.has_sigma))
        if channels == 1 and model.spec.grey_twin:
            model = load(model.spec.grey_twin)
        model.check_input(kind, channels)
        return model

    if frame.sensor is not None:
        return _prepare_raw(frame, pixels, model_for("raw", 3), settings)
    groups = [(slice(each, each + 1), True) for each in frame.further_channels]
    is_measured = frame.stack is not None or bool(groups) or pixels.itemsize > 1
    joint = 3 if frame.colour in (Colour.RGB, Colour.CMYK) and not neighbours else 0
    if joint and model_for("photo", 3).spec.data == "measured":
        joint = 0
    alone = [(slice(each, each + 1), is_measured) for each in range(joint, frame.colour.channels)]
    groups = ([(slice(0, 3), False)] if joint else []) + alone + groups

    dtype = np.dtype(settings.dtype or pixels.dtype)
    is_plain = len(groups) == 1 and pixels.shape[2] == (joint or 1)
    result = np.empty(pixels.shape, dtype) if is_plain else pixels.astype(dtype)
    around = [pixels if each is frame else each.pixels for each in neighbours]
    images = []
    for channels, measured in groups:
        model = model_for("measured" if measured else "photo", channels.stop - channels.start)
        stored, share = pixels[..., channels], frame.area / len(groups)
        image = Prepared(model, settings, stored, result[..., channels], frame.white, share)
        if settings.removes_nothing:
            image.result[:], image.route = stored, model.closed_route
        else:
            _show(image, frame, pixels, channels)
            if model.spec.neighbours and around:
                _add_neighbours(image, frame, around, channels)
            image.encoding = _encoding(image, frame, measured)
        images.append(image)
    return result, images


def _show(image: Prepared, frame: Frame, pixels: np.ndarray, channels: slice) -> None:
    """Make the values plain light, with no holes."""
    stored = image.shown
    image.limit = frame.declared_white if stored.dtype.kind == "u" else None
    image.no_data = frame.no_data
    image.is_ink = frame.colour is Colour.CMYK and channels.start < 4 and not frame.premultiplied
    image.shown, image.cover, image.holes = _light(frame, pixels, channels, image.is_ink)
    if image.holes is not None:
        image.result[:] = stored
        exact = np.result_type(stored.dtype, np.float32)
        image.shown = filled(image.shown.astype(exact), image.holes)


def _light(
    frame: Frame, pixels: np.ndarray, channels: slice, is_ink: bool
) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """The values, neither as ink nor multiplied by alpha; any alpha divided out; any holes."""
    stored = pixels[..., channels]
    alpha = pixels[..., frame.alphas[0], None] if frame.alphas else None
    holes = find_holes(stored, alpha, frame.premultiplied, frame.no_data)
    if is_ink:
        return stored.dtype.type(frame.white) - stored, None, holes
    if alpha is None or not frame.premultiplied or channels.start >= frame.colour.channels:
        return stored, None, holes
    exact = np.result_type(stored.dtype, np.float32)
    cover = np.where(alpha > 0, alpha / exact.type(frame.white), 1).astype(exact)
    return stored / cover, cover, holes


def _add_neighbours(
    image: Prepared, frame: Frame, others: list[np.ndarray], channels: slice
) -> None:
    """Where a neighbour has a hole, the frame's own value stands in for it."""
    planes = [image.shown]
    for other in others:
        light, _, holes = _light(frame, other, channels, image.is_ink)
        planes.append(light if holes is None else np.where(holes, image.shown, light))
    image.shown = np.concatenate(planes, axis=2)


def _encoding(image: Prepared, frame: Frame, measured: bool) -> Encoding:
    spec, settings = image.model.spec, image.settings
    if spec.data == "measured":
        return Measured.of(image.shown)
    known = spec.conditioning == "sigma"
    levels = choose_levels(image.shown, frame.white, linear=frame.linear, curved=not known)
    # Clipping moves the mean of an 8-bit picture with Gaussian noise, so there it may move back.
    conserved = 1 if frame.stack is not None or measured else levels.unusual
    if not known:
        return Photo(levels, conserved)
    counts = settings.sigma_counts or (settings.sigma or 0) / 255 * frame.white
    if counts > levels.span:
        raise DenoiseError(
            f"a sigma of {counts:g} in the image's own numbers is wider than all of its data;"
            " --sigma is in 255ths of white, --sigma-counts in those numbers"
        )
    # A sigma that the strength has raised would move it back too far.
    conserved = max(conserved, 1 - max(settings.sigma_gain, 1) ** -2)
    clipped = image.shown.dtype.kind == "u" and not levels.unusual
    trained = image.model.description.sigma_range
    return Gaussian(levels, conserved, counts / levels.span, settings.sigma_gain, trained, clipped)


def _prepare_raw(
    frame: Frame, counts: np.ndarray, model: Model, settings: Settings
) -> tuple[np.ndarray, list[Prepared]]:
    assert frame.sensor is not None
    if settings.removes_nothing:
        route = model.closed_route
        return counts, [Prepared(model, settings, counts, counts, frame.white, 0, route=route)]
    top, left = origin = bayer_shift(frame.sensor.pattern)
    if top or left:
        counts = np.pad(counts, ((top, 0), (left, 0), (0, 0)), "reflect")
    result = np.empty((*counts.shape[:2], len(frame.sensor.gains)), counts.dtype)
    image = Prepared(model, settings, counts, result, frame.white, frame.area, origin=origin)
    image.encoding, image.limit = Raw.of(counts, frame.sensor, frame.white, origin), frame.white
    return result[top:, left:], [image]
