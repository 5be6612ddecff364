"""From the command's arguments to a job for each file, with outputs that never collide."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, count
from pathlib import Path

from denoisecli import images
from denoisecli.batch.find import is_folder, pictures_in, split_name, without_results
from denoisecli.batch.jobs import COMPARISON_SUFFIX, RESULT_SUFFIX, Job
from denoisecli.errors import DenoiseError, UsageError
from denoisecli.images import formats
from denoisecli.images.formats import OUTPUT_EXTENSIONS, OUTPUT_NAMES, Format


def plan(
    inputs: Sequence[Path], output: str | None, format_name: str | None, compare: bool = False
) -> list[Job]:
    """`output` is as the user typed it, since a final slash makes it a folder."""
    extension = None if format_name is None else "." + format_name.lower().lstrip(".")
    if extension is not None and extension not in OUTPUT_EXTENSIONS:
        raise UsageError(f"--format {format_name} cannot be written; choose from {OUTPUT_NAMES}")
    alone = len(inputs) == 1 and not is_folder(inputs[0])
    if output is not None and _names_a_file(output, alone):
        if not alone:
            raise UsageError(f"-o {output}: several pictures need a folder, not a file")
        jobs = [_to_named_file(inputs[0], Path(output), extension)]
    else:
        found = _destinations(inputs, None if output is None else Path(output))
        jobs = [
            _job(source, stem, extension, None if alone else root) for source, stem, root in found
        ]
    if not jobs:
        raise DenoiseError(f"{', '.join(map(str, inputs))}: no pictures found")
    jobs = _without_collisions(jobs)
    return _protect_inputs(_with_comparisons(jobs) if compare else jobs)


def _names_a_file(output: str, alone: bool) -> bool:
    path = Path(output)
    if output.endswith(("/", os.sep)) or is_folder(path):
        return False
    return bool(split_name(path.name)[1] or (alone and path.suffix) or os.path.lexists(path))


def _to_named_file(source: Path, target: Path, extension: str | None) -> Job:
    format = OUTPUT_EXTENSIONS.get(target.suffix.lower())
    if format is None:
        raise UsageError(f"-o {target}: the extension must be one of {OUTPUT_NAMES}")
    if extension is not None and OUTPUT_EXTENSIONS[extension] is not format:
        raise UsageError(f"-o {target} and --format {extension[1:]} name different formats")
    return replace(_job(source, target, target.suffix.lower(), None), target=target)


def _destinations(inputs: Sequence[Path], output: Path | None) -> Iterator[tuple[Path, Path, Path]]:
    """Each source, its output's path less the extension, and the output folder."""
    given = list({os.path.abspath(path): path for path in inputs}.values())  # noqa: PTH100
    if output is not None and len(given) > 1:
        given = [path for path in given if os.path.realpath(path) != os.path.realpath(output)]
    for path in without_results(given):
        if not is_folder(path):
            root = path.parent if output is None else output
            beside = os.path.realpath(root) == os.path.realpath(path.parent)
            yield path, root / (split_name(path.name)[0] + RESULT_SUFFIX * beside), root
            continue
        named = path if path.name not in ("", "..") else path.resolve()
        root = named.parent / (named.name + RESULT_SUFFIX) if output is None else output
        mirror = root / named.name if output is not None and len(given) > 1 else root
        beside = os.path.realpath(mirror) == os.path.realpath(path)
        for source in pictures_in(path, root):
            stem = split_name(source.name)[0] + RESULT_SUFFIX * beside
            yield source, mirror / source.relative_to(path).parent / stem, root


def _job(source: Path, stem: Path, extension: str | None, record_folder: Path | None) -> Job:
    own = split_name(source.name)[1]
    try:
        with images.blaming(source, "cannot be read"):
            if is_folder(source):
                next(source.iterdir(), None)
            size = source.stat().st_size
            found = images.identify(source) if source.is_file() else None
            if found is None:
                raise images.not_a_picture(source)
            format = OUTPUT_EXTENSIONS[extension] if extension else _default_format(source, found)
    except DenoiseError as error:
        return Job(source, Path(f"{stem}{extension or own}"), None, problem=str(error))
    if OUTPUT_EXTENSIONS.get(Path("name" + own).suffix.lower()) is not format:
        own = extension or format.extensions[0]
    elif extension and not own.lower().endswith(extension) and own.count(".") == 1:
        own = extension
    return Job(source, Path(f"{stem}{own}"), format, record_folder, size)


def _default_format(source: Path, found: Format) -> Format:
    if found is not formats.HEIC:
        return found
    from denoisecli.images.codecs.heic import count_frames

    return formats.PNG if count_frames(source) == 1 else formats.TIFF


def _spelling(path: Path) -> str:
    """The same for two paths that some file system takes for one."""
    return unicodedata.normalize("NFC", str(path)).casefold()


def _without_collisions(jobs: list[Job]) -> list[Job]:
    """A file whose extension is unchanged keeps its name; `a.jpg` then becomes `a.jpg.png`."""
    taken: set[str] = set()
    order = sorted(range(len(jobs)), key=lambda i: jobs[i].source.suffix != jobs[i].target.suffix)
    planned = {_spelling(job.target) for job in jobs}
    for index in order:
        job = jobs[index]
        if _spelling(job.target) in taken:
            free = (path for path in _other_names(job) if _spelling(path) not in planned)
            jobs[index] = job = replace(job, target=next(free))
            planned.add(_spelling(job.target))
        taken.add(_spelling(job.target))
    return jobs


def _other_names(job: Job) -> Iterator[Path]:
    stem, extension = split_name(job.target.name)
    if job.source.suffix != job.target.suffix:
        yield job.target.with_name(stem + job.source.suffix + extension)
    yield from (job.target.with_name(f"{stem}_{number}{extension}") for number in count(2))


def _with_comparisons(jobs: list[Job]) -> list[Job]:
    taken = {_spelling(job.target) for job in jobs}
    for index, job in enumerate(jobs):
        stems = chain(
            [job.target.stem, job.target.name], (f"{job.target.stem}_{n}" for n in count(2))
        )
        paths = (job.target.with_name(stem + COMPARISON_SUFFIX) for stem in stems)
        free = next(path for path in paths if _spelling(path) not in taken)
        taken.add(_spelling(free))
        jobs[index] = replace(job, comparison=free)
    return jobs


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _protect_inputs(jobs: list[Job]) -> list[Job]:
    sources = {_identity(job.source) for job in jobs} - {None}
    for index, job in enumerate(jobs):
        for path in job.outputs:
            if _identity(path) in sources and not job.problem:
                problem = f"{path}: is an input, and an input is never written to"
                jobs[index] = replace(job, problem=problem)
    return jobs
