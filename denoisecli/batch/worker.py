"""A worker process. The network runs on its main thread, and each task's codecs on another."""

import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from multiprocessing.connection import Connection, wait
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from denoisecli import images
from denoisecli.batch import messages, processes, steps
from denoisecli.batch.jobs import Result
from denoisecli.batch.messages import Setup
from denoisecli.batch.steps import Work
from denoisecli.errors import DenoiseError, UsageError
from denoisecli.inference.memory import reuse_freed_memory

if TYPE_CHECKING:
    from denoisecli.inference.engine import Denoiser

_T = TypeVar("_T")
_GROUP_PIXELS = 1 << 20
_LARGE_FILE, _GLANCE_SECONDS = 1 << 20, 0.03
"""A file this large that is not refused at a glance is read while torch loads."""


def serve(connection: Connection, setup: Setup, lanes: int) -> None:
    """Do the tasks that come over `connection`, until the parent ends this process."""
    processes.become_worker()
    reuse_freed_memory()  # A spawned process inherits none of this.
    worker = Worker(connection, setup, lanes)
    if sys.modules.keys() & {"torch", "rawpy"}:
        # A program that has used these calls the command, and this is a fork of it. OpenMP would
        # hang on this thread, waiting for helpers that the fork did not copy.
        ThreadPoolExecutor(1).submit(worker.run).result()
    else:
        worker.run()


class _ModelError(Exception):
    """Carries an error of the model past the handlers that would blame a file for it."""


class Worker:
    def __init__(self, connection: Connection, setup: Setup, lanes: int) -> None:
        self._connection, self._setup = connection, setup
        self._sending = threading.Lock()
        self._lanes = ThreadPoolExecutor(lanes)
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = SimpleQueue()
        self._busy_workers = 1
        self._all_threads = 1

    def run(self) -> None:
        threading.Thread(target=self._listen, daemon=True).start()
        while True:
            _settle(*self._calls.get())

    def _listen(self) -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        try:
            while parent.sentinel not in wait([self._connection, parent.sentinel]):
                match self._connection.recv():
                    case messages.Task(indexes):
                        self._lanes.submit(self._do, indexes)
                    case messages.Busy(workers):
                        self._busy_workers = workers
        finally:
            os._exit(1)

    def _send(self, report: messages.Report) -> None:
        with self._sending:
            self._connection.send(report)

    def _on_main_thread(self, call: Callable[[], _T]) -> "Future[_T]":
        future: Future[_T] = Future()
        self._calls.put((call, future))
        return future

    def _do(self, indexes: list[int]) -> None:
        try:
            for group in self._read_groups(indexes):
                self._denoise_and_write(group)
        except _ModelError as error:
            self._send(messages.Fatal(error.args[0]))
        except BaseException:  # The parent treats this as any other crash.
            os._exit(1)

    def _read_groups(self, indexes: list[int]) -> Iterator[dict[int, Work]]:
        """Files that are small on disk can be large in memory, so a task may take several turns."""
        group: dict[int, Work] = {}
        for index in indexes:
            work = self._attempt(index, partial(self._read, index))
            if isinstance(work, Result):
                self._send(messages.Finished(index, work))
                continue
            self._send(messages.Read(index, work.pixels))
            if work.picture.lazy:
                yield {index: work}
                continue
            group[index] = work
            if sum(each.pixels for each in group.values()) >= _GROUP_PIXELS:
                yield group
        if group:
            yield group

    def _read(self, index: int) -> Work | Result:
        job = self._setup.jobs[index]
        admitted = steps.admit(job, self._setup)
        if isinstance(admitted, Result):
            return admitted
        read = threading.Event()
        if job.size > _LARGE_FILE:
            self._on_main_thread(lambda: read.wait(_GLANCE_SECONDS) or self.denoiser)
        try:
            return steps.read(admitted, self._setup.options)
        finally:
            read.set()

    def _denoise_and_write(self, group: dict[int, Work]) -> None:
        """Empties `group`, so that each picture is freed once it is written."""
        failures = self._on_main_thread(partial(self._denoise, group)).result()
        for index in list(group):
            work = group.pop(index)
            write = partial(self._attempt, index, partial(steps.write, work, self._setup))
            if index in failures:
                result = failures[index]
            elif work.picture.lazy:  # The network runs as the writer asks for each frame.
                result = self._on_main_thread(write).result()
            else:
                result = write()
            self._send(messages.Finished(index, result))

    def _denoise(self, group: dict[int, Work]) -> dict[int, Result]:
        """Denoise the files together, or one by one if that fails. Returns the failures."""
        group = {index: work for index, work in group.items() if not work.picture.bilevel}
        if not group:
            return {}
        first, denoiser = next(iter(group)), self.denoiser

        def progress(share: float) -> None:
            self._share_cores()
            self._send(messages.Progress(first, share))

        self._share_cores()
        call = partial(steps.denoise, list(group.values()), denoiser, self._setup.options, progress)
        failure = self._attempt(first, call)
        if failure is None:
            return {}
        if len(group) == 1:
            return {first: failure}
        alone = (self._denoise({index: work}) for index, work in group.items())
        return {index: result for failures in alone for index, result in failures.items()}

    def _attempt(self, index: int, step: Callable[[], _T]) -> _T | Result:
        job = self._setup.jobs[index]
        try:
            with images.file_errors(job.source, "failed unexpectedly"):
                return step()
        except UsageError as error:
            raise _ModelError(error) from error
        except DenoiseError as error:
            return Result(job, "failed", reason=str(error))

    @cached_property
    def denoiser(self) -> "Denoiser":
        """Made at first use, so that a file is refused or skipped without waiting for torch."""
        try:
            with images.file_errors(Path("the model"), "cannot be loaded"):
                return self._load()
        except DenoiseError as error:
            raise _ModelError(error) from error

    def _load(self) -> "Denoiser":
        import torch

        from denoisecli.inference.cores import use_threads
        from denoisecli.inference.engine import Denoiser

        options = self._setup.options
        use_threads(options.threads)
        self._all_threads = torch.get_num_threads()
        settings = replace(
            options.settings, device=self._setup.share.device(options.settings.device)
        )
        return Denoiser(settings, lambda text: self._send(messages.Notice(text)))

    def _share_cores(self) -> None:
        """A worker takes more threads as the others run out of work."""
        from denoisecli.inference.cores import use_threads

        use_threads(max(1, self._all_threads // self._busy_workers))


def _settle(call: Callable[[], _T], future: "Future[_T]") -> None:
    try:
        future.set_result(call())
    except BaseException as error:
        future.set_exception(error)
