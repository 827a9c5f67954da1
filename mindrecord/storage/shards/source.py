"""A MindRecord dataset as a source."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from pathlib import Path

import numpy as np

from mindrecord.errors import DataError
from mindrecord.format.batch import Array, Batch, Budget, Flat, Ints, boxed, masked, objects, runs
from mindrecord.format.decoding import Form
from mindrecord.format.encoding import Records
from mindrecord.format.header import digest
from mindrecord.format.missing import flags_of
from mindrecord.format.rowtable import record_sizes
from mindrecord.format.schema import Field, Schema
from mindrecord.storage.shards.shardset import ShardSet
from mindrecord.storage.source import (
    PARTITION_BYTES,
    OnError,
    Partition,
    RandomAccessSource,
    around_bad_rows,
    fail,
)

_RUN_ROWS = 2**14


class StoredSource(RandomAccessSource):
    """All the rows of ``shards``, or those whose numbers ``rows`` lists, in that order."""

    file_starts: Ints

    def __init__(self, shards: ShardSet, rows: Ints | None = None) -> None:
        self.shards, self.rows = shards, rows
        self.blueprint = blueprint = shards.blueprint
        self.schema, self.metadata = blueprint.schema, blueprint.metadata
        self.index_fields = blueprint.visible_index_fields
        self.is_stateful = not shards.is_ready
        self._form = Form.PLAIN
        self._is_in_order = rows is None or bool((rows[:-1] < rows[1:]).all())
        if rows is not None and not self._is_in_order:
            self.file_starts = np.array([0, len(rows)])
            return
        self.file_starts = shards.starts if rows is None else rows.searchsorted(shards.starts)
        if (resident := shards.resident_shards) is not None and resident < len(shards.shards):
            # Half of a remote set's cache, to leave room for reading ahead and for slower ranks.
            self.resident_files = max(resident // 2, 1)

    def __len__(self) -> int:
        return int(self.file_starts[-1])

    @property
    def path(self) -> Path:
        """That of its first shard, which stands for the dataset."""
        return self.shards.shards[0].path

    def select(self, rows: Ints) -> "StoredSource":
        # A copy, as the caller's array may change.
        return StoredSource(self.shards, self.stored(rows).copy())

    def with_every_digit(self) -> "StoredSource":
        """For copying. A float32 field may hold all of a double's digits, as MindSpore's do."""
        exact = copy(self)
        exact._form = Form.WIDE
        return exact

    def read(self, rows: Ints, names: Sequence[str], form: Form | None = None) -> Batch:
        return self.shards.read(self.stored(rows), names, form or self._form)

    def runs(self, names: Iterable[str] | None = None) -> Iterator[Ints]:
        """All its row numbers in order, with a few megabytes of the fields ``names`` at a time."""
        blobs = names is None or any(self.schema.fields[name].is_blob for name in names)
        if self.rows is None:
            yield from self.shards.runs(blobs)
            return
        for start in range(0, len(self), _RUN_ROWS):
            rows = np.arange(start, min(start + _RUN_ROWS, len(self)))
            # A remote set then needs one shard at a time.
            numbers = self.file_starts.searchsorted(rows, side="right")
            for part in np.split(rows, np.flatnonzero(np.diff(numbers)) + 1):
                for run in runs(self.shards.sizes(self.rows[part], blobs), PARTITION_BYTES):
                    yield part[run]
                    self._release_pages(part[run])

    def load(self, rows: Ints, names: Sequence[str], budget: Budget) -> Batch:
        batch = self.shards.read(self.stored(rows), names, Form.STACKED, budget)
        fields = self.blueprint.value_fields
        return {name: as_loaded(column, fields[name]) for name, column in batch.items()}

    def knows_lengths(self, name: str) -> bool:
        field = self.blueprint.value_fields[name]
        return len(field.shape or ()) == 1 and not field.nullable

    def lengths(self, rows: Ints, name: str) -> Ints:
        return self.shards.read(self.stored(rows), [name], Form.LENGTHS)[name]

    def load_flat(self, rows: Ints, names: Sequence[str], budget: Budget) -> dict[str, Flat] | None:
        if self.shards.resident_shards is None and all(map(self.knows_lengths, names)):
            return self.shards.read_flat(self.stored(rows), names, budget)
        return None

    def partitions(self) -> Sequence[Partition]:
        """If the rows are in order, each lies in one shard, and no row takes any memory."""
        if not self._is_in_order:
            return super().partitions()
        found = []
        for number, shard in enumerate(self.shards.shards):
            for run in shard.runs():
                size = int(record_sizes(shard.table[run[0] : run[-1] + 1]).sum())
                bounds = self.shards.starts[number] + [run[0], run[-1] + 1]
                start, stop = bounds if self.rows is None else self.rows.searchsorted(bounds)
                if start < stop:
                    found.append(Partition(int(start), int(stop), size, number))
        return found

    def scan_records(self, partition: Partition, on_error: OnError = fail) -> Iterator[Records]:
        """As ``scan``, but the rows keep their stored bytes. Memory stays flat over a pass."""

        def read(rows: slice) -> Records:
            return self.shards.records(self.stored(np.arange(rows.start, rows.stop)))

        rows = slice(partition.start, partition.stop)
        yield from around_bad_rows(read, rows, on_error, DataError)
        self._release_pages(np.arange(rows.start, rows.stop))

    def row_sizes(self) -> Ints:
        if self.rows is not None:
            return self.shards.sizes(self.rows)
        return np.concatenate([record_sizes(shard.table) for shard in self.shards.shards])

    def fingerprint(self) -> str:
        return self.shards.fingerprint + ("" if self.rows is None else digest(self.rows.data))

    def stored(self, rows: Ints) -> Ints:
        """The numbers that its ``rows`` have in the files."""
        return np.ascontiguousarray(rows, np.int64) if self.rows is None else self.rows[rows]

    def _release_pages(self, rows: Ints) -> None:
        for number in np.unique(self.shards.shard_of(self.stored(rows))).tolist():
            self.shards.shards[number].file.release_pages()


class SomeFields(RandomAccessSource):
    """The fields ``names`` of a dataset, with their flags of missing values."""

    def __init__(self, source: StoredSource, names: Sequence[str]) -> None:
        self._source = source.with_every_digit()
        flags = flags_of(source.schema, source.metadata)
        kept = dict.fromkeys([*names, *(flags[name] for name in names if name in flags)])
        self.schema = Schema.of(source.schema.fields[name] for name in kept)
        self.metadata = source.metadata.of_fields(kept)
        if source.index_fields is not None:
            self.index_fields = tuple(name for name in source.index_fields if name in kept)

    def __len__(self) -> int:
        return len(self._source)

    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        return self._source.read(rows, names)

    def row_sizes(self) -> Ints:
        return self._source.row_sizes()

    def fingerprint(self) -> str:
        return self._source.fingerprint()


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
