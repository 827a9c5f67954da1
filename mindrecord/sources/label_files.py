"""Files that give labels: maps from classes to numbers, and lists of images with their classes."""

import csv
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import msgspec

from mindrecord.errors import DataError, warn
from mindrecord.sources.folders import IMAGE_SUFFIXES, is_image, read_lines

MAX_LABEL = 10**6
#: What an exported folder holds beside its classes.
CLASSES_FILE = "mindrecord-classes.json"
_LABEL_HEADINGS = ("label", "labels", "class", "classname", "category", "target", "classid")
_MAX_TITLE_ROWS = 5
_IMAGE_TITLE = re.compile(r"(?:image|img|file|path)(?:name|id|path|file)?")
_INDEX_TITLES = ("", "unnamed0", "index")  # The row numbers that pandas adds.
# pandas writes 2 as 2.0 where a label is missing, and ImageNet follows a class with its boxes.
_PADDED_LABEL = re.compile(r"(-?[0-9]+)\.0|(n\d{8})(?: (?:\d+|\2))+")
_NO_CLASS = re.compile(r"text|caption|prompt|-?[0-9]*\.[0-9]*[1-9][0-9]*|[\[{].*")
_IMAGE_END = re.compile(rf"(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})(?=\s)", re.IGNORECASE)
_NUMBER = re.compile(r"-?[0-9]{1,18}")

Row = tuple[int, list[str]]


class LabelMap(msgspec.Struct, frozen=True, kw_only=True):
    """Labels by folder name, and class names by label. As JSON, this is ``CLASSES_FILE``."""

    version: int = 1
    folders: dict[str, int]
    classes: list[str]
    #: Whether the labels were text, so that their numbers are only their places in sorted order.
    by_name: bool = False

    @classmethod
    def of(cls, folders: Mapping[str, int]) -> "LabelMap":
        """Each class is named after its folders."""
        names: list[list[str]] = [[] for _ in range(max(folders.values(), default=-1) + 1)]
        for name, label in folders.items():
            names[label].append(name)
        return cls(folders=dict(folders), classes=[", ".join(shared) for shared in names])

    def merged(self, other: "LabelMap") -> "LabelMap | None":
        """The map for two splits, unless theirs contradict each other."""
        one, two, classes = self.folders, other.folders, self.classes
        if self.by_name and other.by_name:
            classes = sorted({*self.classes, *other.classes})
            one, two = self._renumbered(classes), other._renumbered(classes)
        elif self.classes != other.classes:
            return None
        if one | two != two | one:
            return None
        return LabelMap(folders=one | two, classes=classes, by_name=self.by_name)

    def _renumbered(self, classes: list[str]) -> dict[str, int]:
        labels = {name: label for label, name in enumerate(classes)}
        return {folder: labels[self.classes[label]] for folder, label in self.folders.items()}


@dataclass(frozen=True)
class Listed:
    line: int
    image: str
    label: str | None


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def read_label_map(path: Path) -> LabelMap:
    """Each line is a name and a number, in either order, or a name alone. Or the same in JSON."""
    if path.name == CLASSES_FILE:
        return _read_exported(path)
    rows = _json_rows(path) if path.suffix.lower() == ".json" else list(_rows(path))
    numbered = [is_number(cells[-1]) or is_number(cells[0]) for _, cells in rows]
    if not any(numbered) or all(len(cells) == 1 for _, cells in rows):
        # ImageNet's lists follow each folder's name with words about it.
        names = [(n, re.sub(r"^(n\d{8}) .*", r"\1", " ".join(cells))) for n, cells in rows]
        rows = [(n, [name, str(label)]) for label, (n, name) in enumerate(names)]
    else:
        rows = rows[min(numbered.index(True), _MAX_TITLE_ROWS) :]
    number_is_last = all(is_number(cells[-1]) for _, cells in rows[:_MAX_TITLE_ROWS]) or not all(
        is_number(cells[0]) for _, cells in rows
    )
    labels: dict[str, int] = {}
    for line, cells in rows:
        *words, label = cells if number_is_last else [*cells[1:], cells[0]]
        name = " ".join(words)
        if not name or not is_number(label) or not 0 <= int(label) <= MAX_LABEL:
            raise DataError(
                f"{path}, line {line}: expected a class and a label from 0 to {MAX_LABEL:,}."
            )
        if labels.setdefault(name, int(label)) != int(label):
            raise DataError(f"{path}, line {line}: {name!r} already has the label {labels[name]}.")
    return LabelMap.of(labels)


