"""``create`` and ``append``."""

import numpy as np
import pytest
from hypothesis import given, settings

import mindrecord
from mindrecord import DataError, RowError, UsageError
from mindrecord.storage.opening import open_shards
from tests.helpers import SCHEMA, make_rows, plain, snapshot, write
from tests.strategies import datasets


def columns(rows):
    return {name: [row[name] for row in rows] for name in SCHEMA}


def shard_rows(path):
    return {shard.path.name: len(shard) for shard in open_shards(path).shards}


def visible(folder):
    return sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))


@settings(max_examples=30)
@given(dataset=datasets())
def test_generated_rows_come_back_exactly(each_kernel, tmp_path_factory, dataset):
    schema, rows = dataset
    data = mindrecord.open(write(tmp_path_factory.mktemp("rows") / "d", rows, schema))
    assert (list(data.schema.items()), plain(data)) == (list(schema.items()), plain(rows))


def test_rows_and_batches_keep_their_order(tmp_path):
    rows = make_rows(10)
    with mindrecord.create(tmp_path / "new" / "d", SCHEMA) as out:
        out.write(rows[0])
        out.write_batch(columns(rows[1:6]))
        out.write_batch(columns([]))
        out.write(rows[6])
        out.write_batch(columns(rows[7:]))
    assert plain(mindrecord.open(tmp_path / "new" / "d")) == plain(rows)


def test_the_same_rows_give_the_same_bytes_however_they_arrive(tmp_path):
    rows = make_rows(60, size=500)
    write(tmp_path / "one" / "d", rows, shard_size=10_000)
    write(tmp_path / "again" / "d", rows, shard_size=10_000)
    with mindrecord.create(tmp_path / "batched" / "d", SCHEMA, shard_size=10_000) as out:
        out.write_batch(mindrecord.open(tmp_path / "one" / "d").take(range(25)))
        out.write_batch(columns(rows[25:]))
    assert len(snapshot(tmp_path / "one")) == 8
    assert snapshot(tmp_path / "one") == snapshot(tmp_path / "again")
    assert snapshot(tmp_path / "one") == snapshot(tmp_path / "batched")


def test_both_kernels_write_the_same_bytes(each_kernel, tmp_path, monkeypatch):
    write(tmp_path / "one" / "d", make_rows(40))
    monkeypatch.undo()
    write(tmp_path / "two" / "d", make_rows(40))
    assert snapshot(tmp_path / "one") == snapshot(tmp_path / "two")


def test_shards_roll_by_size(tmp_path):
    rows = make_rows(21, size=1000)
    write(tmp_path / "d", rows, shard_size=2500)
    assert shard_rows(tmp_path / "d") == {f"d{n:02}": 2 if n < 10 else 1 for n in range(11)}
    assert plain(mindrecord.open(tmp_path / "d07")) == plain(rows)


@pytest.mark.parametrize(("count", "size"), [(0, 0), (4, 20), (300, 10_000), (3, 300_000)])
def test_a_small_dataset_is_a_small_file(tmp_path, count, size):
    path = write(tmp_path / "d", make_rows(count, size=size))
    assert path.stat().st_size < 200_000 + 3 * count * size
    assert plain(mindrecord.open(path)) == plain(make_rows(count, size=size))


def test_a_row_larger_than_the_usual_page(tmp_path):
    rows = make_rows(3)
    rows[1]["data"] = b"\1" * (2**25 + 1)
    assert plain(mindrecord.open(write(tmp_path / "d", rows))) == plain(rows)
    (tmp_path / "d").unlink()


def test_options_are_stored(tmp_path):
    path = write(tmp_path / "d", [], index=["name"], classes=["猫", "dog"], description='{"a": 1}')
    data = mindrecord.open(path)
    assert (data.classes, data.description) == (["猫", "dog"], '{"a": 1}')
    assert mindrecord.MindPage(path).candidate_fields == ["name"]


def test_nothing_appears_or_changes_until_the_commit(tmp_path):
    old = snapshot(write(tmp_path / "d", make_rows(9, size=900), shard_size=2000).parent)
    out = mindrecord.create(tmp_path / "d", SCHEMA, overwrite=True)
    out.write_batch(columns(make_rows(2, start=50)))
    assert {name: (tmp_path / name).read_bytes() for name in visible(tmp_path)} == old
    out.commit()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["d", "d.db"]
    assert plain(mindrecord.open(tmp_path / "d")) == plain(make_rows(2, start=50))


