"""Which files in an image folder an earlier export wrote, as opposed to the user.

Paths are relative to the folder, and those of folders end in a slash.
"""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from mindrecord.errors import DataError
from mindrecord.sources.folders import entries, is_image
from mindrecord.sources.images.label_files import CLASSES_FILE, read_label_map
from mindrecord.sources.splits import split_word
from mindrecord.storage.system import sync

#: Hidden, so that no reader of image folders takes it for data.
RECORD_FILE = ".mindrecord-export.json"


class _Record(msgspec.Struct):
    version: int
    paths: list[str]


def paths_below(root: Path) -> Iterator[str]:
    for folder, folders, files in os.walk(root):
        prefix = "" if folder == str(root) else f"{Path(folder).relative_to(root)}/"
        yield from (f"{prefix}{name}/" for name in folders)
        yield from (prefix + name for name in files)


def write_record(path: Path, paths: Iterable[str]) -> None:
    # Unlike msgspec, json can hold a split's name that is not UTF-8.
    path.write_text(json.dumps({"version": 1, "paths": sorted(paths)}, indent=0) + "\n")
    sync(path)


def earlier_export(dest: Path, new: set[str]) -> tuple[set[str], list[str]]:
    """What an earlier export wrote to ``dest``, and the images of which no one can tell.

    ``new`` is what is about to be written. The paths may come from a file that anyone could have
    edited, so compare them with what is in ``dest``, and never open them.
    """
    is_labelled = any(path.rpartition("/")[2] == CLASSES_FILE for path in new)
    written, unknown = _written(dest, is_labelled)
    may_have_splits = not (dest / RECORD_FILE).exists() and not (dest / CLASSES_FILE).exists()
    for name in _real_folders(dest):
        folder, prefix = dest / name, f"{name}/"
        if (folder / RECORD_FILE).exists():
            # An export of its own. It is replaced only if this one needs its place.
            is_replaced = prefix in new
        else:
            is_split = prefix in new or (name.isalnum() and split_word(name) is not None)
            is_replaced = may_have_splits and is_split
        if is_replaced:
            inner, others = _written(folder, is_labelled)
            written.update(prefix + path for path in (["", RECORD_FILE, *inner] if inner else []))
            unknown += [prefix + path for path in others]
    return written, [path for path in unknown if path not in new]


def _written(folder: Path, is_labelled: bool) -> tuple[set[str], list[str]]:
    """Earlier releases left no record, so their exports are known by their layout."""
    if (folder / RECORD_FILE).exists():
        return _read_record(folder / RECORD_FILE), []
    if (folder / CLASSES_FILE).is_file():
        return _in_class_folders(folder)
    images = _images(folder)
    numbered = set() if is_labelled else _named_by_row(images)
    return numbered, [name for name in images if name not in numbered]


def _read_record(path: Path) -> set[str]:
    try:
        record = msgspec.convert(json.loads(path.read_bytes()), _Record)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise DataError(f"{path} is damaged: {error}. Delete it, and export again.") from None
    if record.version != 1:
        raise DataError(f"{path} has version {record.version}. Upgrade mindrecord to read it.")
    return set(record.paths)


def _in_class_folders(folder: Path) -> tuple[set[str], list[str]]:
    """The file of classes was written last, so an image that is newer came from someone else."""
    classes, end = read_label_map(folder / CLASSES_FILE).folders, (folder / CLASSES_FILE).stat()
    # ctime also shows an old image that was moved in, but a copy of the whole folder resets it.
    clock = "st_ctime_ns" if end.st_ctime_ns == end.st_mtime_ns else "st_mtime_ns"
    written, newer = {CLASSES_FILE}, []
    for name in filter(classes.__contains__, _real_folders(folder)):
        written.add(f"{name}/")
        for path in (f"{name}/{image}" for image in _images(folder / name)):
            if getattr((folder / path).lstat(), clock) <= end.st_mtime_ns:
                written.add(path)
            else:
                newer.append(path)
    return written, newer


def _named_by_row(images: list[str]) -> set[str]:
    """The numbered images, if they are the rows 0 to n - 1, padded as an export pads them."""
    numbered = [name for name in images if re.fullmatch(r"[0-9]+\.\w+", name)]
    digits = len(str(len(numbered)))
    is_whole = all(name.startswith(f"{row:0{digits}}.") for row, name in enumerate(numbered))
    return set(numbered) if is_whole else set()


def _images(folder: Path) -> list[str]:
    return list(filter(is_image, entries(folder)[1]))


def _real_folders(folder: Path) -> list[str]:
    return [name for name in entries(folder)[0] if not (folder / name).is_symlink()]
