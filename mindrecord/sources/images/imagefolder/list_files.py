"""Lists of images: which column names the image, and which, if any, its class."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import msgspec

from mindrecord.errors import DataError, warn
from mindrecord.format.label_names import Use, label_names
from mindrecord.sources.folders import is_media, read_lines
from mindrecord.sources.images.label_files import (
    CLASSES_FILE,
    MAX_TITLE_ROWS,
    Row,
    is_number,
    text_rows,
)
from mindrecord.sources.splits import split_word
from mindrecord.sources.tables.detection import METADATA_NAMES

MAP_NAMES = (CLASSES_FILE, "labels_map.txt", "label_map.txt")
META_FOLDERS = ("meta", "metadata")
LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".jsonl")
_LIST_NAME = re.compile(r"label|annot|class|list|metadata|solution|truth|caption|^gt|^data\.")
_IMAGE_TITLE = re.compile(r"(?:image|img|audio|file|path)(?:name|id|path|file)?")
_INDEX_TITLES = ("", "unnamed0", "index")  # The row numbers that pandas adds.
# pandas writes 2 as 2.0 where a label is missing, and ImageNet follows a class with its boxes.
_PADDED_LABEL = re.compile(r"(-?[0-9]+)\.0|(n\d{8})(?: (?:\d+|\2))+")
_VALUE_TITLE = re.compile(
    r".*(?:text|caption|prompt|description|sentence|transcript(?:ion)?|score|rating)s?|mos"
)
_DECIMAL = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_HEAD_ROWS = 100


class ListLine(NamedTuple):
    line: int
    image: str
    label: str | None


@dataclass(frozen=True, eq=False)
class LabelList:
    path: Path
    #: They can be read once.
    lines: Iterator[ListLine] = field(default_factory=lambda: iter(()))
    has_classes: bool = True
    #: 0 if it has no heading, or is no table that the table formats read.
    heading_line: int = 0
    #: The heading of the column that names the image.
    image_title: str = ""
    #: The headings of the columns that give neither the image nor its class.
    others: tuple[str, ...] = ()
    #: Whether every column is stored without being asked for.
    is_whole: bool = False


@dataclass
class Precedent:
    """What the lists that were read so far, the training split's first, settle for later ones."""

    #: The headings that were not the label. A test list often has only those.
    features: set[str] = field(default_factory=set)
    has_classes: bool | None = None


class _Label(NamedTuple):
    columns: Collection[int]
    read: Callable[[Row], str]
    #: Whether only the lack of other columns makes it the label.
    is_guess: bool = False


_NO_LABEL = _Label((), lambda row: "")


def could_be_list(name: str) -> bool:
    name = name.lower()
    is_named_so = bool(_LIST_NAME.search(name) or split_word(name))
    is_another_kind = name in MAP_NAMES or "submission" in name
    return name.endswith(LIST_SUFFIXES) and is_named_so and not is_another_kind


def are_scores(cells: Collection[str]) -> bool:
    """Whether they are numbers, some with a fraction."""
    return all(map(_DECIMAL.fullmatch, cells)) and any(float(cell) % 1 for cell in cells)


def are_captions(cells: Collection[str]) -> bool:
    """Whether most have several words, and few are alike."""
    wordy = sum(len(cell.split()) > 3 and not _PADDED_LABEL.fullmatch(cell) for cell in cells)
    return 2 * wordy > len(cells) and len(set(cells)) > 0.9 * len(cells)


def read_rows(path: Path) -> Iterator[Row]:
    """Of a Parquet file, only the heading."""
    match path.suffix.lower():
        case ".jsonl":
            return _json_lines(path)
        case ".parquet":
            from mindrecord.sources.tables.arrow_survey import TableSurvey
            from mindrecord.sources.tables.columnar_files import ParquetFile

            with (file := ParquetFile(path)).named_in_errors():
                return iter([(1, file.schema(TableSurvey()).names)])
    return text_rows(path)


