"""The boxes of the ISO base media format, which AVIF and JPEG XL files are made of."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple


class Box(NamedTuple):
    kind: bytes
    payload: bytes

    def __bytes__(self) -> bytes:
        return (len(self.payload) + 8).to_bytes(4) + self.kind + self.payload


def split(data: bytes) -> Iterator[Box]:
    position = 0
    while position + 8 <= len(data):
        size, start = int.from_bytes(data[position : position + 4]), position + 8
        if size == 1:
            size, start = int.from_bytes(data[start : start + 8]), start + 8
        end = position + size if size else len(data)
        if not start <= end <= len(data):
            raise ValueError("it is cut short")
        yield Box(data[position + 4 : position + 8], data[start:end])
        position = end


def join(boxes: Iterable[Box]) -> bytes:
    return b"".join(map(bytes, boxes))


def find(data: bytes, *path: bytes) -> bytes:
    """The payload of the first box at this path of nested kinds, empty if there is none."""
    for kind in path:
        data = next((box.payload for box in split(data) if box.kind == kind), b"")
    return data


class Cursor:
    """Reads the big-endian fields of a payload one after another."""

    def __init__(self, data: bytes) -> None:
        self._data, self._position = data, 0

    def number(self, size: int) -> int:
        self._position += size
        if self._position > len(self._data):
            raise ValueError("a box is cut short")
        return int.from_bytes(self._data[self._position - size : self._position])

    def version_and_flags(self) -> tuple[int, int]:
        return self.number(1), self.number(3)

    def rest(self) -> bytes:
        return self._data[self._position :]
