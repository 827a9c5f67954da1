"""A JSON array of objects, read a block at a time between the cuts that its outline found."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from mindrecord.errors import DataError, Message
from mindrecord.sources.tables.json_lines import JsonLinesFile, cause_of, parse_row, parse_rows
from mindrecord.sources.tables.json_outline import Cut, Scanner
from mindrecord.sources.tables.text_files import NOT_UTF8, Block, Shortcut
from mindrecord.storage.source import OnError, Partition


class JsonArrayFile(JsonLinesFile):
    """A block is a run of items with the commas between them."""

    def __init__(self, path: Path, encoding: str | None, cuts: Sequence[Cut]) -> None:
        super().__init__(path, encoding)
        self._cuts = cuts

    def partitions(self) -> Sequence[Partition]:
        cuts = self._cuts if self._is_seekable else (self._cuts[0], self._cuts[-1])
        return [Partition(a.offset, b.offset, b.offset - a.offset) for a, b in pairwise(cuts)]

    def _first_pass(
        self, on_error: OnError, shortcut: Shortcut | None = None
    ) -> Iterator[list[dict[str, Any]]]:
        count = 0
        for partition in self.partitions():
            for block in self._blocks(partition, on_error):
                count += len(rows := self._parse(block, on_error))
                yield rows
        self._rows = count

    def _blocks(self, partition: Partition, on_error: OnError) -> Iterator[Block]:
        first, last = (bisect_left(self._cuts, (at,)) for at in (partition.start, partition.stop))
        with self._open_at(partition.start) as stream:
            for cut, end in pairwise(self._cuts[first : last + 1]):
                size = end.offset - cut.offset
                data = self._read(stream, size, cut.line)[: size - 1]
                if len(data) < size - 1:
                    raise DataError(f"{self.path} has changed since it was opened.")
                yield Block(cut.line, data, cut.record)

    def _parse_plain(self, data: bytes) -> list[dict[str, Any]]:
        return msgspec.json.decode(b"[%b]" % data, type=list[dict[str, Any]])

    def _parse(self, block: Block, on_error: OnError) -> list[dict[str, Any]]:
        with suppress(ValueError, RecursionError):
            return parse_rows(f"[{block.data.decode()}]")
        self._has_bad_lines = True
        rows, line = [], block.line
        commas = Scanner().scan(block.data).commas.tolist()
        for number, (comma, end) in enumerate(pairwise([-1, *commas, len(block.data)])):
            item = block.data[comma + 1 : end]
            try:
                if item.strip():  # A comma too many loses nothing.
                    rows.append(parse_row(item.decode()))
            except (ValueError, RecursionError) as error:
                start = line + item.count(self._newline, 0, len(item) - len(item.lstrip()))
                place = f"{self.path}, record {block.record + number:,} (line {start}): "
                on_error(DataError(Message(place, _cause(error), ".")))
            line += item.count(self._newline)
        return rows


def _cause(error: Exception) -> str:
    return NOT_UTF8 if isinstance(error, UnicodeDecodeError) else cause_of(error, columns=False)
