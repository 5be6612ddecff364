"""Runs the `denoise` commands in the docs' `sh` blocks, and their Python blocks."""

import re
import shlex

import pytest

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
def test_the_commands_work(cli, tmp_path, page):
    for name in ("photo.jpg", "scan.png", "shoot/day/a.jpg"):
        save_image(tmp_path / name, with_noise(scenes()[0], 25))
    for index, scene in enumerate(scenes()):
        save_image(tmp_path / f"pairs/clean/{index}.png", scene)
        save_image(tmp_path / f"pairs/noisy/{index}.png", with_noise(scene, 10))
    for command in commands(page):
        outcome = cli(*command)
        assert outcome.status == 0, (command, outcome.err)


def test_the_python_example_works():
    (example,), names = blocks(ROOT / "docs/usage.md", "python"), {}
    exec(example, names)
    assert names["clean"].shape == names["image"].shape


@named(PAGES)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
