"""``filter`` and ``split`` write what a selection has, keep what is known, and spare the source."""

import json

import numpy as np
import pyarrow as pa
import pytest

import mindrecord
from tests.helpers import plain, snapshot, write

SCHEMA = {
    "n": {"type": "uint8"},
    "label": {"type": "int32"},
    "mask": {"type": "uint8", "shape": [-1, -1]},
    "note": {"type": "string", "nullable": True},
    "x": {"type": "float32"},
}
CLASSES = ["cat", "dog", "fox"]


def rows(count, start=0):
    return [
        {
            "n": n,
            "label": n % 3,
            "mask": np.full((1 + n % 2, 2), n, "u1"),
            "note": None if n % 4 else "ok",
            "x": n / 10,
        }
        for n in range(start, start + count)
    ]


@pytest.fixture
def source(tmp_path):
    for split, own in {"train": rows(30), "val": rows(6, 100)}.items():
        options = {"classes": CLASSES, "description": "Pets", "index": ["label"], "shard_size": 999}
        write(tmp_path / "source" / f"{split}.mindrecord", own, SCHEMA, **options)
    before = snapshot(tmp_path / "source")
    yield tmp_path / "source"
    assert before.items() <= snapshot(tmp_path / "source").items()


def numbers(folder, split=None):
    return [row["n"] for row in mindrecord.open(folder, split)]


@pytest.mark.parametrize(
    ("flags", "train", "val"),
    [
        ("--where label=dog --where note=ok", [4, 16, 28], [100]),
        ("--where n=1 --where n=101 --where n=2", [1, 2], [101]),
        (
            "--where-not label=cat --where-not label=1 --where-not note=ok",
            [2, 5, 11, 14, 17, 23, 26, 29],
            [101],
        ),
        ("--where note=ok --where-not label=cat", [4, 8, 16, 20, 28], [100, 104]),
    ],
)
def test_filtering_rows(source, tmp_path, run, flags, train, val):
    printed = json.loads(run("filter", source, tmp_path / "out", *flags.split(), "--json").stdout)
    assert printed["splits"] == {"train": len(train), "val": len(val)}
    assert numbers(tmp_path / "out", "val") == val
    kept = mindrecord.open(tmp_path / "out", "train")
    assert plain(kept) == plain(mindrecord.open(source, "train").select(train))
    assert (kept.schema, kept.classes, kept.description) == (SCHEMA, CLASSES, "Pets")
    assert not any(report.problems for report in mindrecord.verify(tmp_path / "out").values())


def test_filtering_columns(source, tmp_path, run):
    flags = "--column", "x,note", "--column", "mask", "--where", "label=fox", "--split", "val"
    run("filter", source, tmp_path / "foxes.mindrecord", *flags)
    kept = mindrecord.open(tmp_path / "foxes.mindrecord")
    wanted = [{name: row[name] for name in kept.schema} for row in rows(6, 100)[1::3]]
    assert (sorted(kept.schema), kept.classes) == (["mask", "note", "x"], [])
    assert plain(kept) == plain(wanted)


def test_a_table_keeps_its_names_types_and_missing_values(tmp_path):
    table = pa.table(
        {"名": ["a", "b", "a"], "age": pa.array([None, 2, 3], pa.int8()), "x": [1, 2, 3]}
    )
    mindrecord.convert(table, tmp_path / "source")
    mindrecord.filter(
        tmp_path / "source", tmp_path / "out", where={"名": "a"}, columns=["名", "age"]
    )
    kept = mindrecord.open(tmp_path / "out").to_arrow().read_all()
    assert kept.equals(table.take([0, 2]).drop_columns("x"))


def test_a_function_as_the_condition(source, tmp_path):
    done = []
    written = mindrecord.filter(
        source,
        tmp_path / "out",
        where=lambda row: row["n"] % 50 < 2,
        shards=2,
        progress=done.append,
    )
    assert (written, sum(done)) == ({"train": 2, "val": 2}, 4)
    assert numbers([tmp_path / "out" / "val.mindrecord1"]) == [101]


def test_a_split_that_lacks_the_field(source, tmp_path, run):
    write(source / "test.mindrecord", [{"n": 7}], {"n": SCHEMA["n"]})
    run("filter", source, tmp_path / "out", "--where-not", "label=cat", "--column", "n,label")
    assert list(mindrecord.open(tmp_path / "out", "test")) == [{"n": 7}]
    refusal = run("filter", source, tmp_path / "no", "--where", "label=cat", status=2).stderr
    assert "test has no column 'label'" in refusal
    assert not (tmp_path / "no").exists()


