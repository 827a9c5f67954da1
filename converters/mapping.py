"""Changes to a source that several steps of a conversion share."""

from collections.abc import Sequence
from functools import partial

import msgspec

from mindrecord.converters.png import encode_png
from mindrecord.format.batch import Batch, objects
from mindrecord.format.metadata import Metadata
from mindrecord.storage.mapped import Mapped
from mindrecord.storage.source import Source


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
