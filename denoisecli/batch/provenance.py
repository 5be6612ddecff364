"""How a result is made: for the record, for the file's own metadata, and for `--json`."""

import hashlib
from dataclasses import asdict
from pathlib import PureWindowsPath
from typing import Any

from denoisecli import __version__, images
from denoisecli.batch.jobs import Effect, Options
from denoisecli.checkpoints.locate import AUTOMATIC, SHIPPED, locate
from denoisecli.inference.settings import Settings

_NOT_SETTINGS = ("model", "device", "tile")
"""The model goes by its digest, and the others do not change a result."""


def settings(options: Options) -> dict[str, Any]:
    """The options that decide a result."""
    chosen = {k: v for k, v in asdict(options.settings).items() if k not in _NOT_SETTINGS}
    return chosen | {"quality": options.quality, "mosaic": options.mosaic}


def recipe(options: Options) -> dict[str, Any]:
    """All that decides a job's outputs, its source aside. It is known before a file is read."""
    return {
        "version": __version__,
        "model": options.settings.model if options.settings.model in SHIPPED else None,
        "weights": weights_digest(options.settings),
        "at": options.at and list(options.at),
        **settings(options),
    }


def weights_digest(settings: Settings) -> str:
    """A digest of every model file that these settings can use."""
    # The kind of file picks among the shipped models, and one may name another as its grey twin.
    names = list(AUTOMATIC)
    if settings.model and settings.model not in names:
        names.append(settings.model)
    digest = hashlib.sha256()
    for path in map(locate, names):
        with images.file_errors(path, "cannot be read"):
            digest.update(path.read_bytes())
    return digest.hexdigest()


def without_path(model: str) -> str:
    """A Windows path splits at either kind of slash, so this serves on every system."""
    return model if model.startswith("hf://") else PureWindowsPath(model).name


def as_json(options: Options, effect: Effect) -> dict[str, Any]:
    return {"version": __version__, "models": effect.models, "settings": settings(options)}


def as_line(options: Options, effect: Effect) -> str:
    """For example `denoise 1.0; model drdn (sha256 0123abcd); strength 0.5; grain 0.4`."""
    parts = [f"denoise {__version__}"]
    parts += [f"model {name} (sha256 {digest})" for name, digest in effect.models.items()]
    for name, value in settings(options).items():
        if value or name == "strength":
            parts.append(name if value is True else f"{name.replace('_', '-')} {value}")
    return "; ".join(parts).encode("unicode_escape").decode()
