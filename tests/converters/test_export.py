import gzip
import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mindrecord
from mindrecord import DataError, MindRecordWarning, UsageError, export
from mindrecord.converters import export_tfrecord
from tests.helpers import FIXTURES, make_rows, snapshot, write, write_shards
from tests.tfrecords import example, floats, framed, ints, numbered, strings, write_records

NUMBER = {"n": {"type": "int64"}}


@pytest.fixture
def folder(tmp_path):
    """Two splits: train holds 0 and 1, and test holds 2."""
    write(tmp_path / "data/train.mindrecord", [{"n": 0}, {"n": 1}], NUMBER)
    write(tmp_path / "data/test.mindrecord", [{"n": 2}], NUMBER)
    return tmp_path / "data"


def tree(root):
    return {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}


KINDS = [
    (ints, st.integers(-(2**63), 2**63 - 1)),
    (floats, st.floats(width=32, allow_nan=False) | st.just(float("nan"))),
    (strings, st.text(max_size=3)),
    (strings, st.binary(max_size=3)),
]
NAMES = st.sampled_from(
    ["a", "a/b", "a_b", "a_missing", "a_steps", "a_lengths", "a_list", "猫", ""]
)


@st.composite
def feature_strategies(draw):
    (build, item), size = draw(st.sampled_from(KINDS)), draw(st.sampled_from([None, 1, 2]))
    return st.lists(item, min_size=size or 0, max_size=size or 3).map(lambda items: build(*items))


@st.composite
def examples(draw):
    def some(strategies):
        optional = {name: each for name, each in strategies.items() if draw(st.booleans())}
        required = {name: each for name, each in strategies.items() if name not in optional}
        return st.fixed_dictionaries(required, optional=optional)

    context, steps = (draw(st.dictionaries(NAMES, feature_strategies(), max_size=3)) for _ in "12")
    lists = {name: st.lists(step, max_size=3) for name, step in steps.items()}
    records = st.builds(example, some(context), some(lists))
    return draw(st.lists(records, min_size=1, max_size=4).filter(any))


@settings(max_examples=50)
@given(examples())
def test_tfrecord_comes_back_byte_for_byte(payloads):
    with tempfile.TemporaryDirectory() as scratch:
        source, data, back = (Path(scratch, name) for name in ("in", "data", "back.tfrecord"))
        mindrecord.convert(write_records(source, payloads), data)
        assert export(data, back) == {"data": len(payloads)}
        assert back.read_bytes() == framed(payloads)


def test_any_dataset_as_tfrecord(tmp_path):
    rows, done = make_rows(7), []
    first = write_shards(tmp_path / "x", rows, 3)
    export(first, tmp_path / "out.TFRecord.gz", progress=done.append)
    expected = [
        example(
            {
                "label": ints(row["label"]),
                "name": strings(row["name"]),
                "data": strings(row["data"]),
                "ids": ints(*row["ids"].tolist()),
            }
        )
        for row in rows
    ]
    assert gzip.decompress((tmp_path / "out.TFRecord.gz").read_bytes()) == framed(expected)
    assert sum(done) == 7
    export([first], tmp_path / "first.record")
    assert (tmp_path / "first.record").read_bytes() == framed(expected[:3])


def test_float64_is_never_rounded(tmp_path):
    schema = {"half": {"type": "float64"}, "tenth": {"type": "float64", "shape": [-1]}}
    rows = [{"half": 0.5, "tenth": np.array([1.0])}, {"half": 1.5, "tenth": np.array([0.1, 2])}]
    with pytest.warns(MindRecordWarning, match="'tenth'.*decode_raw"):
        export(write(tmp_path / "x", rows, schema), tmp_path / "x.tfrecord")
    assert (tmp_path / "x.tfrecord").read_bytes() == framed(
        example({"half": floats(row["half"]), "tenth": strings(row["tenth"].tobytes())})
        for row in rows
    )


def test_an_appended_row_that_breaks_a_packing(tmp_path):
    source = write_records(tmp_path / "in", [example({"b": strings(b"\xff", b"")})])
    mindrecord.convert(source, tmp_path / "data")
    with mindrecord.append(tmp_path / "data/data.mindrecord") as out:
        out.write({"b": b"abc", "b_lengths": np.array([1])})
    with pytest.raises(DataError, match="row 1: field 'b' is malformed"):
        export(tmp_path / "data", tmp_path / "x.tfrecord")


