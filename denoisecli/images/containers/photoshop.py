"""Photoshop's resource blocks, in which JPEG and PNG files keep IPTC."""

import struct

_IPTC = b"8BIM\x04\x04"


def unwrap_iptc(resources: bytes) -> bytes | None:
    position = 0
    while resources.startswith(b"8BIM", position) and position + 12 <= len(resources):
        start = position + 12 + resources[position + 6] // 2 * 2
        size = int.from_bytes(resources[start - 4 : start])
        if resources.startswith(_IPTC, position):
            return resources[start : start + size]
        position = start + size + size % 2
    return None


def wrap_iptc(iptc: bytes) -> bytes:
    return _IPTC + struct.pack(">HI", 0, len(iptc)) + iptc + bytes(len(iptc) % 2)
