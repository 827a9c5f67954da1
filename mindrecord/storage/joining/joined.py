"""Sources of one schema, one after another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from mindrecord.format.batch import Batch
from mindrecord.format.metadata import Metadata
from mindrecord.storage.source import OnError, Partition, Source, fail


class Joined(Source):
    """It keeps a source's number in each partition's ``file``, which stored sources do not read."""

    def __init__(self, sources: Sequence[Source], metadata: Metadata) -> None:
        self.sources = sources
        self.schema, self.metadata = sources[0].schema, metadata
        self.index_fields = sources[0].index_fields

    def partitions(self) -> Sequence[Partition]:
        numbered = enumerate(self.sources)
        return [replace(part, file=n) for n, source in numbered for part in source.partitions()]

    def scan(self, partition: Partition, on_error: OnError = fail) -> Iterator[Batch]:
        return self.sources[partition.file].scan(partition, on_error)

    def count(self) -> int:
        return sum(source.count() for source in self.sources)

    def fingerprint(self) -> str:
        return "+".join(source.fingerprint() for source in self.sources)
