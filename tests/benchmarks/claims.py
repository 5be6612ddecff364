"""Short runs that test the papers' claims, and fine-tuning's, through the command line.

python -m tests.benchmarks.claims [--steps N] [--images N] [PART ...]

The parts are table_1, table_2 and table_3 of the eSURE paper, gates and savings for the DRDN
paper, and banding and microscopy for fine-tuning. All of them take an hour on one core. `--steps`
cuts every run and `--images` every Gaussian test set, to try the script.
"""

import argparse
import contextlib
import io
import json
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from denoisecli.checkpoints import file
from denoisecli.checkpoints.description import ThresholdFit
from denoisecli.checkpoints.locate import locate
from denoisecli.cli.main import run
from denoisecli.images import read_pixels
from tests.support import ROOT, SHARED, save_image, with_noise

DATA = SHARED / "data"
LIMITS = argparse.Namespace(steps=None, images=None)
GAUSSIAN = """
preset = "dncnn-compact"
muon_rate = 0.01
adam_rate = 0.003
steps = 1000
stages = [{ batch = 16, patch = 48 }]
"""
THREE_STAGES = """
[[stages]]
share = 12
rate = [1, 0.9]
[[stages]]
share = 2
rate = [0.9, 0.88]
gates = "free"
random_thresholds = 0.8
[[stages]]
share = 86
rate = [0.88, 0]
gates = "free"
alpha = 0.3
skip_ratio = 0.42
"""


def command(*arguments):
    with (
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(io.StringIO()) as err,
    ):
        status = run([str(argument) for argument in arguments])
    assert status == 0, err.getvalue()
    return out.getvalue()


def trained(recipe, *options, output="model"):
    Path("recipe.toml").write_text(recipe)
    train("--recipe", "recipe.toml", "-o", output, *options)
    return output


def train(*options):
    shortened = ("--steps", LIMITS.steps) if LIMITS.steps else ()
    command("train", *options, *shortened, "--overwrite")


def scores(*options):
    return json.loads(command("eval", *options, "--json"))


