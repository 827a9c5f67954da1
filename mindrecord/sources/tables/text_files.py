"""Text files as blocks of whole records, and the simplest table: a row for each line."""

import codecs
import io
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby, repeat, takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mindrecord._parallel import computed_once
from mindrecord.errors import DataError, Message, UsageError, keyword
from mindrecord.sources.tables.arrow_survey import TableSurvey
from mindrecord.sources.tables.finding import COMPRESSIONS
from mindrecord.sources.tables.source import TableFile
from mindrecord.sources.tables.xz import XzFile
from mindrecord.storage.source import OnError, Partition

BLOCK_BYTES = 2**20
MAX_RECORD_BYTES = 2**28  # The largest page.
NOT_UTF8 = Message("it is not UTF-8; name the file's encoding with ", keyword("encoding"))
HEAD_BYTES = 2**16
_END = 2**62


class Block(NamedTuple):
    """Whole records in UTF-8, each with its line end, and the number of their first line."""

    line: int
    data: bytes
    #: In a JSON array, where many may share a line, the number of the first.
    record: int = 1


#: Gives each block with its rows, found in a quicker way than parsing, or with None if it cannot.
Shortcut = Callable[[Iterator[Block]], Iterator[tuple[Block, pa.RecordBatch | None]]]


class TextFile(TableFile):
    """A partition is a range of bytes or, if the file cannot be entered midway, all of it."""

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        super().__init__(path)
        try:
            "".encode(encoding or "utf-8")
        except LookupError:
            raise UsageError(f"There is no text encoding {encoding!r}.") from None
        self._encoding = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
        self._compression = COMPRESSIONS.get(path.suffix.lower())
        self._is_seekable = not self._compression and self._encoding == "utf-8"
        self._block_bytes = BLOCK_BYTES
        self._rows: int | None = None
        self._partitions: list[Partition] = []
        self._first_lines: dict[int, int] = {}

    @abstractmethod
    def _parse(self, block: Block, on_error: OnError) -> Sequence[Any]:
        """A block's sound rows."""

    def partitions(self) -> Sequence[Partition]:
        assert self._rows is not None, "a pass over the file finds them"
        if not self._is_seekable:
            return [Partition(self._start[0], _END, sum(part.size for part in self._partitions))]
        return self._partitions

    def count(self, on_error: OnError) -> int:
        return sum(map(len, self._first_pass(on_error))) if self._rows is None else self._rows

    def bad_line(self, line: int, cause: str) -> DataError:
        return DataError(Message(f"{self.path}, line {line}: ", cause, "."))

    def _first_pass(self, on_error: OnError, shortcut: Shortcut | None = None) -> Iterator[Any]:
        """Parse every block, and note the partitions and the number of rows."""
        partitions, first_lines, rows = [], {}, 0

        def blocks() -> Iterator[Block]:
            for start, line, pieces in self._read_pieces(*self._start):
                size = sum(len(data) for data, _ in pieces)
                partitions.append(Partition(start, start + size, size))
                first_lines[start] = line
                yield from self._sound_blocks(line, pieces, on_error)

        for block, found in shortcut(blocks()) if shortcut else zip(blocks(), repeat(None)):
            parsed = found or self._parse(block, on_error)
            rows += len(parsed)
            yield parsed
        self._partitions, self._first_lines, self._rows = partitions, first_lines, rows

    def _blocks(self, partition: Partition, on_error: OnError) -> Iterator[Block]:
        first_line = self._first_lines.get(partition.start, self._start[1])
        for _, line, pieces in self._read_pieces(partition.start, first_line, partition.stop):
            yield from self._sound_blocks(line, pieces, on_error)

    def _read_pieces(
        self, start: int, line: int, stop: int = _END
    ) -> Iterator[tuple[int, int, list[tuple[bytes, str]]]]:
        """For each read, its offset, its line, and what ``_divide`` finds in it."""
        with self._open_at(start) as stream:
            data, is_last = b"", False
            while not is_last:
                wanted = min(max(self._block_bytes, len(data)), stop - start - len(data))
                more = self._read(stream, wanted, line)
                data, is_last = data + more, not more
                if is_last and data and not data.endswith(self._newline):
                    data += self._newline
                if pieces := list(self._divide(data, is_last)):
                    yield start, line, pieces
                size = sum(len(piece) for piece, _ in pieces)
                start, line = (
                    start + size,
                    line + _count_byte(memoryview(data)[:size], self._newline),
                )
                data = data[size:]
                if len(data) > MAX_RECORD_BYTES:
                    cause = f"the row has not ended after the limit of {MAX_RECORD_BYTES:,} bytes"
                    raise self.bad_line(line, cause)

    def _divide(self, data: bytes, is_last: bool) -> Iterator[tuple[bytes, str]]:
        """The start of ``data`` as runs of whole records. A malformed one comes with its fault."""
        if end := data.rfind(self._newline) + 1:
            yield data[:end], ""

    def _records(self, data: bytes) -> list[bytes]:
        return re.findall(b"[^%b]*%b" % (self._newline, self._newline), data)

    def _sound_blocks(
        self, line: int, pieces: list[tuple[bytes, str]], on_error: OnError
    ) -> Iterator[Block]:
        for data, fault in pieces:
            if fault or _is_utf8(data):
                runs = [(data, fault)]
            else:
                runs = []
                for is_text, group in groupby(self._records(data), _is_utf8):
                    records = list(group)
                    runs += (
                        [(b"".join(records), "")] if is_text else [(r, NOT_UTF8) for r in records]
                    )
            for run, cause in runs:
                if cause:
                    on_error(self.bad_line(line, cause))
                else:
                    yield Block(line, run)
                line += _count_byte(run, self._newline)

    def _open(self) -> pa.NativeFile:
        if self._compression == "xz":
            stream = pa.PythonFile(io.BufferedReader(XzFile(self.path.open("rb"))), "r")
        else:
            stream = pa.input_stream(pa.OSFile(bytes(self.path)), self._compression)
        return pa.transcoding_input_stream(stream, self._encoding, "utf-8")

    @contextmanager
    def _open_at(self, offset: int) -> Iterator[pa.NativeFile]:
        with self._open() as stream:
            if self._is_seekable:
                stream.seek(offset)
            else:
                for done in range(0, offset, BLOCK_BYTES):
                    self._read(stream, min(BLOCK_BYTES, offset - done), 1)
            yield stream

    def _read(self, stream: pa.NativeFile, size: int, line: int) -> bytes:
        steps = (min(BLOCK_BYTES, size - done) for done in range(0, size, BLOCK_BYTES))
        try:  # In steps, as Arrow's allocator would hold on to a large buffer.
            return b"".join(takewhile(bool, map(stream.read, steps)))
        except UnicodeError as error:
            raise self.bad_line(
                line, f"from here on, it is not all {self._encoding}: {error}"
            ) from None

    @computed_once
    def _start(self) -> tuple[int, int]:
        """The offset and the line at which the rows begin."""
        bom = codecs.BOM_UTF8
        return len(bom) if self._head(len(bom)) == bom else 0, 1

    @computed_once
    def _newline(self) -> bytes:
        head = self._head(HEAD_BYTES)
        return b"\r" if b"\r" in head[:-1] and b"\n" not in head else b"\n"

    def _head(self, size: int) -> bytes:
        with self._open() as stream:
            return self._read(stream, size, 1)


