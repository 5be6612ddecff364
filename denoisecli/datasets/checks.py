"""Catches pairs whose two images differ in more than noise, and mends those that can be."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from denoisecli.datasets.pairs import Pair, Pairing
from denoisecli.datasets.pixels import as_float, same_form, white_of
from denoisecli.errors import DenoiseError
from denoisecli.images import read_pixels

_SHIFT_WINDOW = 1024
_BLOCK = 16


@dataclass(frozen=True)
class _Checked:
    layers: tuple[np.ndarray, np.ndarray] | None
    """The noisy image and its partner, in one dtype; None if the pair is left out."""
    problems: list[str]


def usable_pairs(
    pairing: Pairing, notify: Callable[[str], None], *, mend: bool
) -> Iterator[tuple[Pair, tuple[np.ndarray, np.ndarray]]]:
    """Read each pair, naming its faults. With `mend`, a shift or an exposure is also corrected."""
    for problem in pairing.problems:
        notify(problem)
    any_usable = False
    for pair in pairing.pairs:
        try:
            checked = _read_pair(pair, mend)
        except DenoiseError as error:
            checked = _Checked(None, [f"{error}; left out"])
        for problem in checked.problems:
            notify(problem)
        if checked.layers is not None:
            any_usable = True
            yield pair, checked.layers
    if not any_usable:
        raise DenoiseError("no usable pair is left")


def _read_pair(pair: Pair, mend: bool) -> _Checked:
    noisy, partner = read_pixels(pair.noisy), read_pixels(pair.partner)
    if noisy.shape[:2] != partner.shape[:2]:
        sizes = [f"{image.shape[1]}x{image.shape[0]}" for image in (noisy, partner)]
        return _Checked(
            None, [f"{pair.noisy}: left out: its size is {sizes[0]}, its partner's {sizes[1]}"]
        )
    if not all(image.dtype.kind != "f" or np.isfinite(image).all() for image in (noisy, partner)):
        return _Checked(None, [f"{pair.noisy}: left out: the pair holds NaN or infinite values"])
    original = noisy, partner = same_form(noisy, partner)
    if min(noisy.shape[:2]) < 2 * _BLOCK:
        return _Checked(original, [])

    findings = []
    down, across = _find_shift(noisy, partner)
    if down or across:
        noisy, partner = _overlap(noisy, partner, down, across)
        findings.append(f"shifted from its partner by {across} pixels across and {down} down")
    exposure = _Exposure(noisy, partner)
    if exposure.is_unrelated:
        if mend:
            return _Checked(None, [f"{pair.noisy}: left out: its partner shows something else"])
        findings.append("its partner shows something else")
    elif exposure.differs:
        findings.append(
            f"its exposure differs from its partner's by {255 * exposure.gap:.0f} levels"
        )
        partner = exposure.matched(partner) if mend else partner
    outcome = "corrected" if mend else "used as it is"
    problems = [f"{pair.noisy}: {finding}; {outcome}" for finding in findings]
    return _Checked((noisy, partner) if mend else original, problems)


def _overlap(
    noisy: np.ndarray, partner: np.ndarray, down: int, across: int
) -> tuple[np.ndarray, np.ndarray]:
    height, width = noisy.shape[0] - abs(down), noisy.shape[1] - abs(across)

    def cut(image: np.ndarray, top: int, left: int) -> np.ndarray:
        return image[max(top, 0) :, max(left, 0) :][:height, :width]

    return cut(noisy, down, across), cut(partner, -down, -across)


def _centre(image: np.ndarray) -> np.ndarray:
    top, left = (max(0, (side - _SHIFT_WINDOW) // 2) for side in image.shape[:2])
    grey: np.ndarray = as_float(image[top:, left:][:_SHIFT_WINDOW, :_SHIFT_WINDOW]).mean(axis=2)
    return grey


def _find_shift(noisy: np.ndarray, partner: np.ndarray) -> tuple[int, int]:
    """The peak of the cross-correlation of their detail, if it clearly beats no shift at all."""
    first, second = (
        cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 5)
        for grey in map(_centre, (noisy, partner))
    )
    reach = min(32, min(first.shape) // 4)
    scores = cv2.matchTemplate(first, second[reach:-reach, reach:-reach], cv2.TM_CCOEFF_NORMED)
    best = float(scores.max())
    if best < 0.5 or 1 - best > 0.75 * (1 - scores[reach, reach]) - 1e-3:
        return 0, 0
    down, across = np.unravel_index(scores.argmax(), scores.shape)
    return int(down) - reach, int(across) - reach


class _Exposure:
    """Compares block means, in which the noise has mostly cancelled."""

    def __init__(self, noisy: np.ndarray, partner: np.ndarray) -> None:
        size = (max(2, noisy.shape[1] // _BLOCK), max(2, noisy.shape[0] // _BLOCK))
        ours, theirs = (
            cv2.resize(as_float(image), size, interpolation=cv2.INTER_AREA).reshape(
                -1, image.shape[2]
            )
            for image in (noisy, partner)
        )
        difference = _centre(noisy) - _centre(partner)
        noise = (difference - cv2.blur(difference, (5, 5))).std()
        # Strong noise moves the mean by itself, through clipping and the camera's gamma.
        tolerance = 0.012 * min(1, theirs.max()) + 0.4 * noise

        spread = theirs.var(axis=0)
        covariance = ((ours - ours.mean(axis=0)) * (theirs - theirs.mean(axis=0))).mean(axis=0)
        self._gain = (covariance + 1e-9) / (spread + 1e-9)
        self._offset = ours.mean(axis=0) - self._gain * theirs.mean(axis=0)
        fitted = self._gain * theirs + self._offset
        self.gap = float(np.abs(fitted - theirs).mean())
        self.differs = self.gap > tolerance
        self.is_unrelated = (ours - fitted).std() > max(
            2 * tolerance, 0.6 * ours.var(axis=0).mean() ** 0.5
        )

    def matched(self, partner: np.ndarray) -> np.ndarray:
        white = white_of(partner)
        values = partner * self._gain.astype(np.float32) + np.float32(white) * self._offset
        if partner.dtype.kind != "f":
            values = values.round().clip(0, white)
        matched: np.ndarray = values.astype(partner.dtype)
        return matched
