"""Parquet and Arrow files, which know their own types."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mindrecord.errors import DataError
from mindrecord.format.batch import runs
from mindrecord.sources.names import distinct_names
from mindrecord.sources.tables.arrow_survey import TableSurvey, storage_of
from mindrecord.sources.tables.features import unmarked, unmarked_schema
from mindrecord.sources.tables.int96 import facts_from
from mindrecord.sources.tables.source import TableFile
from mindrecord.storage.shards.arrow_types import is_list
from mindrecord.storage.shards.arrow_values import cast
from mindrecord.storage.source import PARTITION_BYTES, OnError, Partition

_BATCH_BYTES = 2**21
_BATCH_ROWS = 2**14
#: For a batch whose dictionaries are looked up, were each value as long as their longest.
_EXPANDED_BYTES = 2**23
_PROBED_ROWS = 2**6
_VIEWS = {pa.string_view().id: pa.large_string(), pa.binary_view().id: pa.large_binary()}


class _ColumnarFile(TableFile):
    """A file of groups of rows. A partition is a run of groups, and a bad item is a whole group."""

    @abstractmethod
    def _stored_schema(self) -> pa.Schema: ...

    @abstractmethod
    def _groups(self, partition: Partition) -> Iterator[tuple[str, Iterator[pa.RecordBatch]]]:
        """What to call each group, and its batches."""

    def schema(self, survey: TableSurvey) -> pa.Schema:
        stored = unmarked_schema(self._stored_schema())
        return pa.schema(
            map(pa.Field.with_name, map(_readable, stored), distinct_names(stored.names)),
            stored.metadata,
        )

    def examine(self, survey: TableSurvey, on_error: OnError) -> None:
        schema = self.schema(survey)
        for partition in self.partitions():
            for batch in self.read(partition, schema, on_error):
                survey.add(batch)

    def read(
        self, partition: Partition, schema: pa.Schema, on_error: OnError
    ) -> Iterator[pa.RecordBatch]:
        for group, batches in self._groups(partition):
            try:
                for batch in batches:
                    batch.validate(full=True)  # Arrow trusts a file's offsets and text.
                    batch = batch.rename_columns(distinct_names(batch.schema.names))
                    batch = unmarked(_readable_batch(batch), schema)
                    step = min(
                        _rows_in_a_batch(len(batch), batch.get_total_buffer_size()),
                        _rows_to_expand(len(batch), _expansion(batch)),
                    )
                    yield from (batch.slice(start, step) for start in range(0, len(batch), step))
            except (OSError, pa.ArrowException) as error:
                on_error(DataError(f"{self.path}, {group}: {str(error).strip().rstrip('.')}."))


class ParquetFile(_ColumnarFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._in_microseconds: set[str] = set()

    def partitions(self) -> Sequence[Partition]:
        footer = self._footer()
        return _runs_of([footer.row_group(n).total_byte_size for n in range(footer.num_row_groups)])

    def count(self, on_error: OnError) -> int:
        return int(self._footer().num_rows)

    def examine(self, survey: TableSurvey, on_error: OnError) -> None:
        self._in_microseconds = survey.in_microseconds
        if any(column.physical_type == "INT96" for column in self._footer().schema):
            self._judge_times(survey)
        super().examine(survey, on_error)

    def conclude(self, survey: TableSurvey) -> None:
        self._in_microseconds = survey.in_microseconds  # Later files may add to them.

    def _stored_schema(self) -> pa.Schema:
        with self._open("ns") as file:
            schema = file.schema_arrow
        for position, field in self._coarse_fields().items():
            schema = schema.set(position, field)
        return schema

    def _groups(self, partition: Partition) -> Iterator[tuple[str, Iterator[pa.RecordBatch]]]:
        coarse = self._coarse_fields()
        with self._open("ns") as file:
            for number in range(partition.start, partition.stop):
                group = file.metadata.row_group(number)
                step = min(
                    _rows_in_a_batch(group.num_rows, group.total_byte_size),
                    _rows_to_expand(group.num_rows, self._expansion(number)),
                )
                batches = file.iter_batches(step, [number], use_threads=False)
                name = f"row group {number} of {group.num_rows:,} rows"
                yield name, self._with_coarse(batches, number, coarse) if coarse else batches

    def _expansion(self, number: int) -> int:
        """The most bytes that the dictionaries of a row group can turn into. No footer says."""
        group, size = self._footer().row_group(number), 0
        for chunk in map(group.column, range(group.num_columns)):
            is_text = chunk.has_dictionary_page and chunk.physical_type == "BYTE_ARRAY"
            if is_text and chunk.num_values * chunk.total_uncompressed_size > _EXPANDED_BYTES:
                path = [chunk.path_in_schema]
                # The first value brings its dictionary along. Reading the rows reports any damage.
                with suppress(OSError, KeyError, pa.ArrowException), self._open("ns", path) as file:
                    first = next(file.iter_batches(_PROBED_ROWS, [number], path, use_threads=False))
                    size += chunk.num_values * sum(
                        map(_longest_entry, _dictionaries(first.columns))
                    )
        return size

    def _int96_fields(self) -> dict[int, pa.Field]:
        """By position, the columns that have int96 timestamps at any depth, in microseconds."""
        with self._open("ns") as fine, self._open("us") as coarse:
            pairs = enumerate(zip(fine.schema_arrow, coarse.schema_arrow, strict=True))
            return {position: field for position, (other, field) in pairs if field != other}

    def _coarse_fields(self) -> dict[int, pa.Field]:
        found = self._int96_fields() if self._in_microseconds else {}
        return {n: field for n, field in found.items() if field.name in self._in_microseconds}

    def _judge_times(self, survey: TableSurvey) -> None:
        fields = self._int96_fields()
        facts = facts_from(self._footer(), fields)
        for group in range(self._footer().num_row_groups):
            with suppress(OSError, pa.ArrowException):  # Reading the rows will report it.
                readings = (self._columns(group, fields, unit) for unit in ("ns", "us"))
                for found, *columns in zip(facts, *readings, strict=True):
                    found.add(*columns)
        pairs = list(zip(fields.values(), facts, strict=True))
        # Beside a plain column that needs microseconds, the others take them too if they fit.
        is_late = any(found.wraps and pa.types.is_timestamp(field.type) for field, found in pairs)
        for field, found in pairs:
            if found.wraps or (is_late and not found.is_fine):
                survey.in_microseconds.add(field.name)
            if found.is_fine:
                survey.finer_than_microseconds.setdefault(field.name, self.path)
            if found.has_negative_times:
                survey.wrong_in_microseconds.setdefault(field.name, self.path)

    def _with_coarse(
        self, batches: Iterator[pa.RecordBatch], group: int, fields: dict[int, pa.Field]
    ) -> Iterator[pa.RecordBatch]:
        """Arrow takes one unit for a whole file, so these columns are read apart."""
        columns, start = self._columns(group, fields, "us"), 0
        for batch in batches:
            for (position, field), column in zip(fields.items(), columns, strict=True):
                batch = batch.set_column(position, field, column.slice(start, len(batch)))
            start += len(batch)
            yield batch

    def _columns(self, group: int, positions: Iterable[int], int96_unit: str) -> list[pa.Array]:
        with self._open(int96_unit) as file:
            names, columns = file.schema_arrow.names, []
            for position in positions:
                name = names[position]
                table = file.read_row_group(group, [name], use_threads=False)
                # Columns may share a name.
                found = table.schema.get_all_field_indices(name)[names[:position].count(name)]
                columns.append(table.column(found).combine_chunks())
        return columns

    def _open(self, int96_unit: str, dictionaries: list[str] | None = None) -> pq.ParquetFile:
        return pq.ParquetFile(
            pa.OSFile(bytes(self.path)),
            metadata=self._footer(),
            read_dictionary=dictionaries,
            buffer_size=2**20,
            pre_buffer=False,
            coerce_int96_timestamp_unit=int96_unit,
            page_checksum_verification=True,
        )

    def _footer(self) -> pq.FileMetaData:
        status = self.path.stat()
        return _read_footer(self.path, (status.st_ino, status.st_size, status.st_ctime_ns))


class ArrowFile(_ColumnarFile):
    """Arrow's file format, which Feather is too. It is mapped, as one batch may be all of it."""

    def partitions(self) -> Sequence[Partition]:
        batches = self._open().num_record_batches
        return _runs_of([self.path.stat().st_size // max(batches, 1)] * batches)

    def count(self, on_error: OnError) -> int:
        file = self._open(pa.ipc.IpcReadOptions(included_fields=[0]))
        return sum(len(file.get_batch(number)) for number in range(file.num_record_batches))

    def _stored_schema(self) -> pa.Schema:
        return self._open().schema

    def _groups(self, partition: Partition) -> Iterator[tuple[str, Iterator[pa.RecordBatch]]]:
        file = self._open()
        for number in range(partition.start, partition.stop):
            yield f"record batch {number}", map(file.get_batch, [number])

    def _open(self, options: pa.ipc.IpcReadOptions | None = None) -> pa.RecordBatchFileReader:
        return pa.ipc.open_file(pa.memory_map(bytes(self.path)), options=options)


class ArrowStream(_ColumnarFile):
    """Arrow's stream format, in which Hugging Face saves datasets. It reads only from its start."""

    def partitions(self) -> Sequence[Partition]:
        return [Partition(0, 1, self.path.stat().st_size)]

    def count(self, on_error: OnError) -> int:
        return sum(map(len, self.read(self.partitions()[0], self._stored_schema(), on_error)))

    def _stored_schema(self) -> pa.Schema:
        with pa.OSFile(bytes(self.path)) as file:
            return pa.ipc.open_stream(file).schema

    def _groups(self, partition: Partition) -> Iterator[tuple[str, Iterator[pa.RecordBatch]]]:
        with pa.OSFile(bytes(self.path)) as file:
            yield "the rest of the stream", iter(pa.ipc.open_stream(file))


def arrow_file(path: Path) -> TableFile:
    try:
        with path.open("rb") as file:
            return ArrowFile(path) if file.read(6) == b"ARROW1" else ArrowStream(path)
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}.") from None


def without_views(field: pa.Field) -> pa.Field:
    """Arrow cannot look up a dictionary of views, and writes all their text with every slice."""
    kind, types = field.type, pa.types
    if types.is_dictionary(kind):
        values = _VIEWS.get(kind.value_type.id, kind.value_type)
        return field.with_type(pa.dictionary(kind.index_type, values, kind.ordered))
    if types.is_struct(kind):
        return field.with_type(pa.struct(map(without_views, kind)))
    if types.is_large_list(kind):
        return field.with_type(pa.large_list(without_views(kind.value_field)))
    if types.is_list(kind) or types.is_fixed_size_list(kind):
        size = getattr(kind, "list_size", -1)
        return field.with_type(pa.list_(without_views(kind.value_field), size))
    return field.with_type(_VIEWS.get(kind.id, kind))


def _readable(field: pa.Field) -> pa.Field:
    """A file's column keeps its views, unless they are the values of a dictionary."""
    return without_views(field) if _has_dictionary_of_views(field.type) else field


def _readable_batch(batch: pa.RecordBatch) -> pa.RecordBatch:
    if not any(map(_has_dictionary_of_views, batch.schema.types)):
        return batch
    schema = pa.schema(map(_readable, batch.schema), batch.schema.metadata)
    return pa.record_batch(list(map(cast, batch.columns, schema.types)), schema=schema)


def _has_dictionary_of_views(kind: pa.DataType) -> bool:
    if pa.types.is_dictionary(kind):
        return kind.value_type.id in _VIEWS
    return any(_has_dictionary_of_views(kind.field(at).type) for at in range(kind.num_fields))


@lru_cache(maxsize=4)
def _read_footer(path: Path, stamp: object) -> pq.FileMetaData:
    """Cached, or a file of many row groups would parse all of them again for each."""
    with pa.OSFile(bytes(path)) as file:
        return pq.read_metadata(file)


def _runs_of(group_sizes: Sequence[int]) -> list[Partition]:
    sizes = np.array(group_sizes, np.int64).clip(0)
    parts = runs(sizes, PARTITION_BYTES)
    return [Partition(part.start, part.stop, int(sizes[part].sum())) for part in parts]


def _rows_in_a_batch(rows: int, size: int) -> int:
    return min(max(1, _BATCH_BYTES * rows // max(size, 1)), _BATCH_ROWS)


def _rows_to_expand(rows: int, expansion: int) -> int:
    return max(1, _EXPANDED_BYTES * rows // max(expansion, 1))


def _expansion(batch: pa.RecordBatch) -> int:
    return sum(len(array) * _longest_entry(array) for array in _dictionaries(batch.columns))


def _dictionaries(arrays: Iterable[pa.Array]) -> Iterator[pa.DictionaryArray]:
    for array in map(storage_of, arrays):
        if pa.types.is_dictionary(array.type):
            yield array
        elif pa.types.is_struct(array.type):
            yield from _dictionaries(array.flatten())
        elif is_list(array.type):
            yield from _dictionaries([array.values])


def _longest_entry(array: pa.DictionaryArray) -> int:
    with suppress(pa.ArrowNotImplementedError):  # Numbers do not grow much.
        return int(pc.max(pc.binary_length(array.dictionary)).as_py() or 0)
    return 0
