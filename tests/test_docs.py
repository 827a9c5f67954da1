"""The README's commands and code run as written, and so does the loading guide."""

import re
import shlex
from pathlib import Path

import pytest
from PIL import Image

import mindrecord
from tests.helpers import FIXTURES, ROOT, blocks
from tests.pipeline.tokens import run_language_model_guide

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


@pytest.fixture
def clone(tmp_path, monkeypatch):
    (tmp_path / "fixtures").symlink_to(FIXTURES)
    monkeypatch.chdir(tmp_path)


def test_the_readme(clone, run, monkeypatch, capsys):
    opened = []
    monkeypatch.setattr("webbrowser.open", lambda url: opened.append(url) or True)
    set_up, *others = (
        [shlex.split(line, True) for line in b.splitlines()] for b in blocks("README.md", "sh")
    )
    # CI runs the two targets themselves, and tests/installs runs pip.
    assert set_up == [["make", "demo"], ["make", "test"], ["pip", "install", "."]]
    assert {"make demo", "make test"} <= set((ROOT / ".ci/run").read_text().splitlines())
    printed = {}
    for program, *arguments in (command for block in others for command in block):
        assert program == "mindrecord"
        if arguments[0] != "run":  # It would replace this process. tests/frameworks runs it.
            printed[arguments[0]] = run(*arguments).stdout
    assert "star" in printed["head"]
    assert "heart" not in printed["head"]
    assert len(opened) == 1
    assert Path("shapes.parquet").is_file()

    for code in blocks("README.md", "python"):
        exec(code, {})
    *batches, row = capsys.readouterr().out.splitlines()
    assert [line.partition(" [")[0] for line in batches] == ["(16, 3, 128, 128)"] * 3
    assert "'text': 'hello'" in row
    assert "[7, 2, 9]" in row


def test_the_loading_guide(clone):
    mindrecord.convert("fixtures/shapes", "out")
    names = {"mindrecord": mindrecord}
    for code in blocks("docs/loading.md", "python"):
        exec(code, names)
    assert len(names["labels"]) == 2
    assert len(list(names["batches"])) == 48 / 2 - 1


def test_the_language_model_guide(clone):
    run_language_model_guide(names := {})
    assert names["batch"]["input_ids"].shape == (4, 4096)
    assert (next(names["batches"])["input_ids"][0] == names["mixed"][8 * 4 + 1][0]).all()
    (pack,) = mindrecord.open("packed")
    assert pack["input_ids"][:9].tolist() == [4, 1, 3, 9, 2, 5, 9, 0, 0]
    assert pack["labels"][:9].tolist() == [-100, -100, 3, 9, -100, 5, 9, -100, -100]
    assert sorted(ids.tolist() for (ids,) in names["data"]) == [[2], [4, 1]]


def test_the_detection_recipe(clone):
    Image.new("RGB", (80, 60)).save("photo.jpg")
    Image.new("L", (80, 60), 7).save("mask.png")
    exec(blocks("docs/training.md", "python")[2], names := {})
    images, masks, boxes = next(iter(names["data"]))
    assert (images.shape, masks.shape, boxes.shape) == (
        (2, 512, 512, 3),
        (2, 512, 512),
        (2, 100, 4),
    )
    assert (masks == 7).all()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
