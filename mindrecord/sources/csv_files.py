"""CSV and TSV files. Arrow splits the cells; this module finds the rows, and their faults."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mindrecord.errors import DataError, UsageError, warn
from mindrecord.sources import csv_cells
from mindrecord.sources.arrow_survey import Survey
from mindrecord.sources.base import OnError, Partition
from mindrecord.sources.csv_dialect import (
    DELIMITERS,
    QUOTED,
    Row,
    find_header,
    fit,
    looks_like_data,
    sample_rows,
)
from mindrecord.sources.names import distinct_names, legal_names
from mindrecord.sources.table_folders import suffix_of
from mindrecord.sources.table_source import MAX_COLUMNS
from mindrecord.sources.text_files import BLOCK_BYTES, NOT_UTF8, Block, TextFile

_HEAD_SIZES = (2**17, 2**24)
_MAX_BLOCK_BYTES = 2**24
_BLOCK_BYTES_PER_COLUMN = 2**13  # Each column of each block costs a dozen calls.
_BAD_QUOTE = "a quoted cell is not properly closed; if quotes are plain text, give --no-quoting"


class NoHeaderError(DataError, ValueError):
    """The first row may as well be data. MindSpore's ``CsvToMR`` raises ValueError."""


@dataclass(frozen=True)
class CsvOptions:
    """What is None is judged from the file. docs/converting.md describes the first six."""

    delimiter: str | None = None
    header: int | None = None
    quoting: bool | None = None
    decimal: str | None = None
    missing: Sequence[str] = ()
    encoding: str | None = None
    #: The columns that stay text whatever they hold, by their legal names.
    text_fields: Collection[str] = ()
    #: The names of the columns of a file with no header.
    names: Sequence[str] = ()
    #: Whether to take every row and cell as it is: as text, with no title and nothing left out.
    is_literal: bool = False

    def __post_init__(self) -> None:
        mark = self.delimiter
        if mark is not None and (len(mark.encode()) != 1 or mark in '"\r\n'):
            raise UsageError(
                f"The delimiter is one ASCII character that is no quote, not {mark!r}."
            )
        if self.decimal not in (None, ".", ","):
            raise UsageError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")
        if self.header is not None and self.header < 0:
            raise UsageError(f"The header is a line from 1, or 0 for none, not {self.header}.")
        if isinstance(self.missing, str):
            raise TypeError(f"missing is a list of texts; write [{self.missing!r}].")


class _Grammar(NamedTuple):
    record: re.Pattern[bytes]
    records: re.Pattern[bytes]
    #: The start of a record, up to the quote that opens a faulty or unfinished cell; and that cell.
    stuck: re.Pattern[bytes]


@cache
def _grammar(delimiter: str, quoting: bool) -> _Grammar:
    """Arrow would take a stray quote for the start of a cell, and swallow the rows after it."""
    ends = re.escape(delimiter) + r"\r\n"
    quote = rf'(?:(?<![^{ends}])"{QUOTED}"(?= *[{ends}])|(?<=[^{ends}])")'
    body = rf'[^"\r\n]*(?:{quote}[^"\r\n]*)*' if quoting else r"[^\r\n]*"
    record = rf"{body}(?:\r\n|\r|\n)"
    patterns = record, f"(?:{record})*", f'{body}("{QUOTED})?'
    return _Grammar(*(re.compile(pattern.encode()) for pattern in patterns))


