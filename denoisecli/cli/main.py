"""Picks the command, and turns every expected failure into one line and an exit status."""

import sys
from collections.abc import Sequence

import typer

from denoisecli.cli.denoise import denoise
from denoisecli.errors import DenoiseError, UsageError

_EPILOG = """\b
Examples:
  denoise photo.jpg                  writes photo_denoised.jpg
  denoise photo.jpg --strength 0.8   smoother
  denoise scan.png --sigma 25        Gaussian noise of a known level
  denoise shoot/ -o clean/           a whole folder

\b
Other commands, each with its own --help:
  denoise train    train a model on your own images
  denoise eval     score a model against references
  denoise bench    run the SIDD and DND benchmarks
  denoise models   list, describe, pull, push and import models
"""


def _application(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(
        rich_markup_mode=None, context_settings={"help_option_names": ["-h", "--help"]}
    )
    app.command(epilog=_EPILOG)(denoise)
    return app


def run(arguments: Sequence[str]) -> int:
    command = typer.main.get_command(_application(arguments))
    try:
        return command.main(list(arguments) or ["--help"], "denoise", standalone_mode=False) or 0
    except DenoiseError as error:
        return _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except typer.TyperException as error:
        return _fail(error.format_message(), error.exit_code)


def _fail(message: str, status: int) -> int:
    print(f"denoise: {message}", file=sys.stderr)
    return status


def main() -> None:
    sys.exit(run(sys.argv[1:]))
