"""Image folders: a folder for each class, with or without a folder for each split above them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from mindrecord.errors import DataError, warn
from mindrecord.format.batch import Batch, Ints, objects
from mindrecord.format.header import digest
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Schema
from mindrecord.sources.base import RandomAccessSource

IMAGE_SUFFIXES = frozenset(
    {
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".png",
        ".bmp",
        ".gif",
        ".tif",
        ".tiff",
        ".webp",
        ".ppm",
        ".pgm",
    }
)
SPLIT_NAMES = frozenset(
    {"train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing"}
)
MAX_LABEL = 10**6
_LITTER = frozenset({"thumbs.db", "desktop.ini", "__macosx"})


class ImageFiles(RandomAccessSource):
    """Image files under ``root``, each with one label."""

    schema = Schema(
        {"image": {"type": "bytes"}, "label": {"type": "int32"}, "file_name": {"type": "string"}}
    )
    index_fields = ("label", "file_name")

    def __init__(
        self, root: Path, names: Sequence[str], labels: Sequence[int], classes: list[str]
    ) -> None:
        self.metadata = Metadata(classes={"label": classes})
        self._root = root.absolute()
        self._names = objects(names)
        self._labels = np.array(labels, np.int32)

    def __len__(self) -> int:
        return len(self._names)

    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        batch = {"label": self._labels[rows], "file_name": self._names[rows]}
        if "image" in names:
            batch["image"] = objects([_read_image(self._root / name) for name in self._names[rows]])
        return {name: batch[name] for name in names}

    def row_sizes(self) -> Ints:
        return np.array([os.lstat(self._root / name).st_size for name in self._names], np.int64)

    def fingerprint(self) -> str:
        names = os.fsencode("\0".join(self._names))
        return digest(names + self._labels.tobytes() + self.row_sizes().tobytes())


def open_image_folder(root: Path, label_map: Path | None = None) -> dict[str, ImageFiles]:
    """A source for each split, all with one class numbering."""
    folders = _subfolders(root)
    is_split = all(path.name.lower() in SPLIT_NAMES and _subfolders(path) for path in folders)
    splits = (
        {path.name.lower(): path for path in folders} if folders and is_split else {"data": root}
    )
    found = sorted({folder.name for split in splits.values() for folder in _subfolders(split)})
    labels = _read_label_map(label_map) if label_map else {name: n for n, name in enumerate(found)}
    if unmapped := [name for name in found if name not in labels]:
        raise DataError(f"{label_map} gives no label to the folder {unmapped[0]!r}.")

    sources, left_out = {}, []
    for split, path in splits.items():
        names, numbers = [], []
        for folder in _subfolders(path):
            for file in _files_below(folder):
                if file.suffix.lower() in IMAGE_SUFFIXES:
                    names.append(file.relative_to(path).as_posix())
                    numbers.append(labels[folder.name])
                else:
                    left_out.append(file)
        left_out += [file for file in _visible(path) if file.suffix.lower() in IMAGE_SUFFIXES]
        sources[split] = ImageFiles(path, names, numbers, _class_names(labels))
    if not any(sources.values()):
        raise DataError(f"{root} has no class folders with images in them.")
    if left_out:
        warn(f"Left out {len(left_out):,} files that are not images of a class: {left_out[0]}, ...")
    return sources


def _visible(folder: Path) -> list[Path]:
    names = sorted(os.listdir(folder))
    return [folder / name for name in names if name[0] != "." and name.lower() not in _LITTER]


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.is_dir()]


def _files_below(folder: Path) -> Iterator[Path]:
    for path in _visible(folder):
        yield from _files_below(path) if path.is_dir() else [path]


def _read_image(path: Path) -> bytes:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}.") from None
    if not content:
        raise DataError(f"{path}: the file is empty.")
    return content


def _read_label_map(path: Path) -> dict[str, int]:
    """Each line is a folder's name and then its label."""
    labels: dict[str, int] = {}
    for number, line in enumerate(path.read_text("utf-8-sig").splitlines(), start=1):
        match line.strip().rsplit(maxsplit=1):
            case []:
                continue
            case [name, label] if (
                label.isdecimal() and int(label) <= MAX_LABEL and name not in labels
            ):
                labels[name] = int(label)
            case _:
                raise DataError(f"{path}, line {number}: expected a new folder name and a label.")
    return labels


def _class_names(labels: Mapping[str, int]) -> list[str]:
    names: list[list[str]] = [[] for _ in range(max(labels.values(), default=-1) + 1)]
    for name, label in labels.items():
        names[label].append(name)
    return [", ".join(shared) for shared in names]
