"""Messages and progress go to stderr, results to stdout. File names are never read as markup."""

import json
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False)
stdout = Console(markup=False, highlight=False, emoji=False)


def say(message: str, style: str | None = None) -> None:
    stderr.print(message, style=style, soft_wrap=True)


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False), flush=True)


def progress_bar(quiet: bool = False) -> Progress:
    """A bar with the time left, shown only on a terminal, and gone when the work is done."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=stderr,
        transient=True,
        redirect_stdout=stdout.is_terminal,
        disable=quiet or not stderr.is_terminal,
    )
