"""Which files of a folder are TFRecord files, and which split each belongs to."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from mindrecord.errors import DataError, warn
from mindrecord.sources.folders import files_below, glance, report_left_out
from mindrecord.sources.tfrecord_framing import RecordFile

_COMPRESSED = r"(\.(gz|gzip|zlib|z))?$"
_NAME = re.compile(rf"\.(tfrecords?|tfrec|tfr|records?)([-_.]\d+(-of-\d+)?)?{_COMPRESSED}", re.I)
_NUMBERED = re.compile(r"\d+(?=-of-(\d+))")
_COMPANION = re.compile(r"\.(crc|csv|idx|index|json|md|pbtxt|tfindex|txt|ya?ml)$|^[A-Z_]+$")
_SPLIT = re.compile(
    r"(?<![a-z])(trainval|train(ing)?|val(id(ate|ation)?)?|dev|eval|test([-_]?dev|ing)?)(?![a-z])"
)
# TensorFlow Datasets names its files DATASET-SPLIT.tfrecord-..., and a split may be any word.
_TFDS_SPLIT = re.compile(r"-(\w+)\.tfrecord-\d+-of-\d+$")


def detect(path: Path) -> bool:
    with suppress(OSError):
        return any(map(_is_tfrecord, _files_at(path, glance)))
    return False


def find_files(path: Path) -> list[Path]:
    """A file itself, or the TFRecord files in a folder or among the matches of a pattern."""
    if path.is_file():
        return [path]
    found, others = [], []
    for file in dict.fromkeys(_files_at(path, _all_below)):  # `**` matches a file many times.
        if _is_tfrecord(file) or re.search(rf"-of-\d+{_COMPRESSED}", file.name):
            found.append(file)
        elif not _COMPANION.search(file.name):
            others.append(file)
    if not found:
        raise DataError(
            f"{path} {'holds no TFRecord files' if path.exists() else 'does not exist'}."
        )
    report_left_out(others, "not being TFRecord files")
    _refuse_copies(found)
    if path.is_dir():
        _note_gaps(found)
    return found


def find_splits(path: Path) -> dict[str, list[Path]]:
    if path.is_file():
        return {"data": [path]}
    splits = defaultdict(list)
    files = find_files(path)
    root = path if path.is_dir() else Path(os.path.commonpath([file.parent for file in files]))
    for file in files:
        splits[_split_of(file, root)].append(file)
    return dict(sorted(splits.items()))


def _files_at(path: Path, below: Callable[[Path], Iterable[Path]]) -> Iterator[Path]:
    matches = [path] if path.exists() else map(Path, sorted(glob.glob(str(path), recursive=True)))
    for match in matches:
        # TensorBoard's logs are TFRecord files too, but of other messages.
        files = below(match) if match.is_dir() else [match]
        yield from (file for file in files if "tfevents" not in file.name)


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
    folders = [part.lower() for part in file.parent.relative_to(root).parts]
    whole = [folder for folder in folders if _SPLIT.fullmatch(folder)]
    words = [word[0] for part in (*folders, file.name.lower()) for word in _SPLIT.finditer(part)]
    return (whole or words or ["data"])[-1]


def _refuse_copies(files: Sequence[Path]) -> None:
    seen: dict[str, Path] = {}
    for file in files:
        first = seen.setdefault(re.sub(_COMPRESSED, "", str(file), count=1), file)
        if first != file:
            raise DataError(
                f"{first} and {file.name} may hold the same records. Move one away, or name the "
                "files with a pattern."
            )


def _note_gaps(files: Sequence[Path]) -> None:
    sets = defaultdict(list)
    for file in files:
        if numbered := _NUMBERED.search(file.name):
            sets[file.parent, file.name[: numbered.start()], int(numbered[1])].append(file)
    for (*_, total), present in sets.items():
        if len(present) < total:
            warn(f"{present[0]} is one of {total:,} files, and the folder has {len(present):,}.")
