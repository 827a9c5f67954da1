"""A source whose flags of missing values have become nullable fields."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec

from mindrecord.format.batch import Batch, Ints
from mindrecord.format.missing import flags_of, with_missing
from mindrecord.format.schema import Schema
from mindrecord.storage.source import OnError, Partition, RandomAccessSource, Source, fail


def without_flags(source: Source) -> Source:
    if not flags_of(source.schema, source.metadata):
        return source
    is_random = isinstance(source, RandomAccessSource)
    return _NullableRandomAccess(source) if is_random else _Nullable(source)


class _Nullable(Source):
    def __init__(self, source: Source) -> None:
        self._source, self._flags = source, flags_of(source.schema, source.metadata)
        self.schema = Schema.of(
            replace(field, nullable=True) if name in self._flags else field
            for name, field in source.schema.fields.items()
            if name not in self._flags.values()
        )
        origin = {key: notes for key, notes in source.metadata.origin.items() if key != "missing"}
        self.metadata = msgspec.structs.replace(source.metadata, origin=origin)
        if source.index_fields is not None:
            self.index_fields = tuple(name for name in source.index_fields if name in self.schema)

    def partitions(self) -> Sequence[Partition]:
        return self._source.partitions()

    def scan(self, partition: Partition, on_error: OnError = fail) -> Iterator[Batch]:
        return (
            self._joined(batch, self.schema) for batch in self._source.scan(partition, on_error)
        )

    def count(self) -> int:
        return self._source.count()

    def fingerprint(self) -> str:
        return self._source.fingerprint()

    def files(self) -> Iterable[str | Path]:
        return self._source.files()

    def row_number(self, partition: Partition, offset: int) -> int:
        return self._source.row_number(partition, offset)

    def _joined(self, batch: Batch, names: Iterable[str]) -> Batch:
        columns = {name: batch[name] for name in names}
        for name in columns.keys() & self._flags:
            missing = batch[self._flags[name]] != 0
            columns[name] = with_missing(batch[name], self.schema.fields[name], missing)
        return columns


class _NullableRandomAccess(_Nullable, RandomAccessSource):
    _source: RandomAccessSource

    def __len__(self) -> int:
        return len(self._source)

    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        flags = dict.fromkeys(self._flags[name] for name in names if name in self._flags)
        return self._joined(self._source.read(rows, [*names, *flags]), names)

    def row_sizes(self) -> Ints:
        return self._source.row_sizes()
