"""A MindRecord dataset as a source."""

from collections.abc import Iterator, Sequence

import numpy as np

from mindrecord.errors import DataError
from mindrecord.format.batch import Array, Batch, Budget, Flat, Ints, boxed, masked, objects
from mindrecord.format.decoding import Form
from mindrecord.format.encoding import Records
from mindrecord.format.header import digest
from mindrecord.format.schema import Field
from mindrecord.storage.shards.shardset import ShardSet
from mindrecord.storage.source import OnError, Partition, RandomAccessSource, around_bad_rows, fail


class StoredSource(RandomAccessSource):
    """All the rows of ``shards``, or those whose numbers ``rows`` lists in ascending order."""

    file_starts: Ints

    def __init__(self, shards: ShardSet, rows: Ints | None = None) -> None:
        self.shards, self._rows = shards, rows
        blueprint = shards.blueprint
        self.schema, self.metadata = blueprint.schema, blueprint.metadata
        self.index_fields = blueprint.visible_index_fields
        self.file_starts = shards.starts if rows is None else rows.searchsorted(shards.starts)
        self.is_stateful = not shards.is_ready
        if (resident := shards.resident_shards) is not None and resident < len(shards.shards):
            # Half of a remote set's cache, to leave room for reading ahead and for slower ranks.
            self.resident_files = max(resident // 2, 1)

    def __len__(self) -> int:
        return int(self.file_starts[-1])

    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        return self.shards.read(self._stored(rows), names)

    def load(self, rows: Ints, names: Sequence[str], budget: Budget) -> Batch:
        batch = self.shards.read(self._stored(rows), names, Form.STACKED, budget)
        fields = self.shards.blueprint.value_fields
        return {name: as_loaded(column, fields[name]) for name, column in batch.items()}

    def knows_lengths(self, name: str) -> bool:
        field = self.shards.blueprint.value_fields[name]
        return len(field.shape or ()) == 1 and not field.nullable

    def lengths(self, rows: Ints, name: str) -> Ints:
        return self.shards.read(self._stored(rows), [name], Form.LENGTHS)[name]

    def load_flat(self, rows: Ints, names: Sequence[str], budget: Budget) -> dict[str, Flat] | None:
        if self.shards.resident_shards is None and all(map(self.knows_lengths, names)):
            return self.shards.read_flat(self._stored(rows), names, budget)
        return None

    def partitions(self) -> Sequence[Partition]:
        """Each lies in one shard. Finding them takes no memory for each row."""
        found = []
        for number, shard in enumerate(self.shards.shards):
            for run in shard.runs():
                places = shard.table[run[0] : run[-1] + 1]
                size = int(places["raw_size"].sum()) + int(places["blob_size"].sum())
                bounds = self.shards.starts[number] + [run[0], run[-1] + 1]
                start, stop = bounds if self._rows is None else self._rows.searchsorted(bounds)
                if start < stop:
                    found.append(Partition(int(start), int(stop), size, number))
        return found

    def scan_records(self, partition: Partition, on_error: OnError = fail) -> Iterator[Records]:
        """As ``scan``, but the rows keep their stored bytes. Memory stays flat over a pass."""

        def read(rows: slice) -> Records:
            return self.shards.records(self._stored(np.arange(rows.start, rows.stop)))

        rows = slice(partition.start, partition.stop)
        yield from around_bad_rows(read, rows, on_error, DataError)
        first, last = self.file_starts.searchsorted([rows.start, rows.stop - 1], side="right") - 1
        for shard in self.shards.shards[first : last + 1]:
            shard.file.release_pages()

    def row_sizes(self) -> Ints:
        tables = (shard.table for shard in self.shards.shards)
        sizes = np.concatenate([t["raw_size"].astype(np.int64) + t["blob_size"] for t in tables])
        return sizes if self._rows is None else sizes[self._rows]

    def fingerprint(self) -> str:
        return self.shards.fingerprint + ("" if self._rows is None else digest(self._rows.data))

    def _stored(self, rows: Ints) -> Ints:
        return np.ascontiguousarray(rows, np.int64) if self._rows is None else self._rows[rows]


def as_loaded(column: Array, field: Field) -> Array:
    """A column of ``field`` in a form that ``pipeline.columns`` describes."""
    if column.dtype.kind == "S":
        return column[:, None]  # As in MindSpore, a row's bytes are an array of one item.
    if field.type == "json":
        return objects(list(map(boxed, column)))
    if field.nullable and field.shape and not field.is_dense:
        # An empty array would have no item to mask.
        blank = np.zeros([abs(size) for size in field.shape], field.dtype)
        arrays = np.asarray(column).tolist()
        return objects([masked(blank.copy() if a is None else a, a is None) for a in arrays])
    return column
