"""A ``Reader`` as a source. Its schema and metadata stay as they are."""

from collections.abc import Sequence

import msgspec

from mindrecord.format.batch import Batch, Ints
from mindrecord.format.missing import flags_of
from mindrecord.format.schema import Schema, check_columns
from mindrecord.storage.reader import Reader, rows_of
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.source import RandomAccessSource


def reader_source(reader: Reader, columns: Sequence[str] | None) -> RandomAccessSource:
    source = StoredSource(*rows_of(reader))
    return _SomeFields(source, columns) if columns else source


class _SomeFields(RandomAccessSource):
    """``columns`` go by their original or stored names, and bring their flags of missing values."""

    def __init__(self, source: StoredSource, columns: Sequence[str]) -> None:
        self._source, metadata = source, source.metadata
        known = {original: name for name, original in metadata.original_names.items()}
        known |= {name: name for name in source.schema}
        check_columns(columns, list(known))
        flags = flags_of(source.schema, metadata)
        names = [known[column] for column in columns]
        kept = dict.fromkeys(names + [flags[name] for name in names if name in flags])
        self.schema = Schema.of(source.schema.fields[name] for name in kept)
        tokenizer = metadata.tokenizer
        self.metadata = msgspec.structs.replace(
            metadata,
            classes={n: v for n, v in metadata.classes.items() if n in kept},
            original_names={n: v for n, v in metadata.original_names.items() if n in kept},
            pixels={n: v for n, v in metadata.pixels.items() if n in kept},
            tokenizer=tokenizer if tokenizer and tokenizer.field in kept else None,
        )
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
