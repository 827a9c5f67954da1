"""Image files on disk, with what is known about each: the source behind most formats."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from mindrecord.errors import DataError, warn
from mindrecord.format.batch import Array, Batch, Ints, objects
from mindrecord.format.header import PAGE_SIZES, digest
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Field, Schema
from mindrecord.sources import missing
from mindrecord.sources.folders import is_audio
from mindrecord.sources.images.signatures import is_surely_no_image
from mindrecord.sources.pointers import POINTER_CAUSE, POINTER_START
from mindrecord.storage.shards.labels import NO_LABEL
from mindrecord.storage.source import RandomAccessSource

LABEL = Field("label", "int32")
LABELS = Field("labels", "int32", (-1,))
MAX_FILE_BYTES = PAGE_SIZES[-1]

_READ_FLAGS = os.O_RDONLY | os.O_NONBLOCK  # Opening a pipe would otherwise wait for ever.


class Paths:
    """Many paths in one buffer: a third of the memory of a list, and quick to pickle."""

    def __init__(self, paths: Iterable[str]) -> None:
        self.packed = bytearray(b"\0")
        for path in paths:
            self.packed += path.encode(errors="surrogateescape")
            self.packed.append(0)
        self._gaps = np.flatnonzero(np.frombuffer(self.packed, np.uint8) == 0)

    def __len__(self) -> int:
        return len(self._gaps) - 1

    def __iter__(self) -> Iterator[bytearray]:
        for start in range(0, len(self), 4096):
            yield from self.take(np.arange(start, min(start + 4096, len(self))))

    def take(self, rows: Ints) -> list[bytearray]:
        bounds = zip(self._gaps[rows].tolist(), self._gaps[rows + 1].tolist(), strict=True)
        return [self.packed[before + 1 : after] for before, after in bounds]

    def subset(self, rows: Ints) -> "Paths":
        return Paths(path.decode(errors="surrogateescape") for path in self.take(rows))

    def texts(self, rows: Ints) -> list[str]:
        return [path.decode(errors="backslashreplace") for path in self.take(rows)]


class ImageFiles(RandomAccessSource):
    """Columns of file contents, then columns held in memory, then ``file_name``.

    Args:
        root: The folder that relative paths start from.
        files: For each column of file contents, its paths. An empty path gives no bytes.
        columns: The columns held in memory.
        file_names: What ``file_name`` holds, if not the first column's paths.
        faults: By row, what is wrong with it. It is raised when the row is read.
    """

    def __init__(
        self,
        root: Path,
        files: Mapping[str, Paths],
        columns: Mapping[Field, Array],
        metadata: Metadata,
        *,
        file_names: Paths | None = None,
        faults: Mapping[int, str] | None = None,
    ) -> None:
        contents = [Field(name, "bytes") for name in files]
        self.schema = Schema.of([*contents, *columns, Field("file_name", "string")])
        self.index_fields = ("label", "file_name") if LABEL in columns else ("file_name",)
        self.metadata = metadata
        self.columns = {field.name: column for field, column in columns.items()}
        self.faults = dict(faults or {})
        self._folder = root.absolute()
        self._root = os.path.join(os.fsencode(self._folder), b"")
        self._files = dict(files)
        self._file_names = file_names or next(iter(files.values()))
        self._sizes: Ints | None = None

    def __len__(self) -> int:
        return len(self._file_names)

    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        if self.faults and (bad := self.faults.keys() & rows.tolist()):
            raise DataError(self.faults[min(bad)])
        return {name: self._column(name, rows) for name in names}

    def paths(self, column: str, rows: Ints) -> list[bytes]:
        """Where the files of a column are."""
        return list(map(self._absolute, self._files[column].take(rows)))

    def files(self) -> Iterator[str]:
        for paths in self._files.values():
            yield from (os.fsdecode(self._absolute(path)) for path in paths if path)

    def subset(self, rows: Ints) -> "ImageFiles":
        fields = self.schema.fields
        return ImageFiles(
            self._folder,
            {name: paths.subset(rows) for name, paths in self._files.items()},
            {fields[name]: column[rows] for name, column in self.columns.items()},
            self.metadata,
            file_names=self._file_names.subset(rows),
            faults={at: self.faults[r] for at, r in enumerate(rows.tolist()) if r in self.faults},
        )

    def row_sizes(self) -> Ints:
        if self._sizes is None:
            sizes = np.zeros(len(self), np.int64)
            for paths in self._files.values():
                sizes += np.fromiter(map(_size, map(self._absolute, paths)), np.int64, len(self))
            self._sizes = sizes
        return self._sizes

    def check(self) -> None:
        """Raise the first fault that is already known."""
        if self.faults:
            raise DataError(self.faults[min(self.faults)])

    def fingerprint(self) -> str:
        parts = [bytes(self._file_names.packed), self.row_sizes().tobytes()]
        for column in self.columns.values():
            cells = column if column.dtype == object else [column]
            parts.append(b"|".join(map(_as_bytes, cells)))
        return digest("".join(map(digest, parts)).encode())

    def _column(self, name: str, rows: Ints) -> Array:
        if name in self._files:
            return objects([path and _read_media(path) for path in self.paths(name, rows)])
        if name in self.columns:
            column = self.columns[name][rows]
            is_ragged = column.dtype == object and self.schema.fields[name].shape is not None
            return objects([cell.copy() for cell in column]) if is_ragged else column
        return objects(self._file_names.texts(rows))

    def _absolute(self, path: bytearray) -> bytes:
        return bytes(path) if path[:1] in b"/" else self._root + path


def read_file(path: bytes, limit: int = MAX_FILE_BYTES) -> bytes:
    """A whole file, in four system calls: each one hands the interpreter to another thread."""
    try:
        descriptor = os.open(path, _READ_FLAGS)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise _bad_file(path, "it is not a file")
            if not status.st_size:
                raise _bad_file(path, "the file is empty")
            if status.st_size > limit:
                raise _bad_file(path, f"the file is larger than the limit of {limit:,} bytes")
            content = os.read(descriptor, status.st_size)
            while len(content) < status.st_size and (rest := os.read(descriptor, status.st_size)):
                content += rest
            if content.startswith(POINTER_START):
                raise _bad_file(path, POINTER_CAUSE)
            return content
        finally:
            os.close(descriptor)
    except OSError as error:
        raise _bad_file(path, str(error.strerror)) from None


def report_unlabelled(where: object, count: int, stored: str = f"the label {NO_LABEL}") -> None:
    if count:
        warn(f"{where} has images without a label ({count:,}). They get {stored}.")


def with_absent_files(
    paths: Mapping[str, Sequence[str]], incomplete: Iterable[str]
) -> tuple[dict[Field, Array], dict[str, str]]:
    """The columns that flag the empty ``paths`` as missing values, and each flag's name."""
    _, flags = missing.with_flags(Schema.of(Field(name, "bytes") for name in paths), incomplete)
    kind = missing.FLAG_TYPE
    columns = {Field(flags[n], kind): np.array([not p for p in paths[n]], kind) for n in flags}
    return columns, flags


def _read_media(path: bytes) -> bytes:
    content = read_file(path)
    if is_surely_no_image(content):
        # Sound may start with silence, or with a header in text. It never starts as a page does.
        is_sound = is_audio(os.fsdecode(path))
        if not is_sound or content.lstrip()[:1] in b"<{":
            kind = "audio" if is_sound else "an image"
            raise _bad_file(path, f"it is not {kind}; it starts with {content[:24]!r}")
    return content


def _as_bytes(cell: object) -> bytes:
    if isinstance(cell, str | bytes):
        return cell.encode() if isinstance(cell, str) else cell
    return cell.tobytes() if isinstance(cell, np.ndarray) else ascii(cell).encode()


def _bad_file(path: bytes, cause: str) -> DataError:
    return DataError(f"{path.decode(errors='backslashreplace')}: {cause}.")


def _size(path: bytes) -> int:
    try:
        return os.stat(path).st_size
    except OSError:  # Reading the row will say why.
        return 0
