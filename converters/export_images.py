"""A dataset as a folder of images for each class."""

import re
from collections.abc import Callable, Iterable
from itertools import count
from pathlib import Path

import msgspec

from mindrecord.converters.png import encode_png
from mindrecord.errors import DataError, Message, UsageError, keyword, warn
from mindrecord.format.header import Blueprint
from mindrecord.format.label_names import Use, label_names
from mindrecord.format.missing import missing_rows
from mindrecord.format.schema import INTEGER_TYPES
from mindrecord.sources.folders import is_image, is_litter
from mindrecord.sources.images.label_files import CLASSES_FILE, LabelMap
from mindrecord.sources.images.signatures import image_suffix
from mindrecord.storage.shards.labels import NO_LABEL
from mindrecord.storage.shards.source import StoredSource

_IMAGE_FIELDS = ("image", "data", "img", "image_encoded", "image_raw")
_NAME_FIELDS = ("file_name", "filename", "image_filename")
# What any common file system refuses, or reads as more than a name.
_UNSAFE = re.compile(r'[\x00-\x1f\x7f/\\:*?"<>|]|[. ]$')
_DEVICE = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)", re.IGNORECASE)
_MAX_NAME_BYTES = 200  # Of 255, which leaves room for a number and a suffix.


def write_image_folder(
    source: StoredSource, path: Path, progress: Callable[[int], object] | None = None
) -> None:
    """Write ``path/<class>/<name>``, and a file that keeps the classes' names and numbers."""
    blueprint = source.blueprint
    image, label, name = _choose_fields(blueprint)
    used = [field for field in (image, label, name) if field]
    if others := [field for field in blueprint.schema if field not in used]:
        warn(f"An image folder has no place for {', '.join(others)}. Other formats keep them.")

    path.mkdir()
    classes = _Classes(path, blueprint.metadata.classes.get(label or "", []))
    digits = len(str(len(source)))
    for rows in source.runs():
        batch = source.read(rows, used)
        if (missing := missing_rows(batch[image], blueprint.value_fields[image])).any():
            raise DataError(f"Row {rows[missing.argmax()]}: {image} is missing.")
        images = encode_png(batch[image]) if image in blueprint.metadata.pixels else batch[image]
        folders = map(classes.folder, batch[label].tolist()) if label else [path] * len(rows)
        names = batch[name] if name else [""] * len(rows)
        for row, content, folder, stored in zip(rows, images, folders, names, strict=True):
            number = f"{row:0{digits}}"
            stem, suffix = _file_name(stored or "", content)
            if suffix is None:
                raise DataError(f"Row {row}: {image} is in no image format that is known here.")
            _write_new(folder, stem or number, number, suffix, content)
        if progress:
            progress(len(rows))
    if label:
        classes.save()


class _Classes:
    """A folder for each label, named after its class as far as a file system allows."""

    def __init__(self, root: Path, names: list[str]) -> None:
        self._root, self._names = root, names
        self._folders: dict[int | str, Path] = {}
        self._taken = {CLASSES_FILE}
        # Every split then has the same folders, so that other tools number them alike too.
        for label, name in enumerate(names):
            if name:
                self.folder(label)

    def folder(self, label: int | str | None) -> Path:
        label = NO_LABEL if label is None else label
        if label not in self._folders:
            wanted = _safe(self._title(label)) or "_"
            for attempt in count(1):
                name = wanted if attempt == 1 else f"{wanted}~{attempt}"
                if name.casefold() not in self._taken and not (self._root / name).exists():
                    break
            self._taken.add(name.casefold())
            self._folders[label] = self._root / name
            self._folders[label].mkdir()
        return self._folders[label]

    def save(self) -> None:
        texts = sorted(label for label in self._folders if isinstance(label, str))
        numbers = {text: number for number, text in enumerate(texts)}
        folders = {
            path.name: numbers[label] if isinstance(label, str) else label
            for label, path in self._folders.items()
        }
        known = LabelMap(folders=folders, classes=texts or self._names, by_name=bool(texts))
        content = msgspec.json.format(msgspec.json.encode(known))
        (self._root / CLASSES_FILE).write_bytes(content + b"\n")

    def _title(self, label: int | str) -> str:
        if isinstance(label, str):
            return label
        if 0 <= label < len(self._names) and self._names[label]:
            return self._names[label]
        return "unlabelled" if label == NO_LABEL else str(label)


def _choose_fields(blueprint: Blueprint) -> tuple[str, str | None, str | None]:
    fields = blueprint.schema.fields.values()

    def first(preferred: Iterable[str], *types: str) -> str | None:
        fitting = {f.name.lower(): f.name for f in fields if f.type in types and f.shape is None}
        return next((fitting[name.lower()] for name in preferred if name.lower() in fitting), None)

    blobs = [field.name for field in fields if field.type == "bytes"]
    image = blobs[0] if len(blobs) == 1 else first(_IMAGE_FIELDS, "bytes")
    if image is None:
        found = f"cannot choose among {', '.join(blobs)}" if blobs else "this dataset has none"
        raise UsageError(
            Message(
                f"An image folder needs one bytes field, or one called image, and {found}. ",
                "Choose another ",
                keyword("format"),
                ".",
            )
        )
    label = first([*label_names(Use.EXPORT), *blueprint.metadata.classes], *INTEGER_TYPES, "string")
    return image, label, first(_NAME_FIELDS, "string")


def _file_name(stored: str, content: bytes) -> tuple[str, str | None]:
    """A stem and a suffix. A stored name that has no image's suffix gets its content's."""
    name = re.split(r"[/\\]", stored)[-1]
    if is_image(name):
        stem, _, suffix = name.rpartition(".")
        return _safe(stem), f".{suffix}"
    return _safe(name), image_suffix(content)


def _safe(name: str) -> str:
    """One visible part of a path, on any system."""
    name = _UNSAFE.sub("_", name.encode()[:_MAX_NAME_BYTES].decode(errors="ignore"))
    return f"_{name}" if is_litter(name) or _DEVICE.match(name) else name


def _write_new(folder: Path, stem: str, number: str, suffix: str, content: bytes) -> None:
    """Only the file system knows which names it takes for the same."""
    for attempt in count():
        mark = ("", f"~{number}", f"~{number}~{attempt}")[min(attempt, 2)]
        try:
            with open(folder / f"{stem}{mark}{suffix}", "xb") as file:
                file.write(content)
        except FileExistsError:
            continue
        return
