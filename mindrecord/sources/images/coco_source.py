"""The rows of a COCO split. Their cells are cut from the split's flat arrays when they are read."""

from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from mindrecord.format.batch import Array, Batch, Ints, objects
from mindrecord.format.header import digest
from mindrecord.format.schema import Field, Schema
from mindrecord.sources.images.coco_split import Split
from mindrecord.sources.images.detection import BOXES, SEGMENTATION
from mindrecord.sources.images.image_files import LABELS, ImageFiles
from mindrecord.storage.source import RandomAccessSource

ISCROWD = Field("iscrowd", "int32", (-1,))
CAPTIONS = Field("captions", "string")


class CocoSource(RandomAccessSource):
    """``images``, with the objects and captions of each.

    Args:
        images: The columns that have one value for an image, and the metadata.
        rows: For each of ``images``, its row in ``split``.
        labels: For each of the split's categories, its label.
        extras: Those of ``segmentation``, ``keypoints`` and ``captions`` that the dataset has.
    """

    def __init__(
        self,
        images: ImageFiles,
        split: Split,
        rows: Ints,
        labels: Sequence[int],
        extras: Sequence[Field],
    ) -> None:
        image, *facts = images.schema.fields.values()
        self.schema = Schema.of([image, BOXES, LABELS, ISCROWD, *facts, *extras])
        self.metadata, self.index_fields = images.metadata, ("image_id", "file_name")
        self._images, self._files, found = images, split.files, split.objects

        owners = np.asarray(found.rows)
        self._by_image = np.argsort(owners, kind="stable")
        bounds = owners[self._by_image].searchsorted([rows, rows + 1])
        #: For each row, the part of ``_by_image`` that has its objects.
        self._starts, self._stops = bounds
        self._arrays: Batch = {
            BOXES.name: np.asarray(found.boxes).reshape(-1, 4),
            LABELS.name: np.array(labels, np.int32)[np.asarray(found.categories)],
            ISCROWD.name: np.asarray(found.crowds),
        }
        self._shapes, self._shape_starts = found.shapes, np.asarray(found.shape_starts)
        self._points = np.asarray(found.points)
        self._point_spans = np.asarray(found.point_spans).reshape(-1, 2)
        captions = (split.captions.get(row, ()) for row in rows.tolist() if CAPTIONS in extras)
        self._captions = objects([msgspec.json.encode(each).decode() for each in captions])

    def __len__(self) -> int:
        return len(self._images)

    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        batch = self._images.read(rows, [name for name in names if name in self._images.schema])
        bounds = zip(self._starts[rows].tolist(), self._stops[rows].tolist(), strict=True)
        members = [self._by_image[start:stop] for start, stop in bounds]
        if CAPTIONS.name in names:
            batch[CAPTIONS.name] = self._captions[rows]
        return {
            name: batch[name] if name in batch else objects([self._cell(name, m) for m in members])
            for name in names
        }

    def files(self) -> Iterator[str | Path]:
        return chain(self._files, self._images.files())

    def row_sizes(self) -> Ints:
        fields = self.schema.fields.values()
        per_box = sum(4 * abs(int(np.prod(field.shape))) for field in fields if field.shape)
        totals = np.append(0, np.cumsum(np.diff(self._shape_starts)[self._by_image] + per_box))
        sizes: Ints = self._images.row_sizes() + totals[self._stops] - totals[self._starts]
        return sizes

    def fingerprint(self) -> str:
        arrays = [self._by_image, self._starts, self._stops, *self._arrays.values()]
        arrays += [self._shape_starts, self._points, self._point_spans]
        parts = [self._images.fingerprint(), digest(memoryview(self._shapes)), *self._captions]
        parts += [digest(np.ravel(array).data) for array in arrays]
        return digest("".join(parts).encode())

    def _cell(self, name: str, members: Ints) -> Array | str:
        if name in self._arrays:
            return self._arrays[name][members]
        if name == SEGMENTATION.name:
            starts, stops = (self._shape_starts[at].tolist() for at in (members, members + 1))
            texts = (self._shapes[a:b] or b"[]" for a, b in zip(starts, stops, strict=True))
            return f"[{b','.join(texts).decode()}]"
        _, *shape = self.schema.fields[name].shape or ()
        points = np.zeros((len(members), *shape), np.float32)
        for own, (start, stop) in zip(points, self._point_spans[members].tolist(), strict=True):
            own.flat[: stop - start] = self._points[start:stop]
        return points
