"""Image sources in the columns of MindSpore's dataset classes, and the checks that these share."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mindrecord.dataset import _arguments as check
from mindrecord.dataset._table import Table
from mindrecord.errors import DataError, UsageError
from mindrecord.format.batch import Array, Batch, Ints, objects
from mindrecord.format.header import digest
from mindrecord.sources.image_files import ImageFiles, read_file
from mindrecord.sources.pixels import Pixels

#: Takes a file's path, and gives its plain bytes.
Decrypt = Callable[[str], bytes]


class PixelTable(Table):
    """Splits, one after another."""

    def __init__(self, splits: Sequence[Pixels], labels: Sequence[str]) -> None:
        if len({split.shape for split in splits}) > 1:
            raise DataError("The splits' images differ in size. Choose one split with usage.")
        self.names = ("image", *labels)
        columns = {n: np.concatenate([split.labels[n] for split in splits]) for n in labels}
        self._source = Pixels([block for split in splits for block in split.blocks], columns)
        classes = splits[0].metadata.classes.get(labels[-1], ())
        self.class_indexing = {name: label for label, name in enumerate(classes)}

    def __len__(self) -> int:
        return len(self._source)

    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        batch = self._source.read(rows, names)
        return {n: batch[n] if n == "image" else batch[n].astype(np.uint32) for n in names}

    def fingerprint(self) -> str:
        return self._source.fingerprint()


class FileTable(Table):
    """The source's files, a mask being called ``target``, and then ``columns``."""

    def __init__(
        self,
        source: ImageFiles,
        columns: Batch,
        *,
        decode: bool | None,
        decrypt: Decrypt | None = None,
        class_indexing: Mapping[str, int] | None = None,
    ) -> None:
        source.check()
        self._files = {"image": "image"} | ({"target": "mask"} if "mask" in source.schema else {})
        self.names = (*self._files, *columns)
        self.class_indexing = dict(class_indexing or {})
        self._source, self._columns = source, columns
        self._decode = decode is not None and check.flag("decode", decode)
        self._decrypt = None if decrypt is None else check.function("decrypt", decrypt)

    def __len__(self) -> int:
        return len(self._source)

    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        return {name: self._column(name, rows) for name in names}

    def fingerprint(self) -> str:
        return digest(repr((self._source.fingerprint(), self.class_indexing)).encode())

    def _column(self, name: str, rows: Ints) -> Array:
        if name in self._files:
            paths = self._source.paths(self._files[name], rows)
            return objects([self._image(path) for path in paths])
        column = self._columns[name][rows]
        if column.dtype != object:
            return column
        return objects([cell if isinstance(cell, str) else cell.copy() for cell in column])

    def _image(self, path: bytes) -> Array:
        content = self._decrypt(os.fsdecode(path)) if self._decrypt else read_file(path)
        if not isinstance(content, bytes | bytearray):
            kind = type(content).__name__
            raise DataError(f"decrypt gave {kind} for {os.fsdecode(path)}, but must give bytes.")
        if not self._decode:
            return np.frombuffer(bytearray(content), np.uint8)
        from mindrecord.dataset.vision._decoding import decode

        try:
            return decode(bytes(content))
        except DataError as error:
            raise DataError(f"{os.fsdecode(path)}: {error}") from None


def existing(name: str, value: Any, exists: Callable[[Path], bool] = Path.is_dir) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a path, not {value!r}.")
    if not value or not exists(Path(value)):
        kind = "folder" if exists is Path.is_dir else "file"
        raise UsageError(f"{name} is {os.fspath(value)!r}, and there is no such {kind}.")
    return Path(value)


def one_of(name: str, value: Any, allowed: Sequence[str]) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {value!r}.")
    if value not in allowed:
        raise UsageError(f"{name} must be one of {', '.join(allowed)}, not {value!r}.")
    return value


def suffixes(extensions: Any) -> tuple[str, ...]:
    """For ``str.endswith``. Without ``extensions`` they match every name."""
    given = [] if extensions is None else extensions
    if not isinstance(given, list | tuple) or not all(isinstance(item, str) for item in given):
        raise TypeError(f"extensions must be a list such as ['.jpg'], not {extensions!r}.")
    return tuple(f".{item.removeprefix('.')}" for item in given) or ("",)


def chosen_classes(class_indexing: Any) -> dict[str, int]:
    """Empty if there is no choice."""
    given = {} if class_indexing is None else class_indexing
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise TypeError(f"class_indexing must be a dict of labels by name, not {given!r}.")
    return {
        name: check.integer(f"class_indexing[{name!r}]", label, -(2**31), 2**31 - 1)
        for name, label in given.items()
    }
