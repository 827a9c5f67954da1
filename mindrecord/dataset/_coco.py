"""``CocoDataset``."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from msgspec import Raw

from mindrecord import _arguments as check
from mindrecord.dataset._image_sources import Decrypt, FileImages
from mindrecord.dataset._sampled import SourceDataset
from mindrecord.errors import DataError, UsageError, warn
from mindrecord.format.batch import Array, Batch, objects
from mindrecord.format.metadata import Metadata
from mindrecord.pipeline.samplers import PKSampler
from mindrecord.pipeline.stage import Classes
from mindrecord.sources.folders import a_few
from mindrecord.sources.images.coco_json import (
    FAULTS,
    Annotation,
    CocoFile,
    Image,
    RunLengths,
    owner_of,
    read_annotation,
    read_segmentation,
)
from mindrecord.sources.images.image_files import ImageFiles, Paths
from mindrecord.storage.shards.discovery import PathLike

#: For each column of a task, the lines that an annotation adds to its image's matrix.
_Lines = tuple[Sequence[Sequence[Any]], ...]


class CocoDataset(SourceDataset):
    """One COCO file. After ``image`` come the task's columns, for an image's n annotations.

    - ``Detection``: ``bbox`` float32 (n, 4), as left, top, width and height; ``category_id``, as
      the file has it, and ``iscrowd``, uint32 (n, 1).
    - ``Panoptic``: the same and ``area`` uint32 (n, 1), for its n segments.
    - ``Stuff``: ``segmentation`` float32, with a line for each polygon or list of run lengths,
      padded with -1; and ``iscrowd``.
    - ``Keypoint``: ``keypoints`` float32 (n, 3k), and ``num_keypoints`` uint32 (n, 1).
    - ``Captioning``: ``captions`` string (n, 1).

    Images with no annotation are left out, and a warning says how many.

    Args:
        dataset_dir: The folder that each ``file_name`` starts from.
        annotation_file: The JSON file.
        decode: Whether ``image`` is RGB pixels rather than the file's bytes.
        extra_metadata: Whether to add each name, up to its first dot, as ``_meta-filename``. It is
            hidden until it is renamed.
        decrypt: Called with each image's path, to give its bytes.
    """

    def __init__(
        self,
        dataset_dir: PathLike,
        annotation_file: PathLike,
        task: str = "Detection",
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        decode: bool = False,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
        extra_metadata: bool = False,
        decrypt: Decrypt | None = None,
    ) -> None:
        folder = check.existing("dataset_dir", dataset_dir)
        path = check.existing("annotation_file", annotation_file, Path.is_file)
        self.dataset_dir, self.annotation_file = dataset_dir, annotation_file
        check.instance("task", task, str)
        self.task = check.one_of("task", task, tuple(_TASKS))
        if isinstance(sampler, PKSampler):
            raise UsageError("PKSampler needs one class for each row, which CocoDataset lacks.")

        file = CocoFile(path)
        classes = _classes(file, task)
        names, columns = _read(file, task)
        if check.flag("extra_metadata", extra_metadata):
            stems = [name.removeprefix("./").partition(".")[0] for name in names]
            columns["_meta-filename"] = objects(stems)
        source = ImageFiles(folder, {"image": Paths(names)}, {}, Metadata())
        super().__init__(
            FileImages(source, columns, decode=decode, decrypt=decrypt),
            classes=classes,
            num_samples=num_samples,
            num_parallel_workers=num_parallel_workers,
            shuffle=shuffle,
            sampler=sampler,
            num_shards=num_shards,
            shard_id=shard_id,
            cache=cache,
        )

    def get_class_indexing(self) -> dict[str, Any]:
        """For each name, ``[id]``; for ``Panoptic``, ``[id, isthing]``."""
        if not _TASKS[self.task].has_classes:
            raise NotImplementedError("Only Detection and Panoptic have classes.")
        return super().get_class_indexing()


def _classes(file: CocoFile, task: str) -> Classes:
    if task != "Panoptic":
        listed = file.categories if _TASKS[task].has_classes else []
        return [(str(each.name), (each.id,)) for each in listed]
    for each in file.categories:
        if each.isthing not in (0, 1):
            raise DataError(f"{file.path}: the category {each.name!r} needs an isthing of 0 or 1.")
    return [(str(each.name), (each.id, int(each.isthing))) for each in file.categories]


def _read(file: CocoFile, task: str) -> tuple[list[str], Batch]:
    """The names of the images that have something for the task, and their columns."""
    names: list[str] = []
    left_out: list[str] = []
    cells: dict[str, list[Array]] = {column: [] for column in _TASKS[task].columns}
    known = {category.id for category in file.categories}
    for image, entries in _by_image(file):
        lines: dict[str, list[Sequence[Any]]] = {column: [] for column in cells}
        for number, entry in entries:
            try:
                for annotation in _items(read_annotation(entry), task, known):
                    for column, more in zip(cells, _TASKS[task].lines(annotation), strict=True):
                        lines[column] += more
            except FAULTS as error:
                raise DataError(file.fault("annotations", number, error)) from None
        if all(lines.values()):
            names.append(image.file_name)
            for column, dtype in _TASKS[task].columns.items():
                cells[column].append(_matrix(lines[column], dtype))
        else:
            left_out.append(image.file_name)
    if not names:
        raise DataError(f"{file.path} has no image with an annotation for {task}.")
    if left_out:
        warn(
            f"Left out of {file.path}, as they have no annotation for {task}: "
            f"{len(left_out):,} of {len(left_out) + len(names):,} images ({a_few(left_out)})."
        )
    return names, {column: objects(matrices) for column, matrices in cells.items()}


def _by_image(file: CocoFile) -> Iterator[tuple[Image, list[tuple[int, Raw]]]]:
    """Each image with its annotations, which have their numbers and are not decoded yet."""
    images = [file.image(*each) for each in enumerate(file.entries("images"))]
    owned: dict[str, list[tuple[int, Raw]]] = {str(image.id): [] for image in images}
    for number, entry in enumerate(file.entries("annotations")):
        if str(owner := owner_of(entry)) not in owned:
            raise DataError(
                file.fault("annotations", number, f"no image has its image_id, {owner}")
            )
        owned[str(owner)].append((number, entry))
    return ((image, owned.pop(str(image.id), [])) for image in images)


def _items(annotation: Annotation, task: str, category_ids: set[int]) -> Sequence[Annotation]:
    items = _needed(annotation, "segments_info") if task == "Panoptic" else [annotation]
    for item in items if _TASKS[task].has_classes else ():
        if _needed(item, "category_id") not in category_ids:
            raise ValueError(f"no category has its category_id, {item.category_id}")
    return items


def _matrix(lines: Sequence[Sequence[Any]], dtype: type) -> Array:
    longest = max(map(len, lines))
    return np.array([[*line, *[-1] * (longest - len(line))] for line in lines], dtype)


def _needed(annotation: Annotation, key: str) -> Any:
    if (value := getattr(annotation, key)) is None:
        raise ValueError(f"it has no {key}")
    return value


def _unsigned(annotation: Annotation, key: str) -> list[list[int]]:
    """An area's fraction is cut off, as in MindSpore."""
    value = (annotation.iscrowd or 0) if key == "iscrowd" else _needed(annotation, key)
    if not isinstance(value, int | float) or not 0 <= value < 2**32:
        raise ValueError(f"its {key} is {value!r}, which uint32 cannot hold")
    return [[int(value)]]


