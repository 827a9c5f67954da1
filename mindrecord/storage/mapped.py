"""Sources seen through a function of their batches."""

from collections.abc import Callable, Iterator, Sequence

from mindrecord.format.batch import Batch
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Schema
from mindrecord.storage.source import OnError, Partition, Source, fail, scan_through


class Mapped(Source):
    """``function`` takes a batch of ``source`` and gives the same rows as a batch of ``schema``.

    It must pickle, and raises ``Misfit`` for a row that it cannot map. ``metadata`` is by default
    the source's, for the fields that remain.
    """

    def __init__(
        self,
        source: Source,
        schema: Schema,
        function: Callable[[Batch], Batch],
        *,
        metadata: Metadata | None = None,
        index_fields: tuple[str, ...] | None = None,
    ) -> None:
        self.source = source
        self.schema = schema
        self.metadata = source.metadata.of_fields(schema) if metadata is None else metadata
        self.index_fields = index_fields
        self._function = function

    def partitions(self) -> Sequence[Partition]:
        return self.source.partitions()

    def scan(self, partition: Partition, on_error: OnError = fail) -> Iterator[Batch]:
        return scan_through(self._function, self.source, partition, on_error)

    def count(self) -> int:
        return self.source.count()

    def fingerprint(self) -> str:
        return self.source.fingerprint()

    def row_number(self, partition: Partition, offset: int) -> int:
        return self.source.row_number(partition, offset)
