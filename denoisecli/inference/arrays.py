"""Any array or frame to calls of the engine, which takes only finite grey or RGB pixels."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from denoisecli.errors import UsageError
from denoisecli.images import samples
from denoisecli.images.picture import Colour, Frame
from denoisecli.inference.engine import Denoised, Denoiser, Progress
from denoisecli.inference.groups import in_groups
from denoisecli.inference.holes import filled, find_holes
from denoisecli.inference.levels import SHOWN, SHOWN_WITH_SIGMA, Levels, choose_levels
from denoisecli.inference.means import MEAN_TOLERANCE, keep_brightness, mean_is_kept
from denoisecli.inference.passes import together
from denoisecli.inference.settings import Scale

_DITHER = (0.7548776662, 0.5698402910)
"""Steps down and across whose multiples cover 0 to 1 evenly in any small patch."""


@dataclass(frozen=True)
class Summary:
    model: str | None
    """None if no frame needed a model."""
    skip_ratio: float | None


def denoise_array(
    denoiser: Denoiser, array: np.ndarray, progress: Progress | None = None
) -> Denoised:
    """Denoise an H x W or H x W x C array into one of the same shape and dtype.

    Three channels are RGB and four are RGBA. Of any other number, each is denoised on its own.
    """
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "buif":
        raise UsageError(
            f"an image is an H x W or H x W x C array of numbers, not {array.dtype} {array.shape}"
        )
    pixels = np.atleast_3d(array).astype(array.dtype.newbyteorder("="), copy=False)
    frame = Frame.of(pixels) if pixels.shape[2] in (3, 4) else Frame(pixels, Colour.GREY)
    runs = _denoise(denoiser, [frame], progress)
    result = frame.pixels.reshape(array.shape).astype(array.dtype, copy=frame.pixels is pixels)
    if not runs:
        return Denoised(result, denoiser.model_for(frame.colour.channels).name, None)
    return replace(runs[0], pixels=result)


def denoise_frames(
    denoiser: Denoiser, frames: Sequence[Frame], progress: Progress | None = None
) -> Summary:
    """Give each frame new, denoised pixels. The arrays that they had are not written to."""
    runs = _denoise(denoiser, frames, progress)
    ratios = [run.skip_ratio for run in runs if run.skip_ratio is not None]
    models = ", ".join(dict.fromkeys(run.model for run in runs))
    return Summary(models or None, sum(ratios) / len(ratios) if ratios else None)


def _denoise(
    denoiser: Denoiser, frames: Sequence[Frame], progress: Progress | None
) -> list[Denoised]:
    """Returns the engine's answer for each group of channels, without its pixels."""
    frames = [frame for frame in frames if not frame.bilevel]
    levels = _levels(frames, denoiser.settings.has_sigma)
    total, done = sum(map(_workload, frames)), 0
    runs: list[Denoised] = []

    def report(pixels: float) -> None:
        if progress is not None:
            progress((done + pixels) / total)

    for batch in in_groups(frames, lambda frame: frame.area):
        each = report if len(batch) == 1 else lambda _: None
        work = [partial(_denoise_frame, denoiser, levels, each, frame) for frame in batch]
        runs += chain.from_iterable(together(work))
        done += sum(map(_workload, batch))
        if len(batch) > 1:
            report(0)
    return runs


def _denoise_frame(
    denoiser: Denoiser,
    levels: dict[Hashable, Levels],
    report: Callable[[float], None],
    frame: Frame,
) -> list[Denoised]:
    """`report` is told how many pixels are done, each group of channels counting anew."""
    runs: list[Denoised] = []
    result = None
    for group in _groups(frame):
        run = _denoise_group(
            denoiser,
            frame,
            group,
            levels[_stack(frame, group)],
            lambda share: report((len(runs) + share) * frame.area),
        )
        clean = _as_light(frame, group, run.pixels)
        if clean.shape == frame.pixels.shape:
            result = clean
        else:
            result = frame.pixels.copy() if result is None else result
            result[..., slice(*group)] = clean
        runs.append(replace(run, pixels=np.empty(0)))
    frame.pixels = frame.pixels if result is None else result
    return runs


def _workload(frame: Frame) -> int:
    return frame.area * len(_groups(frame))


def _groups(frame: Frame) -> list[tuple[int, int]]:
    """The ranges of channels that are denoised together: RGB or CMY, and each other alone."""
    joint = 3 if frame.colour in (Colour.RGB, Colour.CMYK) else 1
    others = [*range(joint, frame.colour.channels), *frame.further_channels]
    return [(0, joint), *((channel, channel + 1) for channel in others)]


def _as_light(frame: Frame, group: tuple[int, int], values: np.ndarray) -> np.ndarray:
    """The networks know light, and ink is the lack of it. Applied twice, this changes nothing."""
    is_ink = frame.colour is Colour.CMYK and group[0] < 4 and not frame.premultiplied
    return int(frame.white) - values if is_ink and values.dtype.kind == "u" else values


def _stack(frame: Frame, group: tuple[int, int]) -> Hashable:
    return frame.stack, group, frame.pixels.dtype, frame.white


