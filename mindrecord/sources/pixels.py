"""Small images of one shape with their labels, as MNIST and CIFAR keep them."""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from mindrecord.format.batch import Array, Batch, Ints, lengths
from mindrecord.format.header import digest
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Field, Schema
from mindrecord.sources.base import RandomAccessSource


class Pixels(RandomAccessSource):
    """``blocks`` holds the images of each file. They stay apart, as most are mapped, not read."""

    def __init__(
        self,
        blocks: Sequence[Array],
        labels: Mapping[str, Array],
        classes: Mapping[str, list[str]] | None = None,
    ) -> None:
        self.shape: tuple[int, ...] = blocks[0].shape[1:]
        self.schema = Schema.of([Field("image", "bytes"), *(Field(n, "int32") for n in labels)])
        self.metadata = Metadata(classes=dict(classes or {}), pixels={"image": self.shape})
        self.blocks = list(blocks)
        self.labels = {name: column.astype(np.int32) for name, column in labels.items()}
        self._starts = np.cumsum([0, *lengths(blocks)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        return {n: self._images(rows) if n == "image" else self.labels[n][rows] for n in names}

    def row_sizes(self) -> Ints:
        return np.full(len(self), np.prod(self.shape) + 8, np.int64)

    def fingerprint(self) -> str:
        parts = [zlib.crc32(column.tobytes()) for column in self.labels.values()]
        for block in self.blocks:
            for start in range(0, len(block), 4096):
                # Colour by colour, as CIFAR stores them, so that nothing need be interleaved.
                parts.append(zlib.crc32(np.moveaxis(block[start : start + 4096], 3, 1).tobytes()))
        return digest(repr((self.shape, parts)).encode())

    def _images(self, rows: Ints) -> Array:
        images = np.empty((len(rows), *self.shape), np.uint8)
        homes = self._starts.searchsorted(rows, side="right") - 1
        for number in np.unique(homes).tolist():
            here = homes == number
            images[here] = self.blocks[number][rows[here] - self._starts[number]]
        return images
