"""Cells and columns: the values that flow through a pipeline.

A cell is what users get: an array, or a dict that they put there. A column is a dense array with
the row first, or an object array. Its items may also be str and bytes that become arrays only when
they are needed. Which form a column has must never show in a result.
"""

import math
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mindrecord.errors import DataError
from mindrecord.format.batch import Array, objects

_OBJECT_BYTES = 64
_UNKEPT_BYTES = 2**25  # malloc gives a block of this size back to the system at once.

Allocate = Callable[[tuple[int, ...], np.dtype[Any]], Array]


def to_cell(value: Any) -> Any:
    """What a user's code gave, as a cell."""
    if isinstance(value, np.ndarray | dict):
        return value
    if isinstance(value, str):
        return _text(value)
    if isinstance(value, bytes):
        return np.ndarray((), f"S{len(value)}", value)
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


def dense(items: Array | Sequence[Any]) -> Array | None:
    """Numbers of one dtype and shape as one array; None for anything else."""
    if isinstance(items, np.ndarray) and items.dtype != object:
        return items if items.dtype.kind in "biuf" else None
    if set(map(type, items)) != {np.ndarray} or len(_forms(items)) > 1:
        return None
    return np.array(list(items)) if items[0].dtype.kind in "biuf" else None


def concatenate(columns: Sequence[Array]) -> Array:
    if len({(column.dtype, column.shape[1:]) for column in columns}) == 1:
        return np.concatenate(columns)
    return objects([cell for column in columns for cell in cells(column)])


class Recycler:
    """Lends large arrays, and takes their memory back when the last view is gone.

    Fresh memory would have to be zeroed by the system, for every batch.
    """

    def __init__(self) -> None:
        self._spare: deque[Array] = deque(maxlen=2)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        size = math.prod(shape) * dtype.itemsize
        if size < _UNKEPT_BYTES or dtype.hasobject:
            return np.empty(shape, dtype)
        try:
            block = self._spare.pop()
        except IndexError:
            block = None
        if block is None or len(block) != size:
            block = np.empty(size, np.uint8)
        lent = np.frombuffer(block.data, dtype)  # Views refer to this array, and not to the block.
        weakref.finalize(lent, self._spare.append, block)
        return lent.reshape(shape)


class GrowingColumn:
    """Joins parts as they come, so that each is copied while it is in the cache, and then freed."""

    def __init__(self, first: Array, count: int, empty: Allocate) -> None:
        self._alike = empty((count, *first.shape[1:]), first.dtype)
        self._used = 0
        self._others: list[Array] = []

    def add(self, part: Array) -> None:
        if self._others or (part.dtype, part.shape[1:]) != (
            self._alike.dtype,
            self._alike.shape[1:],
        ):
            self._others.append(part)
        else:
            self._alike[self._used : self._used + len(part)] = part
            self._used += len(part)

    def finish(self) -> Array:
        alike = self._alike[: self._used]
        return concatenate([alike, *self._others]) if self._others else alike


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
    kinds = set(map(type, items))
    if kinds == {str}:
        return column if _has_trailing_nul(items) else np.array(items)
    if kinds == {bytes}:
        return _stack_bytes(items)
    items = cells(column)
    if all(isinstance(item, dict) for item in items):
        return _stack_dicts(items, name)
    forms = _forms(items)
    if {(dtype.kind, shape) for dtype, shape in forms} == {("S", (1,))}:
        return _stack_bytes([item.tobytes() for item in items])
    if {(dtype.kind, shape) for dtype, shape in forms} == {("S", ())} and len(forms) > 1:
        exact = [item.tobytes() for item in items]
        if any(item.endswith(b"\0") for item in exact):  # Padding would hide those zeros.
            return objects(exact)
    # Text of different widths is one type.
    if len({(d.kind if d.kind in "US" else d, shape) for d, shape in forms}) > 1:
        return _stack_unlike(items, forms, name)
    return np.array(items)


def pad(items: Sequence[Array], shape: Sequence[int | None] | None, value: Any) -> list[Array]:
    """Pad or cut to ``shape``. Where that has None, the longest decides."""
    ranks = {item.ndim for item in items} | (set() if shape is None else {len(shape)})
    if len(ranks) > 1:
        raise DataError(f"Cannot pad arrays of {sorted(ranks)} dimensions to one shape.")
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


def approximate_bytes(column: Array) -> int:
    if column.dtype != object or not column.size:
        return column.nbytes
    first = column.flat[0]
    if isinstance(first, np.ndarray):
        return column.size * (_OBJECT_BYTES + approximate_bytes(first))
    return column.size * (_OBJECT_BYTES + (len(first) if isinstance(first, str | bytes) else 0))


def _expand(item: Any) -> Any:
    if isinstance(item, bytes):
        return np.ndarray((1,), f"S{len(item)}", item)
    return _text(item) if isinstance(item, str) else item


def _text(text: str) -> Array:
    """NumPy's text type would lose a NUL at the end."""
    return np.array(text, object if text.endswith("\0") else None)


def _has_trailing_nul(texts: list[str]) -> bool:
    return "\0" in "".join(texts) and any(text.endswith("\0") for text in texts)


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


def _stack_unlike(items: list[Array], forms: set[Any], name: str) -> Array:
    if {(dtype.kind, shape) for dtype, shape in forms} == {("U", ()), ("O", ())}:
        return objects([item.item() for item in items])
    one, two, *_ = sorted(f"{dtype}{list(shape)}" for dtype, shape in forms)
    raise DataError(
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
    if dtype.kind in "biuf" and given.dtype.kind in "biuf":
        with np.errstate(all="ignore"):
            filler = given.astype(dtype)
        if filler == given or (dtype.kind == "f" and math.isinf(filler) == math.isinf(given)):
            return filler
    raise DataError(f"Cannot pad an array of {dtype} with {value!r}.")
