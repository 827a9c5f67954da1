"""ModelArts manifests: a line of JSON for each image, with its split and its annotations."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from mindrecord.errors import DataError, UsageError
from mindrecord.format.batch import Array, objects
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Field
from mindrecord.sources.archives import ambiguous
from mindrecord.sources.base import Format, OnError, fail
from mindrecord.sources.detection import (
    NO_ANNOTATION,
    Annotation,
    detection_columns,
    read_annotation,
    report_parts,
    with_size,
)
from mindrecord.sources.folders import glance, is_image, read_lines, split_word
from mindrecord.sources.image_files import (
    LABEL,
    LABELS,
    NO_LABEL,
    ImageFiles,
    Paths,
    report_unlabelled,
)

_TASKS = {
    "classification": "modelarts/image_classification",
    "detection": "modelarts/object_detection",
}


class _Note(msgspec.Struct, rename="kebab"):
    type: str | None = None
    name: str | int | None = None
    annotation_loc: str | None = None

    @property
    def task(self) -> str:
        if self.type is None:
            return "detection" if self.annotation_loc else "classification"
        return next((task for task, name in _TASKS.items() if name == self.type.lower()), self.type)


class _Line(msgspec.Struct):
    source: str
    usage: str | None = None
    annotation: list[_Note] | None = None


_decode = msgspec.json.Decoder(_Line).decode


@dataclass(frozen=True, slots=True)
class Entry:
    """One line. With a ``fault``, the image and its labels may be empty."""

    #: In lower case; ``data`` where the line gives none.
    usage: str
    source: str
    image: str = ""
    #: Its classes or, for detection, that of each object.
    names: tuple[str, ...] = ()
    annotation: Annotation = NO_ANNOTATION
    fault: str | None = None


class Manifest:
    """``task`` picks the annotations to read. Else it is ``preferred``, or the only kind there."""

    def __init__(
        self,
        path: Path,
        task: str | None = None,
        prefix_map: Mapping[str, str] | None = None,
        on_error: OnError = fail,
        preferred: str | None = None,
    ) -> None:
        if task is not None and task.lower() not in _TASKS:
            raise UsageError(f"--task for a manifest is {' or '.join(_TASKS)}, not {task!r}.")
        self.path = path
        self._bases = os.path.dirname(path.absolute()), os.getcwd()
        self._prefixes = sorted((prefix_map or {}).items(), key=lambda pair: -len(pair[0]))
        lines = list(self._lines(on_error))
        found = {note.task for _, line in lines for note in line.annotation or ()} & _TASKS.keys()
        if preferred and preferred in found:
            found = {preferred}
        if not task and len(found) > 1:
            raise DataError(f"{path} has both classes and boxes. Choose with --task.")
        if task and found and task.lower() not in found:
            raise DataError(f"{path} has annotations for {min(found)}, but none for {task}.")
        self.task = task.lower() if task else min(found, default="classification")
        self.entries = [self._entry(number, line) for number, line in lines]
        self.classes = sorted({name for entry in self.entries for name in entry.names})

    def source(
        self, entries: Sequence[Entry], columns: Mapping[Field, Array], metadata: Metadata
    ) -> ImageFiles:
        return ImageFiles(
            self.path.parent,
            {"image": Paths(entry.image for entry in entries)},
            columns,
            metadata,
            file_names=Paths(entry.source for entry in entries),
            faults={row: entry.fault for row, entry in enumerate(entries) if entry.fault},
        )

    def _lines(self, on_error: OnError) -> Iterator[tuple[int, _Line]]:
        for number, text in read_lines(self.path):
            try:
                line = _decode(text)
                if line.usage and not line.usage.strip().replace("-", "_").isidentifier():
                    raise ValueError(f"the usage {line.usage!r} is not a word such as TRAIN")
                if "\0" in line.source:
                    raise ValueError("the source has a NUL in it")
            except (ValueError, RecursionError) as error:
                on_error(DataError(f"{self.path}, line {number}: {error}."))
            else:
                yield number, line

    def _entry(self, number: int, line: _Line) -> Entry:
        entry = Entry((line.usage or "data").strip().lower(), line.source)
        try:
            notes = [note for note in line.annotation or () if note.task == self.task]
            if line.annotation and not any(note.task in _TASKS for note in line.annotation):
                raise DataError(f"annotations of type {line.annotation[0].type} cannot be read.")
            # Classes are noted first, so that a missing image changes no class's number.
            if self.task == "classification":
                entry = replace(entry, names=tuple(map(_class_name, notes)))
                return replace(entry, image=self._locate(line.source))
            annotation = self._annotation(notes)
            entry = replace(entry, names=tuple(each.name for each in annotation.objects))
            image = self._locate(line.source)
            return replace(entry, image=image, annotation=with_size(annotation, Path(image)))
        except DataError as error:
            return replace(entry, fault=f"{self.path}, line {number}: {error}")

    def _annotation(self, notes: Sequence[_Note]) -> Annotation:
        if not all(note.annotation_loc for note in notes):
            raise DataError("a detection annotation has no annotation-loc.")
        places = dict.fromkeys(note.annotation_loc or "" for note in notes)
        parts = [read_annotation(Path(self._locate(place))) for place in places]
        found = [each for part in parts for each in part.objects]
        return replace(parts[0], objects=found) if parts else NO_ANNOTATION

    def _locate(self, written: str) -> str:
        for prefix, folder in self._prefixes:
            if written.startswith(prefix):
                rest = written.removeprefix(prefix).lstrip("/")
                if os.path.isfile(place := os.path.abspath(os.path.join(folder, rest))):
                    return place
                raise DataError(f"there is no file {place}, for {written}.")
        local = written.removeprefix("file://")
        if "://" in local:
            raise DataError(
                f"{written} is not a local file. Copy it, and give --prefix-map PREFIX=FOLDER."
            )
        for base in self._bases:
            for name in local, local.replace("\\", "/"):
                if os.path.isfile(place := os.path.join(base, name)):
                    return place
        raise DataError(
            f"there is no file {written}, from the manifest's folder or the working directory. "
            "If it has moved, give --prefix-map PREFIX=FOLDER."
        )


def open_manifest(
    path: Path,
    *,
    task: str | None = None,
    prefix_map: Mapping[str, str] | None = None,
    on_error: OnError = fail,
) -> dict[str, ImageFiles]:
    """A source for each usage. ``prefix_map`` gives a local folder for the start of a path."""
    manifest = Manifest(_only_file(path), task, prefix_map, on_error)
    labels = {name: label for label, name in enumerate(manifest.classes)}
    splits: dict[str, list[Entry]] = {}
    for entry in manifest.entries:
        splits.setdefault(entry.usage, []).append(entry)
    if not splits:
        raise DataError(f"{manifest.path} lists no images.")
    is_single = manifest.task == "classification"
    is_single &= all(len(entry.names) <= 1 for entry in manifest.entries)
    metadata = Metadata(classes={"label" if is_single else "labels": manifest.classes})

    def columns(entries: Sequence[Entry]) -> dict[Field, Array]:
        if manifest.task == "detection":
            return detection_columns([entry.annotation for entry in entries], labels)
        cells = [[labels[name] for name in entry.names] for entry in entries]
        if is_single:
            return {LABEL: np.array([cell[0] if cell else NO_LABEL for cell in cells], np.int32)}
        return {LABELS: objects([np.array(cell, np.int32) for cell in cells])}

    if is_single:
        report_unlabelled(path, sum(not (each.names or each.fault) for each in manifest.entries))
    report_parts(path, (entry.annotation for entry in manifest.entries))
    return {name: manifest.source(rows, columns(rows), metadata) for name, rows in splits.items()}


def _class_name(note: _Note) -> str:
    if note.name is None or note.name == "":
        raise DataError("a classification annotation has no name.")
    return str(note.name)


def _manifests(folder: Path) -> list[Path]:
    """Those in the folder or, failing that, below it, where other programs' may lie too."""
    found = [file for file in glance(folder) if file.suffix.lower() == ".manifest"]
    own = [file for file in found if file.parent == folder]
    return own or list(filter(_starts_like_a_manifest, found))


def _only_file(path: Path) -> Path:
    found = _manifests(path) if path.is_dir() else [path]
    if len(found) > 1:
        raise ambiguous(path, found)
    if not found:
        raise DataError(f"{path} has no .manifest file.")
    return found[0]


def _detect(path: Path) -> bool:
    if path.is_dir():
        return bool(_manifests(path))
    return path.suffix.lower() == ".manifest" or _starts_like_a_manifest(path)


def _starts_like_a_manifest(path: Path) -> bool:
    """Other JSON Lines have a ``source`` too."""
    try:
        with path.open("rb") as file:
            line = _decode(file.readline(2**20).decode("utf-8-sig"))
    except (OSError, ValueError, RecursionError):
        return False
    is_typed = any(note.type in _TASKS.values() for note in line.annotation or ())
    return is_typed or (is_image(line.source) and split_word(line.usage or "") is not None)


FORMATS = (Format("manifest", _detect, open_manifest),)