def copy(paths, folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path in paths:
        shutil.copyfile(path, Path(folder, path.name))


def gaussian(label, loss, data, sigmas, channels=1):
    """Trains a blind model on few photos, so that a short run sees each fixed draw of noise many
    times, and scores it at each of `sigmas`."""
    copy(sorted(DATA.glob("train/bsd432/*"))[::18], "photos")
    shape = f"channels = {channels}, conditioned = false, scaled_skips = false"
    model = trained(
        f'loss = "{loss}"\narchitecture = {{ {shape} }}\n'
        f'data = {{ folders = ["photos"], holdout = 0.1, {data} }}{GAUSSIAN}'
    )
    for name in ("bsd68", "set12") if channels == 1 else ("cbsd68",):
        copy(sorted(DATA.glob(f"test/{name}/*"))[: LIMITS.images], name)
        for sigma in sigmas:
            result = scores("--clean", name, "--sigma", sigma, "--model", model)
            print(f"{label}; {name} at sigma {sigma}: {result['psnr']:.2f}", flush=True)


def table_1():
    """Blind grey models, from one or two independent shots."""
    for label, loss, count in (
        ("SURE", "sure", 1),
        ("SURE*", "sure", 2),
        ("Noise2Noise", "n2n", 2),
        ("eSURE", "esure", 2),
    ):
        gaussian(label, loss, f'kind = "shots", sigma = [0, 55], simulated = {count}', (25, 50))
    gaussian("MSE", "mse", 'kind = "references", sigma = [0, 55], clipped = 0', (25, 50))


def noisy_references(own_sigmas, trained_range, sigmas, channels):
    """`trained_range` gives the input's lowest and highest sigma from the references' own."""
    for own in (0, *own_sigmas):
        low, high = trained_range(own)
        data = f'kind = "references", sigma = [{low}, {high}], clipped = 0'
        if own:
            data += f", simulated = true, reference_sigma = {own}"
        for loss in ("n2n", "esure") if own else ("mse",):
            gaussian(f"{loss}, references of sigma {own}", loss, data, sigmas, channels)


def table_2():
    """Grey models for one sigma, from references with noise of their own."""
    noisy_references((5, 10), lambda _: (25, 25), [25], channels=1)
    noisy_references((5, 10, 20), lambda _: (50, 50), [50], channels=1)


def table_3():
    """Blind colour models, from the same references."""
    noisy_references((5, 10, 20), lambda own: (own, 55), (25, 50), channels=3)


def gates():
    """The preset's own shape with the shipped DRDN's loss and data, on a short schedule."""
    shipped = (ROOT / "weights/drdn/recipe.toml").read_text().split("[[stages]]")[0]
    common = re.sub("architecture = .*", "architecture = { boost = true }", shipped)
    recipe, options = common + THREE_STAGES, ("--data", DATA / "train", "--steps")
    ungated = recipe.replace("{ boost = true", "{ gated = false, boost = true")
    reinforce = common + '[[stages]]\nrate = [0.1, 0]\ngates = "reinforce"\nalpha = 0.3'
    for model in (
        trained(ungated, *options, 1500, output="no-gates"),
        trained(recipe, *options, 1500, output="stage-3"),
        trained(reinforce, *options, 400, "--from", "stage-3", output="reinforce"),
    ):
        result = scores(DATA / "test/sidd160", "--model", model)
        wanted = ("psnr", "multiply_adds_per_pixel", "skip_ratio")
        print(model, {name: result[name] for name in wanted}, flush=True)


def savings():
    """Each photo DRDN at the default, and with the threshold lowered until every block runs."""
    for name in ("drdn", "drdn-large"):
        shipped = file.load(locate(name))
        default = shipped.description.threshold_fit.threshold(0.5)
        for threshold in (default, -1):
            description = replace(shipped.description, threshold_fit=ThresholdFit(0, threshold))
            file.save(file.Checkpoint(shipped.network, description), Path("model"))
            for data in ("polyu100", "sidd160"):
                result = scores(DATA / "test" / data, "--model", "model")
                figures = [result[key] for key in ("psnr", "multiply_adds_per_pixel", "skip_ratio")]
                print(f"{name}, threshold {threshold:.2f}, {data}", figures, flush=True)


def fine_tune(label, unseen, *options):
    train(*options, "-o", "tuned")
    before, after = scores(unseen), scores(unseen, "--model", "tuned")
    figures = (before["input_psnr"], before["psnr"], after["psnr"])
    print(label, "input {:.2f}, default {:.2f}, tuned {:.2f}".format(*figures), flush=True)


def banding():
    for index, path in enumerate(sorted(DATA.glob("train/gb82/*"))):
        clean, side = read_pixels(path), "rows-unseen" if index % 5 == 0 else "rows"
        rows = np.random.default_rng(index).normal(0, 8, (len(clean), 1, 1))
        save_image(Path(side, "clean", path.name), clean)
        save_image(Path(side, "noisy", path.name), with_noise(clean + rows, 4, index))
    fine_tune("row banding", "rows-unseen", "rows", "--steps", 800)


def microscopy():
    for path in sorted(DATA.glob("microscopy/*/*")):
        scene, _, shot = path.stem.rpartition("_")
        side = "unseen" if "MICE" in scene else "cells"
        copy([path], f"{side}/{path.parent.name}")
        if side == "cells" and path.parent.name == "noisy":
            Path("second").mkdir(exist_ok=True)
            shutil.copyfile(path, f"second/{scene}_{int(shot) % 4 + 1}.png")
    fine_tune("clean references", "unseen", "cells", "--steps", 500)
    fine_tune(
        "two noisy shots", "unseen", "--noisy", "cells/noisy", "--noisy2", "second", "--steps", 500
    )


if __name__ == "__main__":
    every = (table_1, table_2, table_3, gates, savings, banding, microscopy)
    parts = {part.__name__: part for part in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--steps", type=int)
    parser.add_argument("--images", type=int)
    parser.parse_args(namespace=LIMITS)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in LIMITS.parts:
            parts[name]()