def read_label_list(
    path: Path, is_known: Callable[[str], bool], features: set[str]
) -> Iterator[Listed] | None:
    """Each line is an image and its label. None if the first lines name no known image.

    ``features`` gathers the headings that were not the label in the lists read so far: a test list
    often has only those.
    """
    rows = _json_lines(path) if path.suffix.lower() == ".jsonl" else _rows(path)
    head = list(islice(rows, 100))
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
        if any(map(is_image, cells)) or (is_alike and not is_image(head[first][1][column])):
            first = at
            break
    first = min(first, _MAX_TITLE_ROWS)
    heading = head[first - 1][1] if first else []
    label_of = _label_reader(path, heading, head[first:], column, features)
    return _listed(path, chain(head[first:], rows), column, label_of)


def _image_column(head: list[Row], known: list[list[int]]) -> int:
    """Labels and row numbers may happen to be names of images too."""

    def likelihood(at: int) -> tuple[bool, bool, bool, int]:
        names = {cells[at] for (_, cells), found in zip(head, known, strict=True) if at in found}
        title = _title("".join(head[0][1][at : at + 1]))
        is_titled_so = bool(_IMAGE_TITLE.fullmatch(title))
        return any(map(is_image, names)), is_titled_so, title not in _INDEX_TITLES, len(names)

    return max(sorted(set(chain(*known))), key=likelihood)


def _listed(
    path: Path, rows: Iterator[Row], image: int, label_of: Callable[[Row], str]
) -> Iterator[Listed]:
    for line, cells in rows:
        if image >= len(cells) or not cells[image]:
            raise DataError(f"{path}, line {line}: expected the name of an image.")
        label = label_of((line, cells))
        plain = _PADDED_LABEL.fullmatch(label)
        yield Listed(line, cells[image], (plain[1] or plain[2]) if plain else label or None)


def _label_reader(
    path: Path, heading: list[str], rows: list[Row], image: int, features: set[str]
) -> Callable[[Row], str]:
    width = max(len(cells) for _, cells in rows)
    titles = list(map(_title, heading))
    others = [at for at in range(width) if at != image]

    def column(at: int) -> Callable[[Row], str]:
        features.update(titles[:at], titles[at + 1 :])
        if width > 2:
            warn(f"Left out the columns of {path} other than the image and its label.")
        texts = [cell for _, cells in [(0, titles), *rows] for cell in cells[at : at + 1]]
        if any(map(_NO_CLASS.fullmatch, texts)):
            warn(f"Column {at + 1} of {path} does not look like classes, but is taken as such.")
        end = None if (at, width) == (1, 2) else at + 1  # Later labels may have spaces.
        return lambda row: " ".join(row[1][at:end])

    def marked(row: Row) -> str:
        if (at := _marked(row[1], others)) is None:
            raise DataError(f"{path}, line {row[0]}: expected a 1 for one class, and 0 for others.")
        return heading[at]

    if len(titles) >= width:
        for title in _LABEL_HEADINGS:
            if title in titles and titles.index(title) != image:
                return column(titles.index(title))
        others = [at for at in others if titles[at] not in {*features, *_INDEX_TITLES}]
        if len(others) == 1:
            return column(others[0])
        if others and all(_marked(cells, others) is not None for _, cells in rows):
            return marked
        if not others and width > 1:
            warn(f"Left out the columns of {path} other than the image: none is a label.")
    elif image == 0:
        if all(len(c) == 6 and not is_number(c[1]) and is_number(c[2]) for _, c in rows):
            return column(1)  # Tiny ImageNet follows the class with a box.
        if width > 2 and not any(is_number(cell) for _, cells in rows for cell in cells[1:]):
            return lambda row: " ".join(row[1][1:])
    if len(others) <= 1:
        return column(others[0]) if others else lambda row: ""
    line = next(line for line, cells in rows if len(cells) == width)
    raise DataError(
        f"{path}, line {line}: any of {len(others)} columns could be the label, and an image has "
        "only one. Give the right one the heading 'label'."
    )


