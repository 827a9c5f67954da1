"""Whether a first row of text names the columns, and what the names are."""

import re
from collections.abc import Sequence
from itertools import starmap

from mindrecord.sources.tables.csv_dialect import Row, names_numbers

_USUAL_NAME = re.compile(
    r"(?i)(id|name|text|label|class|category|type|tag|title|word|sentence|question|answer|prompt"
    r"|source|target|input|output|image|file_?name|path|url|date|time|timestamp|email|value)s?"
)
# Too often a value to outweigh a sign of data, but enough where there is none.
_LIKELY_NAME = re.compile(
    r"(author|caption|city|code|comment|content|country|description|en|english|hypothesis|item|key"
    r"|language|premise|product|query|response|review|src|state|summary|term|tgt|topic|user)s?"
    r"|姓名|名称|问题|答案|文本|标签|标题|内容|类别|城市"
)
_ENDING = r"[\"'”’)]?"
_UNSPACED_PROSE = r".{4,}[。！，].*|[\u3040-\u9fff]{12,}"
# The first that fits is a cell's form. A question is apart from prose, as it may head a column.
_FORMS = {
    "time": r"\d{1,4}([-/.:]\d{1,4}){2}([ T]\d.*)?",
    "address": r"\w+://\S+|[^\s@]+@[^\s@]+\.\w+",
    "file": r"(?i).+\.(jpe?g|png|bmp|gif|tiff?|webp|wav|mp[34]|flac|ogg|avi|npy|txt|xml|json|pdf)",
    "hash": r"(?i)[0-9a-f]{16,}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    "path": r"\.?(/[\w.-]+){2,}",
    "question": rf"(?s).+[?？]{_ENDING}",
    "prose": rf"(?s)\S+(\s+\S+){{4,}}|\S+\s.*[.!…]{_ENDING}|{_UNSPACED_PROSE}",
}
# Such as `P001` or `doc_0017`. Only those that differ in nothing but their digits are alike.
_CODE = re.compile(r"[A-Za-z]+[-_]?\d{3,}")
_MAX_CELL = 2**10
_FEWEST_TO_COMPARE = 3


def looks_like_text_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether a row with no telling numbers is one of the rows below it, and not their header.

    It is if a cell is like its column, and nothing speaks for names. Files that were joined end to
    end repeat their header, which therefore does not count.
    """
    if names_numbers(row, below):
        return False
    columns = _columns(row, below)
    unlike = [pair for pair in columns if not _is_a_category(*pair) and not _has_form_of(*pair)]
    if len(unlike) == len(columns):
        return False
    # A word above sentences may be a short one. Only a category beside it shows that.
    telling = {"time", "address", "file", "hash", "path"}
    telling |= set() if any(starmap(_is_a_category, columns)) else {"prose"}
    return not any(
        _USUAL_NAME.fullmatch(cell) or (not _form(cell) and set(map(_form, column)) <= telling)
        for cell, column in unlike
    )


def may_be_text_data(row: Row, below: Sequence[Row]) -> bool:
    """Whether nothing tells a row from those below it, as with ``apple`` above ``pear``."""
    columns = _columns(row, below)
    is_full = len(columns) == len(row.cells)  # pandas leaves its index without a name.
    return is_full and not names_numbers(row, below) and all(starmap(_blends_in, columns))


def without_padding(names: list[str]) -> list[str]:
    """The names of a header such as ``a, b, "c d"``, which has a space after each separator."""
    later = [name for name in names[1:] if name]
    if not later or not all(name.startswith(" ") for name in later):
        return names
    return [re.sub(r'^"(.*)"$', r"\1", name.strip(" ")) for name in names]


def _columns(row: Row, below: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Each cell of ``row`` with those below it, less all that are empty."""
    rows = [r.cells for r in below if len(r.cells) == len(row.cells) and r.cells != row.cells]
    return [
        (first.strip(), list(filter(None, map(str.strip, rest))))
        for first, *rest in zip(row.cells, *rows, strict=True)
        if first.strip() and any(map(str.strip, rest))
    ]


def _blends_in(cell: str, column: Sequence[str]) -> bool:
    words = cell.lower().split()
    if len(column) < _FEWEST_TO_COMPARE or any(map(_is_often_a_name, words)):
        return False
    # A column of few values would have had this one again.
    could_be_value = cell in column or 2 * len(set(column)) > len(column)
    return could_be_value and 2 * list(map(_style, column)).count(_style(cell)) >= len(column)


def _is_often_a_name(word: str) -> bool:
    return bool(_USUAL_NAME.fullmatch(word) or _LIKELY_NAME.fullmatch(word))


def _style(cell: str) -> tuple[object, ...]:
    has_digit = any(map(str.isdigit, cell))
    return _form(cell), cell.islower(), cell.isupper(), cell.isascii(), "_" in cell, has_digit


def _is_a_category(cell: str, column: Sequence[str]) -> bool:
    """Whether it is among a column's few values. A list of words may well have the word `word`."""
    return cell in column and 4 * len(set(column)) <= 3 * (len(column) + 1)


def _has_form_of(cell: str, column: Sequence[str]) -> bool:
    form = _form(cell)
    return form is not None and 2 * list(map(_form, column)).count(form) >= len(column)


def _form(cell: str) -> str | None:
    if len(cell) > _MAX_CELL:
        return "prose"
    form = next((form for form, pattern in _FORMS.items() if re.fullmatch(pattern, cell)), None)
    return form or (re.sub(r"\d", "0", cell) if _CODE.fullmatch(cell) else None)