@pytest.mark.parametrize("command", [["filter"], ["audit", "--clean"]], ids=lambda words: words[0])
def test_two_datasets_are_never_written_to_one_file(tmp_path, run, command):
    source, out = tmp_path / "source", tmp_path / "out"
    write(source / "a.mindrecord", rows(30), SCHEMA, shard_size=999)
    write(tmp_path / "a.mindrecord", rows(3, 100), SCHEMA)
    for file in tmp_path.glob("a.mindrecord*"):
        file.rename(source / file.name)
    words = [command[0], source, *command[1:], out]
    refusal = run(*words, status=2).stderr
    assert "a.mindrecord and a.mindrecord0 are two datasets" in refusal
    assert not out.exists()
    run(*words, "--split", "a.mindrecord")
    assert numbers(out) == [100, 101, 102]


def test_nothing_is_left(source, tmp_path, run):
    assert (
        "No row of val is left" in run("filter", source, tmp_path / "out", "--where", "n=1").stderr
    )
    assert numbers(tmp_path / "out", "val") == []


@pytest.mark.parametrize("options", [{}, {"seed": 5}, {"stratify": "label"}, {"group": "label"}])
def test_split_writes_what_the_reader_gives(source, tmp_path, run, options):
    flags = [part for name, value in options.items() for part in (f"--{name}", value)]
    run("split", source, tmp_path / "out", "--into", "a=70%, b=0.3", "--split", "train", *flags)
    parts = mindrecord.open(source, "train").split({"a": 0.7, "b": 0.3}, **options)
    for name, part in parts.items():
        written = mindrecord.open(tmp_path / "out", name)
        assert plain(written) == plain(part)
        assert (written.schema, written.classes, written.description) == (SCHEMA, CLASSES, "Pets")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("split {source} {out} --into a=0.5,b=0.5", "train, val with --split"),
        ("split {source} {out} --split val --into a=0.5,a=0.5", "a is named twice"),
        ("split {source} {out} --split val --into 0.5,0.5", "is not NAME=SHARE"),
        ("split {source} {out} --split val --into .a=1", "cannot name a split"),
        ("split {source} {out} --split val --into a=1 --stratify x", "--stratify needs classes"),
        ("split {source} {source} --split val --into a=1", "is the source"),
        ("split {source}/val.mindrecord {source} --into val=1 --overwrite", "is the source"),
        ("filter {source} {source}/../source --overwrite", "is the source"),
        (
            "filter {source}/train.mindrecord0 {source}/train.mindrecord --overwrite",
            "is the source",
        ),
        ("filter {source} {out}.mindrecord", "Give a folder"),
        ("filter {source} {out} --column size", "No column 'size'"),
        ("filter {source} {out} --where-not size=1", "No column 'size'"),
        ("filter {source} {out} --where-not label", "--where-not takes FIELD=VALUE"),
        ("filter {source} {out} --where-not label=cow", "has no class 'cow'"),
    ],
)
def test_refusals(source, tmp_path, run, line, words):
    assert words in run(*line.format(source=source, out=tmp_path / "out").split(), status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["source"]


def test_no_name_leads_out_of_the_destination(source, tmp_path):
    with pytest.raises(mindrecord.ParamValueError):
        mindrecord.split(source, tmp_path / "out", {"../a": 1}, split="val")


def test_overwriting(source, tmp_path, run):
    run("filter", source, tmp_path / "out")
    assert "--overwrite" in run("filter", source, tmp_path / "out", status=1).stderr
    run("filter", source, tmp_path / "out", "--where", "label=cat", "--overwrite")
    assert numbers(tmp_path / "out", "val") == [102, 105]


def test_parts_of_an_earlier_run_get_a_warning(source, tmp_path):
    val = mindrecord.open(source, "val")
    mindrecord.split(val, tmp_path / "out", {"a": 3, "b": 3})
    with pytest.warns(mindrecord.MindRecordWarning, match="also holds b, which this did not"):
        mindrecord.split(val, tmp_path / "out", {"a": 1}, overwrite=True)
    with pytest.raises(mindrecord.UsageError, match="is the source"):
        mindrecord.split(val, source, {"a": 1})
