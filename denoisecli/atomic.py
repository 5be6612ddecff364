"""Writing a file so that it is either whole or absent."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from denoisecli.errors import DenoiseError

_PARTIAL = re.compile(r"\.([0-9a-f]{16})\.\d+\.part")


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Yield a stream whose bytes replace `path` only if the block ends without an error."""
    partial = path.with_name(f".{name_digest(path.name)}.{os.getpid()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("w+b") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise DenoiseError(f"{path}: cannot write: {error.strerror or error}") from error
    finally:
        if os.path.lexists(partial):
            partial.unlink()


def name_digest(name: str) -> str:
    """A short stand-in for a name, which may be too long to add to."""
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


def is_partial(path: Path) -> bool:
    return _PARTIAL.fullmatch(path.name) is not None


def remove_partials(paths: Iterable[Path]) -> None:
    """Delete what a killed process left of its attempts to write these files."""
    digests = defaultdict(set)
    for path in paths:
        digests[path.parent].add(name_digest(path.name))
    for folder, wanted in digests.items():
        with suppress(OSError):
            for entry in folder.iterdir():
                if (match := _PARTIAL.fullmatch(entry.name)) and match[1] in wanted:
                    entry.unlink()
