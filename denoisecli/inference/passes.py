"""Passes through a network, and joining those of several small images into one batch.

What happens around a pass differs from image to image. So each image runs as a greenlet that
pauses at its passes, and the code that it runs need not know about the others.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch
from greenlet import getcurrent, greenlet

from denoisecli.networks import Network
from denoisecli.networks.base import Region
from denoisecli.networks.gate import Gating

_Outcome = TypeVar("_Outcome")

Blocks = tuple[bool, ...] | None


@dataclass(frozen=True)
class Found:
    noise: np.ndarray
    probabilities: list[float]
    """What each gate said, if they were asked."""


@dataclass(frozen=True)
class _Pass:
    network: Network
    images: np.ndarray
    route: Blocks | float
    sigma: float
    wanted: Region | None

    @property
    def kind(self) -> Hashable:
        """The same for passes that can share a batch."""
        if len(self.images) > 1:
            return id(self)
        return self.network, self.images.shape, self.route, self.sigma, repr(self.wanted)


class _Task(greenlet):  # type: ignore[misc]
    pass


def find_noise(
    network: Network,
    images: np.ndarray,
    route: Blocks | float,
    sigma: float = 0,
    wanted: Region | None = None,
) -> Found:
    """Run N x H x W x C patches of one image. A number as `route` is a threshold for the gates."""
    asked, task = _Pass(network, images, route, sigma, wanted), getcurrent()
    found = task.parent.switch(asked) if isinstance(task, _Task) and task.parent else None
    return found or _run([asked])[0]


def together(work: Sequence[Callable[[], _Outcome]]) -> list[_Outcome]:
    """Call each function, with the passes that are alike run as batches."""
    if len(work) == 1 or isinstance(getcurrent(), _Task):
        return [each() for each in work]
    states: dict[_Task, Any] = {task: task.switch() for task in map(_Task, work)}
    while waiting := [task for task in states if not task.dead]:
        batches: dict[Hashable, list[_Task]] = defaultdict(list)
        for task in waiting:
            batches[states[task].kind].append(task)
        for tasks in batches.values():
            # With no answer a task makes its pass itself, so that it alone meets its own failure.
            answers: Sequence[Found | None] = [None] * len(tasks)
            if len(tasks) > 1:
                with suppress(RuntimeError, MemoryError):
                    answers = _run([states[task] for task in tasks])
            for task, answer in zip(tasks, answers, strict=True):
                states[task] = task.switch(answer)
    return list(states.values())


@torch.inference_mode()
def _run(passes: Sequence[_Pass]) -> list[Found]:
    first, alone = passes[0], len(passes) == 1
    images = first.images if alone else np.concatenate([each.images for each in passes])
    device = next(first.network.parameters()).device
    batch = torch.from_numpy(images).permute(0, 3, 1, 2).to(device)
    route = first.route
    gating = Gating(route, alone, straight_through=False) if isinstance(route, float) else route
    sigma = torch.full((len(images),), first.sigma, device=device)
    noise = first.network(batch, sigma, gating, first.wanted)
    if not noise.sum().isfinite():
        raise RuntimeError("the network's result is not finite")
    said = gating.probabilities if isinstance(gating, Gating) else []
    probabilities = torch.stack(said, dim=1).tolist() if said else [[]] * len(passes)
    noises = np.split(noise.permute(0, 2, 3, 1).cpu().numpy(), len(passes))
    return list(map(Found, noises, probabilities))
