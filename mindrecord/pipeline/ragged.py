"""Columns of 1-D arrays, with all their items back to back."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from mindrecord.errors import DataError
from mindrecord.format.batch import Array, Flat, Ints, is_masked_array, lengths, objects
from mindrecord.format.values import is_numeric
from mindrecord.pipeline.chunks import Chunk
from mindrecord.pipeline.columns import cells
from mindrecord.pipeline.deferred import Allocate, Deferred


@dataclass(frozen=True)
class Ragged(Deferred):
    """Rows as they were read. Making an array of each would take longer than packing them."""

    flat: Flat

    @property
    def shape(self) -> tuple[int, ...]:
        return self.flat.counts.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(object)

    def __getitem__(self, which: Ints | slice) -> "Ragged":
        items, counts = self.flat
        return Ragged(Flat(items[ranges(starts_of(counts)[which], counts[which])], counts[which]))

    def row_bytes(self) -> Ints:
        return self.flat.counts * self.flat.items.itemsize

    def compute(self, rows: Ints, empty: Allocate) -> Array:
        items, counts = self.flat
        return objects([items[a:b] for a, b in pairwise([0, *counts.cumsum().tolist()])])


def flatten(chunk: Chunk, name: str, dtype: np.dtype[Any] | None) -> Flat:
    """A column of 1-D arrays of numbers. ``dtype`` is that of the rows before it, if any."""
    column = chunk.columns[name]
    if isinstance(column, Ragged):
        parts, counts = [column.flat.items], column.flat.counts
    else:
        counts = _lengths_in(chunk, name)
        parts = column.tolist() if column.dtype == object else [column.reshape(-1)]
    dtype = parts[0].dtype if dtype is None else dtype
    for position, part in enumerate(parts):
        if part.dtype != dtype:
            _refuse(chunk, name, position, f"holds {part.dtype}, and the row before it {dtype}")
    return Flat(np.ascontiguousarray(np.concatenate(parts) if len(parts) > 1 else parts[0]), counts)


def row_lengths(chunk: Chunk) -> Ints:
    """Of rows whose columns all hold 1-D arrays of numbers, of one length in each row."""
    return common_lengths(chunk, {name: _lengths_in(chunk, name) for name in chunk.columns})


def common_lengths(chunk: Chunk, by_column: Mapping[str, Ints]) -> Ints:
    (first, common), *others = by_column.items()
    for name, counts in others:
        if len(wrong := np.flatnonzero(counts != common)):
            raise DataError(
                f"Cannot pack row {chunk.rows[wrong[0]]}: it has {common[wrong[0]]} items in "
                f"{first!r}, but {counts[wrong[0]]} in {name!r}."
            )
    return common


def _lengths_in(chunk: Chunk, name: str) -> Ints:
    column = chunk.columns[name]
    is_dense = type(column) is np.ndarray and column.dtype != object
    rows = cells(column[:1] if is_dense else column)
    for position, row in enumerate(rows):
        if not isinstance(row, np.ndarray) or not is_numeric(row.dtype):
            _refuse(chunk, name, position, "holds no numbers")
        if is_masked_array(row) and np.ma.is_masked(row):
            _refuse(chunk, name, position, "has no value")
        if row.ndim != 1:
            _refuse(chunk, name, position, f"has the shape {list(row.shape)}")
    return np.full(len(column), len(rows[0])) if is_dense else lengths(rows)


def starts_of(counts: Ints) -> Ints:
    """Where runs start that lie back to back."""
    starts: Ints = counts.cumsum() - counts
    return starts


def ranges(starts: Ints, counts: Ints) -> Ints:
    """``range(start, start + count)`` for each pair, back to back."""
    shifts: Ints = (starts - starts_of(counts)).repeat(counts)
    return shifts + np.arange(len(shifts))


def narrowed(numbers: Array) -> Array:
    """Numbers from 0 up, in as few bytes as they need."""
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)), copy=False)


def _refuse(chunk: Chunk, name: str, position: int, cause: str) -> NoReturn:
    raise DataError(
        f"Cannot pack the column {name!r}: row {chunk.rows[position]} {cause}. Each column must "
        "hold 1-D arrays of one type of number; choose the columns with columns_list or project."
    )
