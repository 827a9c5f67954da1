"""The images and annotations of one split, gathered from its files into flat arrays.

A million annotations as Python objects would take several times the size of their file.
"""

import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import dist
from pathlib import Path
from typing import NamedTuple

import msgspec

from mindrecord.errors import DataError
from mindrecord.sources.folders import a_few
from mindrecord.sources.images.coco_boxes import box_of, check_coordinates
from mindrecord.sources.images.coco_json import (
    FAULTS,
    PLAIN_IMAGE_KEYS,
    Annotation,
    Category,
    CocoFile,
    Image,
    keys_of,
    owner_of,
    read_annotation,
)
from mindrecord.sources.images.coco_layout import two_of_a_kind

#: For one object. Every box of the dataset is padded to the largest count.
MAX_KEYPOINTS = 10_000
_LARGEST = 2**31 - 1
_DIGIT = re.compile(rb"\d")


class ClassKey(NamedTuple):
    """Tells a class across files, which may number it differently."""

    #: None in a file that lists no categories.
    name: str | None
    #: How many categories of that name come before it in its file. Without a name, its id.
    number: int


@dataclass
class Objects:
    """An item of each array for each object, in the order of reading."""

    rows: "array[int]" = field(default_factory=lambda: array("i"))
    #: Positions in the split's ``categories``.
    categories: "array[int]" = field(default_factory=lambda: array("i"))
    crowds: "array[int]" = field(default_factory=lambda: array("i"))
    #: Four for each.
    boxes: "array[float]" = field(default_factory=lambda: array("f"))
    #: The texts of all segmentations, and where each starts. The last item is the end.
    shapes: bytearray = field(default_factory=bytearray)
    shape_starts: "array[int]" = field(default_factory=lambda: array("q", [0]))
    #: The numbers of all keypoints, and for each object a start and a stop in them.
    points: "array[float]" = field(default_factory=lambda: array("f"))
    point_spans: "array[int]" = field(default_factory=lambda: array("q"))

    def __len__(self) -> int:
        return len(self.rows)


class Split:
    """Files are joined by their images' names, and keypoints by their annotations' ids."""

    def __init__(self, source: Path, files: Sequence[Path]) -> None:
        self.files = files
        self.images: list[Image] = []
        self.objects = Objects()
        self.captions: dict[int, list[str]] = defaultdict(list)
        self.categories: list[tuple[ClassKey, Category]] = []
        self.keypoint_count = 0
        #: By row, what is wrong with it.
        self.faults: dict[int, str] = {}
        #: The faults of entries that belong to no row.
        self.strays: list[str] = []
        self.warnings: list[str] = []
        #: The keys that the files have and we do not store.
        self.unstored: set[str] = set()

        #: For each object, a hash of what it has in common with its entry in a keypoint file.
        identities = array("q")
        with_objects = None
        for path in files:
            had_points = bool(self.objects.points)
            if _Reading(self, CocoFile(path), identities).run():
                if with_objects and (had_points or not self.objects.points):
                    raise two_of_a_kind(source, with_objects, path, "both have a split's objects")
                with_objects = path