def test_the_suffix_or_the_flag_picks_the_format(folder, tmp_path, run):
    import pyarrow.parquet

    assert (
        run("export", folder, tmp_path / "a.jsonl", "--split", "train").stdout == "train: 2 rows\n"
    )
    lines = (tmp_path / "a.jsonl").read_text().splitlines()
    assert list(map(json.loads, lines)) == [{"n": 0}, {"n": 1}]
    run("export", folder / "test.mindrecord", tmp_path / "a.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "a.parquet").to_pydict() == {"n": [2]}
    run("export", folder, tmp_path / "plan.json", "--split", "test", "--format", "tfrecord")
    assert (tmp_path / "plan.json").read_bytes() == framed(numbered([2]))


def test_a_folder_gets_every_split(folder, tmp_path, run):
    result = run("export", folder, f"{tmp_path}/v1.0/", "--format", "tfrecord", "--json")
    assert json.loads(result.stdout) == {"splits": {"test": 1, "train": 2}}
    assert tree(tmp_path / "v1.0") == {
        "test.tfrecord": framed(numbered([2])),
        "train.tfrecord": framed(numbered([0, 1])),
    }


@pytest.mark.parametrize(
    ("dest", "options", "message"),
    [
        ("a.parquet", {}, "splits test, train.*`split`"),
        ("a.csv", {"split": "test"}, "`format`: parquet"),
        ("a", {"format": "csv"}, "no format 'csv'"),
        ("a.parquet", {"format": "jsonl"}, "named like parquet"),
        ("a.jsonl.gz", {"format": "jsonl"}, "gzip"),
        ("a.jsonl", {"split": "val"}, "no split 'val'"),
        ("a", {}, "needs one bytes field"),
        ("data", {"overwrite": True}, "holds the dataset itself"),
        ("data/test.mindrecord", {"format": "jsonl", "split": "test", "overwrite": True}, "itself"),
    ],
)
def test_refusals_write_nothing(folder, tmp_path, dest, options, message):
    before = tree(tmp_path)
    with pytest.raises(UsageError, match=message):
        export(folder, tmp_path / dest, **options)
    assert tree(tmp_path) == before
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_overwrite_and_failure(folder, tmp_path, monkeypatch):
    dest = tmp_path / "out"
    dest.mkdir()
    for name in "test.tfrecord", "notes.txt":
        (dest / name).write_text("old")
    before = snapshot(dest)
    with pytest.raises(DataError, match="overwrite=True"):
        export(folder, dest, format="tfrecord")

    def fail_on_train(shards, path, progress):
        path.write_text("half")
        if len(shards) == 2:
            raise OSError("No space left on device")

    with monkeypatch.context() as patched, pytest.raises(OSError, match="No space"):
        patched.setattr(export_tfrecord, "write_tfrecord", fail_on_train)
        export(folder, dest, format="tfrecord", overwrite=True)
    assert tree(dest) == before
    export(folder, dest, format="tfrecord", overwrite=True)
    assert (dest / "test.tfrecord").read_bytes() == framed(numbered([2]))
    assert (dest / "notes.txt").read_text() == "old"


def test_an_image_folder(tmp_path, monkeypatch):
    data, dest = tmp_path / "data", tmp_path / "out"
    images = {k: v for k, v in tree(FIXTURES / "shapes").items() if k.endswith((".png", ".jpg"))}
    mindrecord.convert(FIXTURES / "shapes", data)
    dest.mkdir()
    export(data, dest)
    assert images
    assert images.items() <= tree(dest).items()

    before = tree(dest)
    with pytest.raises(DataError, match="overwrite=True"):
        export(data, dest)
    with pytest.raises(ZeroDivisionError):
        export(data, dest, overwrite=True, progress=lambda _: 1 / 0)
    with monkeypatch.context() as patched, pytest.raises(UsageError, match="working directory"):
        patched.chdir(dest)
        export(data, ".", overwrite=True)
    assert tree(dest) == before
    export(data, dest, overwrite=True)
    assert tree(dest) == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "out"]
