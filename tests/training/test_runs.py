import csv
import math
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import msgspec
import numpy as np
import pytest
import torch

import denoisecli
from denoisecli.checkpoints import file
from denoisecli.networks import Network, build
from denoisecli.networks.config import PRESETS, DRDNConfig, PyramidConfig
from denoisecli.training import distributed, loop, validation, workers
from denoisecli.training.recipe import Stage, read_recipe
from denoisecli.training.run import Job, train
from denoisecli.training.sample import Patches
from tests.benchmarks import papers
from tests.support import (
    ROOT,
    TINY_DRDN,
    TINY_PYRAMID,
    needs_cuda,
    photo,
    psnr,
    rms,
    save_image,
    save_model,
    scenes,
    with_noise,
)

RECIPE = """
preset = "drdn-compact"
architecture = { widths = [8, 8], growths = [4, 4, 4], blocks = [1, 2, 1] }
loss = "l1"
balance = "root"
muon_rate = 0.01
soap_rate = 0.01
steps = 12
data = { kind = "pairs", folders = ["noisy"], clean = "clean" }
stages = [
  { batch = 2, patch = 32 },
  { batch = 2, patch = 32, gates = "free", alpha = 0.1, skip_ratio = 0.4, jpeg = 0.5 },
  { batch = 2, patch = 32, gates = "reinforce", alpha = 0.01 },
]
"""


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch, short_validation):
    monkeypatch.setattr(validation, "_SAMPLE", Stage(batch=8, patch=48))
    (tmp_path / "recipe.toml").write_text(RECIPE)
    for index, scene in enumerate(scenes()):
        save_image(tmp_path / f"clean/{index}.png", scene)
        save_image(tmp_path / f"noisy/{index}.png", with_noise(scene, 25, index))
        save_image(tmp_path / f"again/{index}.png", with_noise(scene, 25, index + 10))


def checksum(path):
    return file.load(Path(path)).description.checksum


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ("--noisy noisy --clean clean --from blind", "MSE"),
        ("--noisy noisy --clean clean --from blind --loss l1", "L1"),
        ("--noisy noisy --noisy2 again --from blind", "Noise2Noise"),
        ("--noisy noisy --noisy2 again --sigma 25 --from told", "eSURE in one pass"),
        ("--noisy noisy --sigma 25 --from told", "MC-SURE"),
        ("--noisy noisy --sigma 25 --from blind", "MC-SURE"),
        ("--clean clean --clean-sigma 10 --from told --loss esure-two-pass", "eSURE in two passes"),
        ("--clean clean --arch dncnn-compact --blind", "MSE"),
    ],
)
def test_the_data_picks_the_method(cli, tmp_path, options, method):
    save_model(tmp_path / "blind", TINY_DRDN)
    save_model(tmp_path / "told", TINY_PYRAMID, (6, 75))
    outcome = cli("train", *options.split(), "--steps", 2, "-o", "m")
    assert "dB before" in outcome.err
    trained = file.load(tmp_path / "m")
    assert trained.description.training.method.startswith(method)
    assert (trained.description.spec.conditioning == "sigma") == ("told" in options)
    assert str(tmp_path).encode() not in (tmp_path / "m").read_bytes()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("", "give --noisy"),
        ("--noisy noisy --clean clean --loss sure", "does not suit"),
        ("--noisy noisy --clean clean --from dncnn-esure", "give --sigma"),
        ("--clean clean --clean-sigma 30 --sigma 25", "above the references"),
        ("--clean clean --arch other", "no preset"),
        ("--clean clean --steps 0", "steps"),
        ("--recipe recipe.toml --noisy noisy", "names its own data"),
    ],
)
def test_wrong_options(cli, options, words):
    assert cli("train", *options.split()).refused(2, words)


def test_single_noisy_images_need_something_more(cli):
    assert cli("train", "--noisy", "noisy").refused(1, "single images need --clean")


def test_a_misspelt_recipe_key_is_named(cli, tmp_path):
    (tmp_path / "recipe.toml").write_text(RECIPE.replace("muon_rate", "moun_rate"))
    assert cli("train", "--recipe", "recipe.toml").refused(1, "moun_rate")


