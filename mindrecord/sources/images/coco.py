"""COCO: the official layout, and what labelling tools and people make of it.

``coco_signature`` recognises a file and ``coco_json`` reads it. ``coco_layout`` finds a split's
files and images, and ``coco_split`` joins those files, with ``coco_boxes`` for each object's box.
``coco_classes`` numbers the classes, and ``coco_source`` gives the rows.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np

from mindrecord.errors import DataError, Message, UsageError, warn
from mindrecord.format.batch import objects
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Field
from mindrecord.sources.account import leave_out
from mindrecord.sources.folders import (
    a_few,
    child,
    entries,
    is_companion,
    is_excluded,
    is_image,
    sample_files,
)
from mindrecord.sources.format import Format, Option
from mindrecord.sources.images.coco_boxes import doubt_about
from mindrecord.sources.images.coco_classes import Classes
from mindrecord.sources.images.coco_layout import (
    ImageFolder,
    SplitFiles,
    find_images,
    find_splits,
    is_json,
    leaves_its_folder,
    portable,
)
from mindrecord.sources.images.coco_signature import looks_like_coco, only_classify
from mindrecord.sources.images.coco_source import CAPTIONS, CocoSource
from mindrecord.sources.images.coco_split import Split
from mindrecord.sources.images.detection import HEIGHT, SEGMENTATION, WIDTH, keypoints_field
from mindrecord.sources.images.fit import FitCheck
from mindrecord.sources.images.image_files import ImageFiles, Paths
from mindrecord.sources.pointers import refuse_pointers
from mindrecord.storage.source import OnError, fail

_OTHER_DATA = (".arrow", ".csv", ".jsonl", ".parquet", ".tar", ".tsv")


@dataclass(frozen=True)
class _Located:
    """A split whose images were found."""

    split: Split
    folder: ImageFolder
    #: For each row, its image's path from the folder.
    names: Sequence[str]


def open_coco(
    path: Path,
    *,
    image_dir: str | Path | None = None,
    splits: Sequence[str] = (),
    on_error: OnError = fail,
) -> dict[str, CocoSource]:
    """Splits that are not asked for are read too, as they have a say in the columns and classes."""
    given = None if image_dir is None else _given_folder(path, Path(image_dir))
    layout = find_splits(path)
    read = {name: Split(path, each.files) for name, each in layout.items()}
    asked = {name.lower() for name in splits}
    located = _locate_all(path, layout, read, given, asked)
    # If a name is no split's own, it is up to the caller which split it means.
    wanted = asked if asked and asked <= located.keys() else set(located)
    for name in sorted(wanted):
        for stray in read[name].strays:
            on_error(DataError(stray))
        for message in read[name].warnings:
            warn(message)
    if unstored := sorted({key for name in wanted for key in read[name].unstored}):
        warn(f"Left out of {path}, as no column holds these keys: {a_few(unstored, most=12)}.")
    _report_unlisted(located.values())

    classes, extras, fit = Classes(path, read.values()), _extras(read.values()), FitCheck(path)
    ids = (image.id for split in read.values() for image in split.images)
    are_numbers = all(isinstance(id, int) and abs(id) < 2**63 for id in ids)
    id_field = Field("image_id", "int64" if are_numbers else "string")
    sources = {}
    for name, each in located.items():
        paths = (os.path.join(each.folder.path, image) for image in each.names)
        rows = [row for row, image in enumerate(paths) if not is_excluded(image)]
        metadata, labels = classes.metadata(each.split), classes.labels(each.split)
        images = _image_files(each, rows, id_field, metadata, fit if name in wanted else None)
        sources[name] = CocoSource(images, each.split, np.array(rows, np.int64), labels, extras)
    fit.warn()
    return sources


def _given_folder(source: Path, folder: Path) -> Path:
    for candidate in folder, (source if source.is_dir() else source.parent) / folder:
        if candidate.is_dir():
            return Path(os.path.abspath(candidate))
    raise UsageError(Message(_IMAGE_DIR.keyword(), f" is {folder}, which is not a folder."))


def _locate_all(
    source: Path,
    layout: Mapping[str, SplitFiles],
    read: Mapping[str, Split],
    given: Path | None,
    asked: Collection[str],
) -> dict[str, _Located]:
    """People often fetch the annotations of all splits, and the images of one."""
    located = {}
    for name, split in read.items():
        names = [portable(image.file_name) for image in split.images]
        if names and (folder := find_images(source, layout[name], names, given)):
            names = [each[folder.skipped :] for each in names]
            located[name] = _Located(split, folder, names)
    overlaps = _overlaps(located)
    # These found only the images of another split, in its folder: the two use the same names.
    mistaken = {
        name
        for one, other, count in overlaps
        for name, owner in ((one, other), (other, one))
        if located[name].folder.is_borrowed and count >= located[name].folder.found
        if layout[owner].word and not located[owner].folder.is_borrowed
    }
    located = {name: each for name, each in located.items() if name not in mistaken}
    for one, other, count in overlaps:
        if all(name in located and name in (asked or located) for name in (one, other)):
            warn(f"The splits {one} and {other} of {source} share images ({count:,}).")
    absent = sorted(read.keys() - located.keys(), key=lambda name: not read[name].images)
    for name in absent:
        if not located or name in asked:
            raise _no_images(read[name], given)
        why = "none of their images was found" if read[name].images else "they list no usable image"
        leave_out(read[name].files, f"as {why}", harmless=bool(asked))
    return located


def _overlaps(located: Mapping[str, _Located]) -> list[tuple[str, str, int]]:
    """Two splits and how many images they share, unless one says so, as ``trainval`` does."""
    plain = [name for name in located if "trainval" not in name.replace("_", "")]
    counts = (
        (one, other, len(set(located[one].names).intersection(located[other].names)))
        for one, other in combinations(plain, 2)
        if located[one].folder.path == located[other].folder.path
    )
    return [each for each in counts if each[2]]


def _no_images(split: Split, given: Path | None) -> DataError:
    if not split.images:
        return DataError(next(iter(split.strays), f"{split.files[0]} lists no images."))
    listed = f"{split.files[0]} lists images such as {split.images[0].file_name!r}, but "
    if given:
        return DataError(f"{listed}{given} has none of them.")
    absent = "none of them was found. A COCO file does not hold its images. "
    remedy = "Unpack them beside it, or name their folder with "
    return DataError(Message(listed, absent, remedy, _IMAGE_DIR.keyword(), "."))


def _report_unlisted(located: Collection[_Located]) -> None:
    listed: dict[str, set[str]] = {}
    for each in located:
        for name in each.names:
            if not leaves_its_folder(name):
                folder, last = os.path.split(os.path.normpath(f"{each.folder.path}/{name}"))
                listed.setdefault(folder, set()).add(last)
    for folder, names in listed.items():
        present = entries(Path(folder))[1] if os.path.isdir(folder) else []
        unlisted = (name for name in present if is_image(name) and name not in names)
        leave_out((os.path.join(folder, name) for name in unlisted), "as no COCO file lists them")


def _extras(splits: Collection[Split]) -> list[Field]:
    """The columns that only some datasets have."""
    count = max(split.keypoint_count for split in splits)
    present = {
        SEGMENTATION: any(split.objects.shapes for split in splits),
        keypoints_field(count): count > 0,
        CAPTIONS: any(split.captions for split in splits),
    }
    return [field for field, is_present in present.items() if is_present]


def _image_files(
    located: _Located,
    rows: Sequence[int],
    id_field: Field,
    metadata: Metadata,
    fit: FitCheck | None,
) -> ImageFiles:
    """Without ``fit``, no image is opened."""
    split, names = located.split, [located.names[row] for row in rows]
    folder, images = located.folder.path, [split.images[row] for row in rows]
    counts = np.bincount(np.asarray(split.objects.rows), minlength=len(split.images))
    faults = {at: split.faults[row] for at, row in enumerate(rows) if row in split.faults}
    sizes = np.zeros((2, len(rows)), np.int32)
    for at, (image, name) in enumerate(zip(images, names, strict=True)):
        width, height = (n if n and 0 < n < 2**31 else 0 for n in (image.width, image.height))
        try:
            if leaves_its_folder(name):
                raise DataError(f"{split.files[0]}: {name!r} leads out of {folder}.")
            if fit:
                file, is_annotated = os.path.join(folder, name), counts[rows[at]] > 0
                width, height = fit.size(file, (width, height), is_annotated=is_annotated)
        except DataError as error:
            faults.setdefault(at, str(error))
        sizes[:, at] = width, height
    if fit:
        by_row = np.zeros((len(split.images), 2))
        by_row[list(rows)] = sizes.T
        owners, boxes = np.asarray(split.objects.rows), np.asarray(split.objects.boxes)
        if doubt := doubt_about(boxes.reshape(-1, 4), by_row[owners]):
            warn(f"{split.files[0]}: {doubt} They are stored as COCO defines them.")
    ids = [image.id for image in images]
    columns = {
        id_field: np.array(ids, np.int64)
        if id_field.type == "int64"
        else objects([*map(str, ids)]),
        WIDTH: sizes[0],
        HEIGHT: sizes[1],
    }
    files, written = {"image": Paths(names)}, Paths(image.file_name for image in images)
    return ImageFiles(folder, files, columns, metadata, file_names=written, faults=faults)


def _detect(path: Path) -> bool:
    if not path.is_dir():
        return looks_like_coco(path)
    files = list(sample_files(path))
    # Beside tables or shards, and without images, a COCO file is only for their evaluation.
    with_images = {file.parent for file in files if is_image(file.name)}
    if not with_images and any(file.suffix.lower() in _OTHER_DATA for file in files):
        return False
    if folder := child(path, "annotations") if files else None:
        files += sample_files(folder, depth=1)  # It may come after many other folders.
    candidates = [file for file in files if is_json(file.name) and not is_companion(file.name)]
    try:
        refuse_pointers(file for file in candidates if file.parent in (folder, *with_images))
    except DataError:
        return True  # Opening says so. Another format would take the images without their boxes.
    # Labels of whole images get no column here, and class folders say the same.
    if len(with_images) > 1 and only_classify(filter(looks_like_coco, candidates)):
        return False
    return any(map(looks_like_coco, candidates))


_IMAGE_DIR = Option("image_dir", "the folder that file_name starts from.", Path, "FOLDER")
FORMATS = (Format("coco", "COCO's JSON files and their images", _detect, open_coco, [_IMAGE_DIR]),)
