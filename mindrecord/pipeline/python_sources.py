"""Sources of Python objects."""

import hashlib
from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from mindrecord._arguments import numpy_type
from mindrecord.errors import UsageError
from mindrecord.format.batch import Array, Batch, Budget, Ints, is_masked_array, masked, objects
from mindrecord.format.values import is_numeric
from mindrecord.pipeline.calls import failure
from mindrecord.pipeline.collecting import Collector
from mindrecord.pipeline.columns import approximate_bytes, dense, detached, to_cell
from mindrecord.pipeline.storing import LoadedSource


class RowShape:
    """The columns that each row from a user's code must have."""

    def __init__(self, names: tuple[str, ...], types: Sequence[Any] | None) -> None:
        self.names = names
        self._types = None if types is None else list(map(numpy_type, types))
        if self._types is not None and len(self._types) != len(names):
            raise UsageError(f"There are {len(self._types)} column_types for {len(names)} columns.")

    def cells(self, row: Any) -> list[Any]:
        values = row if isinstance(row, tuple | list) else (row,)
        if len(values) != len(self.names):
            raise ValueError(f"it gave {len(values)} values for the columns {list(self.names)}")
        made = list(map(to_cell, values))
        if self._types:
            self._check_types(made, self._types)
        return made

    def _check_types(self, cells: list[Any], types: list[np.dtype[Any]]) -> None:
        for name, cell, wanted in zip(self.names, cells, types, strict=True):
            found = np.asarray(cell).dtype
            if found != wanted and not (wanted.kind in "US" and found.kind == wanted.kind):
                raise TypeError(f"column {name!r} is {found}, but column_types says {wanted}")


class Arrays(LoadedSource):
    """Columns in memory."""

    def __init__(self, columns: Batch) -> None:
        sizes = {name: len(column) for name, column in columns.items()}
        if len(set(sizes.values())) != 1 or not all(sizes.values()):
            raise UsageError(f"Columns must have one length, and not 0. They have {sizes}.")
        self._columns = columns

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._columns)

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def load(self, rows: Ints, names: Sequence[str], budget: Budget) -> Batch:
        columns = {name: self._columns[name] for name in names}
        sizes = np.zeros(len(rows), np.int64)
        for column in columns.values():
            is_dense = column.dtype != object
            sizes += column[:1].nbytes if is_dense else list(map(approximate_bytes, column[rows]))
        rows = rows[: budget.rows_within(sizes)]
        return {name: detached(column[rows]) for name, column in columns.items()}

    def fingerprint(self) -> str:
        return self._digest

    @cached_property
    def _digest(self) -> str:
        return _digest_of(self._columns.values())


class Items(LoadedSource):
    """A user's object with ``__len__`` and ``__getitem__``."""

    is_stateful = True

    def __init__(self, indexable: Any, shape: RowShape, index_type: type = int) -> None:
        self.indexable, self._shape, self._index_type = indexable, shape, index_type

    def __deepcopy__(self, memo: object) -> "Items":
        """The user's object may be huge, or hold files and locks."""
        return copy(self)

    def use(self, indexable: Any) -> None:
        self.indexable = indexable
        vars(self).pop("_digest", None)

    @property
    def names(self) -> tuple[str, ...]:
        return self._shape.names

    def __len__(self) -> int:
        return len(self.indexable)

    def row(self, number: int) -> list[Any]:
        return self._shape.cells(self.indexable[self._index_type(number)])

    def load(self, rows: Ints, names: Sequence[str], budget: Budget) -> Batch:
        made = Collector(len(rows), budget)
        while not made.is_full:
            try:
                made.add(self.row(int(rows[made.count])))
            except Exception as error:
                raise failure(self.indexable, rows[made.count], error) from error
        columns = dict(zip(self.names, made.columns(), strict=True))
        return {name: columns[name] for name in names}

    def fingerprint(self) -> str:
        """Only plain data is looked at. Other sources may be slow, or random."""
        if not isinstance(self.indexable, list | tuple | range | np.ndarray):
            return type(self.indexable).__name__
        return self._digest

    @cached_property
    def _digest(self) -> str:
        return _digest_of(cell for row in self.indexable for cell in self._shape.cells(row))


def as_column(data: Any) -> Array:
    """A list's rows keep their own types: one array of them all might round a number."""
    if is_masked_array(data) and data.ndim and is_numeric(data.dtype):
        return masked(data.data, np.ma.getmaskarray(data))
    if isinstance(data, list | tuple) or (data := np.asarray(data)).dtype == object:
        rows = [to_cell(row) for row in data]
        return objects(rows) if (together := dense(rows)) is None else together
    if not data.ndim:
        raise UsageError(f"{data!r:.60} has no first axis to be sliced along.")
    return np.asarray(data)


def _digest_of(arrays: Iterable[Any]) -> str:
    summary = hashlib.blake2b(digest_size=8)
    for array in map(np.asarray, arrays):
        if array.dtype != object:
            summary.update(f"{array.dtype.str}{array.shape}".encode())
            summary.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        elif array.ndim:
            summary.update(_digest_of(array).encode())
        elif isinstance(item := array.item(), dict):
            summary.update(_digest_of([*item, *item.values()]).encode())
    return summary.hexdigest()
