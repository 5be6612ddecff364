"""Finding the pictures in a folder."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from denoisecli import images
from denoisecli.atomic import is_partial
from denoisecli.batch import record
from denoisecli.batch.jobs import RESULT_SUFFIX
from denoisecli.images.formats import PICTURE_EXTENSIONS

_RESULT_NAME = re.compile(rf"(.*){RESULT_SUFFIX}(?:_\d+)?(?:_compare)?(?:\..*)?", re.DOTALL)


def pictures_in(root: Path, output: Path) -> Iterator[Path]:
    """The pictures under `root` in a fixed order, and the folders that cannot be listed.

    Hidden folders, `output` and the results of earlier runs are left out. Links are followed,
    after the real folders, and no folder is entered twice.
    """
    entered = {os.path.realpath(output)} - {os.path.realpath(root)}
    pending: list[tuple[Path, tuple[Path, ...]]] = [(root, ())]
    while pending:
        folder, records = pending.pop()
        if (real := os.path.realpath(folder)) in entered:
            continue
        entered.add(real)
        try:
            entries = sorted(folder.iterdir())
        except OSError:
            yield folder
            continue
        if folder != root and folder / record.FOLDER in entries:
            records = (*records, folder)
        files = without_results([entry for entry in entries if _is_candidate(entry)])
        yield from (path for path in files if not any(record.lists(r, path) for r in records))
        folders = [each for each in entries if is_folder(each) and not each.name.startswith(".")]
        for entry in reversed(without_results(folders)):
            pending.insert(0 if entry.is_symlink() else len(pending), (entry, records))


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises if it may not look.)


def _is_candidate(path: Path) -> bool:
    """A picture; or a file named like one, so that it fails aloud if it is damaged."""
    if is_partial(path) or not os.path.isfile(path):  # noqa: PTH113
        return False
    named = path.suffix.lower() in PICTURE_EXTENSIONS and not path.name.startswith(".")
    return named or images.is_image(path)


def without_results(paths: list[Path]) -> list[Path]:
    """`paths`, less each `x_denoised` that is among them together with its `x`."""
    originals = {(path.parent, split_name(path.name)[0]) for path in paths}
    matches = ((path, _RESULT_NAME.fullmatch(path.name)) for path in paths)
    return [path for path, match in matches if not (match and (path.parent, match[1]) in originals)]


def split_name(name: str) -> tuple[str, str]:
    """A name's stem and its picture extension, if it has one. `.ome.tif` is one extension."""
    extension = Path(name).suffix
    if extension.lower() not in PICTURE_EXTENSIONS:
        return name, ""
    cut = len(extension) + (4 if name.lower().endswith((".ome.tif", ".ome.tiff")) else 0)
    return name[:-cut], name[-cut:]
