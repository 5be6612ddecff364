"""What a user can ask of the engine. Checking it needs no torch."""

import math
import re
from dataclasses import dataclass

from denoisecli.errors import UsageError

DEFAULT_STRENGTH = 0.5
SMALLEST_TILE = 16


@dataclass(frozen=True)
class Settings:
    model: str | None = None
    sigma: float | None = None
    sigma_counts: float | None = None
    strength: float = DEFAULT_STRENGTH
    device: str = "auto"
    tile: int | None = None

    def __post_init__(self) -> None:
        if self.sigma is not None and self.sigma_counts is not None:
            raise UsageError("give --sigma or --sigma-counts, not both")
        for option, sigma in (("--sigma", self.sigma), ("--sigma-counts", self.sigma_counts)):
            if sigma is not None and not 0 <= sigma < math.inf:
                raise UsageError(f"{option} must be a number from 0 up, not {sigma:g}")
        if not 0 <= self.strength <= 1:
            raise UsageError(f"--strength must be from 0 to 1, not {self.strength:g}")
        if self.tile is not None and self.tile < SMALLEST_TILE:
            raise UsageError(f"--tile must be {SMALLEST_TILE} pixels or more, not {self.tile}")
        check_device(self.device)

    @property
    def has_sigma(self) -> bool:
        return self.sigma is not None or self.sigma_counts is not None


@dataclass(frozen=True)
class Scale:
    """How an array's numbers map to brightness."""

    black: float
    white: float
    """The values that the network sees as 0 and 1."""
    declared_white: float
    """The level of which `--sigma` counts 255ths."""

    @property
    def span(self) -> float:
        return self.white - self.black


def check_device(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:(0|[1-9]\d?))?", name):
        raise UsageError(f"--device must be auto, cpu, cuda, cuda:N or mps, not {name!r}")
