"""NumPy arrays: an ``.npy`` or ``.npz`` file, or a folder of them."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from mindrecord._parallel import Mapper
from mindrecord.errors import DataError, Message, UsageError
from mindrecord.format.schema import check_columns
from mindrecord.sources.account import claim, leave_out, only_chosen
from mindrecord.sources.arrays.detection import detect, is_array_file
from mindrecord.sources.arrays.files import arrays_in
from mindrecord.sources.arrays.grouping import (
    Group,
    Names,
    as_columns,
    as_parts,
    find_splits,
    guess_each_file,
)
from mindrecord.sources.arrays.options import EACH_FILE
from mindrecord.sources.folders import files_below, legible
from mindrecord.sources.format import Format
from mindrecord.sources.parts import check_parts, choose_one
from mindrecord.sources.tables.labels import class_of_each, report_joined
from mindrecord.sources.tables.options import COLUMNS, LABEL, LABEL_FROM
from mindrecord.storage.source import OnError, Source, fail

if TYPE_CHECKING:
    from mindrecord.sources.arrays.table import ArrayColumn
    from mindrecord.sources.tables.source import Constants, TableFile

#: The column that tells which file a row was, if each file is one.
_FILE_NAME = "file_name"


def open_arrays(
    path: Path,
    *,
    columns: Sequence[str] | None = None,
    each_file: str | None = None,
    label_from: str | None = None,
    splits: Sequence[str] = (),
    on_error: OnError = fail,
    mapper: Mapper = map,
) -> Mapping[str, Source]:
    from mindrecord.sources.arrays.table import ArrayTable, columns_of, varying_axes
    from mindrecord.sources.tables.source import Tables

    path = path.absolute()
    labels = _labels(path, label_from, each_file) if label_from else {}
    arrays = [array for file in labels or _files(path) for array in arrays_in(file)]
    found = _chosen(find_splits(path, arrays), splits)
    groups = _groups(path, found, each_file, labels)

    as_row = each_file == "row"
    tables = {split: [columns_of(group, as_row) for group in groups[split]] for split in groups}
    if columns:
        known = dict.fromkeys(name for table in chain(*tables.values()) for name in table)
        check_columns(columns, [*known, *[_FILE_NAME] * as_row, *[LABEL] * bool(labels)])
    varying = varying_axes(chain(*tables.values()))
    classes = sorted(set(labels.values()))
    numbers = {label: number for number, label in enumerate(classes)}

    def constants(file: Path) -> "Constants":
        name = {_FILE_NAME: legible(_from_source(path, file))} if as_row else {}
        return {**name, **({LABEL: numbers[labels[file]]} if labels else {})}

    files: dict[str, dict[TableFile, Constants]] = {split: {} for split in tables}
    for split in tables:
        for table in tables[split]:
            file = ArrayTable(_narrowed(table, columns), varying)
            files[split][file] = constants(file.path)
    return Tables(files, columns, on_error, classes, mapper).sources()


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if not (names := sorted(filter(is_array_file, files_below(path)))):
        raise DataError(f"{path} holds no file that ends in .npy or .npz.")
    return [path / name for name in names]


def _from_source(source: Path, file: Path) -> str:
    return file.relative_to(source).as_posix() if file != source else file.name


def _labels(path: Path, kind: str, each_file: str | None) -> dict[Path, str]:
    """The class of each file that has one."""
    if not path.is_dir() or each_file == "column":
        raise UsageError(Message(LABEL_FROM.keyword(), " needs a folder of shards or of rows."))
    names = [_from_source(path, file) for file in _files(path)]
    labels = class_of_each(path, names, kind)
    leave_out([path / n for n in names if n not in labels], f"as no {kind} name gives their class")
    return {path / name: label for name, label in labels.items()}


def _chosen(found: Mapping[str, Names], splits: Sequence[str]) -> dict[str, Names]:
    files = {split: [array.path for array in names] for split, names in found.items()}
    return {split: found[split] for split in only_chosen(files, splits)}


def _groups(
    path: Path, found: Mapping[str, Names], each_file: str | None, labels: Mapping[Path, str]
) -> dict[str, list[Group]]:
    reading = each_file or guess_each_file(path, found, has_classes=bool(labels))
    if reading == "column":
        return as_columns(found)
    _refuse_repacked(path, found)
    groups = as_parts(found, labels, is_guess=not each_file)
    for split in groups if path.is_dir() else ():
        firsts = [next(iter(group.values())).path for group in groups[split]]
        by_class = defaultdict(list)
        for file in firsts:
            by_class[labels.get(file)].append(file)
        for files in by_class.values():
            check_parts(path, list(dict.fromkeys(files)), is_whole=reading == "shard")
        if reading == "shard" and not labels:
            report_joined(split, [_from_source(path, file) for file in firsts])
    return groups


def _refuse_repacked(path: Path, found: Mapping[str, Names]) -> None:
    """Such as ``part-0.npz`` beside ``part-0.npy``."""
    files = dict.fromkeys(array.path for names in found.values() for array in names)
    by_stem: dict[Path, Path] = {}
    for file in files:
        if (other := by_stem.setdefault(file.with_suffix(""), file)) != file:
            raise choose_one(path, other, file, "may hold the same rows")


def _narrowed(
    table: Mapping[str, "ArrayColumn"], columns: Sequence[str] | None
) -> dict[str, "ArrayColumn"]:
    """The columns that are asked for. The others need not be sound, nor of the same length."""
    kept = {name: column for name, column in table.items() if not columns or name in columns}
    files = [column.array.path for column in table.values()]
    if not kept:
        raise DataError(f"{files[0]} has none of the columns.")
    leave_out(files, "as their column was not asked for", harmless=True)
    claim(column.array.path for column in kept.values())
    return kept


FORMATS = [
    Format(
        "numpy",
        "NumPy's .npy or .npz files",
        detect,
        open_arrays,
        (COLUMNS, EACH_FILE, LABEL_FROM),
    )
]
