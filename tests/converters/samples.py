"""Small sources whose rows follow from their numbers."""

import io

import numpy as np
import pytest
from PIL import Image

import mindrecord
from mindrecord.errors import DataError
from mindrecord.format.batch import objects
from mindrecord.format.schema import Schema
from mindrecord.storage.source import Partition, RandomAccessSource, Source, fail

#: Some public samples draw a warning, for an image in no list or a file that is too long.
untidy_sample = pytest.mark.filterwarnings("ignore::mindrecord.MindRecordWarning")


class Numbers(RandomAccessSource):
    """Row n holds n and ``size`` bytes. Reading a row in ``bad`` fails."""

    schema = Schema({"n": {"type": "int64"}, "data": {"type": "bytes"}})

    def __init__(self, rows, size=1000, bad=()):
        self.rows, self.size, self.bad = rows, size, set(bad)

    def __len__(self):
        return self.rows

    def read(self, rows, names):
        if bad := self.bad & set(rows.tolist()):
            raise DataError(f"item {min(bad)} is bad.")
        batch = {"n": rows, "data": objects([bytes([n % 256]) * self.size for n in rows])}
        return {name: batch[name] for name in names}

    def row_sizes(self):
        return np.full(self.rows, self.size)

    def fingerprint(self):
        return f"{self.rows} {self.size}"


class Stream(Source):
    """``Numbers`` without random access, in partitions of ``step`` rows."""

    schema = Numbers.schema

    def __init__(self, rows, size=1000, bad=(), step=10):
        self.numbers, self.step = Numbers(rows, size, bad), step

    def partitions(self):
        rows, size = self.numbers.rows, self.numbers.size
        spans = [(start, min(start + self.step, rows)) for start in range(0, rows, self.step)]
        return [Partition(start, stop, (stop - start) * size) for start, stop in spans]

    def scan(self, partition, on_error=fail):
        for start in range(partition.start, partition.stop, 7):
            part = Partition(start, min(start + 7, partition.stop), 0)
            yield from self.numbers.scan(part, on_error)

    def count(self):
        return self.numbers.rows

    def fingerprint(self):
        return self.numbers.fingerprint()


def pixels(seed, shape=(12, 16, 3)):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def image_file(array, kind="png"):
    Image.fromarray(array).save(file := io.BytesIO(), kind)
    return file.getvalue()


def decoded(data):
    return np.asarray(Image.open(io.BytesIO(data)))


def image_folder(root, count=12, splits=("",)):
    """Two classes of PNG files, which hold ``pixels(n)`` in reading order."""
    for split in splits:
        for n in range(count):
            path = root / split / ("ant" if n < count // 2 else "bee") / f"{n:03}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(image_file(pixels(n)))
    return root


def column(path, name, split=None):
    return [row[name] for row in mindrecord.open(path, split)]