def _levels(frames: Sequence[Frame], known_sigma: bool) -> dict[Hashable, Levels]:
    stacks: dict[Hashable, list[tuple[Frame, np.ndarray]]] = defaultdict(list)
    for frame in frames:
        for group in _groups(frame):
            plane = _as_light(frame, group, frame.pixels[..., slice(*group)])
            stacks[_stack(frame, group)].append((frame, plane))
    return {
        key: choose_levels(
            [plane for _, plane in members],
            members[0][0].white,
            linear=members[0][0].linear,
            known_sigma=known_sigma,
        )
        for key, members in stacks.items()
    }


def _denoise_group(
    denoiser: Denoiser, frame: Frame, group: tuple[int, int], levels: Levels, progress: Progress
) -> Denoised:
    stored = _as_light(frame, group, frame.pixels[..., slice(*group)])
    if denoiser.settings.strength == 0:
        return denoiser.run(stored, levels.scale)
    alpha = frame.pixels[..., frame.alphas[0], None] if frame.alphas else None
    holes = find_holes(stored, alpha, frame.premultiplied)
    if alpha is None or not frame.premultiplied or group[0] or (alpha >= frame.white).all():
        alpha = None  # From here on, it is an alpha that the values were multiplied by.

    if levels.ordinary and alpha is None and holes is None:
        run = denoiser.run(stored, levels.scale, progress)
        if frame.declared_white is not None:
            np.minimum(run.pixels, int(frame.white), out=run.pixels)
        # In a plain picture with Gaussian noise, clipping moved the mean, and it should move back.
        plain = stored.dtype == np.uint8 and frame.stack is None and not frame.further_channels
        restored = plain and denoiser.settings.has_sigma
        if stored.shape[2] == 3 or restored or mean_is_kept(stored, run.pixels):
            return run

    cover = None if alpha is None else np.where(alpha > 0, alpha / np.float32(frame.white), 1)
    run, changeable = _find_noise(denoiser, stored, levels, holes, cover, progress)
    removed, alone = run.pixels, stored.shape[2] == 1
    if alone and changeable.any():
        # With a known sigma, some drift is right: clipping had moved the noisy picture's mean.
        allowed, drift = 0.0, removed.mean(where=changeable, dtype=np.float64)
        if levels.ordinary and denoiser.settings.has_sigma:
            extent = float(np.ptp(stored[changeable].astype(float))) / levels.scale.span
            allowed = MEAN_TOLERANCE / 2 * extent
        removed -= drift - np.clip(drift, -allowed, allowed)
    subtract = partial(_subtracted, stored, removed, levels.scale.span, changeable, frame.white)
    result = subtract(dither=False)
    if alone and stored.dtype.kind in "iu" and not mean_is_kept(stored, result):
        result = subtract(dither=True)
    if alpha is not None and stored.dtype.kind == "u":
        np.minimum(result, np.maximum(alpha, stored), out=result)
    return replace(run, pixels=result)


def _subtracted(
    stored: np.ndarray,
    removed: np.ndarray,
    span: float,
    changeable: np.ndarray,
    white: float,
    dither: bool,
) -> np.ndarray:
    """Dithering is for counts so low that plain rounding would wipe out a faint level."""
    result = stored.copy()
    rows, columns, _ = np.ogrid[: stored.shape[0], : stored.shape[1], :1]
    for band in samples.bands(stored):
        values = stored[band] - removed[band] * _precision(stored)(span)
        if dither:
            values += (rows[band] * _DITHER[0] + columns * _DITHER[1]) % 1 - 0.5
        np.copyto(result[band], samples.cast(values, stored.dtype, white), where=changeable[band])
    return result


def _precision(stored: np.ndarray) -> type[np.floating]:
    return np.float32 if stored.itemsize <= 2 else np.float64


def _find_noise(
    denoiser: Denoiser,
    stored: np.ndarray,
    levels: Levels,
    holes: np.ndarray | None,
    cover: np.ndarray | None,
    progress: Progress,
) -> tuple[Denoised, np.ndarray]:
    """The engine's answer, with what to remove from `stored`, in spans, in place of its pixels;
    and which samples it saw as they are, since only those may change."""
    scale, blind = levels.scale, not denoiser.settings.has_sigma
    seen, changeable = np.empty(stored.shape, np.float32), np.empty(stored.shape, bool)
    for band in samples.bands(stored):
        values = stored[band].astype(_precision(stored))
        if holes is not None:
            np.copyto(values, scale.black, where=holes[band])
        if cover is not None:
            values /= cover[band]
        with np.errstate(over="ignore"):
            values = levels.encode((values - scale.black) / scale.span)
        seen[band] = shown = values.clip(*(SHOWN if blind else SHOWN_WITH_SIGMA))
        changeable[band] = shown == values
    if holes is not None:
        seen = filled(seen, ~holes)
        changeable &= ~holes
    # A sigma in counts must mean the same, so the engine is given the span and not 0 to 1.
    unit = 1.0 if blind else scale.span
    if not blind:
        seen *= unit
    run = denoiser.run(seen, Scale(0, unit, scale.declared_white), progress)
    for band in samples.bands(stored):
        noisy, clean = (levels.decode(each[band] / unit) for each in (seen, run.pixels))
        seen[band] = noisy - clean
    if levels.knee is not None:
        keep_brightness(seen, run.pixels, holes)
    if cover is not None:
        seen *= cover
    return replace(run, pixels=seen), changeable
