"""Objects with ``__arrow_c_stream__``, and dicts of them."""

import subprocess
import sys
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mindrecord
from mindrecord import DataError, MindRecordException, MindRecordWarning, UsageError
from mindrecord.sources.opening import open_raw
from tests.helpers import plain
from tests.sources.contract import check_source
from tests.sources.tables.support import columns, table_of, types

TABLE = pa.table(
    {
        "n": [1, None, 3],
        "Price (EUR)": [0.5, 1.5, 2.5],
        "kind": pa.array(["b", "a", "b"]).dictionary_encode(),
        "ids": pa.array([[1], [2, 3], [4]], pa.large_list(pa.uint8())),
        "meta": [{"at": datetime(2020, 1, 2), "tags": ["x"]}, None, {"at": None, "tags": []}],
    }
)


class Frame:
    """It has nothing but the protocol, and gives its rows once."""

    def __init__(self, table, rows=2):
        self.reader = table.to_reader(rows)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.reader.__arrow_c_stream__(requested_schema)


def numbers(start, stop):
    return pa.table({"n": range(start, stop)})


def stored(folder, split=None):
    return columns(mindrecord.open(folder, split))


@pytest.fixture
def small_partitions(monkeypatch):
    monkeypatch.setattr("mindrecord.sources.objects.streams.PARTITION_BYTES", 1000)


@pytest.mark.parametrize("wrap", [Frame, pa.Table.to_reader, pa.table, lambda t: t.to_batches()[0]])
def test_an_object_is_stored_as_its_parquet_file_is(tmp_path, wrap):
    pq.write_table(TABLE, tmp_path / "t.parquet", use_compliant_nested_type=False)
    mindrecord.convert(tmp_path / "t.parquet", tmp_path / "file")
    assert mindrecord.convert(wrap(TABLE), tmp_path / "out") == {"data": 3}
    ours, files = (mindrecord.open(tmp_path / name) for name in ("out", "file"))
    assert (ours.schema, plain(list(ours))) == (files.schema, plain(list(files)))
    assert table_of(tmp_path / "out") == TABLE
    assert sorted(path.name for path in tmp_path.iterdir()) == ["file", "out", "t.parquet"]


def test_one_large_batch_is_cut_into_partitions(small_partitions):
    with open_raw(numbers(0, 1000), None, {}) as raw:
        assert len(raw.splits["data"].partitions()) == 8
        assert [row["n"] for row in check_source(raw.splits["data"])] == list(range(1000))


def test_a_stream_is_never_in_memory_as_a_whole(tmp_path):
    held, batch_bytes = [], 2**20

    def batches():
        for _ in range(32):
            held.append(pa.total_allocated_bytes())
            yield pa.record_batch({"b": pa.array([bytes(batch_bytes)])})

    reader = pa.RecordBatchReader.from_batches(pa.schema({"b": pa.binary()}), batches())
    assert mindrecord.convert(reader, tmp_path, dry_run=True) == {"data": 32}
    assert max(held) - held[0] < 20 * batch_bytes


def test_views_and_changing_dictionaries(tmp_path):
    def batch(*words):
        views = pa.array(words, pa.string_view())
        return pa.record_batch(
            {
                "word": views,
                "kind": pa.DictionaryArray.from_arrays(pa.array([1, 0], pa.uint32()), views),
                "list": pa.LargeListArray.from_arrays([0, 2, 2], views),
                "struct": pa.StructArray.from_arrays([views], ["word"]),
                "raw": pa.array([word.encode() for word in words], pa.binary_view()),
            }
        )

    table = pa.Table.from_batches([batch("a", "longer than twelve"), batch("c", "d")])
    mindrecord.convert(Frame(table), tmp_path)
    assert table_of(tmp_path).to_pylist() == table.to_pylist()


def test_a_dict_is_a_set_of_splits_with_one_schema(tmp_path):
    splits = {
        "Train": numbers(0, 2),
        "val": Frame(pa.table({"n": [None, 7]})),
        "trainval": numbers(0, 4),
    }
    assert mindrecord.convert(splits, tmp_path) == {"train": 2, "val": 2, "trainval": 4}
    assert stored(tmp_path, "train") == {"n": [0, 1], "n_missing": [0, 0]}
    assert stored(tmp_path, "val") == {"n": [0, 7], "n_missing": [1, 0]}


def test_a_split_that_is_not_asked_for_stays_unread(tmp_path):
    splits = {"train": numbers(0, 2).to_reader(), "test": numbers(2, 5).to_reader()}
    assert mindrecord.convert(splits, tmp_path, split="TEST") == {"test": 3}
    assert splits["train"].read_all() == numbers(0, 2)


def test_columns_leave_out_what_cannot_be_stored(tmp_path):
    table = TABLE.append_column("span", pa.array([(1, 2, 3)] * 3, pa.month_day_nano_interval()))
    with pytest.raises(DataError, match=r"^<pyarrow.Table>: The column 'span' .* `columns`"):
        mindrecord.convert(table, tmp_path)
    mindrecord.convert(table, tmp_path, columns=["kind", "Price (EUR)"])
    assert list(stored(tmp_path).items()) == [("kind", [*"bab"]), ("Price_EUR", [0.5, 1.5, 2.5])]


def test_shuffle_shards_and_overwrite(tmp_path, small_partitions):
    mindrecord.convert(Frame(numbers(0, 2)), tmp_path)
    with pytest.raises(MindRecordException, match="overwrite=True"):
        mindrecord.convert(Frame(numbers(0, 500)), tmp_path)
    mindrecord.convert(Frame(numbers(0, 500), 50), tmp_path, overwrite=True, shuffle=1, shards=3)
    assert sorted(found := stored(tmp_path)["n"]) == list(range(500)) != found
    assert len(list(tmp_path.glob("*.db"))) == 3


