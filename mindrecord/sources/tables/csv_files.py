"""CSV and TSV files. Arrow splits the cells; this module finds the rows, and their faults."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mindrecord.errors import DataError, Message, UsageError, keyword, warn
from mindrecord.sources.folders import a_few
from mindrecord.sources.names import distinct_names, legal_names
from mindrecord.sources.tables import csv_cells
from mindrecord.sources.tables.arrow_survey import TableSurvey
from mindrecord.sources.tables.csv_dialect import (
    DELIMITERS,
    Row,
    delimiter_score,
    find_header,
    looks_like_data,
    sample_rows,
    usual_width,
)
from mindrecord.sources.tables.csv_names import (
    looks_like_text_data,
    may_be_text_data,
    without_padding,
)
from mindrecord.sources.tables.csv_quotes import QuotedSpans, quoted_runs, records
from mindrecord.sources.tables.finding import suffix_of
from mindrecord.sources.tables.source import MAX_COLUMNS
from mindrecord.sources.tables.text_files import BLOCK_BYTES, NOT_UTF8, Block, TextFile
from mindrecord.storage.source import OnError, Partition

_HEAD_SIZES = (2**17, 2**24)
_MAX_BLOCK_BYTES = 2**24
_BLOCK_BYTES_PER_COLUMN = 2**13  # Each column of each block costs a dozen calls.
_BAD_QUOTE = Message(
    "a quoted cell is not properly closed; if quotes are plain text, give ",
    keyword("quoting", False),
)
_JOINED_ROWS = Message(
    "a quote opens here and closes on a later line, yet each of these lines is a whole row. Give ",
    keyword("quoting", False),
    " if quotes are plain text, or ",
    keyword("quoting", True),
    " if the lines are one row",
)


class NoHeaderError(DataError, ValueError):
    """The first row may as well be data. MindSpore's ``CsvToMR`` raises ValueError."""


@dataclass(frozen=True)
class CsvOptions:
    """What is None is judged from the file. docs/formats/tables.md has the first six."""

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
        if self.header is not None and self.header < 0:
            raise UsageError(f"The header is a line from 1, or 0 for none, not {self.header}.")


