"""Files that give each class its number, and the rows of cells that label files are made of."""

import csv
import re
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from pathlib import Path

import msgspec

from mindrecord.errors import DataError
from mindrecord.sources.folders import AUDIO_SUFFIXES, IMAGE_SUFFIXES, read_lines

MAX_LABEL = 10**6
#: What an exported folder holds beside its classes.
CLASSES_FILE = "mindrecord-classes.json"
MAX_TITLE_ROWS = 5
_SUFFIX = "|".join(map(re.escape, IMAGE_SUFFIXES + AUDIO_SUFFIXES))
_FILE_END = re.compile(rf"(?:{_SUFFIX})(?=\s)", re.IGNORECASE)
_NUMBER = re.compile(r"-?[0-9]{1,18}")
_NAMES_TITLE = re.compile(r"(?:class|label|category)?_?names?|class(?:es)?|labels?|category", re.I)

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


def is_number(text: str) -> bool:
    return _NUMBER.fullmatch(text) is not None


def read_label_map(path: Path) -> LabelMap:
    """Each line is a name and a number, in either order, or a name alone. Or the same in JSON."""
    if path.name == CLASSES_FILE:
        return _read_exported(path)
    rows = _json_rows(path) if path.suffix.lower() == ".json" else _map_rows(path)
    if _are_names_alone(rows):
        # ImageNet's lists follow each folder's name with words about it.
        names = [(n, re.sub(r"^(n\d{8}) .*", r"\1", " ".join(cells))) for n, cells in rows]
        rows = [(n, [name, str(label)]) for label, (n, name) in enumerate(names)]
    else:
        numbered = [is_number(cells[-1]) or is_number(cells[0]) for _, cells in rows]
        rows = rows[min(numbered.index(True), MAX_TITLE_ROWS) :]
    number_is_last = all(is_number(cells[-1]) for _, cells in rows[:MAX_TITLE_ROWS]) or not all(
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


def _map_rows(path: Path) -> list[Row]:
    """Less the heading of a single column, and the colon in ``0: cat`` or ``cat: 0``."""
    rows = list(text_rows(path))
    is_column = path.suffix.lower() in (".csv", ".tsv") and all(len(row[1]) == 1 for row in rows)
    if rows and is_column and _NAMES_TITLE.fullmatch(rows[0][1][0]):
        return rows[1:]
    for _, cells in rows:
        if len(cells) > 2 and cells[1] == ":" and is_number(cells[0]):
            del cells[1]
        elif len(cells) > 2 and cells[-2] == ":" and is_number(cells[-1]):
            del cells[-2]
        elif len(cells) > 1 and is_number(first := cells[0].removesuffix(":")):
            cells[0] = first
        elif len(cells) > 1 and is_number(cells[-1]):
            cells[-2] = cells[-2].removesuffix(":")
    return rows


def _are_names_alone(rows: list[Row]) -> bool:
    """Some names have a number, as ``speed 30`` has. But labels start low, after a few titles."""
    ends = ([int(cell) for cell in (cells[0], cells[-1]) if is_number(cell)] for _, cells in rows)
    numbers = [min(found) for found in ends if found]
    if not numbers or all(len(cells) == 1 for _, cells in rows):
        return True
    plain = len(rows) - len(numbers)
    return plain >= len(numbers) and (plain > MAX_TITLE_ROWS or min(numbers) > 1)


def text_rows(path: Path) -> Iterator[Row]:
    """Cells are set apart by whichever of tab, semicolon or comma most lines have, or by spaces."""
    lines = read_lines(path)
    head = list(islice(lines, 100))
    delimiter = next((d for d in "\t;," if 2 * sum(d in line for _, line in head) > len(head)), "")
    if head and not delimiter and path.suffix.lower() == ".csv":  # Cells may span many lines.
        delimiter = next((d for d in ";," if d in head[0][1]), "")
    lines = chain(head, lines)
    for number, line in lines:
        if line.startswith("#") and not delimiter and line[1:2].isspace():
            continue
        if delimiter:
            # The reader takes more lines only inside quotes, which lists with tabs do not use so.
            more = () if delimiter == "\t" else (f"\n{later}" for _, later in lines)
            try:
                cells = next(
                    csv.reader(chain([line], more), delimiter=delimiter, skipinitialspace=True)
                )
            except csv.Error as error:
                raise DataError(f"{path}, line {number}: {error}.") from None
            cells = [cell.strip() for cell in cells]
        elif end := _FILE_END.search(line):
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
