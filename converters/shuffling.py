"""A source in a random order that follows from a seed."""

from collections.abc import Sequence

import numpy as np

from mindrecord.format.batch import Batch, Ints
from mindrecord.format.permutation import permute
from mindrecord.storage.source import Partition, RandomAccessSource

_STEP = 2**16  # Rows permuted at once, to keep the scratch memory small.


class Shuffled(RandomAccessSource):
    def __init__(self, source: RandomAccessSource, seed: int) -> None:
        self.schema = source.schema
        self.metadata = source.metadata
        self.index_fields = source.index_fields
        self._source = source
        self._seed = seed

    def __len__(self) -> int:
        return len(self._source)

    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        return self._source.read(self._original(rows), names)

    def row_sizes(self) -> Ints:
        sizes = self._source.row_sizes()
        shuffled = np.empty_like(sizes)
        for start in range(0, len(self), _STEP):
            rows = np.arange(start, min(start + _STEP, len(self)))
            shuffled[rows] = sizes[self._original(rows)]
        return shuffled

    def fingerprint(self) -> str:
        return f"{self._source.fingerprint()}/{self._seed}"

    def row_number(self, partition: Partition, offset: int) -> int:
        return int(self._original(np.array([partition.start + offset]))[0])

    def _original(self, rows: Ints) -> Ints:
        return permute(rows, len(self), self._seed)
