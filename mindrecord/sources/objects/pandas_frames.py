"""A pandas DataFrame as an Arrow table.

For a column of Python objects, Arrow picks one type and changes the other cells to fit it. It also
takes a NaN inside a cell for a missing item. So such columns are looked at here first.
"""

import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from mindrecord.format.schema import Field
from mindrecord.format.stored import to_json
from mindrecord.format.values import MAX_JSON_DEPTH, Misfit, check_column
from mindrecord.storage.shards.arrow_types import JSON_TEXT

#: Types that one column may mix. The first match counts, as a bool is an int too.
_KINDS: dict[str, tuple[type, ...]] = {
    "booleans": (bool, np.bool_),
    "durations": (timedelta, np.timedelta64),
    "numbers": (int, float, Decimal, np.number),
    "text": (str,),
    "bytes": (bytes, bytearray, memoryview),
    "datetimes": (datetime, np.datetime64),
    "dates": (date,),
    "times": (time,),
    "lists": (list, tuple, set, np.ndarray),
    "dicts": (dict,),
}


def from_pandas(frame: Any, columns: Sequence[str], keep_types: bool) -> pa.Table:
    """Raises ``ValueError``, or whatever Arrow does, for a column that cannot be stored."""
    labels = frame.columns.map(str)
    if columns and set(columns) <= {*labels, *frame.index.names}:
        frame = frame.loc[:, labels.isin(columns)]  # Arrow may have no type for the others.
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        if level.dtype == object:
            _check_kinds(str(level.name or "index"), _cells(level))
    frame, own = frame.copy(deep=False), {}
    for at, (label, series) in enumerate(list(frame.items())):
        if series.dtype == object and (found := _nested(str(label), _cells(series), keep_types)):
            own[at] = found
            frame.isetitem(at, np.full(len(frame), None))
    # By default an index of consecutive numbers is no column, even if it has a name.
    is_named = any(level is not None for level in frame.index.names)
    table = pa.Table.from_pandas(frame, preserve_index=is_named or None)
    for at, (field, array) in own.items():
        table = table.set_column(at, field.with_name(table.field(at).name), array)
    return table


def _cells(series: Any) -> list[Any]:
    """With None for each of pandas' missing values."""
    missing = np.asarray(sys.modules["pandas"].isna(series)).tolist()
    return [None if gap else cell for cell, gap in zip(series.tolist(), missing, strict=True)]


def _nested(name: str, cells: list[Any], keep_types: bool) -> tuple[pa.Field, Any] | None:
    """A column of lists or dicts. Any other is only checked."""
    if keep_types and _holds_dicts(cells):
        with suppress(Misfit):  # Then it is stored as a struct is.
            values = check_column(Field(name, "json"), cells)
            texts = [None if value is None else to_json(value) for value in values]
            return pa.field(name, pa.string(), metadata=JSON_TEXT), pa.array(texts, pa.string())
    if _check_kinds(name, cells) not in ("lists", "dicts"):
        return None
    try:
        array = pa.array(cells, from_pandas=False)
    except (TypeError, ValueError, OverflowError, pa.ArrowException) as error:
        raise ValueError(f"in the column {name!r}: {error}") from None
    return pa.field(name, array.type), array


def _holds_dicts(values: list[Any]) -> bool:
    for _ in range(MAX_JSON_DEPTH):
        if any(isinstance(value, dict) for value in values):
            return True
        values = list(chain.from_iterable(value for value in values if isinstance(value, list)))
    return False


def _check_kinds(name: str, values: list[Any], depth: int = 0) -> str | None:
    """The one kind of the values, if there are any. What they hold is checked likewise."""
    if depth > MAX_JSON_DEPTH:
        raise ValueError(f"a column is nested more than {MAX_JSON_DEPTH} levels deep")
    values = [value for value in values if value is not None]
    kinds = set(map(_kind, set(map(type, values))))
    if kinds in ({"datetimes"}, {"times"}):
        zoned = {getattr(value, "tzinfo", None) is not None for value in values}
        kinds |= {"such with a time zone"} if len(zoned) > 1 else set()
    if len(kinds) > 1:
        raise ValueError(
            f"the column {name!r} mixes {' and '.join(sorted(kinds))}. Give its values one type"
        )
    if kinds == {"lists"}:
        _check_kinds(name, list(chain.from_iterable(map(_items, values))), depth + 1)
    elif kinds == {"dicts"}:
        for key in dict.fromkeys(chain.from_iterable(values)):
            _check_kinds(f"{name}.{key}", [value.get(key) for value in values], depth + 1)
    return next(iter(kinds), None)


def _kind(given: type) -> str:
    return next((kind for kind, of in _KINDS.items() if issubclass(given, of)), given.__name__)


def _items(cell: Any) -> Iterable[Any]:
    """One item stands for all of an array that has a type of its own."""
    if isinstance(cell, np.ndarray):
        cell = cell.ravel() if cell.dtype == object else cell.flat[:1]
    return cell  # type: ignore[no-any-return]