def _marked(cells: list[str], columns: list[int]) -> int | None:
    """The column that has 1, if all the others have 0."""
    marks = ["".join(cells[at : at + 1]) for at in columns]
    is_one_hot = sorted(marks) == ["0"] * (len(marks) - 1) + ["1"]
    return columns[marks.index("1")] if is_one_hot else None


def _title(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _json_lines(path: Path) -> Iterator[Row]:
    """As a table, headed by the keys that its first lines have."""

    def records() -> Iterator[tuple[int, dict[str, object]]]:
        for number, line in read_lines(path):
            try:
                yield number, msgspec.json.decode(line, type=dict[str, object])
            except (msgspec.DecodeError, RecursionError) as error:
                raise DataError(f"{path}, line {number}: {error}.") from None

    def text(value: object) -> str:
        return value if isinstance(value, str) else msgspec.json.encode(value).decode()

    keys = list(dict.fromkeys(key for _, record in islice(records(), 100) for key in record))
    yield 0, keys
    for number, record in records():
        yield number, ["" if record.get(key) is None else text(record[key]) for key in keys]


def _rows(path: Path) -> Iterator[Row]:
    """Cells are set apart by whichever of tab, semicolon or comma most lines have, or by spaces."""
    lines = read_lines(path)
    head = list(islice(lines, 100))
    delimiter = next((d for d in "\t;," if 2 * sum(d in line for _, line in head) > len(head)), "")
    for number, line in chain(head, lines):
        if line.startswith("#") and not delimiter and line[1:2].isspace():
            continue
        if delimiter:
            try:
                cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            except csv.Error as error:
                raise DataError(f"{path}, line {number}: {error}.") from None
            cells = [cell.strip() for cell in cells]
        elif end := _IMAGE_END.search(line):
            cells = [line[: end.end()], *line[end.end() :].split()]
        else:
            cells = line.split()
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def _json_rows(path: Path) -> list[Row]:
    kind = dict[str, int | str | list[str]] | list[str]
    try:
        content = msgspec.json.decode(_text(path), type=kind)
    except msgspec.DecodeError as error:
        raise DataError(f"{path} is not a label map: {error}.") from None
    pairs = enumerate(content) if isinstance(content, list) else content.items()
    rows = [
        [key, value] if isinstance(value, int) or not is_number(str(key))
        else ["".join(value[:1]) if isinstance(value, list) else value, key]
        for key, value in pairs
    ]  # fmt: skip
    return [(1, list(map(str, cells))) for cells in rows]


def _read_exported(path: Path) -> LabelMap:
    try:
        found = msgspec.json.decode(_text(path), type=LabelMap)
    except msgspec.DecodeError as error:
        raise DataError(f"{path} is damaged: {error}.") from None
    if found.version != 1:
        raise DataError(f"{path} has version {found.version}. Upgrade mindrecord to read it.")
    allowed = range(len(found.classes)) if found.by_name else range(-(2**31), 2**31)
    if not all(label in allowed for label in found.folders.values()):
        raise DataError(f"{path} has a label outside {allowed.start} to {allowed.stop - 1}.")
    return found


def _text(path: Path) -> str:
    return "\n".join(line for _, line in read_lines(path))