def read_label_list(
    path: Path, is_known: Callable[[str], object], precedent: Precedent
) -> LabelList | None:
    """Each line is an image and its label. None if the first lines name no known image."""
    rows = read_rows(path)
    head = list(islice(rows, _HEAD_ROWS))
    known = [[at for at, cell in enumerate(cells) if is_known(cell)] for _, cells in head]
    if not any(known):
        return None
    column = _image_column(head, known)
    first = next(at for at, columns in enumerate(known) if column in columns)
    values = {cell for _, cells in head[first:] for cell in cells}
    # Rows of images that are missing may come before it. They must not pass for a heading.
    for at, (_, cells) in enumerate(head[:first]):
        is_alike = len(cells) == len(head[first][1]) and any(
            is_number(cell) or cell in values for cell in cells if cell
        )
        if any(map(is_media, cells)) or (is_alike and not is_media(head[first][1][column])):
            first = at
            break
    first = min(first, MAX_TITLE_ROWS)
    line, heading = head[first - 1] if first else (0, [])
    width = max(len(cells) for _, cells in head[first:])
    is_table = len(heading) >= width and path.suffix.lower() != ".txt"
    label = _find_label(path, heading, head[first:], column, precedent, is_table)
    if label is not _NO_LABEL:
        precedent.has_classes = True
    elif precedent.has_classes is None and len(heading) > 1:
        precedent.has_classes = False
    titles = heading if len(heading) >= width else [f"column {n + 1}" for n in range(width)]
    return LabelList(
        path,
        _listed(path, chain(head[first:], rows), column, label.read),
        has_classes=label is not _NO_LABEL,
        heading_line=line if is_table else 0,
        image_title=titles[column],
        others=tuple(t for at, t in enumerate(titles) if at != column and at not in label.columns),
        is_whole=is_table
        and (not precedent.has_classes or (label.is_guess and path.name.lower() in METADATA_NAMES)),
    )


def _image_column(head: list[Row], known: list[list[int]]) -> int:
    """Labels and row numbers may happen to be names of images too."""

    def likelihood(at: int) -> tuple[bool, bool, bool, int]:
        names = {cells[at] for (_, cells), found in zip(head, known, strict=True) if at in found}
        title = _title("".join(head[0][1][at : at + 1]))
        is_titled_so = bool(_IMAGE_TITLE.fullmatch(title))
        return any(map(is_media, names)), is_titled_so, title not in _INDEX_TITLES, len(names)

    return max(sorted(set(chain(*known))), key=likelihood)


def _listed(
    path: Path, rows: Iterator[Row], image: int, label_of: Callable[[Row], str]
) -> Iterator[ListLine]:
    for line, cells in rows:
        if image >= len(cells) or not cells[image]:
            raise DataError(f"{path}, line {line}: expected the name of an image.")
        label = label_of((line, cells))
        if "\n" in label and path.suffix.lower() != ".jsonl":
            raise DataError(f"{path}, line {line}: a quote mark in the label is not closed.")
        plain = _PADDED_LABEL.fullmatch(label)
        yield ListLine(line, cells[image], (plain[1] or plain[2]) if plain else label or None)


