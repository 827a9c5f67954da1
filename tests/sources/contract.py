"""What every source must do. A format's tests call ``check_source`` on a sample."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest

from mindrecord.format.batch import row_count, to_rows
from mindrecord.format.missing import without_missing
from mindrecord.storage.source import RandomAccessSource
from tests.helpers import plain


def rows_of(source, partitions=None):
    partitions = source.partitions() if partitions is None else partitions
    batches = [batch for partition in partitions for batch in source.scan(partition)]
    return [row for batch in batches for row in to_rows(batch, row_count(batch))]


def check_source(source):
    """Check the contract, and return the rows for the caller to check their values."""
    rows = rows_of(source)
    assert len(rows) == source.count()
    for partition in source.partitions():
        for batch in source.scan(partition):
            _check_form(source, batch)

    backwards = [rows_of(source, [partition]) for partition in reversed(source.partitions())]
    assert plain([row for part in reversed(backwards) for row in part]) == plain(rows)

    copy = pickle.loads(pickle.dumps(source))
    assert plain(rows_of(copy)) == plain(rows)
    assert copy.fingerprint() == source.fingerprint()
    with ThreadPoolExecutor(3) as pool:
        assert plain(pool.map(rows_of, [source] * 3)) == [plain(rows)] * 3
    child = get_context("fork").Process(target=_exit_unless_equal, args=(source, plain(rows)))
    child.start()
    child.join(60)
    status = child.exitcode
    child.kill()  # If it hangs, pytest would otherwise wait for it for ever, at exit.
    assert status == 0

    if isinstance(source, RandomAccessSource) and rows:
        _check_take(source, rows)
    return rows


def _exit_unless_equal(source, expected):
    raise SystemExit(plain(rows_of(source)) != expected)


def _check_form(source, batch):
    assert list(batch) == list(source.schema)
    for name, column in batch.items():
        field = source.schema.fields[name]
        assert len(column) == row_count(batch)
        assert np.ma.isMaskedArray(column) == (field.nullable and field.is_number)
        column, _ = without_missing(column, field)
        if pixels := source.metadata.pixels.get(name):
            assert (column.dtype, column.shape[1:]) == ("uint8", tuple(pixels))
        elif field.type == "json":
            assert (column.dtype, column.ndim) == (object, 1)
        elif field.type in ("string", "bytes"):
            assert column.dtype == object
            assert {type(cell) for cell in column} <= {str if field.type == "string" else bytes}
        elif -1 in (field.shape or ()):
            assert (column.dtype, column.ndim) == (object, 1)
            assert all((cell.dtype, cell.ndim) == (field.type, len(field.shape)) for cell in column)
        else:
            assert (column.dtype, column.shape[1:]) == (field.type, field.shape or ())


def _check_take(source, rows):
    picks = [len(rows) - 1, 0, len(rows) // 2, 0]
    batch = source.take(picks)
    _check_form(source, batch)
    assert plain(to_rows(batch, len(picks))) == plain([rows[pick] for pick in picks])
    for name in source.schema:
        assert plain(source.take(picks, [name])) == plain({name: batch[name]})
    assert row_count(source.take([])) == 0
    with pytest.raises(IndexError):
        source.take([len(rows)])
