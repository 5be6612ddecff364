"""Any array or frame to calls of the engine, which takes only finite grey or RGB pixels."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from denoisecli.errors import UsageError
from denoisecli.images import samples
from denoisecli.images.picture import Colour, Frame
from denoisecli.inference.engine import Denoised, Denoiser, Progress
from denoisecli.inference.levels import Levels, choose_levels
from denoisecli.inference.settings import Scale

_SHOWN, _SHOWN_WITH_SIGMA = (-0.5, 1.5), (-3.0, 4.0)
"""What a network is shown of the scale. A value beyond it is clipped for the network, and kept."""
_MEAN_TOLERANCE = 0.009
"""How far a channel's mean may move, as a share of the channel's range."""
_DITHER = (0.7548776662, 0.5698402910)
"""Steps down and across whose multiples cover 0 to 1 evenly in any small patch."""
_BRIGHTNESS_BINS = 24
_FEW_PIXELS = 200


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
    total = sum(_area(frame) * len(_groups(frame)) for frame in frames)
    runs: list[Denoised] = []
    done = 0
    for frame in frames:

        def report(share: float, area: int = _area(frame)) -> None:
            if progress is not None:
                progress((done + share * area) / total)  # noqa: B023

        result = None
        for group in _groups(frame):
            run = _denoise_group(denoiser, frame, group, levels[_stack(frame, group)], report)
            clean = _as_light(frame, group, run.pixels)
            if clean.shape == frame.pixels.shape:
                result = clean
            else:
                result = frame.pixels.copy() if result is None else result
                result[..., slice(*group)] = clean
            runs.append(replace(run, pixels=np.empty(0)))
            done += _area(frame)
        frame.pixels = frame.pixels if result is None else result
    return runs


def _area(frame: Frame) -> int:
    return int(frame.pixels.shape[0] * frame.pixels.shape[1])


def _groups(frame: Frame) -> list[tuple[int, int]]:
    """The ranges of channels that are denoised together: RGB or CMY, and each other alone."""
    together = 3 if frame.colour in (Colour.RGB, Colour.CMYK) else 1
    others = [*range(together, frame.colour.channels), *frame.further_channels]
    return [(0, together), *((channel, channel + 1) for channel in others)]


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
    holes = _holes(stored, alpha, frame.premultiplied)
    if alpha is None or not frame.premultiplied or group[0] or (alpha >= frame.white).all():
        alpha = None  # From here on, it is an alpha that the values were multiplied by.

    if levels.ordinary and alpha is None and holes is None:
        run = denoiser.run(stored, levels.scale, progress)
        if frame.declared_white is not None:
            np.minimum(run.pixels, int(frame.white), out=run.pixels)
        if stored.shape[2] == 3 or _mean_is_kept(stored, run.pixels):
            return run

    cover = None if alpha is None else np.where(alpha > 0, alpha / np.float32(frame.white), 1)
    run, changeable = _find_noise(denoiser, stored, levels, holes, cover, progress)
    removed, alone = run.pixels, stored.shape[2] == 1
    if alone and changeable.any():
        # With a known sigma, some drift is right: clipping had moved the noisy picture's mean.
        allowed = _MEAN_TOLERANCE / 2 if levels.ordinary and denoiser.settings.has_sigma else 0
        drift = removed.mean(where=changeable, dtype=np.float64)
        if allowed:
            allowed *= float(np.ptp(stored[changeable].astype(float))) / levels.scale.span
        removed -= drift - np.clip(drift, -allowed, allowed)
    subtract = partial(_subtracted, stored, removed, levels.scale.span, changeable, frame.white)
    result = subtract(dither=False)
    if alone and stored.dtype.kind in "iu" and not _mean_is_kept(stored, result):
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


def _mean_is_kept(before: np.ndarray, after: np.ndarray) -> bool:
    drift = float(after.mean(dtype=np.float64) - before.mean(dtype=np.float64))
    return abs(drift) <= _MEAN_TOLERANCE * (float(before.max()) - float(before.min()))


def _holes(stored: np.ndarray, alpha: np.ndarray | None, premultiplied: bool) -> np.ndarray | None:
    """H x W x 1, true where there is no value, or none that can be seen. None if nowhere."""
    holes = None if alpha is None else ~(alpha > 0)
    if holes is not None and holes.all() and not premultiplied:
        holes = None  # An alpha that hides everything is a fourth channel that nobody filled in.
    if stored.dtype.kind == "f" and not (finite := np.isfinite(stored)).all():
        missing = ~finite.all(axis=2, keepdims=True)
        holes = missing if holes is None else holes | missing
    return holes if holes is not None and holes.any() else None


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
        seen[band] = shown = values.clip(*(_SHOWN if blind else _SHOWN_WITH_SIGMA))
        changeable[band] = shown == values
    if holes is not None:
        seen = _filled(seen, ~holes)
        changeable &= ~holes
    # A sigma in counts must mean the same, so the engine is given the span and not 0 to 1.
    unit = 1.0 if blind else scale.span
    seen *= unit
    run = denoiser.run(seen, Scale(0, unit, scale.declared_white), progress)
    for band in samples.bands(stored):
        noisy, clean = (levels.decode(each[band] / unit) for each in (seen, run.pixels))
        seen[band] = noisy - clean
    if levels.knee is not None:
        _keep_brightness(seen, run.pixels, holes)
    if cover is not None:
        seen *= cover
    return replace(run, pixels=seen), changeable


def _filled(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`values` with the nearest averages where they are not known, so that holes make no edges."""
    height, width = known.shape[:2]
    if known.all() or height * width == 1:
        return values

    def halved(array: np.ndarray) -> np.ndarray:
        even = np.pad(array, ((0, height % 2), (0, width % 2), (0, 0)))
        return np.asarray(even[::2, ::2] + even[1::2, ::2] + even[::2, 1::2] + even[1::2, 1::2])

    counts = halved(known.astype(np.uint8))
    coarse = _filled(halved(values * known) / np.maximum(counts, 1), counts > 0)
    np.copyto(values, coarse.repeat(2, 0).repeat(2, 1)[:height, :width], where=~known)
    return values


def _keep_brightness(removed: np.ndarray, clean: np.ndarray, holes: np.ndarray | None) -> None:
    """Make what is removed average zero at each brightness.

    Smoothing on a curve darkens noisy light, because the curve presses the peaks of the noise
    harder than its troughs. `clean` is on the curve and `removed` is linear.
    """
    step = max(1, int((removed.shape[0] * removed.shape[1] / 2**20) ** 0.5)) | 1
    grid = np.s_[::step, ::step]
    known = np.ones(removed[grid].shape[:2], bool) if holes is None else ~holes[grid][..., 0]
    low, high = _SHOWN
    count = int((high - low) * _BRIGHTNESS_BINS)
    fine = np.linspace(0, count, 64 * count + 1)

    def position(values: np.ndarray) -> np.ndarray:
        return np.asarray(((values - low) * (64 * _BRIGHTNESS_BINS)).clip(0, 64 * count - 1), int)

    for channel in range(removed.shape[2]):
        bins = position(clean[grid][..., channel][known]) // 64
        sums = np.bincount(bins, removed[grid][..., channel][known], count)
        bias = sums / (np.bincount(bins, minlength=count) + _FEW_PIXELS)
        table = np.interp(fine, np.arange(count) + 0.5, bias).astype(np.float32)
        for band in samples.bands(removed):
            removed[band, :, channel] -= table[position(clean[band, :, channel])]
