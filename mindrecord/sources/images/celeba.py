"""CelebA: a table of attributes, a table of splits, and the images that they name."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from mindrecord.errors import DataError
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Field
from mindrecord.sources.account import claim, leave_out
from mindrecord.sources.folders import child, is_excluded, is_image, read_lines, sample_files
from mindrecord.sources.format import Format
from mindrecord.sources.images.image_files import ImageFiles, Paths
from mindrecord.sources.images.members import ambiguous

SPLITS = {"0": "train", "1": "valid", "2": "test"}
_ATTRIBUTES = ("list_attr_celeba.txt", "list_attr_celeba.csv")
_PARTITION = ("list_eval_partition.txt", "list_eval_partition.csv")
_OTHER_TABLES = re.compile(r"(list_(bbox|landmarks\w*)|identity)_celeba\.", re.IGNORECASE)
_IMAGE_FOLDERS = ("img_align_celeba", "img_celeba", "img", "images")
_VALUES = {"1": 1, "+1": 1, "-1": 0, "0": 0}
_TO_SPACES = str.maketrans(',;"', "   ")


class CelebA:
    """The rows of the table of attributes, in its order."""

    def __init__(self, path: Path) -> None:
        self._table = _find_table(path)
        home = self._table.parent
        self.root = home.parent if home.name.lower() == "anno" else home
        self.names: list[str] = []
        self._faults: dict[int, str] = {}

        rows = _rows(self._table)
        heading, first = _heading(self._table, rows)
        head = [first, *islice(rows, 4)]
        width = max(len(cells) for _, cells in head) - 1
        values = bytearray()
        for line, (name, *cells) in chain(head, rows):
            try:
                if len(cells) != width:
                    raise ValueError(f"{len(cells)} attributes, where other rows have {width}")
                values += bytes([_VALUES[cell] for cell in cells])
            except (KeyError, ValueError) as error:
                cause = f"the value {error}, not 1 or -1" if isinstance(error, KeyError) else error
                self._faults[len(self.names)] = f"{self._table}, line {line}: {name} has {cause}."
                values += bytes(width)
            self.names.append(name)
        if not width:
            raise DataError(f"{self._table}, line {first[0]}: no attributes follow the name.")
        self._values = np.frombuffer(values, np.uint8).reshape(-1, width)
        self._attributes = heading[-width:] if len(heading) - width in (0, 1) else []

    def splits(self) -> dict[str, list[int]] | None:
        """The rows of each split, if there is a table of them."""
        folders = self.root, child(self.root, "Eval"), self._table.parent
        path = next((p for f in folders if f and (p := child(f, *_PARTITION))), None)
        if path is None:
            return None
        rows = _rows(path)
        homes = {}
        for line, cells in chain([_heading(path, rows)[1]], rows):
            if len(cells) != 2 or cells[1] not in SPLITS:
                raise DataError(f"{path}, line {line}: expected an image, and then 0, 1 or 2.")
            homes[cells[0]] = SPLITS[cells[1]]
        splits: dict[str, list[int]] = {name: [] for name in SPLITS.values()}
        for row, name in enumerate(self.names):
            if name not in homes:
                self._faults[row] = f"{path} gives no split for {name}."
            splits[homes.get(name, "train")].append(row)
        return splits

    def source(self, rows: Sequence[int]) -> ImageFiles:
        field = Field("attr", "int32", self._values.shape[1:])
        return ImageFiles(
            self.image_folder(),
            {"image": Paths(self.names[row] for row in rows)},
            {field: self._values[list(rows)].astype(np.int32)},
            Metadata(classes={"attr": self._attributes} if self._attributes else {}),
            faults={at: self._faults[row] for at, row in enumerate(rows) if row in self._faults},
        )

    def image_folder(self) -> Path:
        """Downloads put them beside the tables, or up to two folders down."""
        folder = self.root
        for _ in range(2):
            if any((folder / name).exists() for name in self.names[:100]):
                break
            inner = child(folder, *_IMAGE_FOLDERS)
            folder = inner if inner and inner.is_dir() else folder
        return folder


def open_celeba(path: Path) -> dict[str, ImageFiles]:
    celeba = CelebA(path)
    splits = celeba.splits() or {"data": list(range(len(celeba.names)))}
    folder = celeba.image_folder()
    for rows in splits.values():
        rows[:] = [row for row in rows if not is_excluded(os.path.join(folder, celeba.names[row]))]
    others = [file for file in sample_files(celeba.root, 1) if _OTHER_TABLES.match(file.name)]
    leave_out(others, "as only the attributes are stored, and no boxes, landmarks or identities")
    return {name: celeba.source(rows) for name, rows in splits.items() if rows}


def _rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    claim([path])
    for number, line in read_lines(path):
        if cells := line.translate(_TO_SPACES).split():
            yield number, cells


def _heading(
    path: Path, rows: Iterator[tuple[int, list[str]]]
) -> tuple[list[str], tuple[int, list[str]]]:
    """Pass over the count and the heading. The count is not checked: subsets often keep it."""
    heading: list[str] = []
    for line, cells in rows:
        if is_image(cells[0]) or (cells[1:] and all(re.fullmatch("-?[012]", c) for c in cells[1:])):
            return heading, (line, cells)
        heading = cells
    raise DataError(f"{path} lists no images.")


def _tables(path: Path) -> list[Path]:
    return [file for file in sample_files(path, depth=2) if file.name.lower() in _ATTRIBUTES]


def _find_table(path: Path) -> Path:
    if not path.is_dir():
        return path
    if table := child(path, *_ATTRIBUTES):
        return table
    homes = sorted({table.parent for table in _tables(path)})
    if len(homes) > 1:
        raise ambiguous(path, homes)
    if not homes:
        raise DataError(f"{path} has no {_ATTRIBUTES[0]}.")
    return _find_table(homes[0])


def _detect(path: Path) -> bool:
    return bool(_tables(path))


FORMATS = (Format("celeba", "CelebA's list_attr_celeba.txt", _detect, open_celeba),)
