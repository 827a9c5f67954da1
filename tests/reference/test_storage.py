"""The same files in both directions."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mindrecord
from mindrecord.storage.opening import open_shards
from tests.helpers import SCHEMA, make_rows, plain, write, write_shards
from tests.strategies import datasets

pytestmark = pytest.mark.compat


def their_write(path, schema, calls, shards, index=None):
    from mindspore.mindrecord import FileWriter

    writer = FileWriter(path, shards)
    writer.set_header_size(2**16)
    writer.set_page_size(2**15)
    writer.add_schema(schema)
    if index:
        writer.add_index(index)
    for rows in calls:
        writer.write_raw_data(rows)
    writer.commit()


def their_append(path, rows):
    from mindspore.mindrecord import FileWriter

    writer = FileWriter.open_for_append(path)
    writer.write_raw_data(rows)
    writer.commit()


def their_rows(path):
    from mindspore.mindrecord import FileReader

    reader = FileReader(path, num_consumer=1)
    rows = list(reader.get_next())
    reader.close()
    return rows


def their_epoch(path, shuffle):
    import mindspore.dataset as ds

    data = ds.MindDataset(path, shuffle=shuffle, num_parallel_workers=1)
    return list(data.create_dict_iterator(num_epochs=1, output_numpy=True))


def pages_of(path, field, package="mindspore.mindrecord"):
    import json
    from importlib import import_module

    pages = import_module(package).MindPage(path, 1)
    pages.category_field = field
    info = pages.read_category_info()
    categories = json.loads(info)["categories"]
    by_id = [pages.read_at_page_by_id(c["id"], (c["count"] - 1) // 2, 2) for c in categories]
    by_name = [pages.read_at_page_by_name(c["name"], 0, 3) for c in categories]
    return pages.candidate_fields, info, by_id, by_name


def as_tensors(schema, row):
    def tensor(kind, value):
        if kind == "bytes":
            return np.array([value])
        return np.array(value, None if kind == "string" else kind)

    return {name: tensor(schema[name]["type"], row[name]) for name in sorted(row)}


def unordered(rows):
    return sorted(repr(sorted(row.items())) for row in plain(rows))


def legal(schema):
    """MindSpore's default index fails on names that ours leaves out."""
    return all(name[0] != "1" for name in schema) and len({n.lower() for n in schema}) == len(
        schema
    )


@given(dataset=datasets(tame=True, min_rows=1), shards=st.integers(0, 3))
def test_they_read_ours(mindspore, tmp_path_factory, dataset, shards):
    schema, rows = dataset
    path = tmp_path_factory.mktemp("ours") / "d"
    path = write_shards(path, rows, shards, schema) if shards else write(path, rows, schema)
    assert plain(mindspore(their_rows, path)) == plain(rows)
    tensors = [as_tensors(schema, row) for row in rows]
    assert plain(mindspore(their_epoch, path, False)) == plain(tensors)
    assert unordered(mindspore(their_epoch, path, True)) == unordered(tensors)


@settings(max_examples=40)
@given(
    dataset=datasets(tame=True, min_rows=1).filter(lambda d: legal(d[0])), shards=st.integers(1, 3)
)
def test_we_read_theirs_and_both_append(mindspore, tmp_path_factory, dataset, shards):
    schema, rows = dataset
    stem = tmp_path_factory.mktemp("theirs") / "d"
    path = f"{stem}0" if shards > 1 else stem
    mindspore(their_write, stem, schema, [rows], shards)
    assert plain(mindrecord.open(path)) == plain(rows)

    writer = mindrecord.FileWriter.open_for_append(path)
    writer.write_raw_data(rows)
    writer.commit()
    assert plain(mindspore(their_rows, path)) == plain(mindrecord.open(path))

    mindspore(their_append, path, rows)
    with pytest.warns(mindrecord.MindRecordWarning, match="checksums are stale"):
        ours = list(mindrecord.open(path))
    assert unordered(ours) == unordered(rows * 3)
    assert plain(mindspore(their_rows, path)) == plain(ours)


@pytest.mark.parametrize("size", [20, 3000])
def test_their_append_retires_our_extras_and_keeps_the_classes(mindspore, tmp_path, size):
    path = write(tmp_path / "d", make_rows(2500, size=size), classes=["猫", "dog"])
    mindspore(their_append, path, make_rows(2500, start=2500, size=size))
    with pytest.warns(mindrecord.MindRecordWarning, match="checksums are stale"):
        data = mindrecord.open(path)
        assert open_shards(path).shards[0].header.extras is None
    assert data.classes == ["猫", "dog"]
    assert plain(data) == plain(make_rows(5000, size=size))


def test_rolled_and_appended_shards_are_one_dataset_to_them(mindspore, tmp_path):
    path = write(tmp_path / "d", make_rows(10, size=1000))
    with mindrecord.append(path, shard_size=12_000) as out:
        for row in make_rows(30, start=10, size=1000):
            out.write(row)
    assert len(open_shards(path).shards) == 4
    assert plain(mindspore(their_rows, path)) == plain(make_rows(40, size=1000))


@pytest.mark.parametrize("field", ["label", "name", "score"])
def test_mindpage_agrees(mindspore, tmp_path, field):
    schema = {**SCHEMA, "score": {"type": "float64"}}
    rows = [
        {**row, "label": n % 12, "name": f"é{n % 3}", "score": n % 4 + 0.25}
        for n, row in enumerate(make_rows(90, size=2000))
    ]
    path = write_shards(tmp_path / "d", rows, 3, schema)
    theirs = mindspore(pages_of, path, field)
    assert plain(pages_of(path, field, "mindrecord")) == plain(theirs)
    assert sum(category["count"] for category in json.loads(theirs[1])["categories"]) == 90


def test_our_index_has_their_columns_and_values(mindspore, tmp_path):
    mindspore(their_write, tmp_path / "theirs", SCHEMA, [make_rows(9)], 1)
    write_shards(tmp_path / "ours", make_rows(9), 1)

    def table(name):
        with closing(sqlite3.connect(tmp_path / f"{name}.db")) as db:
            cursor = db.execute("SELECT * FROM INDEXES ORDER BY ROW_ID")
            names = [column[0] for column in cursor.description]
            return [
                [pair for pair in zip(names, row, strict=True) if "PAGE_ID" not in pair[0]]
                for row in cursor
            ]

    assert table("ours") == table("theirs")


def test_they_read_nan_and_an_empty_dataset(mindspore, tmp_path):
    schema = {"x": {"type": "float64"}, "data": {"type": "bytes"}}
    path = write(tmp_path / "nan", [{"x": x, "data": b"1"} for x in (np.nan, np.inf)], schema)
    assert plain([float(r["x"]) for r in mindspore(their_epoch, path, False)]) == plain(
        [np.nan, np.inf]
    )
    empty = write(tmp_path / "empty", [])
    assert mindspore(their_rows, empty) == []
    mindspore(their_append, empty, make_rows(2))
    assert plain(mindspore(their_rows, empty)) == plain(make_rows(2))
