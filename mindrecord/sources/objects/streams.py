"""Objects with ``__arrow_c_stream__``.

A stream may give its rows only once, and a table is read twice: to judge its types, and to store
it. So the rows are copied to a temporary file, as Arrow streams of about a partition each.
"""

from collections.abc import Iterator, Sequence, Sized
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from mindrecord.errors import DataError, Message
from mindrecord.format.header import digest
from mindrecord.format.schema import check_columns
from mindrecord.sources.names import distinct_names
from mindrecord.sources.objects.libraries import is_instance
from mindrecord.sources.objects.pandas_frames import from_pandas
from mindrecord.sources.tables.columnar_files import ArrowStream, without_views
from mindrecord.sources.tables.options import COLUMNS
from mindrecord.storage.shards.arrow_values import cast
from mindrecord.storage.source import PARTITION_BYTES, OnError, Partition


def is_stream(source: object) -> bool:
    return hasattr(type(source), "__arrow_c_stream__") or is_instance(source, "pandas", "DataFrame")


class SpooledStream(ArrowStream):
    """Reads ``source`` to its end. ``name`` is for messages, and the rows are kept in ``copy``."""

    def __init__(
        self,
        name: Path,
        source: Any,
        columns: Sequence[str] | None,
        copy: Path,
        keep_types: bool = False,
    ) -> None:
        self.path, self._copy = name, copy
        self._rows, self._digest = 0, ""
        #: By partition, the number of its first row.
        self._first_rows: dict[Partition, int] = {}
        with self.named_in_errors():
            reader = _reader(name, source, columns or (), keep_types)
            names = distinct_names(reader.schema.names)
            check_columns(columns or (), names)
            kept = [at for at, name in enumerate(names) if not columns or name in columns]
            fields = [without_views(reader.schema.field(at).with_name(names[at])) for at in kept]
            self._schema = pa.schema(fields, reader.schema.metadata)
            self._write(self._pieces(reader, kept))
        # Or a second try with `overwrite` would replace a dataset with an empty one.
        if not self._rows and not isinstance(source, Sized):
            raise DataError(f"{name} gave no rows. If it has been read before, make it again.")

    def partitions(self) -> Sequence[Partition]:
        return list(self._first_rows)

    def count(self, on_error: OnError) -> int:
        return self._rows

    def fingerprint(self) -> str:
        return self._digest

    def _stored_schema(self) -> pa.Schema:
        return self._schema

    def _groups(self, partition: Partition) -> Iterator[tuple[str, Iterator[pa.RecordBatch]]]:
        with pa.OSFile(bytes(self._copy)) as file:
            part = file.read_at(partition.size, partition.start)
        row = self._first_rows[partition]
        for batch in pa.ipc.open_stream(part):
            yield f"rows {row} to {row + len(batch) - 1}", iter([batch])
            row += len(batch)

    def _pieces(
        self, reader: pa.RecordBatchReader, kept: Sequence[int]
    ) -> Iterator[pa.RecordBatch]:
        """The batches, cut to about a partition: one may be the whole of a DataFrame."""
        try:
            for whole in reader:
                whole = whole.select(kept)
                step = max(1, PARTITION_BYTES * len(whole) // max(_size(whole), 1))
                for start in range(0, len(whole), step):
                    pairs = zip(whole.slice(start, step).columns, self._schema.types, strict=True)
                    yield pa.record_batch([cast(*pair) for pair in pairs], schema=self._schema)
        except (OSError, pa.ArrowException) as error:
            cause = str(error).strip().rstrip(".")
            raise DataError(f"{self.path}, from row {self._rows}: {cause}.") from error

    def _write(self, batches: Iterator[pa.RecordBatch]) -> None:
        with self._copy.open("wb") as file:
            for first in batches:
                first_row, sink = self._rows, pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, self._schema) as writer:
                    for batch in chain([first], batches):
                        writer.write_batch(batch)
                        self._rows += len(batch)
                        if sink.tell() >= PARTITION_BYTES:
                            break
                part, start = sink.getvalue(), file.tell()
                self._first_rows[Partition(start, start + len(part), len(part))] = first_row
                self._digest = digest((self._digest + digest(memoryview(part))).encode())
                file.write(part)


def _reader(
    name: Path, source: Any, columns: Sequence[str], keep_types: bool
) -> pa.RecordBatchReader:
    if is_instance(source, "polars", "DataFrame"):
        _refuse_polars_objects(name, source, columns)
    try:
        if is_instance(source, "pandas", "DataFrame"):
            return from_pandas(source, columns, keep_types).to_reader()
        if isinstance(source, pa.RecordBatchReader):
            return source  # So the errors of a generator behind it reach the caller as they are.
        return pa.RecordBatchReader.from_stream(source)
    except (TypeError, ValueError, OverflowError, pa.ArrowException) as error:
        cause = "; ".join(map(str, error.args)).rstrip(".")
        raise DataError(f"{name} cannot be read as a table: {cause}.") from error


def _refuse_polars_objects(name: Path, frame: Any, columns: Sequence[str]) -> None:
    """Polars would hand over their addresses in memory, as bytes."""
    for column, kind in frame.schema.items():
        if is_instance(kind, "polars", "Object") and (not columns or column in columns):
            fault = f"{name}: The column {column!r} holds Python objects, which cannot be stored."
            raise DataError(Message(fault, " Name the other columns with ", COLUMNS.keyword(), "."))


def _size(batch: pa.RecordBatch) -> int:
    """Without dictionaries, which every slice has whole."""
    size = 0
    for array in (getattr(column, "indices", column) for column in batch.columns):
        try:
            size += array.nbytes
        except pa.ArrowTypeError:  # Older releases cannot measure views.
            size += array.get_total_buffer_size()
    return size
