"""How many cores the process may use, and sharing them among small images."""

import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import torch

_MOST_WORKERS = 4
"""More would only queue for Python's lock."""


def use_threads(threads: int | None) -> None:
    """With no number given here or in the environment, stay within a container's CPU quota."""
    if threads is None and "OMP_NUM_THREADS" not in os.environ:
        threads = math.ceil(min(torch.get_num_threads(), cpu_quota()))
    if threads is not None and threads != torch.get_num_threads():
        torch.set_num_threads(threads)


@cache
def cpu_quota(root: Path = Path("/")) -> float:
    """In cores: the tightest limit of this process's Linux control groups, which torch ignores."""
    quota, groups = math.inf, []
    with suppress(OSError):
        groups = (root / "proc/self/cgroup").read_text().splitlines()
    for _, controllers, name in (line.split(":", 2) for line in groups):
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            with suppress(OSError, ValueError):  # No limit is no file, "max" or -1.
                share, period = map(int, " ".join((folder / f).read_text() for f in files).split())
                quota = min(quota, share / period) if share > 0 else quota
    return quota


@contextmanager
def side_by_side() -> Iterator[ThreadPoolExecutor]:
    """Workers that split the calling thread's cores between them."""
    threads = torch.get_num_threads()
    counts = range(min(threads, _MOST_WORKERS), 1, -1)
    workers = min(counts, key=lambda count: threads % count, default=1)

    def take_share() -> None:
        torch.get_num_threads()  # Or torch would set this thread's number again at its first use.
        torch.set_num_threads(threads // workers)

    pool = ThreadPoolExecutor(workers, initializer=take_share)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
