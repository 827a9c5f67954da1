"""The records of a TFRecord file. Each is a length, its checksum, a payload and its checksum."""

import io
import os
import zlib
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import google_crc32c
import numpy as np

from mindrecord._parallel import Mapper, computed_once
from mindrecord.errors import DamageError, DataError
from mindrecord.format.batch import Ints
from mindrecord.format.header import digest
from mindrecord.storage.source import OnError, fail

MAX_RECORD = 2**30

_HEADER_SIZE = 12
_FOOTER_SIZE = 4
_BUFFER_SIZE = 2**15
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_CUT_SHORT = "the file ends in the middle of it, as after an interrupted copy"


class Record(NamedTuple):
    path: Path
    #: Its place in its file, from 0.
    number: int
    payload: bytes

    def __str__(self) -> str:
        return f"{self.path}, record {self.number}"


class Outline(NamedTuple):
    """What a walk from length to length finds."""

    #: Where each whole record starts, and then where the last one ends.
    offsets: Ints
    #: Of the payloads' checksums.
    digest: str
    #: What stopped the walk short of the end.
    fault: DataError | None


class _Unreadable(Exception):
    """There is no telling where the next record starts."""


def frame(payload: bytes) -> bytes:
    length = len(payload).to_bytes(8, "little")
    return b"".join((length, _checksum(length), payload, _checksum(payload)))


class RecordFile:
    """Plain, gzip or zlib, whatever its name says. It holds no handle."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        with path.open("rb") as file:
            start = file.read(_HEADER_SIZE)
        self.compressed = not _is_header(start) and _is_deflated(start)
        self._outline: Outline | None = None

    def __len__(self) -> int:
        return len(self.outline.offsets) - 1

    @property
    def outline(self) -> Outline:
        if self._outline is None:
            deque(self._walk(hop=not self.compressed), maxlen=0)
        assert self._outline is not None
        return self._outline

    @outline.setter
    def outline(self, found: Outline) -> None:
        self._outline = found

    def starts_with_record(self) -> bool:
        with suppress(_Unreadable), self._open() as stream:
            return _is_header(stream.read(_HEADER_SIZE))
        return False

    def scan(self, on_error: OnError) -> Iterator[Record]:
        """The sound records, in order. The fault of a plain file was reported on opening."""
        for number, (payload, footer) in enumerate(self._walk(hop=False)):
            if _checksum(payload) == footer:
                yield Record(self.path, number, payload)
            else:
                on_error(self._altered(number))
        if self.compressed and (fault := self.outline.fault):
            on_error(fault)

    def read(self, numbers: Ints) -> Iterator[Record]:
        """Any records of a plain file."""
        offsets = self.outline.offsets
        starts, stops = offsets[numbers] + _HEADER_SIZE, offsets[numbers + 1] - _FOOTER_SIZE
        with self._open() as stream:
            for number, start, stop in np.stack([numbers, starts, stops], axis=1).tolist():
                stream.seek(start)
                payload = stream.read(stop - start)
                if _checksum(payload) != stream.read(_FOOTER_SIZE):
                    raise self._altered(number)
                yield Record(self.path, number, payload)

    def _open(self) -> BinaryIO:
        file = io.FileIO(self.path)
        return io.BufferedReader(_Inflated(file) if self.compressed else file, _BUFFER_SIZE)

    def _walk(self, hop: bool) -> Iterator[tuple[bytes, bytes]]:
        """Each payload, unless we hop over them, and its footer. A full walk leaves the outline."""
        offsets, footers, fault = array("q", [0]), bytearray(), None
        try:
            with self._open() as stream:
                while header := stream.read(_HEADER_SIZE):
                    length, payload = _length(header, first=not footers), b""
                    if hop:
                        stream.seek(length, os.SEEK_CUR)
                    else:
                        payload = stream.read(length)
                    footer = stream.read(_FOOTER_SIZE)
                    if len(footer) < _FOOTER_SIZE:
                        raise _Unreadable(_CUT_SHORT)
                    offsets.append(offsets[-1] + _HEADER_SIZE + length + _FOOTER_SIZE)
                    footers += footer
                    yield payload, footer
        except _Unreadable as cause:
            place = f"{self.path}, record {len(offsets) - 1}"
            fault = DamageError(f"{place}: {cause}. Nothing from there on can be read.")
        self._outline = Outline(np.array(offsets, np.int64), digest(bytes(footers)), fault)

    def _altered(self, number: int) -> DamageError:
        return DamageError(f"{self.path}, record {number}: the checksum does not match.")


class RecordFiles:
    """Several files, whose records are numbered as one run of rows."""

    def __init__(self, files: Sequence[RecordFile]) -> None:
        self.files = files
        self.compressed = any(file.compressed for file in files)

    @classmethod
    def open(
        cls, paths: Iterable[Path], on_error: OnError = fail, mapper: Mapper = map
    ) -> "RecordFiles":
        """Plain files are hopped through now, so that a cut one is met before any work is done."""
        files = list(mapper(_hopped_through, paths))
        for file in files:
            if not file.compressed and (fault := file.outline.fault):
                on_error(fault)
        return cls(files)

    @computed_once
    def starts(self) -> Ints:
        """Each file's first row, and then the total."""
        return np.cumsum([0, *map(len, self.files)], dtype=np.int64)

    def count(self) -> int:
        for file in self.files:
            if file.compressed and (fault := file.outline.fault):
                raise fault
        return int(self.starts[-1])

    def scan(self, on_error: OnError) -> Iterator[Record]:
        return (record for file in self.files for record in file.scan(on_error))

    def locate(self, rows: Ints) -> tuple[Ints, Ints]:
        """Each row's file, and its number there."""
        files = self.starts.searchsorted(rows, side="right") - 1
        return files, rows - self.starts[files]

    def sizes(self, rows: Ints) -> Ints:
        """The bytes of each row's record."""
        files, numbers = self.locate(rows)
        sizes = np.empty_like(rows)
        for file in np.unique(files).tolist():
            offsets, own = self.files[file].outline.offsets, files == file
            sizes[own] = offsets[numbers[own] + 1] - offsets[numbers[own]]
        return sizes

    def read(self, rows: Ints) -> list[Record]:
        """Any rows of plain files. Each file is opened once, and read forwards."""
        distinct, positions = np.unique(rows, return_inverse=True)
        files, numbers = self.locate(distinct)
        found: list[Record] = []
        for file in np.unique(files).tolist():
            found += self.files[file].read(numbers[files == file])
        return [found[position] for position in positions.tolist()]

    def fingerprint(self) -> str:
        return digest("".join(file.outline.digest for file in self.files).encode())