def test_a_row_that_misfits_the_schema_is_named_or_skipped(tmp_path):
    table, schema = pa.table({"n": [1, 2, 2**40, 4]}), {"n": {"type": "int32"}}
    with pytest.raises(DataError, match=r"^<pyarrow.Table>, row 2: 'n' holds 1099511627776"):
        mindrecord.convert(table, tmp_path, schema=schema)
    with pytest.warns(MindRecordWarning, match="Bad items left out: 1"):
        mindrecord.convert(table, tmp_path, schema=schema, on_error="skip")
    assert (types(mindrecord.open(tmp_path)), stored(tmp_path)) == (
        {"n": "int32"},
        {"n": [1, 2, 4]},
    )
    assert (tmp_path / "data.skipped.txt").read_text().startswith("<pyarrow.Table>, row 2")


def test_invalid_text_is_named_by_its_rows(tmp_path):
    text = pa.array([b"a", b"b", b"c", b"\xff"]).view(pa.string())
    with pytest.raises(DataError, match=r"^<\w+.Frame for val>, rows 2 to 3: .*UTF8"):
        mindrecord.convert({"val": Frame(pa.table({"text": text}))}, tmp_path)


def test_a_stream_that_breaks_is_never_taken_for_a_short_one(tmp_path):
    def batches():
        yield from numbers(0, 5).to_batches()
        raise OSError("the connection was lost")

    reader = pa.RecordBatchReader.from_batches(numbers(0, 1).schema, batches())
    with pytest.raises(DataError, match=r"RecordBatchReader>, from row 5: the connection was lost"):
        mindrecord.convert(reader, tmp_path / "out", on_error="skip")
    assert not list(tmp_path.iterdir())


def test_a_spent_stream_replaces_nothing_and_an_empty_table_is_a_dataset(tmp_path):
    mindrecord.convert(reader := numbers(0, 3).to_reader(), tmp_path)
    with pytest.raises(DataError, match=r"gave no rows\. If it has been read before"):
        mindrecord.convert(reader, tmp_path, overwrite=True)
    assert stored(tmp_path) == {"n": [0, 1, 2]}
    with pytest.warns(MindRecordWarning, match="has no rows"):
        assert mindrecord.convert(numbers(0, 3)[:0], tmp_path, overwrite=True) == {"data": 0}


def test_resuming_needs_the_same_rows(tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("mindrecord.converters.writing.publish", interrupt)
        mindrecord.convert(Frame(numbers(0, 5)), tmp_path)
    with pytest.raises(DataError, match="the source has changed"):
        mindrecord.convert(Frame(numbers(1, 6)), tmp_path, resume=True)
    done = mindrecord.convert(Frame(numbers(0, 5)), tmp_path, resume=True)
    assert (done.outcomes["data"].resumed, stored(tmp_path)) == (5, {"n": [0, 1, 2, 3, 4]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "train"}, "has no split 'train'. Choose one of: data"),
        ({"columns": ["m"]}, "No column 'm'. There are: n"),
        ({"format": "csv"}, 'format="csv" is for files'),
        ({"delimiter": ";"}, "`delimiter` means nothing for <pyarrow.RecordBatchReader>"),
        ({"exclude": ["*.csv"]}, "`exclude` means nothing"),
    ],
)
def test_a_wrong_option_leaves_the_stream_unread(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        mindrecord.convert(reader := numbers(0, 3).to_reader(), tmp_path, **options)
    assert len(reader.read_all()) == 3


def test_ray_is_refused():
    with (
        pytest.raises(UsageError, match="ray=True needs files"),
        open_raw(TABLE, None, {}, mapper=lambda *arguments: map(*arguments)),
    ):
        pass


@pytest.mark.parametrize(
    "names", [["../up"], ["/top"], [""], [".hidden"], ["a.mindrecord"], ["x" * 300], [0], [*"aA"]]
)
def test_a_name_that_is_no_plain_file_name_is_refused(tmp_path, names):
    with pytest.raises(MindRecordException, match=r"cannot name a|Two splits"):
        mindrecord.convert(dict.fromkeys(names, TABLE), tmp_path / "deep" / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("source", "kind", "message"),
    [
        (np.arange(3), TypeError, "<numpy.ndarray> cannot be converted. The source is a path"),
        (None, TypeError, "<NoneType> cannot be converted"),
        ({"x": [1, 2]}, TypeError, r"The split 'x' is <list>.* pyarrow.table\(source\)"),
        ({}, UsageError, "<dict> has no splits"),
        (TABLE["n"], DataError, "<pyarrow.ChunkedArray> cannot be read as a table"),
    ],
)
def test_other_objects_are_refused(tmp_path, source, kind, message):
    with pytest.raises(kind, match=message):
        mindrecord.convert(source, tmp_path)


def test_hugging_face_is_not_imported(tmp_path):
    (tmp_path / "datasets.py").write_text("raise SystemExit('imported')")
    code = "import mindrecord, pyarrow; print(mindrecord.convert(pyarrow.table({'n': [1]}), 'out'))"
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed == "{'data': 1}\n"


def test_types_are_kept_on_request(tmp_path):
    table = pa.table({"n": pa.array([1, None], pa.uint8()), "ok": [True, False]})
    mindrecord.convert(Frame(table), tmp_path, keep_types=True)
    data = mindrecord.open(tmp_path)
    assert data.schema == {"n": {"type": "uint8", "nullable": True}, "ok": {"type": "bool"}}
    assert list(data) == table.to_pylist()