class LinesFile(TextFile):
    """A row for each line that is not empty. With ``keep_cr``, only a line feed ends a line."""

    def __init__(self, path: Path, encoding: str | None = None, keep_cr: bool = False) -> None:
        super().__init__(path, encoding)
        self._keep_cr = keep_cr
        if keep_cr:
            self._newline = b"\n"

    def examine(self, survey: TableSurvey, on_error: OnError) -> None:
        for batch in self._first_pass(on_error):
            survey.add(batch)

    def schema(self, survey: TableSurvey) -> pa.Schema:
        return pa.schema({"text": pa.string()})

    def read(
        self, partition: Partition, schema: pa.Schema, on_error: OnError
    ) -> Iterator[pa.RecordBatch]:
        return (self._parse(block, on_error) for block in self._blocks(partition, on_error))

    def _parse(self, block: Block, on_error: OnError) -> pa.RecordBatch:
        data = block.data if self._keep_cr else block.data.replace(b"\r\n", self._newline)
        lines = list(filter(None, data.split(self._newline)))
        return pa.record_batch({"text": pa.array(lines, pa.string())})


def _count_byte(data: bytes | memoryview, byte: bytes) -> int:
    """As ``bytes.count``, which takes several times as long for a block."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(byte)))


def _is_utf8(data: bytes) -> bool:
    if data.isascii():
        return True
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