class _Inflated(io.RawIOBase):
    """The content of gzip or zlib streams that follow one another in a file."""

    def __init__(self, file: io.FileIO) -> None:
        self._file = file
        self._inflater = zlib.decompressobj(_GZIP_OR_ZLIB)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            inflater = self._inflater
            left = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            packed = left or self._file.read(_BUFFER_SIZE)
            if inflater.eof:
                if not packed:
                    return 0
                inflater = self._inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
            try:
                content = inflater.decompress(packed, len(buffer))
            except zlib.error as error:
                raise _Unreadable(f"the compressed data is damaged ({error})") from None
            if content:
                buffer[: len(content)] = content
                return len(content)
            if not packed and not inflater.eof:
                raise _Unreadable("the compressed data is cut short, as after an interrupted copy")

    def close(self) -> None:
        self._file.close()
        super().close()


def _hopped_through(path: Path) -> RecordFile:
    file = RecordFile(path)
    if not file.compressed:
        _ = file.outline
    return file


def _checksum(data: bytes) -> bytes:
    """A CRC32C, masked as TensorFlow does it."""
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8 & 0xFFFFFFFF).to_bytes(4, "little")


def _is_header(header: bytes) -> bool:
    return header[8:] == _checksum(header[:8])


def _is_deflated(start: bytes) -> bool:
    try:
        zlib.decompressobj(_GZIP_OR_ZLIB).decompress(start[:2])
    except zlib.error:
        return False
    return len(start) > 1


def _length(header: bytes, first: bool) -> int:
    if not _is_header(header):
        if len(header) < _HEADER_SIZE:
            raise _Unreadable(_CUT_SHORT)
        guess = ", so this may not be a TFRecord file" if first else ""
        raise _Unreadable(f"the checksum of its length does not match{guess}")
    length = int.from_bytes(header[:8], "little")
    if length > MAX_RECORD:
        raise _Unreadable(f"it takes {length:,} bytes, and the limit is {MAX_RECORD:,}")
    return length
