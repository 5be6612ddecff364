"""What is asked of a run, and what it reports for each file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from denoisecli.images.formats import Format
from denoisecli.inference.settings import Settings

RESULT_SUFFIX = "_denoised"
COMPARISON_SUFFIX = "_compare.png"


@dataclass(frozen=True)
class Options:
    settings: Settings = field(default_factory=Settings)
    quality: int | None = None
    overwrite: bool = False
    threads: int | None = None


@dataclass(frozen=True)
class Job:
    source: Path
    target: Path
    format: Format | None
    """What to write; None if the source is not a picture, which reading it will report."""
    record_folder: Path | None = None
    """The output folder whose record lets a batch resume; None for a file on its own."""
    size: int = 0
    """The source's bytes, which stand for its share of the work."""
    problem: str | None = None
    """Why the job cannot be done, if planning found out."""
    comparison: Path | None = None
    """Where `--compare` writes."""

    @property
    def outputs(self) -> list[Path]:
        return [self.target] if self.comparison is None else [self.target, self.comparison]


@dataclass(frozen=True)
class Result:
    job: Job
    status: Literal["done", "skipped", "failed"]
    model: str | None = None
    skip_ratio: float | None = None
    seconds: float = 0.0
    error: str | None = None
    dropped: tuple[str, ...] = ()
    """The names of what the source had and the output lacks."""
    remarks: tuple[str, ...] = ()
