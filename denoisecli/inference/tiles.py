"""Where the tiles of an image lie. No pixels are touched here."""

import math
from dataclasses import dataclass
from itertools import pairwise, product

from denoisecli.networks.base import Region


@dataclass(frozen=True)
class Tile:
    window: Region
    """What the network reads: the core and its margin, cut off at the image's edges."""
    core: Region
    """The part of the image that this tile writes."""
    core_in_window: Region

    def around_core(self, margin: int) -> Region:
        """In the window, and cut off at its top and left."""
        rows, columns = (
            slice(max(span.start - margin, 0), span.stop + margin) for span in self.core_in_window
        )
        return rows, columns


def plan_tiles(height: int, width: int, side: int, margin: int, stride: int) -> list[Tile]:
    """Cores of about `side`. Every window starts on a multiple of `stride`.

    The windows are of one size, the last aside: each new shape costs new kernels and new memory.
    An outer core therefore also takes the pixels that its missing margin leaves over.
    """
    margin = math.ceil(margin / stride) * stride
    rows, columns = (_spans(length, side, margin, stride) for length in (height, width))
    return [Tile(*zip(row, column, strict=True)) for row, column in product(rows, columns)]


def _spans(length: int, side: int, margin: int, stride: int) -> list[tuple[slice, slice, slice]]:
    inner = length - 2 * margin
    count = max(math.ceil(inner / side), 1)
    step = math.ceil(inner / count / stride) * stride
    cuts = [0, *(range(margin + step, length - margin, step) if count > 1 else ()), length]
    spans = []
    for start, end in pairwise(cuts):
        first = max(start - margin, 0)
        window = slice(first, min(end + margin, length))
        spans.append((window, slice(start, end), slice(start - first, end - first)))
    return spans
