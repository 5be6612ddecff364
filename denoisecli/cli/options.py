"""The options that several commands share."""

from typing import Annotated

from typer import Option

from denoisecli.inference.settings import DEFAULT_STRENGTH

Model = Annotated[
    str | None,
    Option(metavar="NAME|FILE|hf://…", help="A shipped model, a checkpoint, or one on the Hub."),
]
Sigma = Annotated[
    float | None, Option(help="The level of Gaussian noise, in 255ths of white. Uses DnCNN-eSURE.")
]
Strength = Annotated[
    float | None,
    Option(help="0 changes nothing, 1 is the smoothest.", show_default=str(DEFAULT_STRENGTH)),
]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Threads = Annotated[
    int | None, Option(min=1, max=4096, help="CPU threads.", show_default="all allowed")
]
Tile = Annotated[int | None, Option(help="Tile side in pixels; smaller needs less memory.")]
Json = Annotated[bool, Option("--json", help="Print the results as JSON on stdout.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print errors only.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an output that exists.")]


def strength_or_default(strength: float | None) -> float:
    return DEFAULT_STRENGTH if strength is None else strength
