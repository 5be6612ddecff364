"""One training run, from a recipe to a checkpoint."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import msgspec
import torch

from denoisecli.checkpoints import file
from denoisecli.checkpoints.description import NO_LICENCE, Description, Training
from denoisecli.checkpoints.locate import locate
from denoisecli.errors import DenoiseError, UsageError
from denoisecli.inference.devices import exact_float32
from denoisecli.networks import Network, build
from denoisecli.networks.config import PRESETS
from denoisecli.networks.drdn import DRDN
from denoisecli.training import stripes
from denoisecli.training.distributed import Distributed, connected, find_processes
from denoisecli.training.failures import device_errors
from denoisecli.training.growth import inherit
from denoisecli.training.loop import Diverged, Trainer
from denoisecli.training.mix import CameraMix
from denoisecli.training.recipe import Photon, Raw, Recipe, Stacks
from denoisecli.training.sources import Loader
from denoisecli.training.state import Position, RunFolder
from denoisecli.training.store import Store

_METHODS = {
    "mse": "MSE",
    "l1": "L1",
    "sure": "MC-SURE",
    "n2n": "Noise2Noise",
    "esure": "eSURE in one pass",
    "esure-two-pass": "eSURE in two passes",
}


@dataclass(frozen=True)
class Job:
    output: Path
    recipe: Recipe | None
    """None goes on with the recipe and data of the saved run."""
    data_root: Path = Path()
    device: str = "auto"
    resume: bool = False
    overwrite: bool = False
    pause_minutes: float = math.inf
    threads: int | None = None


@dataclass(frozen=True)
class Summary:
    before: float
    after: float
    """Held-out PSNR of the starting weights, and of the weights written."""
    measure: str
    steps: int
    finished: bool
    log: Path


def train(
    job: Job, notify: Callable[[str], None], show: Callable[[float, Position], None]
) -> Summary | None:
    """Under `torchrun`, only the first process writes, reports and returns a summary."""
    cv2.setNumThreads(1)
    processes = find_processes(job.device)
    with device_errors(processes.device), exact_float32(processes.device), connected(processes):
        if processes.rank == 0:
            return _train(job, processes, notify, show)
        return _train(job, processes, lambda _: None, lambda *_: None)


def _train(
    job: Job,
    processes: Distributed,
    notify: Callable[[str], None],
    show: Callable[[float, Position], None],
) -> Summary | None:
    folder, is_first = RunFolder(job.output), processes.rank == 0
    recipe, data_root, saved = _open_run(job, folder)
    torch.manual_seed(recipe.seed)
    network, origin = _starting_point(recipe, saved["architecture"] if saved else None)

    with folder.scratch(processes.rank) as scratch:
        grey = network.config.channels == 1
        sources = Loader(data_root, Store(scratch), grey, recipe.seed, notify).load(recipe.data)
        if sources[0].channels == 1 and not file.spec_of(network).takes_grey:
            raise UsageError("these images are grey, and the model has colour weights")
        if isinstance(network, DRDN) and network.stripes:
            if not saved and network.stripes.is_new and isinstance(sources[0], CameraMix):
                notify("Training the stripe finder first.")
                steps = min(recipe.steps or stripes.STEPS, stripes.STEPS)
                stripes.train_finder(network.stripes, sources[0], steps, recipe.seed)
            # Patches are too small to keep it from taking scenery for banding.
            network.stripes.requires_grad_(False)
        trainer = Trainer(network, recipe, sources, processes, job.threads)
        if saved:
            trainer.restore(saved)
        position = trainer.position
        settings = {
            "recipe": msgspec.to_builtins(recipe),
            "data_root": str(data_root.absolute()),
            "architecture": file.describe(network.config),
        }

        def save() -> None:
            if is_first:
                folder.save(settings | trainer.state(), position.log)

        divergence = None
        try:
            trainer.run(save, lambda: show(trainer.progress, position), 60 * job.pause_minutes)
        except Diverged as error:
            divergence = error
        if not is_first:
            return None
        trainer.keep_best()
        description = _describe(trainer, origin)
        file.save(file.Checkpoint(network, description), job.output)
    if divergence:
        raise DenoiseError(
            f"training diverged: {divergence}; the last good weights are in {job.output}"
        )
    fit = description.threshold_fit
    after = trainer.validation.score(fit.threshold(0.5) if fit else None).psnr
    before, measure = position.log[0].validation_psnr, trainer.validation.measure
    return Summary(before, after, measure, position.step, trainer.progress >= 1, folder.log_file)


def _open_run(job: Job, folder: RunFolder) -> tuple[Recipe, Path, dict[str, Any] | None]:
    if job.output.is_dir():
        raise UsageError(f"{job.output}: is a folder; -o names the model file to write")
    if job.resume or job.recipe is None:
        saved = folder.load()
        recipe = msgspec.convert(saved["recipe"], Recipe)
        if job.recipe not in (None, recipe):
            raise UsageError(f"{folder.path}: that run was started with other settings")
        return recipe, job.data_root if job.recipe else Path(saved["data_root"]), saved
    if job.recipe.start and locate(job.recipe.start).resolve() == job.output.resolve():
        raise UsageError(f"{job.output}: is the model to start from; choose another output")
    if not job.overwrite and os.path.lexists(job.output):
        raise DenoiseError(f"{job.output}: exists; --overwrite replaces it, --resume goes on")
    if not job.overwrite and folder.state_file.exists():
        raise DenoiseError(f"{folder.path}: holds a run; --resume goes on, --overwrite restarts")
    return job.recipe, job.data_root, None


def _starting_point(
    recipe: Recipe, shape: dict[str, Any] | None
) -> tuple[Network, Description | None]:
    """A saved run keeps its own `shape`, whatever its preset or starting model has become."""
    start = None if recipe.start is None else file.load(locate(recipe.start))
    if shape is not None:
        network = build(file.parse_config(shape)).arranged()
    elif start is not None:
        network = _reshaped(start.description.architecture | recipe.architecture, start.network)
    elif recipe.preset in PRESETS:
        network = _reshaped(file.describe(PRESETS[recipe.preset]) | recipe.architecture, None)
    else:
        raise UsageError(f"no preset {recipe.preset!r}; there are {', '.join(PRESETS)}")
    spec = file.spec_of(network)
    if (spec.data == "raw") != isinstance(recipe.data, Raw):
        raise UsageError(
            "a model for RAW and data of the kind `raw` go together, and with no other"
        )
    if isinstance(recipe.data, Photon | Stacks) and not spec.neighbours:
        raise UsageError("stacks and simulated photons train a model like dncnn-photon")
    if spec.conditioning == "sigma" and recipe.sigma_range is None:
        raise UsageError(f"{recipe.start or recipe.preset} needs the noise level: give --sigma")
    return network, start.description if start else None


def _reshaped(architecture: dict[str, Any], trained: Network | None) -> Network:
    try:
        network = build(file.parse_config(architecture)).arranged()
        if trained is not None:
            inherit(network, trained)
    except (ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split()[:20])
        raise UsageError(f"the recipe's architecture is wrong: {cause}") from error
    return network


def _describe(trainer: Trainer, origin: Description | None) -> Description:
    recipe, network, position = trainer.recipe, trainer.network, trainer.position
    method, credit, sigmas = _METHODS[recipe.loss], recipe.data.credit, recipe.sigma_range
    licence = recipe.data.licence
    if origin is not None:
        if origin.spec.licence not in (NO_LICENCE, licence):
            licence = f"{licence}; the weights that it began from: {origin.spec.licence}"
        method = f"{method}, from weights trained by {origin.training.method}"
        credit = f"{credit}, after {origin.training.data}"
        if file.spec_of(network).conditioning == "sigma" and sigmas and origin.sigma_range:
            sigmas = min(*sigmas, *origin.sigma_range), max(*sigmas, *origin.sigma_range)
    return Description(
        spec=file.spec_of(network, licence, recipe.grey_twin),
        architecture=file.describe(network.config),
        training=Training(method, credit, position.step, round(position.seconds)),
        sigma_range=sigmas,
        threshold_fit=trainer.validation.fit_threshold() if network.gate_count else None,
    )