def test_an_interrupted_run_resumes_exactly(cli, monkeypatch):
    assert cli("train", "--recipe", "recipe.toml", "-o", "whole").status == 0
    step = loop.Trainer._step

    def interrupted(trainer, *arguments):
        if trainer.position.step == 6:
            raise KeyboardInterrupt
        step(trainer, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "_SAVE_SECONDS", -1)
        patch.setattr(loop.Trainer, "_step", interrupted)
        assert cli("train", "--recipe", "recipe.toml", "-o", "parts").status == 130
    assert cli("train", "--recipe", "recipe.toml", "-o", "parts").refused(1, "--resume")
    assert cli("train", "--recipe", "recipe.toml", "--seed", 1, "-o", "parts", "--resume").refused(
        2, "other settings"
    )
    assert "Paused" in cli("train", "--resume", "-o", "parts", "--pause-after", 0).err
    assert "after 12 steps" in cli("train", "--resume", "-o", "parts").err
    assert checksum("parts") == checksum("whole")
    with Path("parts.run/log.csv").open() as log:
        assert [int(row["step"]) for row in csv.DictReader(log)] == list(range(13))

    cli("train", "--recipe", "recipe.toml", "-o", "other", "--seed", 1)
    assert checksum("other") != checksum("whole")


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked")
def test_loading_workers_do_not_change_the_result(cli, monkeypatch):
    command = ["train", "--recipe", "recipe.toml", "--steps", 3, "-o"]
    cli(*command, "alone")
    monkeypatch.setattr(workers, "worker_count", lambda *_: 1)
    cli(*command, "shared")
    monkeypatch.setattr(workers, "fits_shared_memory", lambda *_: False)
    cli(*command, "piped")
    assert checksum("alone") == checksum("shared") == checksum("piped")


def test_a_saved_run_with_one_wrong_bit_is_refused(cli):
    cli("train", "--recipe", "recipe.toml", "--pause-after", 0, "-o", "m")
    path = Path("m.run/state.pt")
    content = bytearray(path.read_bytes())
    weights = torch.load(path)["weights"]["gates.output.weight"].numpy().tobytes()
    content[content.index(weights)] ^= 1
    path.write_bytes(content)
    assert cli("train", "--resume", "-o", "m").refused(1, "the saved run is damaged")


