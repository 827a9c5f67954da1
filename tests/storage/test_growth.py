"""Work follows the job, and not the size of what is already stored."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

import mindrecord
from mindrecord import DataError
from mindrecord.storage.commit import division
from mindrecord.storage.opening import open_shards
from tests.helpers import make_rows, plain, write

BYTES = {"data": {"type": "bytes"}}
TEXTS = {"text": {"type": "string"}, "topic": {"type": "string"}}


def bytes_written():
    return int(re.search(r"wchar: (\d+)", Path("/proc/self/io").read_text())[1])


def append(path, *rows):
    with mindrecord.append(path) as out:
        for row in rows:
            out.write(row)


def test_an_append_does_not_copy_a_large_shard(tmp_path):
    rows = [{"data": bytes([n]) * 2**18} for n in range(40)]
    path = write(tmp_path / "d", rows, BYTES)
    inode, before = path.stat().st_ino, bytes_written()
    for _ in range(3):
        append(path, {"data": b"new"})
    assert bytes_written() - before < 2**20
    assert path.stat().st_ino == inode
    assert list(map(len, open_shards(path).shards)) == [40, 3]
    assert list(mindrecord.open(path)) == rows + [{"data": b"new"}] * 3


def test_a_list_that_misses_the_appended_shard_gets_a_warning(tmp_path):
    path = write(tmp_path / "d", [{"data": bytes(2**17)}] * 40, BYTES)
    append(path, {"data": b"new"})
    with pytest.warns(mindrecord.MindRecordWarning, match="leaves out d1, which has rows"):
        assert len(mindrecord.open([path])) == 40
    assert mindrecord.open([path, tmp_path / "d1"])[40] == {"data": b"new"}


def test_an_append_of_a_row_larger_than_the_pages(tmp_path):
    rows = [{"data": bytes([n]) * 2**15} for n in range(200)]
    path = write(tmp_path / "d", rows, BYTES)
    large = {"data": bytes(open_shards(path).blueprint.page_size + 1)}
    append(path, large)
    assert list(mindrecord.open(path)) == [*rows, large]


def long_texts():
    return [{"text": f"{n % 50} " * 3000, "topic": f"topic {n % 2}"} for n in range(200)]


def test_long_text_is_not_indexed_and_can_still_be_searched(tmp_path):
    rows = long_texts()
    path = write(tmp_path / "d", rows, TEXTS)
    assert open_shards(path).blueprint.index_fields == ("topic",)
    assert os.path.getsize(f"{path}.db") < sum(len(row["text"]) for row in rows) / 4
    assert list(mindrecord.open(path).where(text=rows[7]["text"])) == rows[7::50]
    pages = mindrecord.MindPage(str(path))
    pages.category_field = "text"
    assert pages.read_at_page_by_name(rows[7]["text"], 0, 10) == rows[7::50]


def test_long_text_is_indexed_on_request(tmp_path):
    path = write(tmp_path / "d", long_texts(), TEXTS, index=["text"])
    assert open_shards(path).blueprint.index_fields == ("text",)


def test_where_compares_each_class_name_once(tmp_path):
    comparisons = []

    class Name(str):
        __hash__ = str.__hash__

        def __eq__(self, other):
            comparisons.append(other)
            return str.__eq__(self, other)

    names = [f"class {n}" for n in range(300)]
    rows = [{"label": n} for n in range(300)]
    path = write(tmp_path / "d", rows, {"label": {"type": "int32"}}, classes=names)
    assert list(mindrecord.open(path).where(label=list(map(Name, names[::2])))) == rows[::2]
    assert len(comparisons) <= 300


def test_too_many_rows_are_refused_before_any_is_written(tmp_path, monkeypatch, run):
    sources = [write(tmp_path / name, make_rows(6)) for name in "ab"]
    monkeypatch.setattr(division, "MAX_ROWS", 10)
    monkeypatch.setattr(os, "pwrite", lambda *_: pytest.fail("The work began."))
    refusal = run("merge", *sources, tmp_path / "c", status=1).stderr
    assert "12 rows or more, and the limit of a dataset is 10" in refusal


def test_a_writer_refuses_the_rows_past_the_limit_at_once(tmp_path, monkeypatch):
    path = write(tmp_path / "d", [{"n": 1}] * 6, {"n": {"type": "int32"}})
    monkeypatch.setattr(division, "MAX_ROWS", 10)
    with pytest.raises(DataError, match="11 rows or more"), mindrecord.append(path) as out:
        out.write_batch({"n": np.arange(5)})
        pytest.fail("It waited for the commit.")
    assert plain(mindrecord.open(path)) == [{"n": 1}] * 6


def test_an_append_to_unlinked_files_whose_pages_differ(tmp_path):
    parts = [[{"data": b"a"}], [{"data": bytes([n]) * 2**18} for n in range(8)], [{"data": b"c"}]]
    for number, rows in enumerate(parts):
        write(tmp_path / f"d.mindrecord{number}", rows, BYTES)
    append(tmp_path, {"data": b"new"})
    assert list(mindrecord.open(tmp_path)) == [*parts[0], *parts[1], *parts[2], {"data": b"new"}]


@pytest.mark.parametrize(
    ("name", "neighbour", "comes_first"), [("d", "d1", True), ("day1", "day11", False)]
)
def test_an_append_leaves_a_neighbour_its_name(tmp_path, name, neighbour, comes_first):
    rows = [{"data": bytes([n]) * 2**18} for n in range(20)]
    path = write(tmp_path / name, rows, BYTES)
    if comes_first:
        write(tmp_path / neighbour, rows[:1], BYTES)
    append(path, {"data": b"new"})
    if not comes_first:
        write(tmp_path / neighbour, rows[:1], BYTES)
    assert list(mindrecord.open(path)) == [*rows, {"data": b"new"}]
    assert list(mindrecord.open(tmp_path / neighbour)) == rows[:1]
