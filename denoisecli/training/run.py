"""One training run, from a recipe to a checkpoint."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import cv2
import msgspec
import torch

from denoisecli.checkpoints import file
from denoisecli.checkpoints.description import Description, Training
from denoisecli.checkpoints.locate import locate
from denoisecli.errors import DenoiseError, UsageError
from denoisecli.inference.devices import pick_device
from denoisecli.networks import Network, build
from denoisecli.networks.config import PRESETS
from denoisecli.training.loop import Diverged, Trainer
from denoisecli.training.recipe import Recipe, References, Shots
from denoisecli.training.sources import Loader
from denoisecli.training.state import Position, RunFolder
from denoisecli.training.store import Store
from denoisecli.training.team import join_team

_METHODS = {
    "mse": "MSE",
    "l1": "L1",
    "sure": "MC-SURE",
    "n2n": "Noise2Noise",
    "esure": "eSURE, one pass",
    "esure-two-pass": "eSURE, two passes",
}


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    output: Path
    data_root: Path = Path()
    device: str = "auto"
    resume: bool = False


@dataclass(frozen=True)
class Summary:
    """Held-out PSNR of the starting weights and of the weights written."""

    before: float
    after: float
    steps: int
    log: Path


def train(
    job: Job, notify: Callable[[str], None], show: Callable[[float, Position], None]
) -> Summary | None:
    """Under `torchrun`, only the first process writes, reports and returns a summary."""
    recipe, folder = job.recipe, RunFolder(job.output)
    saved = folder.load() if job.resume else None
    if saved and msgspec.convert(saved["recipe"], Recipe) != recipe:
        raise UsageError(f"{folder.path}: that run was started with other settings")
    cv2.setNumThreads(1)
    torch.manual_seed(recipe.seed)
    network, origin = _starting_point(recipe)
    folder.path.mkdir(parents=True, exist_ok=True)

    with (
        join_team(pick_device(job.device)) as team,
        tempfile.TemporaryDirectory(prefix="images-", dir=folder.path) as spill,
    ):
        leads = team.rank == 0
        grey = network.config.channels == 1
        loader = Loader(
            job.data_root,
            Store(Path(spill)),
            grey,
            recipe.seed,
            notify if leads else lambda _: None,
        )
        trainer = Trainer(network, recipe, loader.load(recipe.data), team)
        if saved:
            trainer.restore(saved)
        position = trainer.position

        def save() -> None:
            if leads:
                folder.save(
                    {"recipe": msgspec.to_builtins(recipe), **trainer.state()}, position.log
                )

        divergence = None
        try:
            trainer.run(save, lambda: show(trainer.progress, position) if leads else None)
        except Diverged as error:
            divergence = error
        if not leads:
            return None
        network.load_state_dict(trainer.best_weights)
        after = trainer.validation.score().psnr
        file.save(file.Checkpoint(network, _describe(trainer, origin)), job.output)
    if divergence:
        raise DenoiseError(
            f"training diverged: {divergence}; the last good weights are in {job.output}"
        )
    return Summary(position.log[0].validation_psnr, after, position.step, folder.log_file)


def _starting_point(recipe: Recipe) -> tuple[Network, Description | None]:
    if recipe.start is not None:
        checkpoint = file.load(locate(recipe.start))
        return checkpoint.network, checkpoint.description
    if recipe.preset not in PRESETS:
        raise UsageError(f"no preset {recipe.preset!r}; there are {', '.join(PRESETS)}")
    try:
        config = file.parse_config(file.describe(PRESETS[recipe.preset]) | recipe.architecture)
        return build(config).arranged(), None
    except ValueError as error:
        raise UsageError(f"the recipe's architecture is wrong: {error}") from error


def _describe(trainer: Trainer, origin: Description | None) -> Description:
    recipe, network, position = trainer.recipe, trainer.network, trainer.position
    method, credit = _METHODS[recipe.loss], recipe.data.credit
    if origin is not None:
        method = f"{method}, from weights trained by {origin.training.method}"
        credit = f"{credit}, after {origin.training.data}"
    return Description(
        architecture=file.describe(network.config),
        training=Training(method, credit, position.step, round(position.seconds)),
        sigma_range=recipe.data.sigma if isinstance(recipe.data, References | Shots) else None,
        threshold_fit=trainer.validation.fit_threshold() if network.gate_count else None,
    )
