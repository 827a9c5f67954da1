"""A reader never believes the index of a later version of its dataset."""

import os
import sqlite3

import pytest

import mindrecord
from mindrecord.storage.upkeep.verify import verify
from tests.helpers import write
from tests.storage.durability.operations import strip_extras

SCHEMA = {"label": {"type": "int32"}, "data": {"type": "bytes"}}
# The same blobs in all, but two have changed places. They are large, so their sizes come from the
# index and not from a walk through the file.
OLD = [{"label": int(n in (1, 2)), "data": bytes([n]) * (400 + n)} for n in range(32)]
NEW = [{**row, "label": 0} for row in [OLD[0], OLD[2], OLD[1], *OLD[3:]]]


def as_by_mindspore(path, rows):
    strip_extras(write(path, rows, SCHEMA, overwrite=True))
    return path


@pytest.mark.parametrize("only_the_index", [False, True])
def test_where_after_an_overwrite(tmp_path, only_the_index):
    old = mindrecord.open(as_by_mindspore(tmp_path / "d", OLD))
    assert list(old) == OLD
    if only_the_index:  # As halfway through a copy of the new version.
        os.replace(f"{as_by_mindspore(tmp_path / 'new' / 'd', NEW)}.db", tmp_path / "d.db")
    else:
        write(tmp_path / "d", NEW, SCHEMA, overwrite=True)
    assert list(old.where(label=1)) == OLD[1:3]


def test_an_overwrite_between_checking_the_index_and_asking_it(tmp_path, monkeypatch):
    def overtaken(*arguments, **options):
        monkeypatch.undo()
        write(tmp_path / "d", NEW, SCHEMA, overwrite=True)
        return sqlite3.connect(*arguments, **options)

    old = mindrecord.open(write(tmp_path / "d", OLD, SCHEMA))
    monkeypatch.setattr(sqlite3, "connect", overtaken)
    assert list(old.where(label=1)) == OLD[1:3]


def test_the_first_read_after_an_overwrite(tmp_path):
    path = as_by_mindspore(tmp_path / "d", OLD)
    old, pages = mindrecord.open(path), mindrecord.MindPage(str(path))
    as_by_mindspore(path, NEW)
    assert list(old) == OLD
    pages.category_field = "label"
    assert pages.read_at_page_by_name("1", 0, 9) == OLD[1:3]


def test_verify_does_not_blame_an_index_that_was_replaced_meanwhile(tmp_path):
    path = write(tmp_path / "d", OLD, SCHEMA)
    with pytest.raises(mindrecord.DataError, match="changed while it was checked"):
        verify(path, progress=lambda _: write(path, NEW, SCHEMA, overwrite=True))
