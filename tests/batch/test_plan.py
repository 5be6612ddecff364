import os
from pathlib import Path

import pytest

from denoisecli.batch.plan import plan
from denoisecli.errors import DenoiseError, UsageError
from tests.images.pictures import save


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names):
    for name in names:
        save(Path(name))


def targets(*inputs, output=None, format=None):
    jobs = plan([Path(each) for each in inputs], output, format)
    return {job.source.as_posix(): job.target.as_posix() for job in jobs}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.JPEG", "JPEG", "a_denoised.JPEG"),
        ("v1.2 [x].png", "PNG", "v1.2 [x]_denoised.png"),
        ("cells.ome.tif", "TIFF", "cells_denoised.ome.tif"),
        ("really a png.jpg", "PNG", "really a png_denoised.png"),
        ("scan.001", "TIFF", "scan.001_denoised.tif"),
    ],
)
def test_a_result_goes_beside_its_source(name, content, expected):
    save(Path(name), format=content)
    assert targets(name) == {name: expected}


def test_a_tree_is_mirrored_and_other_files_are_passed_over():
    make("shoot/a.jpg", "shoot/día/b.png", "shoot/.thumbnails/c.png")
    Path("shoot/notes.txt").write_text("notes")
    Path("shoot/._a.jpg").write_bytes(b"\0\5\x16\7")
    os.mkfifo("shoot/pipe.jpg")
    assert targets("shoot") == {
        "shoot/a.jpg": "shoot_denoised/a.jpg",
        "shoot/día/b.png": "shoot_denoised/día/b.png",
    }


def test_several_folders_keep_their_names():
    make("x/a.jpg", "y/a.jpg")
    assert set(targets("x", "y", "x", output="out").values()) == {"out/x/a.jpg", "out/y/a.jpg"}


def test_links_are_followed_once():
    make("shoot/z/a.jpg", "elsewhere/b.jpg")
    for link, to in {"z/loop": "..", "alias": "z", "far": "../elsewhere", "self": "self"}.items():
        Path("shoot", link).symlink_to(to)
    assert set(targets("shoot")) == {"shoot/z/a.jpg", "shoot/far/b.jpg"}


def test_no_result_is_lost_to_another():
    make("s/a.jpg", "s/a.png", "s/a.tif", "s/a.jpg.png", "t/a.png")
    planned = targets(*sorted(Path().glob("?/*")), output="out/", format="png")
    assert len(set(planned.values())) == 5
    assert (planned["s/a.png"], planned["s/a.tif"]) == ("out/a.png", "out/a.tif.png")


def test_no_comparison_is_lost_to_a_result_or_another():
    make("s/a.jpg", "s/a.png", "s/a_compare.png")
    outputs = [path for job in plan([Path("s")], None, None, compare=True) for path in job.outputs]
    assert len(set(outputs)) == 6


def test_earlier_results_are_not_input():
    make("s/a.jpg", "s/a_denoised.jpg", "s/a_denoised_compare.png", "s/out/a.jpg")
    make("s/b_denoised.jpg", "s/day/c.jpg", "s/day_denoised/c.jpg")
    found = set(targets("s", output="s/out"))
    assert found == {"s/a.jpg", "s/b_denoised.jpg", "s/day/c.jpg"}
    assert set(targets("s/a.jpg", "s/a_denoised.jpg")) == {"s/a.jpg"}
    assert set(targets("s/a_denoised.jpg")) == {"s/a_denoised.jpg"}


def test_an_output_in_the_input_folder_gets_a_suffix():
    make("s/a.jpg")
    assert targets("s", output="s") == {"s/a.jpg": "s/a_denoised.jpg"}


@pytest.mark.parametrize("output", ["a.jpg", "link.jpg", "twin.jpg"])
def test_an_input_is_never_an_output(output):
    make("a.jpg")
    Path("link.jpg").symlink_to("a.jpg")
    Path("twin.jpg").hardlink_to("a.jpg")
    (job,) = plan([Path("a.jpg")], output, None)
    assert "never written" in job.problem


@pytest.mark.parametrize(
    ("inputs", "output", "format"),
    [
        (["a.jpg"], "b.heic", None),
        (["a.jpg"], "b.xyz", None),
        (["a.jpg"], "b.png", "tiff"),
        (["a.jpg"], None, "doc"),
        (["a.jpg", "b.jpg"], "c.png", None),
    ],
)
def test_impossible_outputs_are_usage_errors(inputs, output, format):
    make(*inputs)
    with pytest.raises(UsageError):
        targets(*inputs, output=output, format=format)


def test_a_folder_with_no_pictures_is_an_error():
    Path("empty").mkdir()
    with pytest.raises(DenoiseError, match="no pictures"):
        targets("empty")
