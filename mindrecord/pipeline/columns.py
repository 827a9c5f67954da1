"""Cells and columns: the values that flow through a pipeline.

A cell is what users get: an array, or a dict that they put there. A column is a dense array with
the row first, or an object array. Its items may also be str and bytes that become arrays only when
they are needed. Which form a column has must never show in a result.

A nullable column of numbers has masked arrays for cells; a missing one is masked in whole. A JSON
value is a cell of objects with no dimensions, and so is the None of missing text or bytes.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from mindrecord import kernel
from mindrecord.errors import DataError
from mindrecord.format.batch import (
    Array,
    boxed,
    has_masked_arrays,
    is_masked_array,
    joined,
    masked,
    objects,
)
from mindrecord.format.values import is_missing, is_numeric

_OBJECT_BYTES = 64
_SAMPLED_ITEMS = 4


def to_cell(value: Any) -> Any:
    """What a user's code gave, as a cell."""
    if isinstance(value, np.ndarray | dict):
        return value
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, bytes):
        return np.ndarray((), f"S{len(value)}", bytearray(value))
    cell = np.asarray(value)
    if cell.dtype == object:
        raise TypeError(f"a {type(value).__name__} cannot be a column's value: {value!r:.60}")
    return cell


def cells(column: Array) -> list[Any]:
    if column.dtype == object and column.ndim == 1:
        return [_expand(item) for item in column.tolist()]
    if column.ndim > 1:
        return list(column)
    return [column[row, ...] for row in range(len(column))]


def copy_of(value: Any) -> Any:
    """A copy of an array; any other value itself. NumPy would copy empty bytes as one zero."""
    return value.copy() if isinstance(value, np.ndarray) and value.itemsize else value


def detached(column: Array) -> Array:
    """A column that was picked from another, with cells that it no longer shares."""
    if column.dtype != object:
        return column
    items = [copy_of(c) if _is_flat(c) else deepcopy(c) for c in column.flat]
    return objects(items).reshape(column.shape)


def dense(items: Array | Sequence[Any]) -> Array | None:
    """Numbers of one dtype and shape as one array; None for anything else."""
    if isinstance(items, np.ndarray) and items.dtype != object:
        return items if items.dtype.kind in "biuf" and not is_masked_array(items) else None
    if set(map(type, items)) != {np.ndarray} or len(_forms(items)) > 1:
        return None
    return np.array(list(items)) if items[0].dtype.kind in "biuf" else None


def concatenate(columns: Sequence[Array]) -> Array:
    if len({(column.dtype, column.shape[1:]) for column in columns}) == 1:
        return joined(columns)
    return objects([cell for column in columns for cell in cells(column)])


