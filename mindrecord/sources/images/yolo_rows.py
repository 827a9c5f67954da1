"""From YOLO's images and label files to the columns of detection."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mindrecord.errors import DataError, warn
from mindrecord.format.batch import Array, objects
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Field
from mindrecord.sources.folders import (
    a_few,
)
from mindrecord.sources.images.detection import BOXES, HEIGHT, SEGMENTATION, WIDTH, keypoints_field
from mindrecord.sources.images.fit import FitCheck
from mindrecord.sources.images.image_files import LABELS, ImageFiles, Paths
from mindrecord.sources.images.yolo_labels import (
    LabelReader,
    boxes_in_pixels,
    keypoints_in_pixels,
    polygons_as_json,
)
from mindrecord.sources.images.yolo_splits import (
    Image,
)


@dataclass(frozen=True, slots=True)
class Row:
    """An image with its objects, in pixels. With a ``fault`` it has none."""

    image: str
    size: tuple[int, int]
    labels: Array
    boxes: Array
    segmentation: str
    keypoints: Array | None
    fault: str | None


@dataclass
class RowReader:
    """Makes rows, and keeps what there is to say of them all."""

    reader: LabelReader
    fit: FitCheck
    #: The label files that have a line twice.
    repeating: list[str] = field(default_factory=list)
    #: For each length of polygon, how many there are. A plain box has the length 0.
    lengths: Counter[int] = field(default_factory=Counter)

    def row(self, image: Image, label_file: str | None) -> Row:
        lines, size, fault = [], (0, 0), image.fault
        try:
            written = self.reader.read(Path(label_file)) if label_file else []
            if not fault:
                size = self.fit.size(image.path, is_annotated=bool(written), upright=True)
            lines = list(dict.fromkeys(written))
            if label_file and len(lines) < len(written):
                self.repeating.append(label_file)
        except DataError as error:
            fault = str(error)
        self.lengths.update(len(line.polygon) for line in lines)
        shape = self.reader.keypoint_shape
        return Row(
            image.path,
            size,
            np.array([line.label for line in lines], np.int32),
            boxes_in_pixels(lines, size),
            polygons_as_json(lines, size),
            keypoints_in_pixels(lines, size, shape[0]) if shape else None,
            fault,
        )

    def source(self, rows: Sequence[Row], metadata: Metadata) -> ImageFiles:
        """Call it when all splits are read, so that they get the same columns."""
        columns: dict[Field, Array] = {
            BOXES: objects([row.boxes for row in rows]),
            LABELS: objects([row.labels for row in rows]),
            WIDTH: np.array([row.size[0] for row in rows], np.int32),
            HEIGHT: np.array([row.size[1] for row in rows], np.int32),
        }
        if any(self.lengths):
            columns[SEGMENTATION] = objects([row.segmentation for row in rows])
        if shape := self.reader.keypoint_shape:
            columns[keypoints_field(shape[0])] = objects([row.keypoints for row in rows])
        folders = {os.path.dirname(row.image) for row in rows if row.image}
        root = os.path.join(os.path.commonpath(list(folders) or ["/"]), "")
        files = {"image": Paths(row.image.removeprefix(root) for row in rows)}
        faults = {number: row.fault for number, row in enumerate(rows) if row.fault}
        return ImageFiles(Path(root), files, columns, metadata, faults=faults)

    def warn(self, source: Path, is_configured: bool) -> None:
        self.fit.warn()
        if files := self.repeating:
            warn(f"Label files repeat a line ({len(files):,}): {a_few(files)}. It is stored once.")
        # Outlines differ in their count of corners, but for the four of oriented boxes.
        if not is_configured and len(self.lengths) == 1:
            ((length, count),) = self.lengths.items()
            if length > 8 and count > 1:
                warn(
                    f"Every label of {source} has {length} coordinates, and is read as a polygon. "
                    "If they are poses, add a data.yaml with `names` and `kpt_shape`."
                )