class CsvFile(TextFile):
    #: A warning, if nothing shows that the first line is the header.
    doubt_of_header: Message | None = None

    def __init__(self, path: Path, options: CsvOptions) -> None:
        super().__init__(path, options.encoding)
        self._options = options
        self._quoting = options.quoting is not False
        self._empty_rows = 0
        with self.named_in_errors():
            text = self._first_lines_of_text()
            self._delimiter = options.delimiter or self._find_delimiter(text)
            often_unquoted = "\t" if options.is_literal else "\t|"
            if self._delimiter in often_unquoted and options.quoting is None:
                self._quoting = self._are_quotes_sound(text)
        self._header = list(options.names) or self._read_header(text)
        if len(self._header) > MAX_COLUMNS:
            raise DataError(f"{self.path} has more than the limit of {MAX_COLUMNS:,} columns.")
        self.names = distinct_names(self._header)
        wanted = len(self.names) * _BLOCK_BYTES_PER_COLUMN
        self._block_bytes = max(BLOCK_BYTES, min(wanted, _MAX_BLOCK_BYTES))

    def examine(self, survey: TableSurvey, on_error: OnError) -> None:
        options, self._empty_rows = self._options, 0
        marks = options.decimal or (".," if self._delimiter == ";" else ".")
        found = [survey.kinds.setdefault(name, csv_cells.CellFacts()) for name in self.names]
        for batch in self._first_pass(on_error):
            columns = []
            for name, cells, so_far in zip(self.names, batch.columns, found, strict=True):
                cells = csv_cells.without(cells, options.missing)
                columns.append(values := csv_cells.values_of(cells))
                survey.blanks[name] += values.null_count - cells.null_count
                if not options.is_literal:
                    so_far.add(values.drop_null(), marks)
            survey.add(pa.record_batch(columns, self.names))

    def conclude(self, survey: TableSurvey) -> None:
        found = [survey.kinds[name] for name in self.names]
        for name, cells in zip(self.names, found, strict=True):
            survey.excused[name,] = survey.blanks[name] if cells.type == pa.string() else 0
        if doubts := [doubt for doubt in self._doubts(found) if doubt not in survey.doubts]:
            survey.doubts.update(doubts)
            more = f" Other columns in doubt: {len(doubts) - 1:,}." if doubts[1:] else ""
            warn(Message(f"{self.path}: ", doubts[0], f".{more}"))
        if self._empty_rows:
            warn(f"{self.path}: left out {self._empty_rows:,} rows in which every cell is empty.")

    def schema(self, survey: TableSurvey) -> pa.Schema:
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

    def _doubts(self, found: Sequence[csv_cells.CellFacts]) -> dict[str, None]:
        named = zip(self.names, legal_names(self.names), found, strict=True)
        return {
            Message(f"the column {name!r} ", cells.doubt): None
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
        return max(present, key=lambda mark: delimiter_score(self._sample(text, mark)))

    def _are_quotes_sound(self, text: str) -> bool:
        """Many files of tabs or bars have no quoting, and a cell may well start with a quote."""
        plain = sample_rows(text, self._delimiter, False, self._newline.decode(), 1)
        spans = QuotedSpans(self._delimiter, self._newline, usual_width(plain)[0])
        for _, line, pieces in self._read_pieces(*self._start):
            for data, fault in pieces:
                if fault and self._delimiter == "\t":
                    warn(f"{self.path}: quotes are read as plain text, as they are on line {line}.")
                    return False
                if not fault:
                    spans.add(data, line)
                line += data.count(self._newline)
        if spans.may_join_rows and not self._options.is_literal:
            raise self.bad_line(spans.first_line, _JOINED_ROWS)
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
        if given is None:
            self._check_are_names(header, below)
        if position:
            warn(f"{self.path}: the header is on line {header.line}; the lines above are left out.")
        size = len(text[: header.end].encode(errors="surrogateescape"))
        self._start = self._start[0] + size, header.next_line
        width = len(header.cells)
        names = header.cells if self._options.is_literal else without_padding(header.cells)
        rows_end_in_a_separator = below and all(row.cells[width:] == [""] for row in below)
        return [*names, ""] if rows_end_in_a_separator else names

    def _check_are_names(self, header: Row, below: Sequence[Row]) -> None:
        place = f"{self.path}, line {header.line}: "
        none, this = keyword("header", 0), keyword("header", header.line)
        remedy = Message("Give ", none, " if there is no header, or ", this, " if this is it.")
        if looks_like_data(header, below) or looks_like_text_data(header, below):
            raise NoHeaderError(Message(place, "these look like values and not names. ", remedy))
        if may_be_text_data(header, below):
            doubt = f"{a_few(list(map(repr, header.cells)))} could be values and not names. "
            self.doubt_of_header = Message(place, "taken as the header, but ", doubt, remedy)

    def _divide(self, data: bytes, is_last: bool) -> Iterator[tuple[bytes, str]]:
        if self._quoting and b'"' in data:
            for run, is_sound in quoted_runs(data, self._delimiter, self._newline, is_last):
                yield run, "" if is_sound else _BAD_QUOTE
        elif end := max(data.rfind(b"\n"), data.rfind(b"\r")) + 1:
            yield data[:end], ""

    def _records(self, data: bytes) -> list[bytes]:
        return records(data, self._delimiter, self._quoting)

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


def warn_of_doubtful_header(files: Collection[CsvFile]) -> None:
    """Once. A first line that several files share is their header."""
    uses = Counter(tuple(file.names) for file in files)
    for file in files:
        if file.doubt_of_header and uses[tuple(file.names)] == 1:
            warn(file.doubt_of_header)
            return
