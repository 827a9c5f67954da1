"""Which files of a folder are TFRecord files, and which split each belongs to."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from mindrecord.errors import DataError
from mindrecord.sources.account import leave_out
from mindrecord.sources.folders import files_below, is_companion, is_excluded, sample_files
from mindrecord.sources.parts import check_parts, refuse_repacked
from mindrecord.sources.splits import TFRECORDS
from mindrecord.sources.tfrecord.framing import RecordFile

_COMPRESSED = r"(\.(gz|gzip|zlib|z))?$"
_NAME = re.compile(rf"\.(tfrecords?|tfrec|tfr|records?)([-_.]\d+(-of-\d+)?)?{_COMPRESSED}", re.I)
_INDEX = re.compile(r"\.(crc|idx|index|tfindex)$|^features\.json$")
_COMPANION = re.compile(r"\.(csv|json|md|pbtxt|txt|ya?ml)$|^[A-Z_]+$")
# TensorFlow Datasets names its files DATASET-SPLIT.tfrecord-..., and a split may be any word.
_TFDS_SPLIT = re.compile(r"-(\w+)\.tfrecord-\d+-of-\d+$")


def detect(path: Path) -> bool:
    with suppress(OSError):
        return any(map(_is_tfrecord, _files_at(path, sample_files)))
    return False


def find_files(path: Path) -> list[Path]:
    """A file itself, or the TFRecord files in a folder or among the matches of a pattern."""
    if path.is_file():
        return [path]
    files = _records_at(path)
    if path.is_dir():
        _checked_splits(path, files)
    else:  # A script's pattern may mean to take two versions, and MindSpore lets it.
        refuse_repacked(_root(path, files), files)
    return files


def find_splits(path: Path) -> dict[str, list[Path]]:
    return {"data": [path]} if path.is_file() else _checked_splits(path, _records_at(path))


def _records_at(path: Path) -> list[Path]:
    found, indexes, others = [], [], []
    for file in dict.fromkeys(_files_at(path, _all_below)):  # `**` matches a file many times.
        if _is_tfrecord(file) or re.search(rf"-of-\d+{_COMPRESSED}", file.name):
            found.append(file)
        elif _INDEX.search(file.name):
            indexes.append(file)
        elif not _COMPANION.search(file.name) and not is_companion(file.name):
            others.append(file)
    if not found:
        raise DataError(
            f"{path} {'holds no TFRecord files' if path.exists() else 'does not exist'}."
        )
    leave_out(others, "not being TFRecord files")
    leave_out(indexes, "as they index or describe the records", harmless=True)
    return found


def _checked_splits(path: Path, files: list[Path]) -> dict[str, list[Path]]:
    splits = _by_split(root := _root(path, files), files)
    for parts in splits.values():
        check_parts(root, parts, is_whole=path.is_dir())
    return splits


def _root(path: Path, files: Iterable[Path]) -> Path:
    return path if path.is_dir() else Path(os.path.commonpath([file.parent for file in files]))


def _by_split(root: Path, files: Iterable[Path]) -> dict[str, list[Path]]:
    splits = defaultdict(list)
    for file in files:
        splits[_split_of(file, root)].append(file)
    return dict(sorted(splits.items()))


def _files_at(path: Path, below: Callable[[Path], Iterable[Path]]) -> Iterator[Path]:
    matches = [path] if path.exists() else map(Path, sorted(glob.glob(str(path), recursive=True)))
    for match in matches:
        # TensorBoard's logs are TFRecord files too, but of other messages.
        files = below(match) if match.is_dir() else [match]
        yield from (file for file in files if "tfevents" not in file.name and not is_excluded(file))


def _all_below(folder: Path) -> Iterable[Path]:
    return (folder / name for name in files_below(folder))


def _is_tfrecord(path: Path) -> bool:
    """A damaged file may be known by its name alone."""
    return bool(_NAME.search(path.name)) or (
        path.is_file() and RecordFile(path).starts_with_record()
    )


def _split_of(file: Path, root: Path) -> str:
    if (named := _TFDS_SPLIT.search(file.name)) and file.with_name("dataset_info.json").exists():
        return named[1].lower()
    return TFRECORDS.of_path(file.relative_to(root)) or "data"
