"""Where the records of a CSV file end, given that a quoted cell may hold line ends."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from mindrecord.sources.tables.csv_dialect import QUOTED

_STEP_BYTES, _RUN_BYTES = 2**16, 2**22


class _Grammar(NamedTuple):
    record: re.Pattern[bytes]
    records: re.Pattern[bytes]
    #: The start of a record, up to the quote that opens a faulty or unfinished cell; and that cell.
    stuck: re.Pattern[bytes]


@cache
def _grammar(delimiter: str, quoting: bool) -> _Grammar:
    """Arrow would take a stray quote for the start of a cell, and swallow the rows after it."""
    ends = re.escape(delimiter) + r"\r\n"
    quote = rf'(?:(?<![^{ends}])(?:"[^"]*")+(?= *[{ends}])|(?<=[^{ends}])")'
    body = rf'[^"\r\n]*(?:{quote}[^"\r\n]*)*' if quoting else r"[^\r\n]*"
    record = rf"{body}(?:\r\n|\r|\n)"
    patterns = record, f"(?:{record})*", f'{body}("{QUOTED})?'
    return _Grammar(*(re.compile(pattern.encode()) for pattern in patterns))


def records(data: bytes, delimiter: str, quoting: bool) -> list[bytes]:
    """Sound records one by one, each with its line end."""
    return _grammar(delimiter, quoting).record.findall(data)


def quoted_runs(
    data: bytes, delimiter: str, newline: bytes, is_last: bool
) -> Iterator[tuple[bytes, bool]]:
    """The start of ``data`` as runs of sound records, and single records with a faulty quote."""
    grammar, start = _grammar(delimiter, True), 0
    while True:
        end = _end_of_records(grammar, data, start)
        if end > start:
            yield data[start:end], True
        if end - start >= _RUN_BYTES:
            start = end
            continue
        stuck = _match(grammar.stuck, data, end)
        # Unless a line ends after the cell, the rest of the file may yet complete it.
        if stuck[1] is None or not (is_last or data.find(newline, stuck.end()) >= 0):
            return
        start = data.index(newline, stuck.start(1)) + 1
        yield data[end:start], False


def _end_of_records(grammar: _Grammar, data: bytes, start: int) -> int:
    """A step at a time, as a match keeps hundreds of bytes for each record that it has passed."""
    end = start
    while end - start < _RUN_BYTES and (first := grammar.record.match(data, end)):
        end = _match(grammar.records, data, first.end(), first.end() + _STEP_BYTES).end()
        end += data[end - 1 : end + 1] == b"\r\n"
    return end


class QuotedSpans:
    """The records of several lines. In a file with no quoting, two stray quotes make one.

    Then each of its lines has all the cells of a row, which is rare for a real cell of that kind.
    """

    def __init__(self, delimiter: str, newline: bytes, width: int) -> None:
        self._delimiter, self._newline, self._width = delimiter, newline, width
        self._like_rows = self._like_cells = 0
        #: Where the first that is like rows starts.
        self.first_line = 0

    @property
    def may_join_rows(self) -> bool:
        return self._like_rows > self._like_cells

    def add(self, data: bytes, line: int) -> None:
        """Take a run of sound records that starts on ``line``."""
        if b'"' not in data or self._width < 2:
            return
        mark = self._delimiter.encode()
        for record in records(data, self._delimiter, True):
            if (lines := record.count(self._newline)) > 1:
                widths = {row.count(mark) + 1 for row in record.split(self._newline) if row.strip()}
                if widths == {self._width}:
                    self._like_rows += 1
                    self.first_line = self.first_line or line
                else:
                    self._like_cells += 1
            line += lines


def _match(
    pattern: re.Pattern[bytes], data: bytes, start: int, stop: int = 2**62
) -> re.Match[bytes]:
    match = pattern.match(data, start, stop)
    assert match, "the pattern also matches nothing"
    return match
