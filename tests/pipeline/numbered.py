"""Datasets whose rows are their own numbers."""

from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import mindrecord.dataset as ds
from mindrecord.dataset import transforms
from tests.helpers import write_shards

SCHEMA = {"id": {"type": "int64"}, "label": {"type": "int32"}}
_FOLDER = TemporaryDirectory()


def files(rows=10, shards=1):
    return _written(rows, shards)


@cache
def _written(rows, shards):
    numbered = [{"id": n, "label": n % 3} for n in range(rows)]
    return write_shards(Path(_FOLDER.name, f"{rows}in{shards}.mr"), numbered, shards, SCHEMA)


def mind(rows=10, shards=1, **options):
    return ds.MindDataset(files(rows, shards), ["id"], **options)


def slices(rows=10, **options):
    return ds.NumpySlicesDataset({"id": np.arange(rows)}, **options)


def ordered(rows=10):
    return slices(rows, shuffle=False)


def stream(rows=10):
    return ds.GeneratorDataset(lambda: iter(range(rows)), ["id"])


def ids(rows):
    """The first column of one pass. A dataset must give as many rows as it says."""
    size = rows.get_dataset_size() if isinstance(rows, ds.Dataset) else None
    found = [row[0].tolist() for row in iter(rows)]
    assert size in (None, len(found))
    return found


def table(dataset):
    return [{k: v.tolist() for k, v in row.items()} for row in dataset.create_dict_iterator()]


@cache
def jitter():
    """A random operator: adds a fraction, so the row's number still shows."""
    fractions = np.linspace(0, 1, 2**10, endpoint=False)
    coarse, fine = ([partial(np.add, each / scale) for each in fractions] for scale in (1, 2**10))
    return transforms.Compose([transforms.RandomChoice(coarse), transforms.RandomChoice(fine)])


class Counted:
    """A source that remembers which rows were read."""

    def __init__(self, rows):
        self.rows, self.reads = rows, []

    def __len__(self):
        return self.rows

    def __getitem__(self, index):
        self.reads.append(index)
        return index
