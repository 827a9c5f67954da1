"""A CSV file's separator and header, judged from its first lines."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice

DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 100
_NUMBER = re.compile(r"\s*-?(\d+([.,]\d*)?|\.\d+)([eE][+-]?\d+)?\s*")
_YEAR = re.compile(r"\s*(19|20)\d\d\s*")
#: What follows a quote that opens a cell, up to the one that closes it.
QUOTED = r'[^"]*(?:""[^"]*)*'


@dataclass(frozen=True)
class Row:
    line: int
    #: The line that follows it.
    next_line: int
    #: Where that line starts in the text.
    end: int
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())

    @property
    def is_one_text(self) -> bool:
        return self.filled == 1 and bool(self.cells[0].strip())


def sample_rows(text: str, delimiter: str, quoting: bool, newline: str, first: int) -> list[Row]:
    """The first rows of ``text`` from the line ``first`` on, less the empty ones."""
    offset = len(text) - len("".join(text.split(newline, first - 1)[first - 1 :]))
    rows, cells, start, line = [], [], first, first
    for match in _cell(delimiter, quoting).finditer(text, offset):
        quoted, plain, ending = match.group("quoted", "plain", "ending")
        if ending is None:  # The text stops inside a quoted cell.
            break
        cells.append(plain if quoted is None else quoted.replace('""', '"'))
        line += match[0].count(newline)
        if ending != delimiter:
            if (row := Row(start, line, match.end(), cells)).filled:
                rows.append(row)
            if len(rows) == _SAMPLE_ROWS:
                break
            cells, start = [], line
    return rows


@cache
def _cell(delimiter: str, quoting: bool) -> re.Pattern[str]:
    mark, opening = re.escape(delimiter), '"' if quoting else "(?!)"
    return re.compile(
        rf"{opening}{QUOTED}\Z|"
        rf'(?:{opening}(?P<quoted>{QUOTED})" *|(?P<plain>[^{mark}\r\n]*))'
        rf"(?P<ending>{mark}|\r\n|\r|\n)"
    )


def delimiter_score(rows: Sequence[Row]) -> tuple[int, int]:
    """How well a separator explains the lines: most have one width, of two cells or more."""
    width, count = usual_width(rows)
    if width < 2:
        return 0, 0
    position = find_header(rows)
    if position and count < 0.9 * (len(rows) - position):  # More likely one column of prose.
        return 0, 0
    # Decimal commas can split every line alike, but they leave the header whole.
    return count + (len(rows[position].cells) == width), -position


def find_header(rows: Sequence[Row]) -> int:
    """The position of the row that names the columns: the first, unless a title is above it."""
    width, _ = usual_width(rows)
    # A spreadsheet pads a title with separators.
    full = (n for n, r in enumerate(rows) if len(r.cells) == width > 1 and not r.is_one_text)
    position = next(full, 0)
    above, row, below = rows[:position], rows[position], rows[position + 1 :]
    if not above or looks_like_data(row, below):
        return 0
    is_set_apart = above[-1].next_line < row.line
    are_titles = all(
        r.cells[0].startswith("#")
        or r.cells[0] == "sep="  # Excel's hint of the separator.
        or (r.filled == 1 and (len(r.cells), width) != (2, 2))
        for r in above
    )
    return position if is_set_apart or are_titles or names_numbers(row, below) else 0


def looks_like_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row has numbers that are unlikely as names: not years, and not 0, 1, 2..."""
    numbers = [cell.strip() for cell in row.cells if _NUMBER.fullmatch(cell)]
    are_names = len(numbers) > 1 and (
        numbers == list(map(str, range(len(numbers)))) or all(map(_YEAR.fullmatch, numbers))
    )
    return bool(numbers) and not are_names and not names_numbers(row, below)


def names_numbers(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row has a word above a column of numbers."""
    columns = zip(
        *(r.cells for r in islice(below, 20) if len(r.cells) == len(row.cells)), strict=True
    )
    return any(
        name.strip()
        and not _NUMBER.fullmatch(name)
        and any(cells)
        and all(map(_NUMBER.fullmatch, filter(None, cells)))
        for name, cells in zip(row.cells, columns, strict=False)
    )


def usual_width(rows: Sequence[Row]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it. Of equals, the first row's wins."""
    return next(iter(Counter(len(row.cells) for row in rows).most_common(1)), (0, 0))
