"""The arrays in ``.npy`` and ``.npz`` files. ``numpy.load`` would read a member of one whole."""

import io
import math
import os
import shutil
import tempfile
import tokenize
import zipfile
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib.format import MAGIC_PREFIX, read_array_header_2_0, read_magic

from mindrecord.errors import DataError, MindRecordException
from mindrecord.format.batch import Array
from mindrecord.sources.archives import ARCHIVE_ERRORS
from mindrecord.sources.folders import report_left_out

_MAX_HEADER_BYTES = 2**20
_READ_BYTES = 2**16
#: By version of the format, the bytes of the header's length, and its encoding.
_HEADERS = {(1, 0): (2, "latin1"), (2, 0): (4, "latin1"), (3, 0): (4, "utf-8")}
_BAD_HEADER = (ValueError, TypeError, LookupError, SyntaxError, MemoryError, tokenize.TokenError)


@dataclass(frozen=True, eq=False)
class StoredArray:
    path: Path
    #: Its name in an ``.npz`` file.
    member: str | None
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    is_fortran: bool
    #: The bytes of its header.
    offset: int
    #: Whether it has no name but its file's.
    is_whole_file: bool = True

    def __str__(self) -> str:
        return _named(self.path, self.member)

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def row_size(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def runs(
        self, rows: range, open_zip: Callable[[Path], zipfile.ZipFile]
    ) -> Generator[Array, None, None]:
        """``rows.step`` rows at a time. A member is read whole, and so its checksum is checked."""
        with _damage_named(str(self)):
            name = f"{self.member}.npy"
            opened = self.path.open("rb") if self.member is None else open_zip(self.path).open(name)
            with opened as file:
                file.read(self.offset)
                is_scattered = self.is_fortran and len(self.shape) > 1
                if not is_scattered or min(rows.step, rows.stop - rows.start) >= self.shape[0]:
                    yield from self._in_order(file, rows)
                elif self.member is None:
                    yield from self._gathered(file, self.offset, rows)
                else:
                    with tempfile.TemporaryFile() as unpacked:
                        shutil.copyfileobj(file, unpacked)
                        yield from self._gathered(unpacked, 0, rows)

    def _in_order(self, file: IO[bytes], rows: range) -> Iterator[Array]:
        if rows.start:
            file.seek(rows.start * self.row_size, os.SEEK_CUR)
        for start in rows:
            shape = (min(rows.step, rows.stop - start), *self.shape[1:])
            data = _read(file, shape[0] * self.row_size)
            yield np.ndarray(shape, self.dtype, data, order="F" if self.is_fortran else "C")

    def _gathered(self, file: IO[bytes], offset: int, rows: range) -> Iterator[Array]:
        """In Fortran's order the file has a line for each item of a row, through all the rows."""
        item, items = self.dtype.itemsize, math.prod(self.shape[1:])
        line = self.shape[0] * item
        together = max(1, _READ_BYTES // line)
        for start in rows:
            count = min(rows.step, rows.stop - start)
            lines = np.empty((items, count), self.dtype)
            for first in range(0, items, together):
                some = lines[first : first + together]
                file.seek(offset + first * line + start * item)
                data = _read(file, (len(some) - 1) * line + count * item)
                some[:] = np.ndarray(some.shape, self.dtype, data, strides=(line, item))
            yield lines.T.reshape((count, *self.shape[1:]), order="F")


def arrays_in(path: Path) -> list[StoredArray]:
    """Reads only their headers."""
    with _damage_named(str(path)), path.open("rb") as file:
        is_zip = file.read(2) == b"PK"
        file.seek(0)
        if not is_zip:
            return [_array(file, path, None, os.fstat(file.fileno()).st_size)]
        with zipfile.ZipFile(file) as archive:
            arrays = list(_members(archive, path))
    if not arrays:
        raise DataError(f"{path} holds no arrays.")
    is_unnamed = [array.member for array in arrays] == ["arr_0"]  # As `savez(path, array)` has it.
    return [replace(array, is_whole_file=is_unnamed) for array in arrays]


def _members(archive: zipfile.ZipFile, path: Path) -> Iterator[StoredArray]:
    others = []
    for info in archive.infolist():
        if (name := info.filename.removesuffix(".npy")) != info.filename:
            with _damage_named(_named(path, name)), archive.open(info) as member:
                yield _array(member, path, name, info.file_size)
        elif not info.is_dir():
            others.append(name)
    report_left_out(others, f"as these members of {path} are no arrays")


def _array(file: IO[bytes], path: Path, member: str | None, size: int) -> StoredArray:
    name = _named(path, member)
    if not (start := file.read(len(MAGIC_PREFIX) + 2)).startswith(MAGIC_PREFIX):
        cause = "is a pickle, which could run code" if start[:1] == b"\x80" else "is no NumPy file"
        raise DataError(f"{name} {cause}. Write it with numpy.save.")
    try:
        shape, is_fortran, dtype = _header(file, read_magic(io.BytesIO(start)))
    except _BAD_HEADER as error:
        raise DataError(f"{name} has a damaged header ({str(error)[:200]}).") from None
    array = StoredArray(path, member, dtype, shape, is_fortran, file.tell())
    extra = size - array.offset - array.size
    if extra < 0 and not dtype.hasobject:
        raise DataError(
            f"{name} is cut short, or its header is wrong: {dtype} of the shape {shape} takes "
            f"{array.size:,} bytes, and it has {size - array.offset:,}."
        )
    if extra > 0 and not dtype.hasobject:
        raise DataError(
            f"{name} has {extra:,} bytes after its array. If several arrays were saved to it, "
            "save each to a file of its own."
        )
    return array


def _header(file: IO[bytes], version: tuple[int, int]) -> tuple[tuple[int, ...], bool, Any]:
    if version not in _HEADERS:
        raise ValueError(f"there is no version {version[0]}.{version[1]}")
    width, encoding = _HEADERS[version]
    if (length := int.from_bytes(file.read(width), "little")) > _MAX_HEADER_BYTES:
        raise ValueError(f"it claims {length:,} bytes")
    # NumPy has no public reader for version 3, which differs from 2 only in its encoding.
    text = file.read(length).decode(encoding).encode("ascii", "backslashreplace")
    as_version_2 = io.BytesIO(len(text).to_bytes(4, "little") + text)
    shape, is_fortran, dtype = read_array_header_2_0(as_version_2, max_header_size=len(text))
    if dtype.shape or any(size < 0 for size in shape):
        raise ValueError(f"no array is {dtype} of the shape {shape}")
    return tuple(map(int, shape)), is_fortran, dtype


def _read(file: IO[bytes], size: int) -> bytes:
    if len(data := file.read(size)) < size:
        raise EOFError("it ends before its last row")
    return data


def _named(path: Path, member: str | None) -> str:
    return str(path) if member is None else f"{path} ({member})"


@contextmanager
def _damage_named(name: str) -> Iterator[None]:
    try:
        yield
    except MindRecordException:
        raise
    except ARCHIVE_ERRORS as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or cut short ({error})"
        raise DataError(f"{name}: {cause}.") from None
