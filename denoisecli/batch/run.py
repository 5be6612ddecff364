"""Running jobs so that one file is read, and another written, while a third is denoised."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack
from functools import cache, partial
from typing import TypeVar

from denoisecli.atomic import remove_partials
from denoisecli.batch import record
from denoisecli.batch.jobs import Job, Options, Result
from denoisecli.batch.share import Share
from denoisecli.batch.steps import Steps, Work
from denoisecli.errors import DenoiseError, UsageError

_Outcome = TypeVar("_Outcome")
_SMALL_BACKLOG = 8
_LARGE_FILE, _GLANCE_SECONDS = 1 << 20, 0.03
"""A file this large that is neither skipped nor refused at a glance is read while torch loads."""


def run(
    jobs: list[Job],
    options: Options,
    share: Share,
    notify: Callable[[str], None],
    progress: Callable[[Job, float], None],
) -> Generator[Result, None, None]:
    """Yield a result for each job, in order. A file fails alone; a model that fails ends the run.

    At most three large pictures are in memory; small ones are denoised several at a time.
    `progress` is told the share of a job that is denoised.
    """
    remove_partials(path for job in jobs for path in job.outputs)
    with ExitStack() as stack:
        reuse = not options.overwrite or stack.enter_context(record.overwriting(jobs, share.rank))
        steps = Steps(options, share, notify, reuse)
        if any(job.record_folder for job in jobs):
            _ = steps.recipe
        reader, writer = (stack.enter_context(ThreadPoolExecutor(1)) for _ in range(2))
        workers = cache(lambda: stack.enter_context(_side_by_side()))
        reads = (reader.submit(_alone, job, partial(steps.read, job)) for job in jobs)
        writes: deque[Future[Result]] = deque()

        def denoise(work: Work) -> Work | Result:
            return _alone(work.job, partial(steps.denoise, work, partial(progress, work.job)))

        def write(work: Future[Work | Result] | Work | Result) -> Result:
            work = work.result() if isinstance(work, Future) else work
            return (
                work if isinstance(work, Result) else _alone(work.job, partial(steps.write, work))
            )

        ahead = next(reads, None)
        for job in jobs:
            assert ahead is not None
            if job.size > _LARGE_FILE and wait([ahead], _GLANCE_SECONDS).not_done:
                _ = steps.denoiser
            work: Future[Work | Result] | Work | Result = ahead.result()
            ahead = next(reads, None)
            if isinstance(work, Work):
                small = steps.denoiser.is_small(work.area) and len(jobs) > 1
                work = workers().submit(denoise, work) if small else denoise(work)
            while len(writes) > (_SMALL_BACKLOG if isinstance(work, Future) else 0):
                yield writes.popleft().result()
            writes.append(writer.submit(write, work))
        yield from (each.result() for each in writes)


def _alone(job: Job, step: Callable[[], _Outcome]) -> _Outcome | Result:
    try:
        return step()
    except UsageError:
        raise
    except DenoiseError as error:
        return Result(job, "failed", error=str(error))


def _side_by_side() -> AbstractContextManager[ThreadPoolExecutor]:
    from denoisecli.inference.cores import side_by_side

    return side_by_side()
