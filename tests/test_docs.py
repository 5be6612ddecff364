"""Runs the `denoise` commands in the docs' `sh` blocks, and their Python blocks."""

import re
import shlex

import numpy as np
import pytest
import tifffile

from tests.raw.sensor import write_dng
from tests.support import ROOT, save_image, scenes, with_noise

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("weights/*/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("denoise ")]


def named(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@named(list(filter(commands, PAGES)))
def test_the_commands_work(cli, tmp_path, short_validation, page):
    for name in ("photo.jpg", "scan.png", "shoot/day/a.jpg"):
        save_image(tmp_path / name, with_noise(scenes()[0], 25))
    write_dng(tmp_path / "photo.dng", scenes()[0], electrons=500)
    movie = np.stack([with_noise(scenes()[0][..., 0], 25, seed) for seed in range(3)])
    tifffile.imwrite(tmp_path / "movie.tif", movie, imagej=True, metadata={"axes": "TYX"})
    for index, scene in enumerate(scenes()):
        save_image(tmp_path / f"pairs/clean/{index}.png", scene)
        save_image(tmp_path / f"pairs/noisy/{index}.png", with_noise(scene, 10))
    for command in commands(page):
        outcome = cli(*command)
        assert outcome.status == 0, (command, outcome.err)


@pytest.mark.parametrize(("page", "source"), [("usage", "image"), ("scientists", "stack")])
def test_the_python_example_works(page, source):
    (example,), names = blocks(ROOT / f"docs/{page}.md", "python"), {}
    exec(example, names)
    assert names["clean"].shape == names[source].shape


@named(PAGES)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
