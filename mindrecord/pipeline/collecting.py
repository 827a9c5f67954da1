"""Rows that come one at a time, collected into columns up to a budget of bytes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mindrecord.format.batch import Array, Budget, objects
from mindrecord.pipeline.columns import approximate_bytes, cells, copy_of
from mindrecord.pipeline.context import running


class Collector:
    """Takes ``most`` rows at most.

    With ``copy`` it keeps copies of arrays, as a user's code may fill the same array again. Those
    of one shape are copied straight into a dense column.
    """

    def __init__(self, most: int, budget: Budget, copy: bool = True) -> None:
        self.count = 0
        self.is_full = False
        self._most, self._budget, self._copy = most, budget, copy
        self._columns: list[_Column] = []
        self._size = 0

    def add(self, values: Sequence[Any]) -> None:
        if not self.count:
            self._most = min(self._most, self._budget.rows_of(sum(map(approximate_bytes, values))))
            self._columns = [_Column(value, self._most, self._copy) for value in values]
        elif len(values) != len(self._columns):
            raise ValueError(f"it gave {len(values)} columns, after {len(self._columns)} before")
        count, budget = self.count, self._budget
        for column, value in zip(self._columns, values):  # noqa: B905
            self._size += column.put(count, value)
        self.count = count = count + 1
        self.is_full = count == self._most or (
            self._size > budget.size and not count % budget.group
        )

    def columns(self) -> list[Array]:
        return [column.finish(self.count) for column in self._columns]


class _Column:
    def __init__(self, first: Any, most: int, copy: bool) -> None:
        self._copy = copy
        self._items: list[Any] = []
        self._dense: Array | None = None
        if copy and type(first) is np.ndarray and first.dtype.kind in "biufc":
            self._shape, self._dtype = first.shape, first.dtype
            self._dense = running.context.memory.empty((most, *first.shape), first.dtype)

    def put(self, row: int, value: Any) -> int:
        """Returns the value's bytes."""
        if self._dense is not None:
            if type(value) is np.ndarray and (value.shape, value.dtype) == (
                self._shape,
                self._dtype,
            ):
                self._dense[row] = value
                return value.nbytes
            self._items, self._dense = cells(self._dense[:row].copy()), None
        self._items.append(copy_of(value) if self._copy else value)
        return approximate_bytes(value)

    def finish(self, count: int) -> Array:
        return objects(self._items) if self._dense is None else self._dense[:count]
