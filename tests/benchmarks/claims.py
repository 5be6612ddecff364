"""Short runs that test the papers' claims, and fine-tuning's, through the command line.

python -m tests.benchmarks.claims [shots references gates savings banding microscopy]
"""

import contextlib
import io
import json
import shutil
import sys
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
GAUSSIAN = """
preset = "dncnn-compact"
architecture = { channels = 1, conditioned = false, scaled_skips = false }
muon_rate = 0.01
adam_rate = 0.003
steps = 1500
stages = [{ batch = 16, patch = 48 }]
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
    command("train", "--recipe", "recipe.toml", "-o", output, "--overwrite", *options)
    return output


def scores(*options):
    return json.loads(command("eval", *options, "--json"))


def copy(paths, folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path in paths:
        shutil.copyfile(path, Path(folder, path.name))


def gaussian(label, loss, data):
    """Few photos, so that a short run sees each fixed draw of noise many times."""
    copy(sorted(DATA.glob("train/bsd432/*"))[::18], "photos")
    common = 'folders = ["photos"], sigma = [25, 25], holdout = 0.1'
    model = trained(f'loss = "{loss}"\ndata = {{ {common}, {data} }}{GAUSSIAN}')
    result = scores("--clean", DATA / "test/bsd68", "--sigma", 25, "--model", model)
    print(f"{label}: {result['psnr']:.2f}", flush=True)


def shots():
    for label, loss, count in (
        ("SURE", "sure", 1),
        ("SURE*", "sure", 2),
        ("Noise2Noise", "n2n", 2),
        ("eSURE", "esure", 2),
    ):
        gaussian(label, loss, f'kind = "shots", simulated = {count}')
    gaussian("MSE", "mse", 'kind = "references", clipped = 0')


def references():
    for loss in ("n2n", "esure"):
        for sigma in (1, 5, 10):
            data = f'kind = "references", clipped = 0, simulated = true, reference_sigma = {sigma}'
            gaussian(f"{loss}, references of sigma {sigma}", loss, data)


def gates():
    common, *stages = (ROOT / "weights/drdn/recipe.toml").read_text().split("[[stages]]")
    recipe, options = (
        "[[stages]]".join([common, *stages[:4]]),
        ("--data", DATA / "train", "--steps"),
    )
    ungated = "architecture = { gated = false }\n" + recipe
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
    """The shipped DRDN at the default, and with the threshold lowered until every block runs."""
    shipped = file.load(locate("drdn"))
    default = shipped.description.threshold_fit.threshold(0.5)
    for threshold in (default, default / 2, -1):
        description = replace(shipped.description, threshold_fit=ThresholdFit(0, threshold))
        file.save(file.Checkpoint(shipped.network, description), Path("model"))
        for name in ("polyu100", "sidd160"):
            result = scores(DATA / "test" / name, "--model", "model")
            wanted = ("psnr", "multiply_adds_per_pixel", "skip_ratio")
            print(f"threshold {threshold:.2f}, {name}", [result[key] for key in wanted], flush=True)


def fine_tune(label, unseen, *options):
    command("train", *options, "-o", "tuned", "--overwrite")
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
    parts = {
        part.__name__: part for part in (shots, references, gates, savings, banding, microscopy)
    }
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in sys.argv[1:] or parts:
            parts[name]()
