"""Column batches, the unit that every layer passes on.

A batch maps names to arrays whose first axis is the row. Strings, bytes, JSON values and arrays
that may vary in shape are one-dimensional object arrays, with None where a value is missing. A
nullable column of numbers is a masked array.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Ints = NDArray[np.int64]
Batch = dict[str, Array]


class Flat(NamedTuple):
    """A column of 1-D arrays: all their items back to back, and how many each row has."""

    items: Array
    counts: Ints


class Budget(NamedTuple):
    """How much to read at once: about ``size`` bytes, in whole groups of ``group`` rows."""

    size: int
    group: int = 1

    @staticmethod
    def unlimited() -> "Budget":
        return Budget(2**63 - 1)

    def rows_within(self, sizes: Ints) -> int:
        """How many of the first rows to read, given the bytes of each. One group at least."""
        if len(sizes) <= self.group or sizes.sum() <= self.size:
            return len(sizes)
        return self._whole_groups(int(sizes.cumsum().searchsorted(self.size, side="right")))

    def rows_of(self, row_size: int) -> int:
        """How many rows of ``row_size`` bytes to read. One group at least."""
        return self._whole_groups(self.size // max(row_size, 1))

    def _whole_groups(self, rows: int) -> int:
        return max(rows - rows % self.group, self.group)


def objects(items: Collection[Any]) -> Array:
    """One cell for each item, even where ``np.array`` would stack or pad them."""
    return np.fromiter(items, object, len(items))


def boxed(value: Any) -> Array:
    """An array of no dimensions that holds ``value`` as it is, even if that is a list."""
    return objects([value]).reshape(())


def masked(data: Array, mask: Array | bool) -> Array:
    """With a mask of its own that has an entry for each item, even if none is set."""
    # NumPy's default filler suits neither the narrow types nor bfloat16.
    blank = None if data.dtype == object else data.dtype.type(0)
    return np.ma.MaskedArray(data, np.broadcast_to(mask, data.shape).copy(), fill_value=blank)


def is_masked_array(value: object) -> bool:
    """Plain arrays are judged without importing ``numpy.ma``."""
    is_subclass = type(value) is not np.ndarray and isinstance(value, np.ndarray)
    return is_subclass and isinstance(value, np.ma.MaskedArray)


def has_masked_arrays(items: Iterable[object]) -> bool:
    """As ``any(map(is_masked_array, items))``, without a Python call for each item."""
    subclasses = {kind for kind in set(map(type, items)) if issubclass(kind, np.ndarray)}
    return any(issubclass(kind, np.ma.MaskedArray) for kind in subclasses - {np.ndarray})


def masked_rows(column: Array) -> Array:
    return np.asarray(np.ma.getmaskarray(column).any(axis=tuple(range(1, column.ndim))))


def joined(columns: Sequence[Array]) -> Array:
    """``np.concatenate``, which by itself would drop masks."""
    if not has_masked_arrays(columns):
        return np.concatenate(columns)
    data = np.concatenate([np.asarray(column) for column in columns])
    return masked(data, np.concatenate([np.ma.getmaskarray(column) for column in columns]))


def lengths(items: Collection[Any]) -> Ints:
    return np.fromiter(map(len, items), np.int64, len(items))


def row_count(batch: Mapping[str, Any]) -> int:
    return len(next(iter(batch.values()), ()))


def values_of(column: Array) -> Any:
    """A column's value in each row, as ``to_rows`` gives them."""
    if not is_masked_array(column):
        return column.tolist() if column.ndim == 1 else column
    pairs = zip(values_of(np.asarray(column)), masked_rows(column).tolist(), strict=True)
    return [None if is_missing else value for value, is_missing in pairs]


def to_rows(batch: Batch, count: int) -> list[dict[str, Any]]:
    """The batch as dicts of Python scalars, str, bytes and arrays; None where one is missing."""
    columns = list(map(values_of, batch.values()))
    if not columns:
        return [{} for _ in range(count)]
    return [dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True)]


def row_numbers(indices: Iterable[int], rows: int) -> Ints:
    """Check indices against a length. Negative ones count from the end."""
    given = np.asarray(indices if isinstance(indices, np.ndarray) else list(indices))
    if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
        raise TypeError(f"Row numbers are a flat list of integers, not {given.dtype}{given.shape}.")
    low, high = (int(given.min()), int(given.max())) if given.size else (0, -1)
    if low < -rows or high >= rows:
        raise IndexError(f"No row {high if high >= rows else low}: there are {rows} rows.")
    numbers = np.ascontiguousarray(given, np.int64)
    return numbers % rows if low < 0 else numbers


def runs(sizes: Ints, limit: int) -> list[slice]:
    """Cut rows into consecutive runs of at most ``limit`` bytes, and at least one row."""
    ends = sizes.cumsum()
    found, start = [], 0
    while start < len(sizes):
        stop = int(ends.searchsorted(ends[start] - sizes[start] + limit, side="right"))
        found.append(slice(start, max(stop, start + 1)))
        start = found[-1].stop
    return found
