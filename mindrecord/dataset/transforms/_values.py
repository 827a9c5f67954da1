"""What operators do with any value that they are given."""

import sys
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from mindrecord.errors import DataError
from mindrecord.format.batch import Array
from mindrecord.pipeline.deferred import CannotDefer
from mindrecord.pipeline.draws import Draws
from mindrecord.pipeline.images import Images
from mindrecord.pipeline.operators import Operator


class Vectorized(Operator):
    """An operator that is written once, for many rows. A single row is a batch of one."""

    @abstractmethod
    def _apply(self, rows: Array) -> Array: ...

    def __call__(self, value: Any) -> Array:
        return self._apply(as_array(value)[np.newaxis])[0, ...]

    def _on_batch(self, *columns: Array) -> Array | None:
        try:
            return self._apply(columns[0]) if len(columns) == 1 else None
        except DataError:
            return None  # Row by row, the error will be tied to its row.


class Elementwise(Vectorized):
    """Treats each element alone, so on images of bytes it can be a look-up in a table."""

    def _defer(self, draws: Draws, *columns: Any) -> list[Images]:
        images = only_images(columns)
        if not self._suits(images):
            raise CannotDefer
        return [images.through(self._apply)]

    def _suits(self, images: Images) -> bool:
        """Whether it takes their channels for channels, and not their rows or columns."""
        return True


def only_images(columns: Sequence[Any]) -> Images:
    if len(columns) != 1:
        raise CannotDefer
    return Images.of(columns[0])


def as_array(value: Any) -> Array:
    array = np.asarray(value)
    if array.dtype == object:  # Batches hold strings this way.
        array = np.array(array.tolist())
    if array.dtype == object:
        raise TypeError(f"An operator takes numbers or strings, not {type(value).__name__}.")
    return array


def is_pil(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def is_text(array: Array) -> bool:
    return array.dtype.kind in "US"


def refusal(operator: object, wanted: str, array: Array) -> DataError:
    """The error for an input of the wrong type or shape."""
    found = {"U": "str", "S": "bytes"}.get(array.dtype.kind, array.dtype)
    return DataError(
        f"{type(operator).__name__} takes {wanted}, not {found} of shape {array.shape}."
    )


def vector(operator: object, value: Any) -> Array:
    array = as_array(value)
    if array.ndim != 1:
        raise refusal(operator, "a 1-D array", array)
    return array


def cast(array: Array, dtype: np.dtype[Any]) -> Array:
    """Numbers are cast as in C. Strings keep their length, and their bytes are UTF-8."""
    kinds = array.dtype.kind + dtype.kind
    if is_text(array) != (dtype.kind in "US"):
        raise DataError("Strings and numbers do not mix. text.ToNumber parses strings.")
    if kinds == "US":
        return np.asarray(np.char.encode(array, "utf-8"), "S")
    if kinds == "SU":
        return np.asarray(np.char.decode(array, "utf-8"), "U")
    if is_text(array):
        return array.copy()
    if kinds in ("fi", "fu") and dtype.itemsize < 8:
        array = array.astype(np.int64)  # Some processors would clamp, where integers wrap.
    return array.astype(dtype)
