"""Image sources in the columns of MindSpore's dataset classes."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord.errors import DataError
from mindrecord.format.batch import Array, Batch, Budget, Ints, objects
from mindrecord.format.header import digest
from mindrecord.pipeline.collecting import Collector
from mindrecord.pipeline.storing import LoadedSource
from mindrecord.sources.images.image_files import ImageFiles, read_file
from mindrecord.sources.images.pixels import Pixels

#: Takes a file's path, and gives its plain bytes.
Decrypt = Callable[[str], bytes]


class PixelImages(LoadedSource):
    """Splits, one after another."""

    def __init__(self, splits: Sequence[Pixels], labels: Sequence[str]) -> None:
        if len({split.shape for split in splits}) > 1:
            raise DataError("The splits' images differ in size. Choose one split with usage.")
        columns = {n: np.concatenate([split.labels[n] for split in splits]) for n in labels}
        self._source = Pixels([block for split in splits for block in split.blocks], columns)
        names = splits[0].metadata.classes.get(labels[-1], ())
        self.classes = [(name, label) for label, name in enumerate(names)]

    @property
    def names(self) -> tuple[str, ...]:
        return self._source.names

    def __len__(self) -> int:
        return len(self._source)

    def load(self, rows: Ints, names: Sequence[str], budget: Budget) -> Batch:
        batch = self._source.read(rows, names)
        return {n: batch[n] if n == "image" else batch[n].astype(np.uint32) for n in names}

    def fingerprint(self) -> str:
        return self._source.fingerprint()


class FileImages(LoadedSource):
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
        self.classes = list((class_indexing or {}).items())
        self._source, self._columns = source, columns
        self._decode = decode is not None and check.flag("decode", decode)
        self._decrypt = None if decrypt is None else check.function("decrypt", decrypt)
        self.is_stateful = decrypt is not None

    @property
    def names(self) -> tuple[str, ...]:
        return *self._files, *self._columns

    def __len__(self) -> int:
        return len(self._source)

    def load(self, rows: Ints, names: Sequence[str], budget: Budget) -> Batch:
        made: Batch = {}
        if files := [name for name in names if name in self._files]:
            images = Collector(len(rows), budget, copy=False)
            paths = zip(*(self._source.paths(self._files[n], rows) for n in files), strict=True)
            while not images.is_full:
                images.add(list(map(self._image, next(paths))))
            made, rows = dict(zip(files, images.columns(), strict=True)), rows[: images.count]
        return {name: made[name] if name in made else self._column(name, rows) for name in names}

    def fingerprint(self) -> str:
        return digest(repr((self._source.fingerprint(), dict(self.classes))).encode())

    def _column(self, name: str, rows: Ints) -> Array:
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
