"""ModelArts manifests: a line of JSON for each image, with its split and its annotations."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np

from mindrecord.errors import DataError, Message, warn
from mindrecord.format.batch import Array, objects
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Field
from mindrecord.sources.account import claim, leave_out
from mindrecord.sources.folders import a_few, is_excluded, is_image, read_lines, sample_files
from mindrecord.sources.format import Format, Option
from mindrecord.sources.images.annotations import (
    NO_ANNOTATION,
    Annotation,
    detection_columns,
    has_polygons,
    measured,
    read_annotation,
    report_unread,
)
from mindrecord.sources.images.fit import FitCheck
from mindrecord.sources.images.image_files import (
    LABEL,
    LABELS,
    ImageFiles,
    Paths,
    report_unlabelled,
)
from mindrecord.sources.images.members import ambiguous
from mindrecord.sources.splits import split_word
from mindrecord.storage.shards.labels import NO_LABEL
from mindrecord.storage.source import OnError, fail

#: The task of each type of annotation, which is written with or without ``modelarts/`` before it.
_TYPES = {
    "image_classification": "classification",
    "object_detection": "detection",
    "image_segmentation": "detection",  # Its XML files have polygons.
}
_TASKS = ("classification", "detection")
_TASK = Option("task", "classification or detection.", metavar="NAME", choices=_TASKS)
_PREFIX_MAP = Option(
    "prefix_map", "look in FOLDER for paths that start with PREFIX.", dict, "PREFIX=FOLDER"
)
_GIVE_A_PREFIX = Message("give ", _PREFIX_MAP.keyword({"PREFIX": "FOLDER"}), ".")


class _Note(msgspec.Struct):
    type: str | None = None
    name: str | int | None = None
    # ModelArts spells it in both ways.
    annotation_loc: str | None = None
    hyphenated_loc: str | None = msgspec.field(default=None, name="annotation-loc")

    @property
    def location(self) -> str:
        return self.hyphenated_loc or self.annotation_loc or ""

    @property
    def task(self) -> str | None:
        """None for a type that is not about images."""
        if self.type is None:
            return "detection" if self.location else "classification"
        return _TYPES.get(self.type.strip().lower().removeprefix("modelarts/"))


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
    """A manifest's entries, with the annotations of one task.

    That is ``task`` if given, or else ``preferred`` if the file has it, or else the only one there.
    With ``fit``, the header of each image is read, and its boxes are held against it.
    """

    def __init__(
        self,
        path: Path,
        task: str | None = None,
        prefix_map: Mapping[str, str] | None = None,
        on_error: OnError = fail,
        preferred: str | None = None,
        fit: FitCheck | None = None,
    ) -> None:
        self.path, self._fit = path, fit
        claim([path])
        self._bases = os.path.dirname(path.absolute()), os.getcwd()
        self._prefixes = sorted((prefix_map or {}).items(), key=lambda pair: -len(pair[0]))
        lines = list(self._lines(on_error))
        self._notes = [note for _, line in lines for note in line.annotation or ()]
        found = {note.task for note in self._notes if note.task}
        if preferred and preferred in found:
            found = {preferred}
        if not task and len(found) > 1:
            raise DataError(
                Message(f"{path} has both classes and boxes. Choose with ", _TASK.keyword(), ".")
            )
        if task and found and task not in found:
            raise DataError(f"{path} has annotations for {min(found)}, but none for {task}.")
        self.task = task or min(found, default="classification")
        self._other_types: set[str] = set()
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

    def report_unused(self) -> None:
        """Say what the lines hold besides the annotations of the task."""
        why = Message("as they are for ", _TASK.keyword("detection"))
        for note in self._notes:
            if note.task == "detection" != self.task:
                with suppress(DataError):
                    leave_out([self._locate(note.location)], why, harmless=True)
        if self._other_types:
            types = a_few(sorted(self._other_types))
            warn(f"Left out the annotations of other types in {self.path}: {types}.")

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
            if line.annotation and not any(note.task for note in line.annotation):
                raise DataError(f"annotations of type {line.annotation[0].type} cannot be read.")
            self._other_types |= {str(note.type) for note in line.annotation or () if not note.task}
            # Classes are noted first, so that a missing image changes no class's number.
            if self.task == "classification":
                entry = replace(entry, names=tuple(map(_class_name, notes)))
                return replace(entry, image=self._locate(line.source))
            annotation = self._annotation(notes)
            entry = replace(entry, names=tuple(each.name for each in annotation.objects))
            image = self._locate(line.source)
            if self._fit:
                annotation = measured(annotation, image, self._fit)
            return replace(entry, image=image, annotation=annotation)
        except DataError as error:
            return replace(entry, fault=Message(f"{self.path}, line {number}: ", error))

    def _annotation(self, notes: Sequence[_Note]) -> Annotation:
        if not all(note.location for note in notes):
            raise DataError("a detection annotation has no annotation-loc.")
        places = dict.fromkeys(note.location for note in notes)
        claim(files := list(map(self._locate, places)))
        parts = [read_annotation(Path(file)) for file in files]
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
                Message(f"{written} is not a local file. Copy it, and ", _GIVE_A_PREFIX)
            )
        for base in self._bases:
            for name in local, local.replace("\\", "/"):
                if os.path.isfile(place := os.path.join(base, name)):
                    return place
        absent = f"there is no file {written}, from the manifest's folder or the working directory."
        raise DataError(Message(absent, " If it has moved, ", _GIVE_A_PREFIX))


def open_manifest(
    path: Path,
    *,
    task: str | None = None,
    prefix_map: Mapping[str, str] | None = None,
    on_error: OnError = fail,
) -> dict[str, ImageFiles]:
    """A source for each usage. ``prefix_map`` gives a local folder for the start of a path."""
    fit = FitCheck(path)
    manifest = Manifest(_only_file(path), task, prefix_map, on_error, fit=fit)
    fit.warn()
    labels = {name: label for label, name in enumerate(manifest.classes)}
    splits: dict[str, list[Entry]] = {}
    for entry in manifest.entries:
        if not (entry.image and is_excluded(entry.image)):
            splits.setdefault(entry.usage, []).append(entry)
    if not splits:
        raise DataError(f"{manifest.path} lists no images.")
    is_single = manifest.task == "classification"
    is_single &= all(len(entry.names) <= 1 for entry in manifest.entries)
    metadata = Metadata(classes={"label" if is_single else "labels": manifest.classes})

    with_polygons = has_polygons(entry.annotation for entry in manifest.entries)

    def columns(entries: Sequence[Entry]) -> dict[Field, Array]:
        if manifest.task == "detection":
            return detection_columns([entry.annotation for entry in entries], labels, with_polygons)
        cells = [[labels[name] for name in entry.names] for entry in entries]
        if is_single:
            return {LABEL: np.array([cell[0] if cell else NO_LABEL for cell in cells], np.int32)}
        return {LABELS: objects([np.array(cell, np.int32) for cell in cells])}

    if is_single:
        report_unlabelled(path, sum(not (each.names or each.fault) for each in manifest.entries))
    report_unread(path, (entry.annotation for entry in manifest.entries))
    manifest.report_unused()
    return {name: manifest.source(rows, columns(rows), metadata) for name, rows in splits.items()}


def _class_name(note: _Note) -> str:
    if note.name is None or note.name == "":
        raise DataError("a classification annotation has no name.")
    return str(note.name)


def _manifests(folder: Path) -> list[Path]:
    """Those in the folder or, failing that, below it, where other programs' may lie too."""
    found = [file for file in sample_files(folder) if file.suffix.lower() == ".manifest"]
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


def points_to_xml(folder: Path) -> bool:
    """Whether a manifest there starts with an annotation that is in a file of its own."""
    lines = filter(None, map(_first_line, _manifests(folder)))
    return any(note.location for line in lines for note in line.annotation or ())


def _starts_like_a_manifest(path: Path) -> bool:
    """Other JSON Lines have a ``source`` too, so a usage or an annotation is needed as well."""
    if (line := _first_line(path)) is None:
        return False
    is_typed = any(note.type and note.task for note in line.annotation or ())
    return is_typed or (is_image(line.source) and split_word(line.usage or "") is not None)


def _first_line(path: Path) -> _Line | None:
    try:
        with path.open("rb") as file:
            return _decode(file.readline(2**20).decode("utf-8-sig"))
    except (OSError, ValueError, RecursionError):
        return None


FORMATS = (
    Format("manifest", "a ModelArts .manifest file", _detect, open_manifest, [_TASK, _PREFIX_MAP]),
)