class _Reading:
    """Adds one file to a split."""

    def __init__(self, split: Split, file: CocoFile, identities: "array[int]") -> None:
        self._split, self._file, self._identities = split, file, identities
        #: By the text of an image's id, as a file may write 7 in one place and "7" in another.
        self._rows: dict[str, int] = {}
        #: By id, the position in the split's categories.
        self._categories: dict[int | None, int] = {}
        self._earlier = len(identities)
        self._unjoined: dict[int, int] | None = None
        self._without_box = self._joined = self._joined_elsewhere = 0

    def run(self) -> bool:
        """Whether the file has objects."""
        split, path = self._split, self._file.path
        split.unstored |= self._file.other_keys
        self._read_categories()
        self._read_images()
        self._read_annotations()
        if self._without_box:
            split.warnings.append(
                f"Left out of {path}, as they have no box, shape or caption: "
                f"annotations ({self._without_box:,}). Their images are kept."
            )
        added = len(split.objects) - self._earlier
        if self._earlier and added:
            split.warnings.append(
                f"{path} has annotations whose id, image and class match none in "
                f"{split.files[0].name} ({added:,}). They get boxes of their own."
            )
        if self._joined_elsewhere:
            split.warnings.append(
                f"{path} has annotations with the id of one in {split.files[0].name}, but another "
                f"box ({self._joined_elsewhere:,}). Only their keypoints are kept."
            )
        return bool(added or self._joined)

    def _read_categories(self) -> None:
        namesakes: Counter[str] = Counter()
        for category in sorted(self._file.categories, key=lambda each: each.id):
            if category.id not in self._categories:
                name = str(category.name)
                self._add_category(ClassKey(name, namesakes[name]), category)
                namesakes[name] += 1

    def _add_category(self, key: ClassKey, category: Category) -> int:
        self._categories[category.id] = position = len(self._split.categories)
        self._split.categories.append((key, category))
        return position

    def _read_images(self) -> None:
        split, file = self._split, self._file
        by_name = {image.file_name: row for row, image in enumerate(split.images)}
        by_both = {(image.file_name, image.id): row for row, image in enumerate(split.images)}
        keys: set[str] = set()
        for number, entry in enumerate(file.entries("images")):
            try:
                image = file.image(number, entry)
                keys.update(keys_of(entry))
            except DataError as error:
                split.strays.append(str(error))
                continue
            namesake = self._rows.get(str(image.id))
            if namesake is not None and split.images[namesake].file_name == image.file_name:
                continue  # The same entry again.
            row = by_both.get((image.file_name, image.id), by_name.get(image.file_name))
            if row is None:
                row = len(split.images)
                split.images.append(image)
            self._rows.setdefault(str(image.id), row)
            if namesake is not None:
                both = [split.images[each].file_name for each in (namesake, row)]
                cause = f"two images have the id {image.id!r}: {a_few(both)}"
                split.faults |= dict.fromkeys([namesake, row], file.fault("images", number, cause))
        split.unstored |= {f"images.{key}" for key in keys - PLAIN_IMAGE_KEYS}

    def _read_annotations(self) -> None:
        split, file = self._split, self._file
        keys: set[str] = set()
        for number, entry in enumerate(file.entries("annotations")):
            try:
                annotation = read_annotation(entry)
                keys.update(keys_of(entry))
                self._add(annotation)
            except FAULTS as error:
                fault, owner = file.fault("annotations", number, error), owner_of(entry)
                if owner is None or (row := self._rows.get(str(owner))) is None:
                    split.strays.append(fault)
                else:
                    split.faults.setdefault(row, fault)
        split.unstored |= {f"annotations.{key}" for key in keys - {*Annotation.__struct_fields__}}

    def _add(self, annotation: Annotation) -> None:
        if annotation.image_id is None:
            raise ValueError("it has no image_id")
        row = self._rows.get(str(annotation.image_id))
        if row is None:
            raise ValueError(f"no image has its image_id, {annotation.image_id!r}")
        if annotation.caption is not None:
            self._split.captions[row].append(annotation.caption)
        for each in [annotation] if annotation.segments_info is None else annotation.segments_info:
            if not self._add_object(row, each) and each.caption is None:
                self._without_box += 1

    def _add_object(self, row: int, annotation: Annotation) -> bool:
        """Whether it is an object. All checks come before the first change to the arrays."""
        objects, box = self._split.objects, box_of(annotation)
        if box is None and not annotation.keypoints:
            return False
        position = self._category(annotation.category_id)
        key, category = self._split.categories[position]
        crowd = annotation.iscrowd or 0
        if not 0 <= crowd <= _LARGEST:
            raise ValueError(f"its iscrowd is {crowd}, not 0 or 1")
        shape = _shape_text(annotation.segmentation)
        span = self._add_points(annotation.keypoints, category) if annotation.keypoints else (0, 0)
        identity = hash((row, str(annotation.id), key))
        if self._earlier and (partner := self._partner(identity)) is not None:
            objects.point_spans[2 * partner], objects.point_spans[2 * partner + 1] = span
            self._joined += 1
            if annotation.bbox and box:
                self._joined_elsewhere += (
                    dist(box, objects.boxes[4 * partner : 4 * partner + 4]) > 1
                )
            return True
        self._identities.append(identity)
        objects.rows.append(row)
        objects.categories.append(position)
        objects.crowds.append(crowd)
        objects.boxes.extend(box or (0, 0, 0, 0))
        objects.shapes += shape
        objects.shape_starts.append(len(objects.shapes))
        objects.point_spans.extend(span)
        return True

    def _category(self, id: int | None) -> int:
        if (position := self._categories.get(id)) is not None:
            return position
        if id is None:
            raise ValueError("it has no category_id")
        if self._file.categories:
            raise ValueError(f"no category has its category_id, {id}")
        return self._add_category(ClassKey(None, id), Category(id, str(id)))

    def _add_points(self, values: list[float], category: Category) -> tuple[int, int]:
        count, rest = divmod(len(values), 3)
        if rest or (
            isinstance(category.keypoints, list) and len(values) == 2 * len(category.keypoints)
        ):
            raise ValueError(f"its keypoints have {len(values)} numbers, not x, y and v for each")
        if count > MAX_KEYPOINTS:
            raise ValueError(f"it has more keypoints than the limit of {MAX_KEYPOINTS:,}")
        check_coordinates("keypoints", values)
        split, points = self._split, self._split.objects.points
        split.keypoint_count = max(split.keypoint_count, count)
        points.fromlist(values)
        return len(points) - len(values), len(points)

    def _partner(self, identity: int) -> int | None:
        """The same object from an earlier file. Ids that repeat there do not say which it is."""
        if self._unjoined is None:
            self._unjoined = {}
            for position, each in enumerate(self._identities[: self._earlier]):
                self._unjoined[each] = -1 if each in self._unjoined else position
        partner = self._unjoined.pop(identity, -1)
        return None if partner < 0 else partner


def _shape_text(segmentation: msgspec.Raw) -> bytes:
    """Without white space, but with its numbers as they are written. Empty if it has none."""
    if not _DIGIT.search(segmentation):
        return b""
    text = msgspec.json.format(segmentation, indent=-1)
    text.decode()  # Nothing else has checked that it is UTF-8.
    if text.startswith(b"[[") and (b'"' in text or b"null" in text):  # Others are plain numbers.
        polygons = msgspec.json.decode(text, type=list[list[float]], strict=False)
        check_coordinates("segmentation", [value for polygon in polygons for value in polygon])
    return text
