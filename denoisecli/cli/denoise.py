"""`denoise FILE...`: the main command."""

import json
import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from denoisecli import __version__
from denoisecli.cli import options
from denoisecli.errors import UsageError
from denoisecli.inference.settings import Settings

if TYPE_CHECKING:
    from denoisecli.batch.jobs import Job, Options, Result


def _show_version(asked: bool) -> None:
    if asked:
        print(f"denoise {__version__}")
        raise typer.Exit


def denoise(
    inputs: Annotated[list[Path], typer.Argument(help="Image files and folders.", readable=False)],
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="PATH",
            help="A file, whose extension picks the format, or a folder.",
            show_default="NAME_denoised",
        ),
    ] = None,
    format: Annotated[
        str | None,
        Option(
            metavar="EXT",
            help="jpg, png, tiff, webp, avif, jxl, bmp, gif, pnm, exr, or dng for RAW.",
            show_default="the input's",
        ),
    ] = None,
    strength: options.Strength = None,
    skip_ratio: Annotated[
        float | None, Option(help="The share of DRDN's blocks to skip: 1 minus the strength.")
    ] = None,
    sigma: options.Sigma = None,
    sigma_counts: Annotated[
        float | None, Option(help="The level of Gaussian noise, in the file's own numbers.")
    ] = None,
    model: options.Model = None,
    quality: Annotated[
        int | None,
        Option(
            min=1, max=100, help="For JPEG, WebP, AVIF and JPEG XL.", show_default="95 or finer"
        ),
    ] = None,
    compare: Annotated[
        bool, Option("--compare", help="Also write before and after, with crops at 100%.")
    ] = False,
    overwrite: options.Overwrite = False,
    device: options.Device = "auto",
    threads: options.Threads = None,
    tile: options.Tile = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    version: Annotated[
        bool,
        Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> int:
    """Remove the noise from photos and scientific images."""
    settings = Settings(model, sigma, sigma_counts, _strength(strength, skip_ratio), device, tile)
    if threads is not None:
        os.environ["OMP_NUM_THREADS"] = str(threads)  # LibRaw reads it when it is loaded.

    from denoisecli.batch.jobs import Options
    from denoisecli.batch.plan import plan

    jobs = plan(inputs, output, format, compare)
    return _run(jobs, Options(settings, quality, overwrite, threads), as_json, quiet)


def _strength(strength: float | None, skip_ratio: float | None) -> float:
    if skip_ratio is None:
        return options.strength_or_default(strength)
    if strength is not None:
        raise UsageError("give --strength or --skip-ratio, not both")
    if not 0 <= skip_ratio <= 1:
        raise UsageError(f"--skip-ratio must be from 0 to 1, not {skip_ratio:g}")
    return round(1 - skip_ratio, 12)


def _run(planned: "list[Job]", asked: "Options", as_json: bool, quiet: bool) -> int:
    from denoisecli.batch.run import run
    from denoisecli.batch.share import Share
    from denoisecli.cli import console

    share, start = Share.from_environment(), time.perf_counter()
    jobs = share.of(planned)
    statuses: Counter[str] = Counter()
    ratios, shares = [], dict[Path, float]()
    with console.progress_bar(quiet or share.rank > 0) as bar:
        remaining = sum(job.size for job in jobs)
        task = bar.add_task("Denoising", total=remaining)

        def advance(job: "Job", done: float) -> None:
            step, shares[job.target] = done - shares.get(job.target, 0), done
            bar.update(task, advance=step * job.size, description=_shown(job.source.name))

        # A codec that prints its own warning must not get in among the JSON.
        json_stream = sys.stdout if as_json else None
        results = run(jobs, asked, share, _notifier(quiet), advance)
        with redirect_stdout(sys.stderr), closing(results):
            for result in results:
                statuses[result.status] += 1
                if result.status == "done":
                    advance(result.job, 1)
                    ratios += [] if result.skip_ratio is None else [result.skip_ratio]
                else:  # Time was not spent on it, so it must not count towards the time left.
                    remaining -= result.job.size
                    bar.update(task, total=remaining)
                if json_stream is not None:
                    print(_as_json(result), file=json_stream, flush=True)
                _report(result, quiet, alone=len(planned) == 1)
    if len(planned) > 1 and not quiet:
        counts = ", ".join(f"{statuses[name]} {name}" for name in ("done", "skipped", "failed"))
        who = f"process {share.rank + 1} of {share.processes}: " if share.processes > 1 else ""
        ratio = f"; mean skip ratio {sum(ratios) / len(ratios):.2f}" if ratios else ""
        console.say(f"{who}{counts} in {time.perf_counter() - start:.1f} s{ratio}")
    return 1 if statuses["failed"] else 0


def _shown(text: str) -> str:
    """`text` on one line, with no control characters or undecodable bytes from a file's name."""
    return "".join(each if each.isprintable() or each in "\xa0\u3000" else "?" for each in text)


def _notifier(quiet: bool) -> Callable[[str], None]:
    from denoisecli.cli import console

    return (lambda _: None) if quiet else console.say


def _as_json(result: "Result") -> str:
    return json.dumps(
        {
            "input": str(result.job.source),
            "output": str(result.job.target),
            "status": result.status,
            "model": result.model,
            "skip_ratio": result.skip_ratio,
            "seconds": round(result.seconds, 3),
            "error": result.error,
            "dropped": result.dropped,
        }
    )


def _report(result: "Result", quiet: bool, alone: bool) -> None:
    from denoisecli.cli import console

    job = result.job
    if result.error:
        console.say(_shown(f"denoise: {result.error}"), "red")
    if quiet:
        return
    losses = [f"dropped {', '.join(result.dropped)}"] if result.dropped else []
    for remark in (*losses, *result.remarks):
        console.say(_shown(f"{job.target}: {remark}"), "yellow")
    if alone and result.status == "done":
        ratio = "" if result.skip_ratio is None else f", skip ratio {result.skip_ratio:.2f}"
        how = result.model or "one bit a pixel, unchanged"
        console.say(_shown(f"{job.target} ({how}{ratio}, {result.seconds:.1f} s)"))
    elif alone and result.status == "skipped":
        console.say(_shown(f"{job.target}: skipped, already made with these settings"))
