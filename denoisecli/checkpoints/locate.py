"""From what a user calls a model to its file."""

from pathlib import Path

from denoisecli.checkpoints.description import MODEL_FILE, DataKind
from denoisecli.errors import DenoiseError

AUTOMATIC = ("drdn", "drdn-raw", "dncnn-photon", "dncnn-esure", "dncnn-esure-grey")
"""The models that can be chosen without being named."""
SHIPPED = (*AUTOMATIC, "drdn-large", "dncnn-esure-large")
_DEFAULTS: dict[DataKind, str] = {"photo": "drdn", "raw": "drdn-raw", "measured": "dncnn-photon"}


def shipped_folder(name: str) -> Path:
    """The wheel holds `weights` inside the package; a checkout holds it beside the package."""
    package = Path(__file__).parents[1]
    root = package if (package / "weights").is_dir() else package.parent
    return root / "weights" / name


def default_model(kind: DataKind, *, gaussian: bool) -> str:
    """The model for Gaussian noise names its own twin for grey images."""
    return "dncnn-esure" if gaussian else _DEFAULTS[kind]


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
