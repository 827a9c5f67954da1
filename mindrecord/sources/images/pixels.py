"""Small images of one shape with their labels, as MNIST and CIFAR keep them."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from mindrecord.format.batch import Array, Batch, Ints
from mindrecord.format.header import digest
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Field, Schema
from mindrecord.sources.images.content import Content
from mindrecord.storage.source import RandomAccessSource


@dataclass(frozen=True)
class StoredImages:
    """The images of one file. Like an array, it takes row numbers, but it reads only those rows."""

    content: Content
    #: Count, height, width and channels.
    shape: tuple[int, ...]
    #: The bytes before the first row, and those before the pixels of each.
    header: int = 0
    prefix: int = 0
    #: Whether an image is stored colour by colour.
    is_planar: bool = False

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Ints) -> Array:
        width = self._row_bytes
        firsts = np.flatnonzero(np.diff(rows, prepend=-2) != 1)  # Of each run of adjacent rows.
        starts = self.header + rows[firsts].astype(np.int64) * width
        sizes = np.diff(firsts, append=len(rows)) * width
        data = b"".join(map(self.content.read, starts.tolist(), sizes.tolist()))
        return self._images(np.frombuffer(data, np.uint8), len(rows))

    def mapped(self) -> Array:
        data = np.frombuffer(self.content.mapped(), np.uint8)[self.header :]
        return self._images(data[: len(self) * self._row_bytes], len(self))

    @property
    def _row_bytes(self) -> int:
        return self.prefix + math.prod(self.shape[1:])

    def _images(self, data: Array, count: int) -> Array:
        pixels = data.reshape(count, self._row_bytes)[:, self.prefix :]
        _, height, width, channels = self.shape
        if self.is_planar:
            return pixels.reshape(count, channels, height, width).transpose(0, 2, 3, 1)
        return pixels.reshape(count, height, width, channels)


class Pixels(RandomAccessSource):
    """A source of plain pixels with their labels. ``parts`` holds the images of each file."""

    def __init__(
        self,
        parts: Sequence[StoredImages | Array],
        labels: Mapping[str, Array],
        classes: Mapping[str, list[str]] | None = None,
    ) -> None:
        self.shape: tuple[int, ...] = parts[0].shape[1:]
        self.schema = Schema.of([Field("image", "bytes"), *(Field(n, "int32") for n in labels)])
        self.metadata = Metadata(classes=dict(classes or {}), pixels={"image": self.shape})
        self.parts = list(parts)
        self.labels = {name: column.astype(np.int32) for name, column in labels.items()}
        self._starts = np.cumsum([0, *map(len, parts)])

    @property
    def blocks(self) -> list[Array]:
        """The parts mapped into memory: faster for many shuffled passes, but they stay resident."""
        return [part.mapped() if isinstance(part, StoredImages) else part for part in self.parts]

    def __len__(self) -> int:
        return int(self._starts[-1])

    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        return {n: self._images(rows) if n == "image" else self.labels[n][rows] for n in names}

    def row_sizes(self) -> Ints:
        return np.full(len(self), np.prod(self.shape) + 8, np.int64)

    def fingerprint(self) -> str:
        sums = [zlib.crc32(column.tobytes()) for column in self.labels.values()]
        for part in self.parts:
            for start in range(0, len(part), 4096):
                images = part[np.arange(start, min(start + 4096, len(part)))]
                # Colour by colour, as CIFAR stores them, so that nothing need be interleaved.
                sums.append(zlib.crc32(np.moveaxis(images, 3, 1).tobytes()))
        return digest(repr((self.shape, sums)).encode())

    def _images(self, rows: Ints) -> Array:
        images = np.empty((len(rows), *self.shape), np.uint8)
        homes = self._starts.searchsorted(rows, side="right") - 1
        for number in np.unique(homes).tolist():
            here = homes == number
            images[here] = self.parts[number][rows[here] - self._starts[number]]
        return images
