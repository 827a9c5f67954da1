"""CIFAR-10 and CIFAR-100, in the binary and the Python edition."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mindrecord.errors import DataError, warn
from mindrecord.format.batch import Array
from mindrecord.sources.archives import is_archive
from mindrecord.sources.format import Format
from mindrecord.sources.images.array_pickles import load_dict
from mindrecord.sources.images.content import temporary
from mindrecord.sources.images.members import (
    Member,
    ambiguous,
    find_members,
    sample_members,
)
from mindrecord.sources.images.pixels import Pixels, StoredImages

_SHAPE = (32, 32, 3)
_PLANES = (3, 32, 32)
_IMAGE_BYTES = 3 * 32 * 32


@dataclass(frozen=True)
class _Label:
    column: str
    #: Its byte in a row of the binary edition, and the text file of its class names.
    offset: int
    names_file: str
    #: Its key in a pickled batch, and that of its class names in the pickled meta file.
    key: str
    names_key: str


@dataclass(frozen=True)
class Cifar:
    title: str
    #: For each split, the pattern of its files' names, less ``.bin``.
    batches: Mapping[str, str]
    labels: Sequence[_Label]
    meta_file: str
    archive_name: re.Pattern[str]

    def open(self, path: Path) -> dict[str, Pixels]:
        """``path`` is a folder, an archive, or one batch."""
        return self.open_splits(path, self.batches)

    def open_splits(self, path: Path, only: Collection[str]) -> dict[str, Pixels]:
        members = self._find(path)
        classes = {label.column: _class_names(label, members, self) for label in self.labels}
        classes = {column: names for column, names in classes.items() if names}
        splits = {}
        for split in only:
            files = [member for name, member in members.items() if self._split_of(name) == split]
            # With both editions in one folder, either would do.
            if files := [file for file in files if _is_binary(file)] or files:
                _report_gaps(files)
                splits[split] = self._join(files, classes)
        if not splits:
            raise DataError(f"{path} has no {' or '.join(only)} batches of {self.title}.")
        return splits

    def detect(self, path: Path) -> bool:
        files = sample_members(path)
        batches = [file for file in files if self._split_of(file.name)]
        if any(self.archive_name.search(file.name) and is_archive(file) for file in files):
            return True
        if any("batch" in file.name.lower() for file in batches):
            return True
        # Many files are called train or train.bin.
        has_names = any(self._has_names(file.name.lower()) for file in files)
        return bool(batches) and (has_names or is_archive(path) or any(map(self._fits, batches)))

    def _fits(self, file: Path) -> bool:
        try:
            if file.suffix:
                size = file.stat().st_size
                return size > 0 and size % (len(self.labels) + _IMAGE_BYTES) == 0
            with file.open("rb") as opened:
                return opened.read(1) == b"\x80"
        except OSError:
            return False

    def _split_of(self, name: str) -> str | None:
        stem = name.lower().removesuffix(".bin")
        return next(
            (split for split, form in self.batches.items() if re.fullmatch(form, stem)), None
        )

    def _has_names(self, name: str) -> bool:
        return name in (self.meta_file, *(label.names_file for label in self.labels))

    def _find(self, path: Path) -> dict[str, Member]:
        """The batches and the files of class names, by name, from one folder."""
        members = find_members(
            path,
            lambda n: self._split_of(n) or self._has_names(n.lower()),
            self.archive_name.search,
        )
        homes = {member.path.parent for member in members if self._split_of(member.path.name)}
        nearest = [home for home in homes if len(home.parts) == min(len(h.parts) for h in homes)]
        if len(nearest) > 1:
            raise ambiguous(path, nearest)
        named = {m.path.name.lower(): m for m in members if m.path.parent in nearest}
        return dict(sorted(named.items()))

    def _join(self, files: Sequence[Member], classes: Mapping[str, list[str]]) -> Pixels:
        stored = []
        columns: dict[str, list[Array]] = {label.column: [] for label in self.labels}
        for file in files:
            images, labels = self._binary(file) if _is_binary(file) else self._pickled(file)
            stored.append(images)
            for (name, parts), column in zip(columns.items(), labels, strict=True):
                count = len(classes.get(name, ())) or 2**31
                if (bad := np.flatnonzero((column < 0) | (column >= np.int64(count)))).size:
                    raise DataError(
                        f"{file.path}, row {bad[0]}: {name} is {column[bad[0]]}, "
                        f"but classes run from 0 to {count - 1}."
                    )
                parts.append(column)
        return Pixels(stored, {n: np.concatenate(parts) for n, parts in columns.items()}, classes)

    def _binary(self, file: Member) -> tuple[StoredImages, list[Array]]:
        content, width = file.content(), len(self.labels) + _IMAGE_BYTES
        if len(content) % width:
            raise DataError(
                f"{file.path} is cut short, or is not {self.title}: "
                f"its {len(content):,} bytes are no multiple of {width:,}."
            )
        count, step = len(content) // width, 256
        labels = np.empty((count, len(self.labels)), np.uint8)
        for row in range(0, count, step):
            rows = np.frombuffer(content.read(row * width, step * width), np.uint8)
            labels[row : row + step] = rows.reshape(-1, width)[:, : len(self.labels)]
        images = StoredImages(content, (count, *_SHAPE), prefix=len(self.labels), is_planar=True)
        return images, [labels[:, label.offset] for label in self.labels]

    def _pickled(self, file: Member) -> tuple[StoredImages, list[Array]]:
        batch = load_dict(file.path, file.content().mapped()[:])
        images = batch.get("data")
        if not isinstance(images, np.ndarray) or images.dtype != np.uint8:
            raise DataError(f"{file.path} has no 'data' array of uint8.")
        if images.shape[1:] not in ((_IMAGE_BYTES,), _PLANES):
            raise DataError(f"{file.path}: 'data' is {list(images.shape)}, not rows of 3,072.")
        labels = []
        for label in self.labels:
            values = batch.get(label.key)
            values = values.ravel().tolist() if isinstance(values, np.ndarray) else values
            if not isinstance(values, list | tuple) or not all(map(_is_label, values)):
                raise DataError(f"{file.path} has no list of integers called {label.key!r}.")
            if len(values) != len(images):
                raise DataError(
                    f"{file.path} has {len(images):,} images, but {len(values):,} {label.key}."
                )
            labels.append(np.array(values, np.int64))
        content = temporary([images.ravel().data])
        return StoredImages(content, (len(images), *_SHAPE), is_planar=True), labels


def _is_binary(file: Member) -> bool:
    return file.path.suffix.lower() == ".bin"


def _is_label(value: object) -> bool:
    return isinstance(value, int) and abs(value) < 2**63


def _class_names(label: _Label, members: Mapping[str, Member], cifar: Cifar) -> list[str]:
    names: object = []
    if file := members.get(label.names_file):
        names = [line for line in file.content().mapped()[:].splitlines() if line.strip()]
    elif file := members.get(cifar.meta_file):
        names = load_dict(file.path, file.content().mapped()[:]).get(label.names_key, [])
    if not isinstance(names, list) or not all(isinstance(name, str | bytes) for name in names):
        raise DataError(f"{members[cifar.meta_file].path}: {label.names_key} is no list of names.")
    return [
        (name if isinstance(name, str) else name.decode("utf-8-sig", "backslashreplace")).strip()
        for name in names
    ]


def _report_gaps(files: Sequence[Member]) -> None:
    numbers = {int(digits) for file in files for digits in re.findall(r"\d+", file.path.stem)}
    if len(numbers) > 1 and max(numbers) - min(numbers) >= len(numbers):
        absent = next(n for n in range(min(numbers), max(numbers)) if n not in numbers)
        warn(f"{files[0].path.parent} has no data_batch_{absent}, though it has later batches.")


CIFAR10 = Cifar(
    "CIFAR-10",
    {"train": r"data_batch_\d+", "test": r"test_batch"},
    [_Label("label", 0, "batches.meta.txt", "labels", "label_names")],
    "batches.meta",
    re.compile(r"cifar[-_]?10(?!0)", re.IGNORECASE),
)
CIFAR100 = Cifar(
    "CIFAR-100",
    {"train": "train", "test": "test"},
    [
        _Label("fine_label", 1, "fine_label_names.txt", "fine_labels", "fine_label_names"),
        _Label("coarse_label", 0, "coarse_label_names.txt", "coarse_labels", "coarse_label_names"),
    ],
    "meta",
    re.compile(r"cifar[-_]?100", re.IGNORECASE),
)
FORMATS = (
    Format("cifar10", "CIFAR-10 batches, or their archive", CIFAR10.detect, CIFAR10.open),
    Format("cifar100", "CIFAR-100 batches, or their archive", CIFAR100.detect, CIFAR100.open),
)
