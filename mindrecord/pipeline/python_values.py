"""Columns as libraries such as tokenizers want them, and their results as columns.

Numbers are arrays. Text is Python's own: NumPy's would pad every string to the longest.
"""

from collections.abc import Mapping, Sized
from contextlib import suppress
from copy import deepcopy
from typing import Any

import numpy as np

from mindrecord.format.batch import Array, boxed, objects
from mindrecord.format.values import is_numeric
from mindrecord.pipeline.columns import cells, copy_of, stack, to_cell


def items_of(column: Array) -> list[Any]:
    """As ``cells``, but str and bytes stay as they are."""
    return list(column) if column.dtype == object and column.ndim == 1 else cells(column)


def to_python(item: Any) -> Any:
    if not isinstance(item, np.ndarray) or is_numeric(item.dtype):
        return item
    return item.tobytes() if item.dtype.kind == "S" and item.size == 1 else item.tolist()


def column_to_python(column: Array, name: str) -> Any:
    """Numbers of one type and shape are one array. Any other column is a list."""
    if is_numeric(column.dtype):
        return column
    values = list(map(to_python, items_of(column)))
    if not all(isinstance(value, np.ndarray) for value in values):
        return values
    return stack(column, name) if len({(v.dtype, v.shape) for v in values}) == 1 else values


def from_python(value: Any, given: Any = None) -> Any:
    """One row's value, in place of the item ``given``. What makes no array is held as JSON is."""
    is_json = isinstance(given, np.ndarray) and given.dtype == object and given.ndim == 0
    if is_json and given.item() is value:
        return given
    if value is None or isinstance(value, str):
        return value
    if not isinstance(value, list | tuple | dict):
        return to_cell(value)
    if not value and not isinstance(value, dict):
        return np.zeros(0, np.int64)  # NumPy would make it floats, unlike the other rows' ids.
    with suppress(ValueError):  # Lists of several lengths
        array = np.array(value)
        if is_numeric(array.dtype) or (array.dtype.kind == "U" and array.tolist() == list(value)):
            return array
    return boxed(deepcopy(value))


def column_from_python(values: Any, name: str, given: Mapping[str, Array]) -> Array:
    """The values of a batch. The function may fill the same arrays again, so they are copied."""
    rows = len(next(iter(given.values())))
    if hasattr(values, "__array__"):
        values = np.asanyarray(values)
    is_scalar = not isinstance(values, Sized) or getattr(values, "ndim", 1) == 0
    if is_scalar or isinstance(values, str | bytes | Mapping):
        raise TypeError(f"it must give a value for each row in {name!r}, not {values!r:.60}")
    if len(values) != rows:
        raise ValueError(f"it got {rows} rows, and gave {len(values)} in {name!r}")
    if isinstance(values, np.ndarray) and is_numeric(values.dtype):
        return values.copy()
    before = given[name] if name in given else [None] * rows
    return objects([copy_of(from_python(*pair)) for pair in zip(values, before, strict=True)])
