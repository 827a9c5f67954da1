"""YOLO's label files: where an image has its own, and what the lines say."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from mindrecord.errors import DataError
from mindrecord.format.batch import Array
from mindrecord.sources.folders import child, entries, read_lines
from mindrecord.sources.images.yolo_config import MAX_CLASSES

MAX_LABEL_BYTES = 2**24
IMAGE_FOLDERS = ("images", "jpegimages")
#: Home-made datasets have other names, such as ``train_images`` beside ``train_labels``.
_OTHER_IMAGE_FOLDER = re.compile(r"(.*[-_ ])?(?:images?|imgs?)([-_ ].*)?")
_OTHER_LABEL_WORDS = ("labels", "label", "annotations")
#: Ultralytics' allowance for rounding.
_FRACTION = (-0.01, 1.01)
#: The corners of an oriented box may lie outside the image.
_CORNER = (-1.0, 2.0)


class LabelFinder:
    """Finds label files by their folders' listings, in any letter case. Paths are absolute."""

    def __init__(self) -> None:
        #: For each folder that was looked in, the names of its text files by stem.
        self.listings: dict[str, dict[str, str]] = {}
        self._places = cache(_places)

    def find(self, image: str) -> str | None:
        """The file under ``labels`` that mirrors one under ``images``, or else that beside it."""
        folder, name = os.path.split(image)
        stem = os.path.splitext(name)[0]
        for place in self._places(folder):
            if (found := self._listing(place).get(stem)) and not is_names_file(found):
                return os.path.join(place, found)
        return None

    def files(self) -> Iterator[str]:
        """All the text files in those folders, whether an image has asked for them or not."""
        for folder, names in self.listings.items():
            yield from (os.path.join(folder, name) for name in names.values())

    def _listing(self, folder: str) -> dict[str, str]:
        if folder not in self.listings:
            names = entries(Path(folder))[1] if os.path.isdir(folder) else []
            self.listings[folder] = {n[:-4]: n for n in names if n.lower().endswith(".txt")}
        return self.listings[folder]


def is_names_file(name: str) -> bool:
    return name.lower() == "classes.txt" or name.lower().endswith((".names", "darknet.labels"))


def _places(folder: str) -> list[str]:
    """Where the labels of a folder's images may be, the likeliest first."""
    if mirror := _mirror(folder):
        return [mirror, folder]
    with suppress(DataError):  # A folder above the dataset may be closed to us.
        return [folder, *islice(_other_mirrors(Path(folder)), 1)]
    return [folder]


def _other_mirrors(folder: Path) -> Iterator[str]:
    for images in folder, folder.parent:
        if named := _OTHER_IMAGE_FOLDER.fullmatch(images.name.lower()):
            for word in _OTHER_LABEL_WORDS:
                if labels := child(images.parent, word.join(named.groups(""))):
                    yield str(labels / folder.relative_to(images))


def _mirror(folder: str) -> str | None:
    parts = Path(folder).parts
    for at in reversed(range(len(parts))):
        if parts[at].lower() in IMAGE_FOLDERS:
            for name in "labels", "Labels", "LABELS":
                if (labels := Path(*parts[:at], name)).is_dir():
                    return str(labels.joinpath(*parts[at + 1 :]))
            break
    return None


class Line(NamedTuple):
    """One object. Its coordinates are fractions of the image's size."""

    label: int
    #: xmin, ymin, xmax and ymax.
    box: tuple[float, ...]
    #: x and y of each corner.
    polygon: tuple[float, ...] = ()
    #: x, y and the visibility of each point.
    keypoints: tuple[float, ...] = ()


