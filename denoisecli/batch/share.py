"""Sharing a batch out among the processes that torchrun starts."""

import os
from dataclasses import dataclass

from denoisecli.batch.jobs import Job
from denoisecli.errors import UsageError


@dataclass(frozen=True)
class Share:
    rank: int = 0
    processes: int = 1
    local_rank: int = 0

    @classmethod
    def from_environment(cls) -> "Share":
        if "RANK" not in os.environ or "WORLD_SIZE" not in os.environ:
            return cls()
        values = [os.environ.get(name, "0") for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK")]
        if not all(map(str.isdecimal, values)) or int(values[0]) >= int(values[1]):
            raise UsageError(f"RANK {values[0]} and WORLD_SIZE {values[1]} name no process")
        return cls(*map(int, values))

    def of(self, jobs: list[Job]) -> list[Job]:
        """This process's jobs. Every process makes the same plan, so none need talk to another."""
        return jobs[self.rank :: self.processes]

    def device(self, asked: str) -> str:
        """A GPU for each process on a machine, unless the user named one."""
        if self.processes == 1 or asked not in ("auto", "cuda"):
            return asked
        import torch

        gpus = torch.cuda.device_count()
        return f"cuda:{self.local_rank % gpus}" if gpus else asked