def test_an_exception_or_an_abort_leaves_nothing(tmp_path):
    with pytest.raises(KeyError), mindrecord.create(tmp_path / "d", SCHEMA) as out:
        out.write_batch(columns(make_rows(2)))
        raise KeyError
    with mindrecord.create(tmp_path / "d", SCHEMA) as out:
        out.write_batch(columns(make_rows(2)))
        out.abort()
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(DataError, match="closed"):
        out.write(make_rows(1)[0])


def test_overwriting_is_by_request_and_spares_the_neighbours(tmp_path):
    write(tmp_path / "d", make_rows(1))
    write(tmp_path / "d1", make_rows(2))
    with pytest.raises(DataError, match="overwrite=True"):
        mindrecord.create(tmp_path / "d", SCHEMA)
    write(tmp_path / "d", make_rows(3), overwrite=True)
    assert [len(mindrecord.open(tmp_path / name)) for name in ("d", "d1")] == [3, 2]


@pytest.mark.parametrize(
    ("name", "options", "error"),
    [
        ("", {}, UsageError),
        ("a:b", {}, mindrecord.ParamValueError),
        ("d", {"shard_size": 0}, UsageError),
        ("d", {"index": ["data"]}, mindrecord.MRMDefineIndexError),
        ("d", {"index": "label"}, TypeError),
        ("d", {"classes": {"lable": ["a"]}}, UsageError),
    ],
)
def test_refused_arguments_leave_nothing(tmp_path, name, options, error):
    with pytest.raises(error):
        mindrecord.create(tmp_path / name, SCHEMA, **options)
    assert list(tmp_path.iterdir()) == []


def test_a_bad_row_is_named_and_the_writer_goes_on(tmp_path):
    rows = make_rows(5)
    with mindrecord.create(tmp_path / "d", SCHEMA) as out:
        out.write_batch(columns(rows[:2]))
        with pytest.raises(RowError, match="row 2: field 'label' expects int32, got str '2'"):
            out.write({**rows[2], "label": "2"})
        with pytest.raises(RowError, match="row 4: field 'name' expects string, got None"):
            out.write_batch(columns([*rows[2:4], {**rows[4], "name": None}]))
        with pytest.raises(RowError, match=r"row 3: field 'name' holds a lone surrogate"):
            out.write_batch(columns([rows[2], {**rows[3], "name": "\ud800"}]))
        with pytest.raises(RowError, match="'ids' is missing; 'id' is not in the schema"):
            out.write({"label": 1, "name": "", "data": b"", "id": [1]})
        with pytest.raises(RowError, match="differ in length"):
            out.write_batch({**columns(rows[2:]), "label": [1]})
        with pytest.raises(TypeError, match="'name' must be a list"):
            out.write_batch({**columns(rows[2:]), "name": "abc"})
        out.write_batch(columns(rows[2:]))
    assert plain(mindrecord.open(tmp_path / "d")) == plain(rows)


def test_a_buffer_may_be_reused_after_a_write(tmp_path):
    row = {"label": 0, "name": "", "data": bytearray(b"ab"), "ids": np.array([1, 2])}
    with mindrecord.create(tmp_path / "d", SCHEMA) as out:
        out.write(row)
        row["data"][:], row["ids"][:] = b"xy", 0
    stored = mindrecord.open(tmp_path / "d")[0]
    assert (stored["data"], stored["ids"].tolist()) == (b"ab", [1, 2])


def test_append_continues_the_last_shard_and_keeps_the_names(tmp_path):
    rows = make_rows(8, size=1000)
    write(tmp_path / "train.mindrecord", rows[:3], classes=list("abcdefgh"), shard_size=2500)
    write(tmp_path / "val.mindrecord", rows[:1])
    with mindrecord.append(tmp_path, "train", shard_size=2500) as out:
        assert out.schema == SCHEMA
        out.write_batch(columns(rows[3:]))
        assert len(mindrecord.open(tmp_path, "train")) == 3
    data = mindrecord.open(tmp_path, "train")
    assert (plain(data), data.classes) == (plain(rows), list("abcdefgh"))
    assert shard_rows(tmp_path / "train.mindrecord") == {
        f"train.mindrecord{n}": 2 for n in range(4)
    }


def test_an_append_that_fails_changes_nothing(tmp_path):
    before = snapshot(write(tmp_path / "d", make_rows(3)).parent)
    with pytest.raises(RowError), mindrecord.append(tmp_path / "d") as out:
        out.write_batch(columns(make_rows(2)))
        out.write({})
    assert snapshot(tmp_path) == before


def test_append_needs_a_dataset(tmp_path):
    with pytest.raises(DataError, match="nothing"):
        mindrecord.append(tmp_path / "nothing")
    assert list(tmp_path.iterdir()) == []
