"""``head`` and ``inspect``, and what all output has in common."""

import json

import numpy as np
import pytest
from hypothesis import given, settings

from mindrecord.inspection.notebook import reader_html
from mindrecord.storage.opening import open_shards
from mindrecord.storage.shards.source import StoredSource
from tests.helpers import make_rows, write, write_shards
from tests.inspection.samples import PETS, picture, write_pets, write_with_gaps
from tests.strategies import datasets

ESCAPES = "\x1b]0 title\x07\x9b2J\r\u202e"


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def found(run, path, *options):
    (rows,) = strict_json(run("head", path, "--json", *options).stdout)["splits"].values()
    return [row["row"] for row in rows]


def test_a_table_for_each_split(run, tmp_path):
    size = len(picture())
    assert run("head", write_pets(tmp_path), "-n", 2).stdout.splitlines() == [
        "train: 2 of 9 rows",
        "  row  image" + " " * (10 + len(str(size))) + "label    file_name",
        f"  0    PNG 40×30, {size} B  0 (cat)  0.png",
        f"  1    PNG 40×30, {size} B  0 (cat)  1.png",
        "",
        "val: 1 of 1 row",
        "  row  image" + " " * (10 + len(str(size))) + "label    file_name",
        f"  0    PNG 40×30, {size} B  1 (dog)  0.png",
    ]


def test_a_narrow_terminal_gets_blocks(run, tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    schema = {"text": {"type": "string"}, "grid": {"type": "float32", "shape": [5, 4]}}
    row = {"text": "猫" * 100, "grid": np.arange(20).reshape(5, 4) / 2}
    assert run("head", write(tmp_path / "d", [row], schema)).stdout.splitlines()[2:] == [
        "  row 0",
        f"  text   {'猫' * 44}…",
        "  grid   5×4: [[0, 0.5, 1, 1.5], [2, 2.5, 3, 3.5], …]",
    ]


def test_json_has_whole_values_and_is_valid_for_nan(run, tmp_path):
    schema = {
        "x": {"type": "float64"},
        "xs": {"type": "float32", "shape": [-1]},
        "text": {"type": "string"},
        "image": {"type": "bytes"},
        "other": {"type": "bytes"},
    }
    row = {"x": np.nan, "xs": [np.inf, -np.inf, 0.5], "text": "NaN " * 99, "other": b"\0\xff"}
    path = write(tmp_path / "d", [{**row, "image": picture()}], schema)
    assert strict_json(run("head", path, "--json").stdout)["splits"]["d"][0]["values"] == {
        "x": "NaN",
        "xs": ["Infinity", "-Infinity", 0.5],
        "text": "NaN " * 99,
        "image": {"bytes": len(picture()), "format": "PNG", "width": 40, "height": 30},
        "other": {"bytes": 2, "start": "00ff"},
    }


def test_columns_and_missing_values(run, tmp_path):
    path = write_with_gaps(tmp_path / "d")
    lines = run("head", path, "--columns", "age", "-n", 3).stdout.splitlines()
    assert lines[1:] == ["  row  age", "  0    0", "  1    (missing)", "  2    7"]


@pytest.mark.parametrize(
    ("conditions", "rows"),
    [
        (["label=1"], [2, 5, 8]),
        (["label=dog"], [2, 5, 8]),
        (["label = dog", "file_name=5.png"], [5]),
        (["file_name=7.png", "file_name=1.png"], [1, 7]),
        (["file_name=' OR ''='"], []),
        (["label=eel"], []),
    ],
)
def test_where(run, tmp_path, conditions, rows):
    options = [f"--where={condition}" for condition in conditions]
    assert found(run, write_pets(tmp_path), "--split", "train", *options) == rows


def test_where_stops_at_the_count_across_shards(run, tmp_path):
    path = write_shards(tmp_path / "d", [{**r, "label": r["label"] % 4} for r in make_rows(30)], 3)
    assert found(run, path, "--where", "label=3", "-n", 4) == [3, 7, 11, 15]


def test_a_class_named_like_a_number(run, tmp_path):
    path = write_pets(tmp_path, classes=["1", "2019"]) / "train.mindrecord"
    assert found(run, path, "--where", "label=2019") == [2, 5, 8]
    assert found(run, path, "--where", "label=1") == [2, 5, 8]
    assert "use label=0" in run("head", path, "--where", "label=1").stderr


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--where=label", "FIELD=VALUE"),
        ("--where=lable=1", "There are: image, label, file_name"),
        ("--where=label=dogg", "no class 'dogg'. Its classes include: dog"),
        ("--where=label=99999999999", "expects int32"),
        ("--where=image=x", "which is bytes"),
        ("--columns=label,x", "No column 'x'"),
        ("--split=test", "Choose one of: train, val"),
    ],
)
def test_wrong_usage(run, tmp_path, option, message):
    assert message in run("head", write_pets(tmp_path), option, status=2).stderr


