"""The record in an output folder's `.denoise/`, by which a batch resumes.

There is a small file for each output, so processes that share a folder need no lock. An entry is
written just before its output gets its name, and counts only while that output is unchanged.
"""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from denoisecli.atomic import name_digest
from denoisecli.batch.jobs import Job

FOLDER = ".denoise"


def stamp(status: os.stat_result) -> list[int]:
    return [status.st_size, status.st_mtime_ns]


def _entry_path(folder: Path, target: Path) -> Path:
    return folder / FOLDER / f"{name_digest(target.relative_to(folder).as_posix())}.json"


def lists(folder: Path, path: Path) -> bool:
    """Whether a batch into `folder` wrote `path`."""
    return os.path.lexists(_entry_path(folder, path))


def save(folder: Path, target: Path, written: os.stat_result, made: dict[str, Any]) -> None:
    path = _entry_path(folder, target)
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"name": target.name, "output": stamp(written), **made}))


def load(folder: Path, target: Path) -> dict[str, Any]:
    """How `target` was made; empty unless it is still the file that was written."""
    with suppress(OSError, ValueError):
        entry = json.loads(_entry_path(folder, target).read_text())
        if isinstance(entry, dict) and entry.get("output") == stamp(target.stat()):
            return entry
    return {}


@contextmanager
def overwriting(jobs: Iterable[Job], rank: int) -> Iterator[bool]:
    """Mark the folders until the block ends, and tell whether a stopped run left its mark.

    `--overwrite` makes every file again, unless it is finishing a run that was stopped.
    """
    folders = {job.record_folder for job in jobs if job.record_folder}
    marks = [folder / FOLDER / f"unfinished-{rank}" for folder in folders]
    stopped = any(map(os.path.lexists, marks))
    for mark in marks:
        with suppress(OSError):  # Each file will report a folder that cannot be written.
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
    yield stopped
    for mark in marks:
        with suppress(OSError):
            mark.unlink()
