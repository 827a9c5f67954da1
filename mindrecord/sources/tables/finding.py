"""Folders of tables: which files are data, and which split each belongs to."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from mindrecord.errors import DataError, Message
from mindrecord.sources.account import leave_out
from mindrecord.sources.folders import files_below, is_companion, is_excluded
from mindrecord.sources.splits import TABLES, split_word
from mindrecord.sources.tables.options import LABEL_FROM

#: By suffix, each compression of a whole file, by Arrow's name where it has one.
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".xz": "xz"}

_NUMBERED = re.compile(r"([a-z0-9_]+)-\d{5}-of-\d{5}.*")
# Each keeps superseded files beside the current ones, and only its log tells them apart.
_LOGS = {
    "Delta": "_delta_log",
    "Hudi": ".hoodie",
    "Iceberg": "metadata/[v0-9]*.metadata.json",
}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def suffix_of(name: str) -> str:
    """The suffix that tells the format: ``.csv`` for ``A.CSV.gz``."""
    path = PurePosixPath(name.lower())
    return (path.with_suffix("") if path.suffix in COMPRESSIONS else path).suffix


def data_files(folder: Path) -> Iterator[str]:
    """Relative paths, less the documentation and bookkeeping that come with a dataset."""
    return (name for name in files_below(folder) if not is_companion(name))


def find_splits(path: Path, suffixes: Collection[str]) -> dict[str, list[str]]:
    """For each split of a folder, the relative paths of its files, in order."""
    names = _table_names(path, suffixes)
    _refuse_logged_tables(path, names)
    is_dict = (path / "dataset_dict.json").exists()
    places = {name: _split_and_folder(name, is_dict) for name in names}
    if any(places.values()):
        leave_out([path / n for n in names if not places[n]], "as their names give no split")
    else:
        places = dict.fromkeys(names, ("data", ""))

    splits: dict[str, list[str]] = {}
    for name, place in places.items():
        if place:
            splits.setdefault(place[0], []).append(name)
    for split in [] if is_dict else list(splits):
        inner = _inner_splits(splits[split])
        if inner and not inner.keys() & (splits.keys() - {split}):
            del splits[split]
            splits |= inner
    return splits


def refuse_two_homes(path: Path, names: Iterable[str]) -> None:
    """``en/train.csv`` and ``fr/train.csv`` are splits of two datasets, unless they are classes."""
    is_dict = (path / "dataset_dict.json").exists()
    homes: dict[str, str] = {}
    for split, home in filter(None, (_split_and_folder(name, is_dict) for name in names)):
        if (other := homes.setdefault(split, home)) != home:
            fault = f"{path / other} and {path / home} each have a split {split!r}. "
            remedy = "Give one of them as the source or, if they are classes, give "
            raise DataError(Message(fault, remedy, LABEL_FROM.keyword("folder"), "."))


def log_of(folder: Path) -> tuple[str, Path] | None:
    """If the folder is a table that keeps a log, its kind and the log."""
    for kind, pattern in _LOGS.items():
        log = next(folder.glob(pattern), None)
        if log and not is_excluded(folder / pattern.partition("/")[0]):
            return kind, log
    return None


def _table_names(path: Path, suffixes: Collection[str]) -> list[str]:
    names = sorted(name for name in data_files(path) if suffix_of(name) in suffixes)
    # Spark and Hadoop leave the attempts of a failed or running job there.
    attempts = {name for name in names if "_temporary" in name.split("/")[:-1]}
    leave_out([path / name for name in sorted(attempts)], "as a job has not committed them")
    names = [name for name in names if name not in attempts]
    # Beside JSON Lines that say so, a .json file is more likely settings than data.
    if (sure := [name for name in names if suffix_of(name) != ".json"]) and sure != names:
        unsure = [path / name for name in names if suffix_of(name) == ".json"]
        leave_out(unsure, "as they end in .json, beside files that are named as JSON Lines")
        names = sure
    if not names:
        _refuse_logged_tables(path, [])
        raise DataError(f"{path} holds no file that ends in {' or '.join(suffixes)}.")
    return names


def _refuse_logged_tables(path: Path, names: Iterable[str]) -> None:
    inner = set(map(Path, {name.rpartition("/")[0] for name in names}))
    folders = {path, *(path / each for folder in inner for each in [folder, *folder.parents])}
    # The source may be only the table's `data` or one of its partitions.
    above = Path(os.path.abspath(path))
    while "=" in above.name or above.name == "data":
        folders.add(above := above.parent)
    for folder in sorted(folders):
        if found := log_of(folder):
            kind, log = found
            raise DataError(
                f"{folder} is a table of {kind}: {log.relative_to(folder)} says which of its "
                "rows are deleted or replaced, and is not read here. Write the current rows to "
                f"plain Parquet with a {kind} reader, and convert that."
            )


def _split_and_folder(name: str, is_dict: bool) -> tuple[str, str] | None:
    """The split that a relative path speaks of, and the folder that holds that split."""
    parts = name.split("/")
    if is_dict and len(parts) > 1:
        return parts[0].lower(), ""
    for depth, part in enumerate(parts):
        numbered = _NUMBERED.fullmatch(part.lower())
        # A folder's name outranks `data-00000-of-00002`, as it is looked at first.
        if split := numbered[1] if numbered else TABLES.first_in(part):
            return split, "/".join(folder for folder in parts[:depth] if "=" not in folder)
    return None


def _inner_splits(names: Sequence[str]) -> dict[str, list[str]]:
    """The splits, if all files name their own after a shared word: ``training_data/val.csv``."""
    words = [TABLES.all_in(name) for name in names]
    shared = len(list(takewhile(lambda same: len(same) == 1, map(set, zip(*words, strict=False)))))
    if any(len(each) == shared for each in words):
        return {}
    splits: dict[str, list[str]] = {}
    for name, each in zip(names, words, strict=True):
        splits.setdefault(each[shared], []).append(name)
    return splits if shared and len(set(map(split_word, splits))) > 1 else {}


def folder_columns(name: str) -> dict[str, str | None]:
    """The columns that the ``name=value`` folders of a relative path add."""
    pairs = [folder.split("=", 1) for folder in name.split("/")[:-1] if "=" in folder]
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}
