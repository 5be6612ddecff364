"""A recipe: everything that decides what a training run does. Sigmas are in 255ths of white."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from denoisecli.checkpoints.description import NO_LICENCE, GreyTwin
from denoisecli.errors import DenoiseError
from denoisecli.training import Loss

Positive = Annotated[float, Meta(gt=0, le=1e9)]
NonNegative = Annotated[float, Meta(ge=0, le=1e9)]
Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1)]
Folders = Annotated[list[str], Meta(min_length=1)]


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Data(Section, tag_field="kind", frozen=True, kw_only=True):
    credit: str = "the user's own images"
    """What the checkpoint says that it was trained on."""
    licence: str = NO_LICENCE
    """The terms that this data sets for the weights."""
    holdout: Annotated[float, Meta(gt=0, lt=1)] = 0.15


class References(Data, tag="references", frozen=True, kw_only=True):
    """Images to which Gaussian noise is added, up to a total in the range `sigma`."""

    folders: Folders
    sigma: tuple[NonNegative, Positive] = (0, 75)
    skew: Positive = 1
    """Above 1, low sigmas are drawn more often."""
    reference_sigma: NonNegative = 0
    simulated: bool = False
    """The files are clean, and each is given its `reference_sigma` of noise once, on loading."""
    clipped: Share = 0.5
    """The share of inputs that are clipped and rounded as in an 8-bit file."""
    shared: Share = 0
    """The share of simulated colour references whose channels have noise in common."""

    def __post_init__(self) -> None:
        if self.sigma[1] <= self.reference_sigma:
            raise ValueError("the sigma to train for must be above the references' own")


class Shots(Data, tag="shots", frozen=True, kw_only=True):
    """One or two noisy shots of each scene; `sigma` where their noise is Gaussian and known."""

    folders: Folders
    second: str | None = None
    sigma: tuple[NonNegative, Positive] | None = None
    simulated: Literal[0, 1, 2] = 0
    """The files are clean, and this many shots of each are drawn once, at a sigma in the range."""
    boosted: Share = 0
    """The share of samples that teach strengths above the default."""

    def __post_init__(self) -> None:
        if self.sigma is None and (self.second is None or self.simulated):
            raise ValueError("single or simulated shots need a `sigma`")
        if self.sigma and self.boosted:
            raise ValueError("`boosted` is for noise of unknown level")


class Stacks(Data, tag="stacks", frozen=True, kw_only=True):
    """Noisy movies or volumes, in which each frame is a second shot of the one beside it."""

    folders: Folders


class Pairs(Data, tag="pairs", frozen=True, kw_only=True):
    """Noisy files with clean partners in `clean`, or else data sets in their own layouts."""

    folders: Folders
    clean: str | None = None
    boosted: Share = 0
    """The share of samples that teach strengths above the default."""
    holdout_cameras: list[str] = []
    """Of SIDD or RENOIR, the cameras to hold out, in place of a share of the scenes."""


class Camera(Data, tag="camera", frozen=True, kw_only=True):
    """Real pairs mixed with synthetic noise on clean photos; `photos` and `mix` hold weights."""

    photos: dict[str, Positive]
    raw_pairs: str
    jpeg_pairs: str
    mix: dict[str, Positive]
    boosted: Share = 0
    """The share of samples that teach strengths above the default."""


class Raw(Data, tag="raw", frozen=True, kw_only=True):
    """Clean photos shot on simulated camera sensors; `photos` holds each folder's weight."""

    photos: dict[str, Positive]


class Photon(Data, tag="photon", frozen=True, kw_only=True):
    """Clean photos and made-up specimens, recorded by simulated scientific detectors."""

    photos: dict[str, Positive]


AnyData = References | Shots | Stacks | Pairs | Camera | Raw | Photon