def batches(column: Array, size: int, name: str) -> Array:
    """A column of batches."""
    if column.dtype != object:
        return column.reshape(len(column) // size, size, *column.shape[1:])
    starts = range(0, len(column), size)
    return objects([stack(column[start : start + size], name) for start in starts])


def stack(column: Array, name: str) -> Any:
    """A column as one cell, with the row as its first axis. Nothing is padded or converted."""
    if column.dtype != object or column.ndim > 1:
        return column
    items = column.tolist()
    if padded := kernel.active.pad_texts(items):
        return np.frombuffer(padded, f"U{len(padded) // 4 // len(items)}")
    kinds = set(map(type, items))
    if kinds == {str}:  # NumPy's text type would lose a NUL at the end.
        return column
    if kinds == {bytes}:
        return _stack_bytes(items)
    items = cells(column)
    if has_masked_arrays(items):
        return _stack_masked(items, name)
    if all(isinstance(item, dict) for item in items):
        return _stack_dicts(items, name)
    forms = _forms(items)
    if (np.dtype(object), ()) in forms:
        return _stack_objects(items, forms, name)
    if {(dtype.kind, shape) for dtype, shape in forms} == {("S", (1,))}:
        return _stack_bytes([item.tobytes() for item in items])
    if {(dtype.kind, shape) for dtype, shape in forms} == {("S", ())} and len(forms) > 1:
        exact = [item.tobytes() for item in items]
        if any(item.endswith(b"\0") for item in exact):  # Padding would hide those zeros.
            return objects(exact)
    # Text of different widths is one type.
    if len({(d.kind if d.kind in "US" else d, shape) for d, shape in forms}) > 1:
        raise _unlike(forms, name)
    return np.array(items)


def pad(items: Sequence[Array], shape: Sequence[int | None] | None, value: Any) -> list[Array]:
    """Pad or cut to ``shape``. Where that has None, the longest decides."""
    ranks = {item.ndim for item in items} | (set() if shape is None else {len(shape)})
    if len(ranks) > 1:
        raise DataError(f"Cannot pad arrays of {sorted(ranks)} dimensions to one shape.")
    if has_masked_arrays(items):
        return _pad_masked(items, shape, value)
    longest = [max(sizes) for sizes in zip(*(item.shape for item in items), strict=True)]
    target = [
        most if size is None or size < 0 else size
        for size, most in zip(shape or longest, longest, strict=True)
    ]
    padded = []
    for item in items:
        filler = _filler(value, item.dtype)
        padded.append(np.full(target, filler, filler.dtype))
        common = tuple(slice(min(sizes)) for sizes in zip(item.shape, target, strict=True))
        padded[-1][common] = item[common]
    return padded


def present(cell: Any, name: str) -> Any:
    """A cell without its mask, for code that would take a filler for a value."""
    if isinstance(cell, dict):
        return {key: present(item, name) for key, item in cell.items()}
    if is_masked_array(cell):
        if not cell.mask.any():
            return cell.data
    elif (
        _is_flat(cell) or not isinstance(cell, np.ndarray) or all(i is not None for i in cell.flat)
    ):
        return cell
    raise DataError(
        f"The column {name!r} has a missing value, which a tensor cannot hold. Fill it in with "
        "map, drop such rows with filter, or leave the column out."
    )


def approximate_bytes(value: Any) -> int:
    """The memory of a column, a cell, or whatever passes between the operations of a ``map``."""
    if isinstance(value, np.ndarray):
        if value.dtype != object or not value.size:
            return value.nbytes
        value = value.ravel()
    elif isinstance(value, str | bytes | bytearray):
        return _OBJECT_BYTES + len(value)
    elif isinstance(value, dict):
        value = list(value.values())
    elif not isinstance(value, list | tuple):
        if hasattr(value, "getbands"):  # A PIL image
            return int(4 * value.width * value.height)
        return _OBJECT_BYTES + int(getattr(value, "nbytes", 0))
    # Counted from the last, which is the one that has overrun a budget if any has.
    sample = value[:: -1 - len(value) // _SAMPLED_ITEMS]
    return len(value) * sum(map(approximate_bytes, sample)) // max(len(sample), 1)


def _expand(item: Any) -> Any:
    if isinstance(item, bytes):
        return np.ndarray((1,), f"S{len(item)}", item)
    if isinstance(item, str):
        return _text(item)
    return boxed(None) if item is None else item


def _is_flat(item: Any) -> bool:
    """Whether it is an array that refers to no other objects."""
    return isinstance(item, np.ndarray) and item.dtype != object


def _text(text: str) -> Array:
    """NumPy's text type would lose a NUL at the end."""
    return np.array(text, object if text.endswith("\0") else None)


def _forms(items: Iterable[Any]) -> set[tuple[np.dtype[Any], tuple[int, ...]]]:
    return {(item.dtype, item.shape) for item in map(np.asarray, items)}


def _stack_bytes(items: list[bytes]) -> Array:
    if items[0] and len(set(map(len, items))) == 1:
        return np.ndarray((len(items), 1), f"S{len(items[0])}", bytearray().join(items))
    return objects(items).reshape(-1, 1)


def _stack_dicts(items: list[Mapping[str, Any]], name: str) -> dict[str, Any]:
    if any(item.keys() != items[0].keys() for item in items):
        raise DataError(f"Cannot batch the column {name!r}: its dicts have different keys.")
    return {
        key: stack(objects([to_cell(item[key]) for item in items]), f"{name}.{key}")
        for key in items[0]
    }


def _pad_masked(
    items: Sequence[Array], shape: Sequence[int | None] | None, value: Any
) -> list[Array]:
    """What is added to a missing value is masked too."""
    data = pad([np.asarray(item) for item in items], shape, value)
    masks = pad([np.ma.getmaskarray(item) for item in items], shape, False)
    return [masked(d, m | is_missing(item)) for d, m, item in zip(data, masks, items, strict=True)]


def _stack_masked(items: list[Array], name: str) -> Array:
    """A missing value takes the shape of the others, and their type: ``np.ma.masked`` has none."""
    given = [item for item in items if not is_missing(item)] or items[:1]
    if len(forms := _forms(given)) > 1:
        raise _unlike(forms, name)
    ((dtype, shape),) = forms
    data, mask = np.zeros((len(items), *shape), dtype), np.ones((len(items), *shape), bool)
    for row, item in enumerate(items):
        if (item.dtype, item.shape) == (dtype, shape):
            data[row], mask[row] = np.asarray(item), np.ma.getmask(item)
    return masked(data, mask)


def _stack_objects(items: list[Array], forms: set[Any], name: str) -> Array:
    """JSON values; or text or bytes, of which some are missing or end in a NUL."""
    others = {(dtype.kind, shape) for dtype, shape in forms} - {("O", ())}
    if others <= {("U", ())}:
        return objects([item.item() for item in items])
    if others == {("S", (1,))} and all(item.ndim or item.item() is None for item in items):
        return objects([item.tobytes() if item.ndim else None for item in items]).reshape(-1, 1)
    raise _unlike(forms, name)


def _unlike(forms: set[Any], name: str) -> DataError:
    one, two, *_ = sorted(f"{dtype}{list(shape)}" for dtype, shape in forms)
    return DataError(
        f"Cannot batch the column {name!r}: it holds both {one} and {two}. "
        "Make its rows alike with map, or use padded_batch."
    )


def _filler(value: Any, dtype: np.dtype[Any]) -> Array:
    if value is None:
        return np.zeros((), dtype)
    given = np.asarray(value)
    if dtype.kind in "US" and given.dtype.kind in "US":
        text = given.astype(dtype.kind)
        return text.astype(np.result_type(text, dtype))
    if is_numeric(dtype) and is_numeric(given.dtype):
        with np.errstate(all="ignore"):
            filler = given.astype(dtype)
        if filler == given or (dtype.kind not in "biu" and math.isinf(filler) == math.isinf(given)):
            return filler
    raise DataError(f"Cannot pad an array of {dtype} with {value!r}.")