@dataclass(frozen=True)
class LabelReader:
    class_count: int | None = None
    keypoint_shape: tuple[int, int] | None = None

    def read(self, path: Path) -> list[Line]:
        if not path.is_file():
            raise DataError(f"{path} is not a file.")
        if path.stat().st_size > MAX_LABEL_BYTES:
            raise DataError(f"{path} is larger than the limit of {MAX_LABEL_BYTES:,} bytes.")
        lines = []
        for number, text in read_lines(path):
            try:
                lines.append(self.parse(text))
            except ValueError as error:
                raise DataError(f"{path}, line {number}: {error}.") from None
        return lines

    def parse(self, text: str) -> Line:
        """Raises ValueError."""
        try:
            number, *values = map(float, text.split())
        except ValueError:
            raise ValueError(f"expected numbers between spaces, not {text[:60]!r}") from None
        label = self._label(number)
        if self.keypoint_shape:
            return _pose(label, values, *self.keypoint_shape)
        if len(values) == 4:
            return Line(label, _box(values))
        if len(values) < 6 or len(values) % 2:
            raise ValueError(
                f"{len(values)} numbers follow the class. A box has 4, with no score, and a "
                "polygon 3 or more pairs. Poses need `kpt_shape` in a YAML file"
            )
        _check_range(values, _CORNER if len(values) == 8 else _FRACTION, is_polygon=True)
        xs, ys = values[::2], values[1::2]
        return Line(label, (min(xs), min(ys), max(xs), max(ys)), tuple(values))

    def _label(self, number: float) -> int:
        count = self.class_count or MAX_CLASSES
        if not 0 <= number < count or number % 1:
            raise ValueError(f"the class is {number:g}, not a whole number from 0 to {count - 1:,}")
        return int(number)


def boxes_in_pixels(lines: Sequence[Line], size: tuple[int, int]) -> Array:
    boxes = np.array([line.box for line in lines]).reshape(-1, 4)
    return np.array(boxes * (*size, *size), np.float32)


def keypoints_in_pixels(lines: Sequence[Line], size: tuple[int, int], count: int) -> Array:
    points = np.array([line.keypoints for line in lines]).reshape(-1, count, 3)
    return np.array(points * (*size, 1), np.float32)


def polygons_as_json(lines: Sequence[Line], size: tuple[int, int]) -> str:
    def in_pixels(polygon: Sequence[float]) -> object:
        # Without the rounding, 0.1 of 3 pixels would be written as 0.30000000000000004.
        return (np.reshape(polygon, (-1, 2)) * size).round(9).ravel().tolist()

    polygons = [[in_pixels(line.polygon)] if line.polygon else [] for line in lines]
    return msgspec.json.encode(polygons).decode()


def _box(values: Sequence[float]) -> tuple[float, ...]:
    _check_range(values, _FRACTION)
    x, y, width, height = values
    if width < 0 or height < 0:
        raise ValueError("the box has a negative size")
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def _pose(label: int, values: Sequence[float], count: int, width: int) -> Line:
    if len(values) != 4 + count * width:
        raise ValueError(
            f"{len(values)} numbers follow the class, where `kpt_shape` asks for a box and "
            f"{count} points of {width}, which are {4 + count * width}"
        )
    points: list[float] = []
    for at in range(4, len(values), width):
        x, y = values[at : at + 2]
        is_absent = x < 0 or y < 0 or x == y == 0
        visibility = values[at + 2] if width == 3 else 0 if is_absent else 2
        if not 0 <= visibility <= 2:
            raise ValueError(f"a point has the visibility {visibility:g}, not 0, 1 or 2")
        _check_range((x, y), _FRACTION if visibility else _CORNER)
        points += x, y, visibility
    return Line(label, _box(values[:4]), keypoints=tuple(points))


def _check_range(
    values: Sequence[float], bounds: tuple[float, float], is_polygon: bool = False
) -> None:
    low, high = bounds
    for value in values:
        if not low <= value <= high:
            hint = ". If this is a pose, give `kpt_shape` in a YAML file" if is_polygon else ""
            raise ValueError(f"{value:g} is not a fraction of the image's size, from 0 to 1{hint}")
