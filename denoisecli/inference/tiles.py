"""Where the tiles of an image lie. No pixels are touched here."""

import math
from dataclasses import dataclass
from itertools import pairwise, product

from denoisecli.networks.base import Region, region_around, shifted, within


@dataclass(frozen=True)
class Tile:
    window: Region
    """What the network reads: the core and its margin, cut off at the image's edges."""
    core: Region
    """The part of the image that this tile writes."""

    @property
    def core_in_window(self) -> Region:
        return within(self.core, self.window)

    @property
    def area(self) -> int:
        return math.prod(span.stop - span.start for span in self.core)

    def around_core(self, margin: int) -> Region:
        """The core and `margin` around it, as a part of the window."""
        rows, columns = (
            slice(max(core.start - margin, 0), min(core.stop + margin, window.stop - window.start))
            for core, window in zip(self.core_in_window, self.window, strict=True)
        )
        return rows, columns

    def in_image(self, part: Region) -> Region:
        return shifted(part[0], self.window[0].start), shifted(part[1], self.window[1].start)


def plan_tiles(height: int, width: int, side: int, margin: int, stride: int) -> list[Tile]:
    """Cores of about `side`. Every window starts on a multiple of `stride`.

    The windows are of one size, the last aside: each new shape costs new kernels and new memory.
    An outer core therefore also takes the pixels that its missing margin leaves over.
    """
    margin = math.ceil(margin / stride) * stride
    rows, columns = (_cores(length, side, margin, stride) for length in (height, width))
    return [tile_around(core, height, width, margin, stride) for core in product(rows, columns)]


def tile_around(part: Region, height: int, width: int, margin: int, stride: int) -> Tile:
    """The smallest tile whose core covers `part`."""
    core, window = (
        region_around(part, stride, math.ceil(n / stride), (height, width)) for n in (0, margin)
    )
    return Tile(window, core)


def _cores(length: int, side: int, margin: int, stride: int) -> list[slice]:
    inner = length - 2 * margin
    count = max(math.ceil(inner / side), 1)
    step = math.ceil(inner / count / stride) * stride
    cuts = [0, *(range(margin + step, length - margin, step) if count > 1 else ()), length]
    return [slice(start, end) for start, end in pairwise(cuts)]
