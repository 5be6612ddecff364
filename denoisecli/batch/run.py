"""Running jobs so that one file is read, and another written, while a third is denoised."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import TypeVar

from denoisecli.atomic import remove_partials
from denoisecli.batch import record
from denoisecli.batch.jobs import Job, Options, Result
from denoisecli.batch.share import Share
from denoisecli.batch.steps import Steps
from denoisecli.errors import DenoiseError, UsageError

_Outcome = TypeVar("_Outcome")


def run(
    jobs: list[Job],
    options: Options,
    share: Share,
    notify: Callable[[str], None],
    progress: Callable[[Job, float], None],
) -> Generator[Result, None, None]:
    """Yield a result for each job, in order. A file fails alone; a model that fails ends the run.

    At most three pictures are in memory. `progress` is told the share of a job that is denoised.
    """
    remove_partials(path for job in jobs for path in job.outputs)
    with ExitStack() as stack:
        reuse = not options.overwrite or stack.enter_context(record.overwriting(jobs, share.rank))
        steps = Steps(options, share, notify, reuse)
        if any(job.record_folder for job in jobs):
            _ = steps.recipe
        reader, writer = (stack.enter_context(ThreadPoolExecutor(1)) for _ in range(2))
        reads = (reader.submit(_alone, job, partial(steps.read, job)) for job in jobs)
        writes: deque[Future[Result]] = deque()
        ahead = next(reads, None)
        while ahead is not None:
            work = ahead.result()
            ahead = next(reads, None)
            if not isinstance(work, Result):
                _ = steps.denoiser
                work = _alone(work.job, partial(steps.denoise, work, partial(progress, work.job)))
            while writes:
                yield writes.popleft().result()
            if isinstance(work, Result):
                yield work
            else:
                writes.append(writer.submit(_alone, work.job, partial(steps.write, work)))
        yield from (write.result() for write in writes)


def _alone(job: Job, step: Callable[[], _Outcome]) -> _Outcome | Result:
    try:
        return step()
    except UsageError:
        raise
    except DenoiseError as error:
        return Result(job, "failed", error=str(error))