@settings(max_examples=20)
@given(dataset=datasets())
def test_any_dataset_can_be_looked_at_whatever_its_fields_are_called(
    run, tmp_path_factory, dataset
):
    schema, rows = dataset
    names = dict(zip(schema, ["labels", "mask", "boxes", "attr", "image", "row"], strict=False))
    folder = tmp_path_factory.mktemp("any")
    schema, *rows = [{names[name]: item[name] for name in names} for item in [schema, *rows]]
    rows = [{**row, "picture": picture()} for row in rows]
    schema["picture"] = {"type": "bytes"}
    path = write(folder / "d", rows, schema, classes=dict.fromkeys(schema, ("a", "b", "c")))
    for command in "head", "stats":
        assert f"{len(rows)} row" in run(command, path).stdout
    assert found(run, path, "-n", 99) == list(range(len(rows)))
    assert strict_json(run("stats", path, "--json").stdout)["splits"]["d"]["rows"] == len(rows)
    run("view", path, "-o", folder / "page.html", "--no-open", "-n", 6)


def test_inspect(run, tmp_path):
    lines = run("inspect", write_pets(tmp_path), "--split", "train").stdout.splitlines()
    assert lines[0].startswith("train: 9 rows, ") and lines[0].endswith("format 3.0, checksums")
    assert "  label      int32   indexed; 3 classes: cat, dog, eel" in lines
    summary = strict_json(run("inspect", tmp_path, "--json").stdout)
    train = summary["splits"]["train"]
    assert (summary["rows"], train["schema"]) == (10, PETS)
    assert (train["classes"], train["index_fields"]) == (
        {"label": ["cat", "dog", "eel"]},
        ["file_name", "label"],
    )
    (shard,) = train["shards"]
    assert shard["file_bytes"] == (tmp_path / "train.mindrecord").stat().st_size
    assert lines[-1].split()[:3] == ["train.mindrecord", "9", "2"]


@pytest.mark.parametrize("as_json", [[], ["--json"]])
@pytest.mark.parametrize("command", ["head", "stats", "inspect"])
def test_a_dataset_cannot_drive_the_terminal(run, tmp_path, command, as_json):
    row = {"image": b"\x1b[2J", "label": 0, "file_name": ESCAPES}
    path = write(tmp_path / "d", [row], PETS, classes=[ESCAPES], description=ESCAPES)
    path.rename(tmp_path / f"{ESCAPES}.mindrecord")
    output = run(command, tmp_path / f"{ESCAPES}.mindrecord", *as_json).stdout_bytes.decode()
    assert output.replace("\n", "").isprintable()
    if as_json:
        assert list(strict_json(output)["splits"]) == [ESCAPES]
    else:
        assert r"\x1b]0 title\x07\x9b2J\r\u202e" in output


def test_nor_can_an_error_or_a_warning(run, tmp_path):
    path = write(tmp_path / "d", []).rename(tmp_path / ESCAPES)
    for result in run("head", path), run("head", f"{path}x", status=1):
        message = result.stderr_bytes.decode()
        assert message.replace("\n", "").isprintable() and r"\x1b]0 title" in message


def test_the_notebook_summary_escapes_markup(tmp_path):
    path = write(tmp_path / "d", [], PETS, classes=["<i>", "a&b"], description="<script>")
    with pytest.warns(UserWarning, match="renamed"):
        html = reader_html(StoredSource(open_shards(path.rename(tmp_path / "<u>"))))
    assert "<b>&lt;u&gt;</b>: 0 rows" in html and "<p>&lt;script&gt;</p>" in html
    assert "2 classes: &lt;i&gt;, a&amp;b" in html