def _find_label(
    path: Path,
    heading: list[str],
    rows: list[Row],
    image: int,
    precedent: Precedent,
    is_table: bool,
) -> _Label:
    """In a table, whose columns can all be stored, captions and scores are not taken as classes."""
    width = max(len(cells) for _, cells in rows)
    titles = list(map(_title, heading))
    others = [at for at in range(width) if at != image]

    def column(at: int, is_guess: bool = False) -> _Label:
        if is_table and precedent.has_classes is None:
            cells = [cell for _, cells in rows for cell in cells[at : at + 1] if cell]
            if _are_values(titles[at], cells, is_guess):
                return _NO_LABEL
        precedent.features.update(titles[:at], titles[at + 1 :])
        end = None if (at, width) == (1, 2) else at + 1  # Later labels may have spaces.
        return _Label([at], lambda row: " ".join(row[1][at:end]), is_guess)

    def marked(row: Row) -> str:
        if (at := _marked(row[1], others)) is None:
            raise DataError(f"{path}, line {row[0]}: expected a 1 for one class, and 0 for others.")
        return heading[at]

    if is_table and precedent.has_classes is False:
        return _NO_LABEL
    if len(titles) >= width:
        for title in label_names(Use.IMAGE_LIST):
            if title in titles and titles.index(title) != image:
                return column(titles.index(title))
        others = [at for at in others if titles[at] not in {*precedent.features, *_INDEX_TITLES}]
        if len(others) > 1 and all(_marked(cells, others) is not None for _, cells in rows):
            return _Label(others, marked)
        if len(others) > 1 and is_table and not precedent.has_classes:
            return _NO_LABEL
    elif image == 0:
        if all(len(c) == 6 and not is_number(c[1]) and is_number(c[2]) for _, c in rows):
            return column(1)  # Tiny ImageNet follows the class with a box.
        if width > 2 and not any(is_number(cell) for _, cells in rows for cell in cells[1:]):
            if path.suffix.lower() == ".csv":
                _report_split_labels(path, titles, next(n for n, cells in rows if len(cells) > 2))
            return _Label(range(1, width), lambda row: " ".join(row[1][1:]))
    if len(others) <= 1:
        return column(others[0], is_guess=True) if others else _NO_LABEL
    line = next(line for line, cells in rows if len(cells) == width)
    raise DataError(
        f"{path}, line {line}: any of {len(others)} columns could be the label, and an image has "
        "only one. Give the right one the heading 'label'."
    )


def _report_split_labels(path: Path, titles: list[str], line: int) -> None:
    """Such as ``a.jpg,a dog, running``. A class survives that, but a caption would become one."""
    problem = f"{path}, line {line}: the text after the image has a separator in it, and no quotes"
    if any(map(_VALUE_TITLE.fullmatch, titles)):
        raise DataError(f"{problem}. Put such cells in double quotes.")
    warn(f"{problem}. It is taken as one class, with a space for each separator.")


def _are_values(title: str, cells: list[str], is_guess: bool) -> bool:
    is_nested = any(cell.startswith(("[", "{")) for cell in cells)
    is_text = is_guess and title != "tags" and are_captions(cells)
    return is_nested or is_text or are_scores(cells) or bool(_VALUE_TITLE.fullmatch(title))


def _marked(cells: list[str], columns: list[int]) -> int | None:
    """The column that has 1, if all the others have 0."""
    marks = ["".join(cells[at : at + 1]) for at in columns]
    is_one_hot = sorted(marks) == ["0"] * (len(marks) - 1) + ["1"]
    return columns[marks.index("1")] if is_one_hot else None


def _title(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _json_lines(path: Path) -> Iterator[Row]:
    """As a table, headed by the keys that its lines have."""

    def records() -> Iterator[tuple[int, dict[str, object]]]:
        for number, line in read_lines(path):
            try:
                yield number, _record(line)
            except (msgspec.DecodeError, ValueError, RecursionError) as error:
                raise DataError(f"{path}, line {number}: {error}.") from None

    def text(value: object) -> str:
        return value if isinstance(value, str) else msgspec.json.encode(value).decode()

    keys = list(dict.fromkeys(key for _, record in records() for key in record))
    yield 1, keys
    for number, record in records():
        yield number, ["" if record.get(key) is None else text(record[key]) for key in keys]


def _record(line: str) -> dict[str, object]:
    if "NaN" in line or "Infinity" in line:  # Python writes them, and they name no file or class.
        line = json.dumps(json.loads(line, parse_constant=lambda _: None))
    return msgspec.json.decode(line, type=dict[str, object])