class Stage(Section, frozen=True, kw_only=True):
    share: Positive = 1
    """Of the whole run, relative to the other stages."""
    rate: tuple[NonNegative, NonNegative] = (1, 0)
    """The learning rates' factor at the stage's start and end; linear in between."""
    batch: Count = 16
    patch: Annotated[int, Meta(ge=24, multiple_of=2)] = 64
    gates: Literal["open", "free", "reinforce"] = "open"
    alpha: NonNegative = 0
    """The price of running blocks: the paper's alpha, or its beta under REINFORCE."""
    skip_ratio: Share | None = None
    """If given, alpha is only a start, and is steered until this share of blocks is skipped."""
    random_thresholds: Share = 0.4
    """The share of steps whose samples meet random thresholds, and not the default one."""
    jpeg: Share = 0
    """The share of noisy patches that are compressed as JPEG."""
    mix: dict[str, Positive] = {}
    """Changes to the weights of a camera mix."""


class Recipe(Section, frozen=True, kw_only=True):
    data: AnyData
    loss: Loss
    preset: str | None = None
    architecture: dict[str, Any] = {}
    """Changes to the preset, or to the starting model, which can only grow."""
    start: str | None = None
    """A model to go on from, in place of a preset."""
    grey_twin: GreyTwin = None
    """The shipped model that is to take grey images in place of this one."""
    balance: Literal["none", "sigma", "log", "root"] = "none"
    """Evens out samples: divides each error by its sigma, or takes its logarithm or fourth root."""
    mean_weight: NonNegative = 0
    """Adds this many times the squared error of each patch's local means, against colour shifts."""
    order_weight: NonNegative = 0
    """The weight of a penalty on boosted samples from which a lower strength would remove more."""
    adam_rate: Positive = 1e-3
    muon_rate: NonNegative = 0
    """Above 0, Muon takes over the hidden convolutions from Adam."""
    soap_rate: NonNegative = 0
    """Above 0, SOAP takes over the first and last convolutions."""
    weight_decay: NonNegative = 0
    steps: Count | None = None
    minutes: Positive | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    stages: Annotated[list[Stage], Meta(min_length=1)] = msgspec.field(
        default_factory=lambda: [Stage()]
    )

    def __post_init__(self) -> None:
        if (self.preset is None) == (self.start is None):
            raise ValueError("give either `preset` or `start`")
        if (self.steps is None) == (self.minutes is None):
            raise ValueError("give either `steps` or `minutes`")
        suitable = _suitable_losses(self.data)
        if self.loss not in suitable:
            raise ValueError(
                f"the loss {self.loss} does not suit this data; try {', '.join(suitable)}"
            )
        if self.sigma_range and self.sigma_range[0] > self.sigma_range[1]:
            raise ValueError("`sigma` must go from low to high")

    @property
    def is_relative(self) -> bool:
        return self.balance in ("log", "root")

    @property
    def sigma_range(self) -> tuple[float, float] | None:
        return self.data.sigma if isinstance(self.data, References | Shots) else None


def _suitable_losses(data: Data) -> list[Loss]:
    direct: list[Loss] = ["mse", "l1", "n2n"]
    extended: list[Loss] = ["esure", "esure-two-pass"]
    if isinstance(data, References):
        return direct + extended
    if not isinstance(data, Shots):
        return direct
    if data.second is None and data.simulated < 2:
        return ["sure"]
    return [*direct, "sure", *extended] if data.sigma else direct


def read_recipe(path: Path) -> Recipe:
    """With `extends`, a file's top-level keys replace those of another, named from its folder."""
    table = _read_table(path)
    if isinstance(table.get("extends"), str):
        base = _read_table(path.parent / table.pop("extends"))
        for rivals in ({"steps", "minutes"}, {"preset", "start"}):
            base |= dict.fromkeys(rivals if rivals & table.keys() else ())
        table = base | table
    try:
        return msgspec.convert(table, Recipe)
    except msgspec.ValidationError as error:
        raise DenoiseError(f"{path}: not a valid recipe: {error}") from error


def _read_table(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise DenoiseError(f"{path}: cannot read the recipe: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise DenoiseError(f"{path}: a recipe must be saved as UTF-8 text") from error
    except tomllib.TOMLDecodeError as error:
        raise DenoiseError(f"{path}: not a valid recipe: {error}") from error
