"""Which images are small enough to share a batch. No torch is needed to tell."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")
_PIXELS, _MOST_IMAGES = 600_000, 32


def in_groups(items: Iterable[_Item], area: Callable[[_Item], int]) -> Iterator[list[_Item]]:
    """Runs of small items, in order. A large item is handed on alone, without a wait."""
    group: list[_Item] = []
    for item in items:
        if group and sum(map(area, [*group, item])) > _PIXELS:
            yield group
            group = []
        group.append(item)
        if len(group) == _MOST_IMAGES or 2 * area(item) > _PIXELS:
            yield group
            group = []
    if group:
        yield group
