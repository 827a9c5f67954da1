"""Where text comes from: arrays, files and datasets."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset.transforms._values import as_array, refusal
from mindrecord.errors import DataError, UsageError
from mindrecord.format.batch import Array

FilePath = str | os.PathLike[str]


def to_str(array: Array, encoding: str = "utf8") -> Array:
    """Decode an array of bytes. An array of str comes back as it is."""
    array = as_array(check.instance("array", array, np.ndarray, str))
    return array if array.dtype.kind == "U" else np.asarray(np.char.decode(array, encoding), "U")


def to_bytes(array: Array, encoding: str = "utf8") -> Array:
    """Encode an array of str. An array of bytes comes back as it is."""
    if not isinstance(array, np.ndarray):
        raise ValueError(f"array must be a NumPy array, not {array!r}.")
    array = as_array(array)
    return array if array.dtype.kind == "S" else np.asarray(np.char.encode(array, encoding), "S")


def strings(operator: object, value: Any, ranks: tuple[int, ...] | None = None) -> Array:
    """An operator's input as an array of str, with a number of axes that is among ``ranks``."""
    array = as_array(value)
    if array.dtype.kind != "U" and array.size:
        raise refusal(operator, "str (text.to_str decodes bytes)", array)
    if ranks and array.ndim not in ranks:
        shapes = ("one string", "a 1-D array of strings")
        raise refusal(operator, " or ".join(shapes[rank] for rank in ranks), array)
    return array


def lines_of(path: FilePath) -> Iterator[str]:
    """A UTF-8 file's lines, without their ends or a byte order mark."""
    try:
        with open(os.fspath(path), encoding="utf-8-sig") as file:
            for line in file:
                yield line.removesuffix("\n")
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None


def cells_of(dataset: Any, columns: str | Sequence[str] | None) -> Iterator[list[str]]:
    """The strings in each cell of a dataset's ``columns``, or of all, for one epoch."""
    if columns:
        dataset = dataset.project([columns] if isinstance(columns, str) else list(columns))
    for row in dataset.create_dict_iterator(num_epochs=1, output_numpy=True):
        for name, cell in row.items():
            array = as_array(cell)
            if array.dtype.kind != "U" and array.size:
                raise DataError(f"Column {name!r} holds {array.dtype}, not str. Name the columns.")
            yield array.ravel().tolist()
