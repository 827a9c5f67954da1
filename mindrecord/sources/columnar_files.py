"""Parquet and Arrow files, which know their own types."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mindrecord.errors import DataError
from mindrecord.format.batch import runs
from mindrecord.sources.arrow_survey import Survey
from mindrecord.sources.base import PARTITION_BYTES, OnError, Partition
from mindrecord.sources.names import distinct_names
from mindrecord.sources.table_source import TableFile

_BATCH_BYTES = 2**21
_BATCH_ROWS = 2**14
_MAX_NANOSECOND_MS = 2**63 // 10**6


class _ColumnarFile(TableFile):
    """A file of groups of rows. A partition is a run of groups, and a bad item is a whole group."""

    @abstractmethod
    def _stored_schema(self) -> pa.Schema: ...

    @abstractmethod
    def _groups(self, partition: Partition) -> Iterator[tuple[str, Iterator[pa.RecordBatch]]]:
        """What to call each group, and its batches."""

    def schema(self, survey: Survey) -> pa.Schema:
        stored = self._stored_schema()
        return pa.schema(
            map(pa.Field.with_name, stored, distinct_names(stored.names)), stored.metadata
        )

    def examine(self, survey: Survey, on_error: OnError) -> None:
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
                    step = _rows_in_a_batch(len(batch), batch.get_total_buffer_size())
                    yield from (batch.slice(start, step) for start in range(0, len(batch), step))
            except (OSError, pa.ArrowException) as error:
                on_error(DataError(f"{self.path}, {group}: {str(error).strip().rstrip('.')}."))


class ParquetFile(_ColumnarFile):
    def partitions(self) -> Sequence[Partition]:
        footer = self._footer()
        return _runs_of([footer.row_group(n).total_byte_size for n in range(footer.num_row_groups)])

    def count(self, on_error: OnError) -> int:
        return int(self._footer().num_rows)

    def _stored_schema(self) -> pa.Schema:
        with self._open(self._int96_unit) as file:
            return file.schema_arrow

    def _groups(self, partition: Partition) -> Iterator[tuple[str, Iterator[pa.RecordBatch]]]:
        with self._open(self._int96_unit) as file:
            for number in range(partition.start, partition.stop):
                group = file.metadata.row_group(number)
                step = _rows_in_a_batch(group.num_rows, group.total_byte_size)
                name = f"row group {number} of {group.num_rows:,} rows"
                yield name, file.iter_batches(step, [number], use_threads=False)

    @cached_property
    def _int96_unit(self) -> str:
        """Spark's old timestamps wrap around in nanoseconds after the year 2262, as 9999 would."""
        columns = self._footer().schema
        names = [c.path for c in columns if c.physical_type == "INT96" and c.path == c.name]
        with self._open("ms") as file:
            for batch in file.iter_batches(columns=names) if names else ():
                extremes = (pc.max(pc.abs(times.cast(pa.int64()))) for times in batch.columns)
                if any((extreme.as_py() or 0) >= _MAX_NANOSECOND_MS for extreme in extremes):
                    return "us"
        return "ns"

    def _open(self, int96_unit: str) -> pq.ParquetFile:
        return pq.ParquetFile(
            pa.OSFile(bytes(self.path)),
            metadata=self._footer(),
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
