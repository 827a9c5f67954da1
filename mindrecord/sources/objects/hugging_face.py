"""Hugging Face's ``Dataset``, read in place. ``datasets`` is loaded already if there is one."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from mindrecord.errors import DataError, warn
from mindrecord.format.schema import check_columns
from mindrecord.sources.objects.libraries import is_instance
from mindrecord.sources.tables.arrow_survey import TableSurvey
from mindrecord.sources.tables.source import TableFile
from mindrecord.storage.source import PARTITION_BYTES, OnError, Partition, around_bad_rows, ignore

_SAMPLED_ROWS = 32
_MAX_ROWS = 2**14


def is_dataset(source: object) -> bool:
    return is_instance(source, "datasets", "Dataset")


class DatasetTable(TableFile):
    """The rows that ``save_to_disk`` would write. ``name`` is for messages."""

    def __init__(self, name: Path, dataset: Any, columns: Sequence[str] | None) -> None:
        self.path = name
        check_columns(columns or (), dataset.column_names)
        if dataset.format["type"] == "custom":
            warn(f"{name} has a transform, which is not applied. Use `map` to store its results.")
        dataset = dataset.with_format("arrow")
        self._dataset = dataset.select_columns(list(dict.fromkeys(columns))) if columns else dataset
        self._row_size = self._mean_row_size()

    def partitions(self) -> Sequence[Partition]:
        rows, step = len(self._dataset), min(max(1, PARTITION_BYTES // self._row_size), _MAX_ROWS)
        bounds = ((start, min(start + step, rows)) for start in range(0, rows, step))
        return [Partition(start, stop, (stop - start) * self._row_size) for start, stop in bounds]

    def count(self, on_error: OnError) -> int:
        return len(self._dataset)

    def examine(self, survey: TableSurvey, on_error: OnError) -> None:
        for partition in self.partitions():
            for batch in self.read(partition, self.schema(survey), on_error):
                survey.add(batch)

    def schema(self, survey: TableSurvey) -> pa.Schema:
        return self._dataset.features.arrow_schema

    def read(
        self, partition: Partition, schema: pa.Schema, on_error: OnError
    ) -> Iterator[pa.RecordBatch]:
        rows = slice(partition.start, partition.stop)
        for table in around_bad_rows(self._table, rows, on_error, DataError):
            yield from table.to_batches()

    def fingerprint(self) -> str:
        return str(self._dataset._fingerprint)

    def _table(self, rows: slice) -> pa.Table:
        """An image or a sound that is only a path gets the bytes of its file."""
        embed_files = sys.modules["datasets"].table.embed_table_storage
        try:
            # After a shuffle, each row is a chunk of its own.
            return embed_files(self._dataset[rows].combine_chunks())
        except (OSError, ValueError) as error:
            cause = str(error).strip().rstrip(".")
            raise DataError(f"{self.path}, row {rows.start}: {cause}.") from None

    def _mean_row_size(self) -> int:
        """From a sample, as the table's own size tells nothing of the files that it names."""
        count = len(self._dataset)
        rows = np.linspace(0, count - 1, min(count, _SAMPLED_ROWS), dtype=int).tolist()
        sizes = [
            table.nbytes
            for row in rows
            for table in around_bad_rows(self._table, slice(row, row + 1), ignore, DataError)
        ]
        return max(1, sum(sizes) // max(len(sizes), 1))
