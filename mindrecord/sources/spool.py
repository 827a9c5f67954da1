"""Random access to a source that can only be scanned."""

import tempfile
from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from mindrecord.errors import RowError
from mindrecord.format.batch import Batch, Ints
from mindrecord.format.encoding import Encoder
from mindrecord.format.header import PAGE_SIZES, Blueprint
from mindrecord.format.pages import provisional
from mindrecord.format.values import Misfit
from mindrecord.sources.base import OnError, RandomAccessSource, Source, fail
from mindrecord.storage.draft import Draft
from mindrecord.storage.shardset import ShardSet


def random_access(
    source: Source, on_error: OnError = fail, folder: Path | None = None
) -> RandomAccessSource:
    return source if isinstance(source, RandomAccessSource) else Spool(source, on_error, folder)


class Spool(RandomAccessSource):
    """A source's rows, scanned once into temporary shards under ``folder``.

    The shards are unlinked as soon as they are mapped, so nothing is left behind.
    """

    def __init__(self, source: Source, on_error: OnError, folder: Path | None) -> None:
        self.schema, self.metadata = source.schema, source.metadata
        self.index_fields = source.index_fields
        self._source, self._on_error, self._folder = source, on_error, folder
        blueprint = provisional(Blueprint(source.schema, (), source.metadata))
        encoder, numbers, rows = Encoder(blueprint, PAGE_SIZES[-1]), count(), 0
        with tempfile.TemporaryDirectory(prefix=".mindrecord-", dir=folder) as scratch:
            draft = Draft(lambda: Path(scratch, f"{next(numbers)}.data"), blueprint)
            for partition in source.partitions():
                for batch in source.scan(partition, on_error):
                    try:
                        records = encoder.encode(batch)
                    except Misfit as misfit:
                        raise RowError(f"Row {rows + misfit.position}: {misfit.cause}.") from None
                    draft.add(records)
                    rows += len(records)
            self._shards = ShardSet(draft.finish())

    def __reduce__(self) -> tuple[Any, ...]:
        return Spool, (self._source, self._on_error, self._folder)

    def __len__(self) -> int:
        return len(self._shards)

    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        return self._shards.read(np.ascontiguousarray(rows, np.int64), names)

    def row_sizes(self) -> Ints:
        tables = [shard.table for shard in self._shards.shards]
        return np.concatenate([t["raw_size"].astype(np.int64) + t["blob_size"] for t in tables])

    def fingerprint(self) -> str:
        return self._source.fingerprint()
