"""The items of an AVIF file's `meta` box: coded images, their properties, EXIF and XMP."""

import struct
from dataclasses import dataclass, field

from denoisecli.images.containers import boxes
from denoisecli.images.containers.boxes import Box, Cursor

_VERSION_0 = bytes(4)
_IN_IDAT = 1


@dataclass
class Item:
    kind: bytes
    data: bytes = b""
    label: bytes = b"\0"
    """The item's name and, for a MIME item, its content type."""
    hidden: bool = False
    properties: dict[Box, bool] = field(default_factory=dict)
    """Each property in order, and whether a reader must understand it."""
    references: dict[bytes, list[int]] = field(default_factory=dict)

    def property(self, kind: bytes, prefix: bytes | tuple[bytes, ...] = b"") -> bytes | None:
        matches = (b for b in self.properties if b.kind == kind and b.payload.startswith(prefix))
        return next((box.payload for box in matches), None)


@dataclass
class Meta:
    items: dict[int, Item]
    primary: int = 0
    groups: bytes = b""

    def referring(self, kind: bytes, target: int) -> list[int]:
        return [key for key, item in self.items.items() if target in item.references.get(kind, ())]

    def add(self, item: Item) -> int:
        """Add an item under a number that no item or group has, and return the number."""
        taken = [int.from_bytes(group.payload[4:8]) for group in boxes.split(self.groups)]
        number = max([0, *self.items, *taken]) + 1
        self.items[number] = item
        return number


def read(payload: bytes, file: bytes) -> Meta:
    found = dict(boxes.split(payload[4:]))
    meta = Meta({}, int.from_bytes(found.get(b"pitm", b"")[4:]), found.get(b"grpl", b""))
    if b"iinf" not in found:
        return meta
    for _, entry in boxes.split(found[b"iinf"][8 if found[b"iinf"][0] else 6 :]):
        cursor = Cursor(entry)
        version, flags = cursor.version_and_flags()
        number, _protection = cursor.number(4 if version > 2 else 2), cursor.number(2)
        rest = cursor.rest()
        meta.items[number] = Item(rest[:4], label=rest[4:], hidden=bool(flags & 1))
    _read_data(meta, found[b"iloc"], file, found.get(b"idat", b""))
    _read_properties(meta, found.get(b"iprp", b""))
    references = found.get(b"iref", _VERSION_0)
    width = 4 if references[0] else 2
    for kind, entry in boxes.split(references[4:]):
        cursor = Cursor(entry)
        targets = meta.items[cursor.number(width)].references.setdefault(kind, [])
        targets += [cursor.number(width) for _ in range(cursor.number(2))]
    return meta


def _read_data(meta: Meta, locations: bytes, file: bytes, inline: bytes) -> None:
    cursor = Cursor(locations)
    version, _ = cursor.version_and_flags()
    offset_size, length_size = divmod(cursor.number(1), 16)
    base_size, index_size = divmod(cursor.number(1), 16)
    width, unclaimed = 4 if version == 2 else 2, 16 * len(file)
    for _ in range(cursor.number(width)):
        item = meta.items[cursor.number(width)]
        source = inline if version and cursor.number(2) & 15 == _IN_IDAT else file
        _reference, base = cursor.number(2), cursor.number(base_size)
        pieces = []
        for _ in range(cursor.number(2)):
            cursor.number(index_size if version else 0)
            start = base + cursor.number(offset_size)
            pieces.append(source[start : start + (cursor.number(length_size) or len(source))])
            if (unclaimed := unclaimed - len(pieces[-1])) < 0:
                raise ValueError("its items overlap")
        item.data = b"".join(pieces)


def _read_properties(meta: Meta, payload: bytes) -> None:
    properties = list(boxes.split(boxes.find(payload, b"ipco")))
    for associations in (box.payload for box in boxes.split(payload) if box.kind == b"ipma"):
        cursor = Cursor(associations)
        version, flags = cursor.version_and_flags()
        width = 2 if flags & 1 else 1
        for _ in range(cursor.number(4)):
            item = meta.items[cursor.number(4 if version else 2)]
            for _ in range(cursor.number(1)):
                essential, index = divmod(cursor.number(width), 1 << 8 * width - 1)
                if index:
                    item.properties[properties[index - 1]] = bool(essential)


def item_data(meta: Meta) -> bytes:
    return b"".join(item.data for item in meta.items.values())


def write(meta: Meta, offset: int) -> Box:
    """The `meta` box, for a file in which `item_data(meta)` starts at `offset`."""
    count, locations, entries, references = len(meta.items).to_bytes(2), b"", [], []
    for number, item in meta.items.items():
        locations += struct.pack(">HHHII", number, 0, 1, offset, len(item.data))
        offset += len(item.data)
        head = struct.pack(">B2xBHH", 2, item.hidden, number, 0)
        entries.append(Box(b"infe", head + item.kind + item.label))
        for kind, targets in item.references.items():
            fields = (number, len(targets), *targets)
            references.append(Box(kind, struct.pack(f">{len(fields)}H", *fields)))
    children = [
        Box(b"hdlr", bytes(8) + b"pict" + bytes(13)),
        Box(b"pitm", _VERSION_0 + meta.primary.to_bytes(2) if meta.primary else b""),
        Box(b"iloc", _VERSION_0 + b"\x44\0" + count + locations),
        Box(b"iinf", _VERSION_0 + count + boxes.join(entries)),
        Box(b"iref", _VERSION_0 + boxes.join(references) if references else b""),
        Box(b"iprp", _write_properties(meta)),
        Box(b"grpl", meta.groups),
    ]
    return Box(b"meta", _VERSION_0 + boxes.join(box for box in children if box.payload))


def _write_properties(meta: Meta) -> bytes:
    described = {number: item for number, item in sorted(meta.items.items()) if item.properties}
    if not described:
        return b""
    distinct = list(dict.fromkeys(box for item in described.values() for box in item.properties))
    width = 2 if len(distinct) > 127 else 1
    associations = struct.pack(">II", width - 1, len(described))
    for number, item in described.items():
        associations += struct.pack(">HB", number, len(item.properties))
        for box, essential in item.properties.items():
            associations += (essential << 8 * width - 1 | distinct.index(box) + 1).to_bytes(width)
    return boxes.join([Box(b"ipco", boxes.join(distinct)), Box(b"ipma", associations)])