def _detection(each: Annotation) -> _Lines:
    return [_needed(each, "bbox")], _unsigned(each, "category_id"), _unsigned(each, "iscrowd")


def _panoptic(each: Annotation) -> _Lines:
    return *_detection(each), _unsigned(each, "area")


def _stuff(each: Annotation) -> _Lines:
    if not each.segmentation:
        raise ValueError("it has no segmentation")
    shape = read_segmentation(each.segmentation)
    if not isinstance(shape, RunLengths):
        return shape, _unsigned(each, "iscrowd")
    if isinstance(shape.counts, str):
        raise ValueError("its counts are packed as text, which only `mindrecord convert` keeps")
    return [shape.counts], _unsigned(each, "iscrowd")


def _keypoint(each: Annotation) -> _Lines:
    return [_needed(each, "keypoints")], _unsigned(each, "num_keypoints")


def _captioning(each: Annotation) -> _Lines:
    return ([[_needed(each, "caption")]],)


class _Task(NamedTuple):
    lines: Callable[[Annotation], _Lines]
    columns: dict[str, type]
    has_classes: bool = False


_OBJECTS: dict[str, type] = {"bbox": np.float32, "category_id": np.uint32, "iscrowd": np.uint32}
_TASKS = {
    "Detection": _Task(_detection, _OBJECTS, has_classes=True),
    "Stuff": _Task(_stuff, {"segmentation": np.float32, "iscrowd": np.uint32}),
    "Panoptic": _Task(_panoptic, _OBJECTS | {"area": np.uint32}, has_classes=True),
    "Keypoint": _Task(_keypoint, {"keypoints": np.float32, "num_keypoints": np.uint32}),
    "Captioning": _Task(_captioning, {"captions": str}),
}