def test_running_out_of_memory_is_one_line(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(loop.Trainer, "_step", lambda *_: torch.empty(1 << 55))
    command = ["train", "--recipe", "recipe.toml", "--device", "cpu"]
    assert cli(*command).refused(1, "ran out of memory")
    (tmp_path / "recipe.toml").write_text(RECIPE.replace("patch = 32", "patch = 1000000"))
    assert cli(*command).refused(1, "GB of memory, and this machine has")


def test_a_gpu_that_cannot_be_used_is_one_line(cli, monkeypatch):
    def move(network, device=None, **_):
        if device is None:
            return network
        raise RuntimeError("CUDA error: no kernel image is available for execution\nSearch for")

    monkeypatch.setattr(distributed, "pick_device", lambda _: torch.device("cuda"))
    monkeypatch.setattr(Network, "to", move)
    assert cli("train", "--recipe", "recipe.toml").refused(1, "too old or too new; --device cpu")


def test_sure_refuses_pictures_that_are_all_clipped(cli, tmp_path):
    save_image(tmp_path / "dark/a.png", with_noise(scenes()[0] // 16, 25))
    assert cli("train", "--noisy", "dark", "--sigma", 25).refused(1, "noise is clipped")


def test_sure_notices_an_overstated_sigma(cli):
    assert cli("train", "--noisy", "noisy", "--sigma", 40).refused(1, "--sigma is too high")


@pytest.mark.parametrize("folder", ["format_1", "format_2"])
def test_released_formats_still_open(cli, tmp_path, folder):
    """Never regenerate these: they stand for what users have saved."""
    shutil.copytree(Path(__file__).with_name(folder), tmp_path / "m.run")
    assert file.load(tmp_path / "m.run/model.safetensors").description.training.steps == 1
    outcome = cli("train", "--recipe", "m.run/recipe.toml", "--resume", "-o", "m")
    assert "after 12 steps" in outcome.err


@pytest.mark.parametrize(
    ("start", "config", "given"),
    [
        ("drdn", DRDNConfig(), "--noisy noisy --clean clean"),
        ("dncnn-esure", PyramidConfig(), "--clean clean"),
        ("dncnn-esure-grey", PyramidConfig(channels=1), "--clean clean"),
    ],
)
def test_a_format_1_run_from_a_shipped_model_keeps_its_shape(cli, tmp_path, start, config, given):
    save_model(tmp_path / "old", config, None if start == "drdn" else (6, 75), build(config))
    paused = cli(
        "train", *given.split(), "--from", "old", "--steps", 2, "--pause-after", 0, "-o", "m"
    )
    assert "Paused" in paused.err
    state = torch.load("m.run/state.pt")
    del state["architecture"], state["recipe"]["soap_rate"]
    state["recipe"]["start"] = start
    torch.save(state | {"format_version": 1}, "m.run/state.pt")
    assert "after 2 steps" in cli("train", "--resume", "-o", "m").err
    assert file.load(tmp_path / "m").network.config == config


def test_a_run_keeps_its_shape_when_its_preset_changes(cli, monkeypatch):
    cli("train", "--recipe", "recipe.toml", "--pause-after", 0, "-o", "m")
    monkeypatch.setitem(PRESETS, "drdn-compact", DRDNConfig(block_convs=3))
    assert "after 12 steps" in cli("train", "--resume", "-o", "m").err


def test_a_recipe_can_extend_another(cli, tmp_path):
    longer = tmp_path / "more/longer.toml"
    longer.parent.mkdir()
    longer.write_text('extends = "../recipe.toml"\nminutes = 5')
    expected = msgspec.structs.replace(read_recipe(tmp_path / "recipe.toml"), steps=None, minutes=5)
    assert read_recipe(longer) == expected
    longer.write_text('extends = "longer.toml"')
    assert cli("train", "--recipe", longer).refused(1, "extends")


def test_a_diverging_run_keeps_its_last_good_weights(cli, tmp_path, monkeypatch):
    scale_rates, rates = loop.scale_rates, iter([0.1, 0.1, math.inf])
    monkeypatch.setattr(
        loop, "scale_rates", lambda optimisers, _: scale_rates(optimisers, next(rates))
    )
    outcome = cli("train", "--recipe", "recipe.toml", "-o", "m")
    assert outcome.status == 1
    assert "diverged" in outcome.err
    assert all(
        weights.isfinite().all() for weights in file.load(tmp_path / "m").network.parameters()
    )


def test_a_worse_model_is_called_worse(cli, tmp_path):
    recipe = 'start = "drdn"\nloss = "mse"\nadam_rate = 0.05\nsteps = 1\n'
    (tmp_path / "r.toml").write_text(
        recipe + 'data = {kind = "pairs", folders = ["noisy"], clean = "clean"}'
    )
    assert "worse than the one it began from" in cli("train", "--recipe", "r.toml").err


def test_fine_tuning_learns_interference_and_keeps_the_strength(cli, tmp_path):
    def disturbed(clean, seed):
        rows, columns = np.indices(clean.shape[:2])
        return with_noise(clean + 12 * np.sin(rows + columns + seed)[..., None], 3, seed)

    for index, name in enumerate(("astronaut", "coffee", "rocket")):
        save_image(tmp_path / f"pairs/clean/{name}.png", photo(name))
        save_image(tmp_path / f"pairs/noisy/{name}.png", disturbed(photo(name), index))
    assert cli("train", "pairs", "--steps", 30, "-o", "m").status == 0
    clean = photo("chelsea")
    noisy = disturbed(clean, 9)
    weak, usual, strong = (denoisecli.denoise(noisy, model="m", strength=s) for s in (0.25, 0.5, 1))
    assert min(psnr(usual, clean), psnr(strong, clean)) > psnr(denoisecli.denoise(noisy), clean) + 1
    assert rms(weak, noisy) < 0.8 * rms(usual, noisy)
    network, image = denoisecli.load("m"), torch.tensor(noisy).permute(2, 0, 1)[None] / 255
    plain, boosted = ((network(image, boost=boost) - image).std() for boost in (0, 1))
    assert boosted > plain


def test_two_processes_equal_one_on_the_joined_batch(cli, tmp_path, monkeypatch):
    """In float32, and with nothing drawn at random but the patches."""
    (tmp_path / "r.toml").write_text(
        RECIPE[: RECIPE.index("stages")].replace("soap_rate = 0.01", "")
        + """[[stages]]
        batch = 2
        patch = 32
        gates = "free"
        alpha = 0.1
        skip_ratio = 0.4
        random_thresholds = 0"""
    )
    command = ["train", "--recipe", "r.toml", "--device", "cpu", "--steps", "6", "-o"]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    done = subprocess.run(
        [*launch, "--local-addr=127.0.0.1", "-m", "denoisecli", *command, "two"],
        capture_output=True,
        text=True,
        timeout=400,
        env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"},
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("after 6 steps") == 1

    def joined(stream, steps, *_):
        second = replace(stream, seed=(stream.seed[0], 2))
        for step in steps:
            layers, *numbers = zip(stream[step], second[step], strict=True)
            yield Patches(torch.cat(layers, dim=1), *map(torch.cat, numbers))

    monkeypatch.setattr(loop, "has_fast_bfloat16", lambda _: False)
    cli(*command, "half")
    monkeypatch.setattr(loop, "patches_from", joined)
    cli(*command, "joined")
    states = [torch.load(f"{name}.run/state.pt") for name in ("two", "joined", "half")]
    two, one, half = (
        torch.cat([each.flatten() for each in state["weights"].values()]) for state in states
    )
    assert (two - one).norm() < 0.01 * (two - half).norm()
    assert states[0]["position"]["alpha"] == pytest.approx(states[1]["position"]["alpha"])


def test_the_papers_recipes_run_through_every_stage(tmp_path, monkeypatch):
    """With fewer layers and smaller batches. tests/benchmarks/papers.py runs their true shapes."""
    assert {path.stem for path in ROOT.glob("docs/recipes/*.toml")} == set(papers.RECIPES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(validation, "_SAMPLE", Stage(batch=2, patch=32))
    papers.make_data(side=64)
    for name in papers.RECIPES:
        recipe = read_recipe(ROOT / f"docs/recipes/{name}.toml")
        assert recipe.start or recipe.preset.endswith("-paper")
        shape = {"blocks": [2], "block_convs": 1} if "drdn" in name else {"depth": 3}
        count = len(recipe.stages)
        summary, position = papers.rehearse(name, count, "cpu", shape, batch=2, patch=24)
        assert (summary.finished, position.stage + 1) == (True, count)


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("docs/recipes/gpu/*.toml")), ids=lambda path: path.stem
)
def test_the_gpu_recipes_run_and_resume(tmp_path, monkeypatch, path):
    """Every stage, with batches and data that a CPU can take."""
    monkeypatch.chdir(tmp_path)
    for folder in ("bsd432", "clic", "gb82"):
        shutil.copytree("clean", folder)
    for folder, side in product(("polyu10", "sidd-crops"), ("noisy", "clean")):
        shutil.copytree(side, f"{folder}/{side}")
    monkeypatch.setattr(validation, "_SAMPLE", Stage(batch=2, patch=32))
    recipe, changed = read_recipe(path), msgspec.structs.replace
    stages = [changed(stage, share=1, batch=2, patch=32) for stage in recipe.stages]
    job = Job(tmp_path / "m", changed(recipe, stages=stages, steps=4, minutes=None), tmp_path)
    assert not train(replace(job, pause_minutes=0), print, print).finished
    first = file.load(tmp_path / "m").network.state_dict()
    assert train(replace(job, resume=True), print, print).finished
    last = file.load(tmp_path / "m").network.state_dict()
    # A stripe finder is trained before the first step, and then stays as it is.
    for name in (name for name in first if name.startswith("stripes.")):
        assert first[name].any()
        assert torch.equal(first[name], last[name])


@needs_cuda
def test_training_on_cuda(cli):
    assert "after 12 steps" in cli("train", "--recipe", "recipe.toml", "--device", "cuda").err


@needs_cuda
def test_training_on_cuda_keeps_the_bits_of_float32(cli, monkeypatch):
    """SURE's difference and dncnn-photon's first layers are lost in TensorFloat-32."""
    step, errors = loop.Trainer._step, []

    def checked(*arguments):
        values, kernels = (
            torch.rand(8, 64, 64, 64).double(),
            torch.rand(64, 64, 3, 3).double() - 0.5,
        )
        found = torch.conv2d(values.float().cuda(), kernels.float().cuda()).cpu()
        errors.append((found - torch.conv2d(values, kernels)).abs().max().item())
        step(*arguments)

    monkeypatch.setattr(loop.Trainer, "_step", checked)
    cli("train", "--recipe", "recipe.toml", "--steps", 3, "--device", "cuda")
    assert max(errors) < 3e-4
