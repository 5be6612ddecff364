"""A loaded model: which options it takes, and its network on each device."""

import copy
import math
from functools import lru_cache
from pathlib import Path

import torch

from denoisecli.checkpoints import file
from denoisecli.checkpoints.locate import locate
from denoisecli.errors import UsageError
from denoisecli.inference.devices import has_fast_bfloat16
from denoisecli.inference.settings import Settings
from denoisecli.networks import Network


class Model:
    def __init__(self, name: str, checkpoint: file.Checkpoint) -> None:
        self.name, self.network = name, checkpoint.network.requires_grad_(False)
        self.description = checkpoint.description
        self.parameters = sum(parameter.numel() for parameter in self.network.parameters())
        self._placed: dict[tuple[torch.device, bool], Network] = {}

    def on(self, device: torch.device) -> Network:
        """In bfloat16 on a CPU that has it."""
        halved = device.type == "cpu" and has_fast_bfloat16(device)
        if (device, halved) not in self._placed:
            network = copy.deepcopy(self.network).to(device)
            self._placed[device, halved] = network.in_bfloat16() if halved else network
        return self._placed[device, halved]

    def check(self, settings: Settings) -> None:
        """Refuse a sigma that this model has no use for, or the lack of one that it needs."""
        if self.network.conditioned:
            if not settings.has_sigma:
                raise UsageError(f"{self.name} needs the noise level: give --sigma")
        elif settings.has_sigma:
            low, high = self.description.sigma_range or (0, math.inf)
            if low != high:
                raise UsageError(f"{self.name} is blind and takes no --sigma")
            if settings.sigma != low:
                raise UsageError(f"{self.name} was trained for --sigma {low:g} only")


def load_model(name: str) -> Model:
    """A model is read once, and again only if its file changes."""
    path = locate(name)
    status = path.stat()
    return _load(name, path.resolve(), status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=8)
def _load(name: str, path: Path, *version: int) -> Model:
    return Model(name, file.load(path, name))
