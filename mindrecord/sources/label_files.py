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
_REST = -1  # In place of a column: the label is all that follows the image.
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


def read_label_list(path: Path, is_known: Callable[[str], bool]) -> Iterator[Listed] | None:
    """Each line is an image and its label. None if the first lines name no known image."""
    rows = _rows(path)
    head = list(islice(rows, 100))
    known = [[at for at, cell in enumerate(cells) if is_known(cell)] for _, cells in head]
    if not any(known):
        return None
    # Labels may happen to be names of images too, but never as many different ones.
    column = max(
        sorted(set(chain(*known))),
        key=lambda at: len({c[at] for (_, c), k in zip(head, known, strict=True) if at in k}),
    )
    first = next(at for at, columns in enumerate(known) if column in columns)
    values = {cell for _, cells in head[first:] for cell in cells}
    # Rows of images that are missing may come before it. They must not pass for a heading.
    for at, (_, cells) in enumerate(head[:first]):
        is_alike = len(cells) == len(head[first][1]) and any(
            is_number(cell) or cell in values for cell in cells
        )
        if any(map(is_image, cells)) or (is_alike and not is_image(head[first][1][column])):
            first = at
            break
    first = min(first, _MAX_TITLE_ROWS)
    heading = head[first - 1][1] if first else []
    label = _label_column(path, heading, head[first:], column)
    if label != _REST and len(head[first][1]) > 2:
        warn(f"Left out the columns of {path} other than the image and its label.")
    return _listed(path, chain(head[first:], rows), column, label)


def _listed(path: Path, rows: Iterator[Row], image: int, label: int | None) -> Iterator[Listed]:
    for line, cells in rows:
        if image >= len(cells) or not cells[image]:
            raise DataError(f"{path}, line {line}: expected the name of an image.")
        if label is None:
            yield Listed(line, cells[image], None)
        else:
            text = " ".join(cells[1:]) if label == _REST else "".join(cells[label : label + 1])
            yield Listed(line, cells[image], text or None)


def _label_column(path: Path, heading: list[str], rows: list[Row], image: int) -> int | None:
    width = max(len(cells) for _, cells in rows)
    titles = [re.sub(r"[\W_]", "", title.lower()) for title in heading]
    others = [at for at in range(width) if at != image]
    if len(others) <= 1:
        return None if not others else _REST if image == 0 else 0
    if len(titles) == width:
        for title in _LABEL_HEADINGS:
            if title in titles and titles.index(title) != image:
                return titles.index(title)
    if image == 0 and len(titles) < width:
        if all(len(c) == 6 and not is_number(c[1]) and is_number(c[2]) for _, c in rows):
            return 1  # Tiny ImageNet follows the class with a box.
        if not any(is_number(cell) for _, cells in rows for cell in cells[1:]):
            return _REST
    line = next(line for line, cells in rows if len(cells) == width)
    raise DataError(
        f"{path}, line {line}: any of {len(others)} columns could be the label. "
        "Give the right one the heading 'label'."
    )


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