class CsvFile(TextFile):
    def __init__(self, path: Path, options: CsvOptions) -> None:
        super().__init__(path, options.encoding)
        self._options = options
        self._quoting = options.quoting is not False
        self._empty_rows = 0
        with self.named_in_errors():
            text = self._first_lines_of_text()
            self._delimiter = options.delimiter or self._find_delimiter(text)
            if self._delimiter == "\t" and options.quoting is None:
                self._quoting = self._are_quotes_sound()
        self._header = list(options.names) or self._read_header(text)
        if len(self._header) > MAX_COLUMNS:
            raise DataError(f"{self.path} has more than the limit of {MAX_COLUMNS:,} columns.")
        self.names = distinct_names(self._header)
        wanted = len(self.names) * _BLOCK_BYTES_PER_COLUMN
        self._block_bytes = max(BLOCK_BYTES, min(wanted, _MAX_BLOCK_BYTES))

    def examine(self, survey: Survey, on_error: OnError) -> None:
        options, self._empty_rows = self._options, 0
        marks = options.decimal or (".," if self._delimiter == ";" else ".")
        found = [survey.kinds.setdefault(name, csv_cells.Cells()) for name in self.names]
        known_doubts = self._doubts(found)
        for batch in self._first_pass(on_error):
            columns = []
            for cells, so_far in zip(batch.columns, found, strict=True):
                cells = csv_cells.without(cells, options.missing)
                columns.append(values := csv_cells.values_of(cells))
                so_far.blanks += values.null_count - cells.null_count
                if not options.is_literal:
                    so_far.add(values.drop_null(), marks)
            survey.add(pa.record_batch(columns, self.names))
        for name, cells in zip(self.names, found, strict=True):
            survey.excused[name,] = cells.blanks if cells.type == pa.string() else 0
        if doubts := [doubt for doubt in self._doubts(found) if doubt not in known_doubts]:
            more = f" Other columns in doubt: {len(doubts) - 1:,}." if doubts[1:] else ""
            warn(f"{self.path}: {doubts[0]}.{more}")
        if self._empty_rows:
            warn(f"{self.path}: left out {self._empty_rows:,} rows in which every cell is empty.")

    def schema(self, survey: Survey) -> pa.Schema:
        fields = [
            pa.field(name, survey.kinds[name].type)
            for name, written in zip(self.names, self._header, strict=True)
            # A separator at the end of every line makes no column.
            if written.strip() or survey.kinds[name].has_values or self._options.is_literal
        ]
        pairs = zip(fields, legal_names(field.name for field in fields), strict=True)
        texts = self._options.text_fields
        return pa.schema([f.with_type(pa.string()) if name in texts else f for f, name in pairs])

    def read(
        self, partition: Partition, schema: pa.Schema, on_error: OnError
    ) -> Iterator[pa.RecordBatch]:
        types, missing = dict(zip(schema.names, schema.types, strict=True)), self._options.missing
        for block in self._blocks(partition, on_error):
            batch = self._parse(block, on_error)
            yield pa.record_batch(
                {
                    name: csv_cells.parse(csv_cells.without(cells, missing), types[name])
                    for name, cells in zip(self.names, batch.columns, strict=True)
                    if name in types
                }
            )

    def _doubts(self, found: Sequence[csv_cells.Cells]) -> dict[str, None]:
        named = zip(self.names, legal_names(self.names), found, strict=True)
        return {
            f"the column {name!r} {cells.doubt}": None
            for name, legal, cells in named
            if cells.doubt and legal not in self._options.text_fields
        }

    def _first_lines_of_text(self) -> str:
        for size in _HEAD_SIZES:
            head = self._head(size)
            if len(head) < size or head.count(self._newline) > 2:
                break
        end = max(head.rfind(b"\n"), head.rfind(b"\r")) + 1
        head = head + self._newline if len(head) < size else head[:end]
        return head[self._start[0] :].decode(errors="surrogateescape")

    def _sample(self, text: str, delimiter: str) -> list[Row]:
        first = self._options.header or 1
        return sample_rows(text, delimiter, self._quoting, self._newline.decode(), first)

    def _find_delimiter(self, text: str) -> str:
        usual = "," if suffix_of(self.path.name) == ".csv" else "\t"
        present = dict.fromkeys([usual, *(mark for mark in DELIMITERS if mark in text)])
        return max(present, key=lambda mark: fit(self._sample(text, mark)))

    def _are_quotes_sound(self) -> bool:
        """Many TSV files have no quoting, and a cell of theirs may well start with a quote."""
        for _, line, pieces in self._stretches(*self._start):
            for data, fault in pieces:
                if fault:
                    warn(f"{self.path}: quotes are read as plain text, as they are on line {line}.")
                    return False
                line += data.count(self._newline)
        return True

    def _read_header(self, text: str) -> list[str]:
        """The names of the columns. It also moves the start of the rows to below them."""
        rows, given = self._sample(text, self._delimiter), self._options.header
        if not rows:
            raise DataError(f"{self.path} has no header, and no whole row.")
        if given == 0:
            return [f"column_{n}" for n in range(1, len(rows[0].cells) + 1)]
        position = find_header(rows) if given is None else 0
        header, below = rows[position], rows[position + 1 :]
        if re.search("[\0\udc80-\udcff]", "".join(header.cells)):
            raise self.bad_line(header.line, NOT_UTF8)
        if given is None and looks_like_data(header, below):
            raise NoHeaderError(
                f"{self.path}, line {header.line}: these look like values and not names. "
                f"Give --header 0 if there is no header, or --header {header.line} if this is it."
            )
        if position:
            warn(f"{self.path}: the header is on line {header.line}; the lines above are left out.")
        size = len(text[: header.end].encode(errors="surrogateescape"))
        self._start = self._start[0] + size, header.next_line
        width = len(header.cells)
        rows_end_in_a_separator = below and all(row.cells[width:] == [""] for row in below)
        return [*header.cells, ""] if rows_end_in_a_separator else header.cells

    def _divide(self, data: bytes, is_last: bool) -> Iterator[tuple[bytes, str]]:
        if not self._quoting or b'"' not in data:
            if end := max(data.rfind(b"\n"), data.rfind(b"\r")) + 1:
                yield data[:end], ""
            return
        grammar, start = _grammar(self._delimiter, self._quoting), 0
        while True:
            end = _match(grammar.records, data, start).end()
            if end > start:
                yield data[start:end], ""
            stuck = _match(grammar.stuck, data, end)
            # Unless a line ends after the cell, the rest of the file may yet complete it.
            if stuck[1] is None or not (is_last or data.find(self._newline, stuck.end()) >= 0):
                return
            start = data.index(self._newline, stuck.start(1)) + 1
            yield data[end:start], _BAD_QUOTE

    def _records(self, data: bytes) -> list[bytes]:
        return _grammar(self._delimiter, self._quoting).record.findall(data)

    def _parse(self, block: Block, on_error: OnError) -> pa.RecordBatch:
        ragged: dict[int, int] = {}

        def note(row: pyarrow.csv.InvalidRow) -> str:
            ragged[row.number] = row.actual_columns
            return "skip"

        data = b"\n" + block.data  # Or Arrow would drop a U+FEFF that starts the first cell.
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=self.names, use_threads=False, block_size=len(data) + 1
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._delimiter,
                quote_char=self._quoting and '"',
                newlines_in_values=True,
                invalid_row_handler=note,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(self.names, pa.string())),
        )
        if ragged:
            self._report_ragged(block, ragged, on_error)
        batch = pa.record_batch([column.combine_chunks() for column in table.columns], self.names)
        return batch if self._options.is_literal else self._without_empty_rows(batch)

    def _report_ragged(self, block: Block, widths: dict[int, int], on_error: OnError) -> None:
        """Arrow numbers the rows that are not blank lines, from 1."""
        line, number = block.line, 0
        for record in self._records(block.data):
            number += bool(record.strip(b"\r\n"))
            if number in widths and record.strip(b" \t\r\n" + self._delimiter.encode()):
                cause = f"it has {widths[number]:,} cells, but the header has {len(self.names):,}"
                on_error(self.bad_line(line, cause))
            line += record.count(self._newline)

    def _without_empty_rows(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """A spreadsheet saves an empty row as bare separators."""
        if batch.num_columns == 1 or not csv_cells.values_of(batch.column(0)).null_count:
            return batch
        has_value = reduce(pc.or_, (csv_cells.values_of(c).is_valid() for c in batch.columns))
        self._empty_rows += has_value.false_count
        return batch.filter(has_value)


def _match(pattern: re.Pattern[bytes], data: bytes, start: int) -> re.Match[bytes]:
    match = pattern.match(data, start)
    assert match, "the pattern also matches nothing"
    return match
