"""Operators on arrays of any meaning."""

import operator as comparisons
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mindrecord import _arguments as check
from mindrecord.dataset.transforms._values import (
    Elementwise,
    Vectorized,
    as_array,
    cast,
    is_text,
    refusal,
    vector,
)
from mindrecord.errors import DataError
from mindrecord.format.batch import Array
from mindrecord.pipeline.operators import Operator

Scalar = str | bytes | int | float


class Relational(IntEnum):
    """The comparisons of ``Mask``."""

    EQ = 0
    NE = 1
    GT = 2
    GE = 3
    LT = 4
    LE = 5


class Concatenate(Operator):
    """Join ``prepend``, every input column and ``append``. All are 1-D and of one type."""

    def __init__(
        self, axis: int = 0, prepend: Array | None = None, append: Array | None = None
    ) -> None:
        self.axis = check.integer("axis", axis, -1, 0)
        for name, part in ("prepend", prepend), ("append", append):
            if part is not None and check.instance(name, part, np.ndarray).ndim != 1:
                raise ValueError(f"{name} must be 1-D, not of shape {part.shape}.")
        self.prepend, self.append = prepend, append

    def __call__(self, *values: Any) -> Array:
        first = vector(self, values[0])
        given = (self.prepend, *values, self.append)
        parts = [vector(self, part) for part in given if part is not None]
        if is_text(first):
            return np.concatenate([cast(part, first.dtype) for part in parts])
        for part in parts:
            if part.dtype != first.dtype:
                raise refusal(self, f"parts of one type, here {first.dtype}", part)
        return np.concatenate(parts)


class Duplicate(Operator):
    """Make two columns of one."""

    def __call__(self, value: Any) -> tuple[Array, Array]:
        array = as_array(value)
        return array, array.copy()


class Fill(Elementwise):
    """Replace every element with ``fill_value``, cast to the input's type."""

    def __init__(self, fill_value: Scalar) -> None:
        self.fill_value = _scalar("fill_value", fill_value)

    def _apply(self, rows: Array) -> Array:
        return np.full(rows.shape, cast(np.asarray(self.fill_value), rows.dtype))


class Mask(Elementwise):
    """Compare every element with ``constant``, which is first cast to the input's type."""

    def __init__(self, operator: Relational, constant: Scalar, dtype: DTypeLike = bool) -> None:
        self.operator = check.instance("operator", operator, Relational)
        self.constant = _scalar("constant", constant)
        self.dtype = check.element_type("dtype", dtype, "biuf")

    def _apply(self, rows: Array) -> Array:
        compare = getattr(comparisons, self.operator.name.lower())
        return np.asarray(compare(rows, cast(np.asarray(self.constant), rows.dtype)), self.dtype)


class OneHot(Vectorized):
    """Turn each label into ``num_classes`` values: 1 at the label, and 0 elsewhere.

    With smoothing the result is float64, and ``smoothing_rate`` is shared among all classes.
    """

    def __init__(self, num_classes: int, smoothing_rate: float = 0.0) -> None:
        self.num_classes = check.integer("num_classes", num_classes, 1)
        self.smoothing_rate = check.number("smoothing_rate", smoothing_rate, 0, 1)

    def _apply(self, rows: Array) -> Array:
        classes, rate = self.num_classes, self.smoothing_rate
        shape = [size for size in rows.shape[1:] if size != 1]
        if rows.dtype.kind not in "iu" or len(shape) > 1:
            raise refusal(self, "an integer label or a list of them", rows[0, ...])
        labels = rows.ravel()
        for label in (int(labels.min()), int(labels.max())) if labels.size else ():
            if not 0 <= label < classes:
                raise DataError(f"OneHot takes labels from 0 to {classes - 1}, not {label}.")
        result = np.full((labels.size, classes), rate / classes, float if rate else rows.dtype)
        result[np.arange(labels.size), labels] = 1 - rate + rate / classes
        return result.reshape(len(rows), *shape, *([classes] if classes > 1 else []))


class PadEnd(Operator):
    """Pad or cut the end of each axis to its size in ``pad_shape``. None keeps a size."""

    def __init__(self, pad_shape: Sequence[int | None], pad_value: Scalar | None = None) -> None:
        self.pad_shape = [
            None if size is None else check.integer("pad_shape", size, 1)
            for size in check.sequence("pad_shape", pad_shape)
        ]
        self.pad_value = None if pad_value is None else _scalar("pad_value", pad_value)

    def __call__(self, value: Any) -> Array:
        array = as_array(value)
        if array.ndim == 0:
            return array
        if array.ndim != len(self.pad_shape):
            raise refusal(self, f"as many axes as pad_shape {self.pad_shape} has", array)
        shape = [new or old for new, old in zip(self.pad_shape, array.shape, strict=True)]
        if self.pad_value is None:
            result = np.zeros(shape, array.dtype)
        else:
            padding = cast(np.asarray(self.pad_value), array.dtype)
            result = np.full(shape, padding, np.promote_types(padding.dtype, array.dtype))
        kept = tuple(map(slice, map(min, shape, array.shape)))
        result[kept] = array[kept]
        return result


class Slice(Operator):
    """Select along each leading axis with an int, a list, a slice, or None or ``...`` for all.

    No axis is dropped, and lists on several axes select a grid.
    """

    def __init__(self, *slices: Any) -> None:
        self.slices = [self._selection(item) for item in slices]

    @staticmethod
    def _selection(item: Any) -> slice | list[int]:
        if item is None or item is Ellipsis:
            return slice(None)
        if isinstance(item, slice):
            item.indices(0)  # Checks the three parts.
            return item
        indices = item if isinstance(item, list) else [item]
        return [check.integer("An index", index, -(2**31)) for index in indices]

    def __call__(self, value: Any) -> Array:
        array = as_array(value)
        if array.ndim < max(len(self.slices), 1):
            raise refusal(self, "an axis for each of its arguments", array)
        try:
            for axis, selection in enumerate(self.slices):
                array = array[(slice(None),) * axis + (selection,)]
        except IndexError as error:
            raise DataError(f"Slice: {error}.") from None
        return array.copy()


class TypeCast(Elementwise):
    """Cast as C does: fractions are cut off, and integers wrap."""

    def __init__(self, data_type: DTypeLike) -> None:
        self.data_type = check.element_type("data_type", data_type)

    def _apply(self, rows: Array) -> Array:
        return cast(rows, self.data_type)


class Unique(Operator):
    """Give the distinct values as first seen, each element's index among them, and their counts."""

    def __call__(self, value: Any) -> tuple[Array, Array, Array]:
        array = as_array(value)
        if is_text(array) or array.ndim < 2:
            raise refusal(self, "a batch of numbers, with two axes or more", array)
        values, firsts, indices, counts = np.unique(
            array.ravel(), return_index=True, return_inverse=True, return_counts=True,
            equal_nan=False,
        )  # fmt: skip
        order = firsts.argsort()
        ranks = order.argsort().astype(np.int32)
        return values[order], ranks[indices], counts[order].astype(np.int32)


def _scalar(name: str, value: Scalar) -> Scalar:
    return check.instance(name, value, str, bytes, int, float, np.generic)
