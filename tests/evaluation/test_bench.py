import base64
import csv

import h5py
import numpy as np
import pytest
import scipy.io

from denoisecli import denoise
from denoisecli.evaluation.benchmark import Runner
from tests.support import photo, psnr, save_image, scenes, with_noise

CLEAN = np.stack(scenes(6))[:, :40, :56].reshape(2, 3, 40, 56, 3)
NOISY = with_noise(CLEAN, 15)
SCENE = (with_noise(photo()[:120, :200], 10) / 255).astype(np.float32)
BOXES = np.array([[1, 11, 40, 66], [61, 101, 120, 200]], float)


@pytest.fixture
def sidd(tmp_path):
    (tmp_path / "sidd").mkdir()
    for name, blocks in {
        "ValidationNoisy": NOISY,
        "ValidationGt": CLEAN,
        "BenchmarkNoisy": NOISY[::-1],
    }.items():
        scipy.io.savemat(tmp_path / f"sidd/{name}BlocksSrgb.mat", {f"{name}BlocksSrgb": blocks})


@pytest.fixture
def dnd(tmp_path):
    (tmp_path / "dnd/images_srgb").mkdir(parents=True)
    with h5py.File(tmp_path / "dnd/info.mat", "w", userblock_size=512) as info:
        references = [info.create_dataset(f"#refs#/{n}", data=BOXES.T).ref for n in range(2)]
        info.create_dataset("info/boundingboxes", data=[references], dtype=h5py.ref_dtype)
    for number, image in enumerate((SCENE, SCENE[::-1]), start=1):
        with h5py.File(tmp_path / f"dnd/images_srgb/000{number}.mat", "w") as scene:
            scene["InoisySRGB"] = image.T


def test_sidd_scores_and_submission(cli, sidd, tmp_path):
    summary = cli("bench", "sidd", "sidd", "-o", "out", "--json").json
    expected = [psnr(denoise(NOISY[index]), CLEAN[index]) for index in np.ndindex(2, 3)]
    assert [row["psnr"] for row in summary["images"]] == pytest.approx(expected)
    assert summary["subset"]
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["SubmitSrgb.csv"]
    with (tmp_path / "out/SubmitSrgb.csv").open() as submission:
        rows = list(csv.DictReader(submission))
    assert [row["ID"] for row in rows] == list("012345")
    assert base64.b64decode(rows[4]["BLOCK"]) == denoise(NOISY[0, 1]).tobytes()
    assert cli("bench", "sidd", "sidd", "-o", "out").refused(1, "--overwrite")


def test_png_blocks_and_the_ensemble_are_labelled(cli, tmp_path):
    save_image(tmp_path / "s/input/0-0.png", NOISY[0, 0])
    save_image(tmp_path / "s/groundtruth/0-0.png", CLEAN[0, 0])
    table = cli("bench", "sidd", "s", "--ensemble").out
    assert "self-ensemble" in table
    assert "a subset, 1 of 1280" in table
    assert "39.60" in table
    plain, averaged = (
        cli("bench", "sidd", "s", "--json", *flag).json for flag in ([], ["--ensemble"])
    )
    assert averaged["psnr"] > plain["psnr"]


def test_dnd_bundle(cli, dnd, tmp_path):
    assert "Only DND's server" in cli("bench", "dnd", "dnd", "-o", "out").err
    bundle = scipy.io.loadmat(tmp_path / "out/bundled/0002.mat")
    assert (bundle["israw"].item(), bundle["eval_version"].item()) == (False, "1.0")
    first, second = bundle["Idenoised"][0]
    assert (first.dtype, second.shape) == (np.float32, (60, 100, 3))
    np.testing.assert_allclose(first, denoise(SCENE[::-1][:40, 10:66]).clip(0, 1), atol=1e-5)


@pytest.mark.parametrize(("command", "crops"), [("sidd sidd", 6), ("dnd dnd -o out", 4)])
@pytest.mark.parametrize(("then", "kept"), [([], 3), (["--strength", 0.3], 0)])
def test_resuming_keeps_work_of_the_same_settings(
    cli, sidd, dnd, monkeypatch, command, crops, then, kept
):
    once, calls = Runner._once, []

    def counted(runner, crop):
        calls.append(crop)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return once(runner, crop)

    monkeypatch.setattr(Runner, "_once", counted)
    assert cli("bench", *command.split()).status == 130
    assert cli("bench", *command.split(), *then).status == 0
    assert len(calls) == 4 + crops - kept


@pytest.mark.parametrize("folder", [".", "missing"])
def test_a_wrong_folder_says_where_to_get_the_data(cli, folder):
    assert cli("bench", "sidd", folder).refused(1, "https://")
    assert cli("bench", "dnd", folder, "-o", "out").refused(1, "https://")
