"""Sources seen through a function of their batches."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import msgspec

from mindrecord.converters.png import encode_png
from mindrecord.format.batch import Batch, objects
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
        self.metadata = _narrowed(source.metadata, schema) if metadata is None else metadata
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


def as_png(source: Source) -> Source:
    """``source`` with its plain pixels, if it has any, as PNG files."""
    if not source.metadata.pixels:
        return source
    return Mapped(
        source,
        source.schema,
        partial(_with_png, tuple(source.metadata.pixels)),
        metadata=msgspec.structs.replace(source.metadata, pixels={}),
        index_fields=source.index_fields,
    )


def without_arrow_types(metadata: Metadata) -> Metadata:
    """For columns whose types have changed, so that an export does not restore the old ones."""
    origin = {format: notes for format, notes in metadata.origin.items() if format != "arrow"}
    return msgspec.structs.replace(metadata, origin=origin)


def _with_png(names: Sequence[str], batch: Batch) -> Batch:
    return batch | {name: objects(encode_png(batch[name])) for name in names}


def _narrowed(metadata: Metadata, schema: Schema) -> Metadata:
    by_field = {
        part: {name: value for name, value in getattr(metadata, part).items() if name in schema}
        for part in ("classes", "original_names", "pixels")
    }
    tokenizer = metadata.tokenizer
    kept = tokenizer if tokenizer and tokenizer.field in schema else None
    return msgspec.structs.replace(metadata, tokenizer=kept, **by_field)
