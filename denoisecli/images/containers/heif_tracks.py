"""The tracks of an animated AVIF: reading their timing, and giving timing to an encoder's."""

import math
import struct
from dataclasses import dataclass

from denoisecli.images.containers import boxes
from denoisecli.images.containers.boxes import Box
from denoisecli.images.limits import check_frame_count

_SAMPLE_TABLE = (b"trak", b"mdia", b"minf", b"stbl")
_CONTAINERS = (b"moov", b"edts", *_SAMPLE_TABLE)
_SAMPLE_ENTRY_FIELDS = 78
_TICKS_PER_SECOND = 30_000
_FOR_EVER = 2**64 - 1


def sample_entry(movie: bytes) -> tuple[int, int, list[Box]]:
    """The first track's width, height and properties."""
    entry = boxes.find(boxes.find(movie, *_SAMPLE_TABLE, b"stsd")[8:], b"av01")
    width, height = struct.unpack_from(">HH", entry, 24)
    return width, height, list(boxes.split(entry[_SAMPLE_ENTRY_FIELDS:]))


def milliseconds(movie: bytes) -> list[float]:
    media = boxes.find(movie, b"trak", b"mdia", b"mdhd")
    (per_second,) = struct.unpack_from(">I", media, 20 if media[0] else 12)
    runs = list(struct.iter_unpack(">II", boxes.find(movie, *_SAMPLE_TABLE, b"stts")[8:]))
    check_frame_count(sum(count for count, _ in runs))
    return [1000 * ticks / per_second for count, ticks in runs for _ in range(count)]


def plays(movie: bytes) -> int:
    edits, track = boxes.find(movie, b"trak", b"edts", b"elst"), boxes.find(movie, b"trak", b"tkhd")
    if not edits or not edits[3] & 1:
        return 1 if edits else 0
    total = track[28:36] if track[0] else track[20:24]
    once = int.from_bytes(edits[8:16] if edits[0] else edits[8:12])
    return math.ceil(int.from_bytes(total) / once) if once and total.strip(b"\xff") else 0


@dataclass
class Retiming:
    """Edits the `moov` box that libavif writes, whose headers are all of version 1."""

    milliseconds: list[float]
    plays: int
    properties: list[Box]
    meta: Box | None
    shift: int
    """How far the coded samples move in the file."""

    def apply(self, box: Box, first_track: bool = True) -> Box:
        if box.kind not in _CONTAINERS:
            return Box(box.kind, self._edit(box, first_track))
        children = []
        for child in boxes.split(box.payload):
            children.append(self.apply(child, first_track))
            first_track = first_track and child.kind != b"trak"
        if box.kind == b"trak" and first_track and self.meta:
            children.append(self.meta)
        return Box(box.kind, boxes.join(children))

    def _edit(self, box: Box, first_track: bool) -> bytes:
        ticks = [max(round(each * _TICKS_PER_SECOND / 1000), 1) for each in self.milliseconds]
        once, data = sum(ticks), box.payload
        total = once * self.plays or _FOR_EVER
        match box.kind:
            case b"mvhd" | b"mdhd":
                duration = total if box.kind == b"mvhd" else once
                return data[:20] + struct.pack(">IQ", _TICKS_PER_SECOND, duration) + data[32:]
            case b"tkhd":
                return data[:28] + total.to_bytes(8) + data[36:]
            case b"elst":
                return data[:3] + struct.pack(">BIQ", self.plays != 1, 1, once) + data[16:]
            case b"stts":
                runs = b"".join(struct.pack(">II", 1, each) for each in ticks)
                return struct.pack(">II", 0, len(ticks)) + runs
            case b"stco":
                offsets = struct.iter_unpack(">I", data[8:])
                return data[:8] + b"".join((each + self.shift).to_bytes(4) for (each,) in offsets)
            case b"stsd" if first_track:
                entry = boxes.find(data[8:], b"av01") + boxes.join(self.properties)
                return data[:8] + bytes(Box(b"av01", entry))
        return data
