"""`denoise FILE...`: the main command."""

from pathlib import Path
from typing import Annotated

import typer

from denoisecli import __version__
from denoisecli.cli import options


def _show_version(asked: bool) -> None:
    if asked:
        print(f"denoise {__version__}")
        raise typer.Exit


def denoise(
    inputs: Annotated[list[Path], typer.Argument(help="Image files and folders.")],
    model: options.Model = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """Remove the noise from photos and scientific images."""
