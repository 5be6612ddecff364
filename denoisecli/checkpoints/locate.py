"""From what a user calls a model to its file."""

from pathlib import Path

from denoisecli.checkpoints.description import MODEL_FILE
from denoisecli.errors import DenoiseError

DRDN, ESURE_COLOUR, ESURE_GREY = "drdn", "dncnn-esure", "dncnn-esure-grey"
SHIPPED = (DRDN, ESURE_COLOUR, ESURE_GREY)


def shipped_folder(name: str) -> Path:
    """The wheel holds `weights` inside the package; a checkout holds it beside the package."""
    package = Path(__file__).parents[1]
    root = package if (package / "weights").is_dir() else package.parent
    return root / "weights" / name


def choose_model(named: str | None, *, gaussian: bool, grey: bool) -> str:
    """The model that was named, or the default. Colour eSURE stands for its grey twin too."""
    if named == ESURE_COLOUR or (named is None and gaussian):
        return ESURE_GREY if grey else ESURE_COLOUR
    return DRDN if named is None else named


def locate(model: str) -> Path:
    """The file for a shipped model's name, a path, or an `hf://` address."""
    if model in SHIPPED:
        return shipped_folder(model) / MODEL_FILE
    if model.startswith("hf://"):
        from denoisecli.checkpoints import hub

        return hub.pull(hub.Address.parse(model))
    path = Path(model).expanduser()
    if path.is_dir():
        path /= MODEL_FILE
    if not path.is_file():
        raise DenoiseError(f"{path}: no such model file; the shipped are {', '.join(SHIPPED)}")
    return path
