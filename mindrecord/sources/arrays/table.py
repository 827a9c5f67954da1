"""Arrays of one length as the columns of a table."""

import math
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from mindrecord.errors import DataError, Message
from mindrecord.format.batch import Array
from mindrecord.format.header import PAGE_SIZES, digest
from mindrecord.format.schema import MAX_DIMENSIONS
from mindrecord.sources.arrays.files import StoredArray
from mindrecord.sources.arrays.values import obstacle, to_arrow
from mindrecord.sources.folders import a_few
from mindrecord.sources.tables.arrow_survey import TableSurvey
from mindrecord.sources.tables.options import COLUMNS
from mindrecord.sources.tables.source import TableFile
from mindrecord.storage.source import PARTITION_BYTES, OnError, Partition, around_bad_rows

_BATCH_ROWS = 2**14
_SAMPLE_BYTES = 2**16
_OTHER_COLUMNS = Message("name the other columns with ", COLUMNS.keyword(), ".")


class ArrayColumn(NamedTuple):
    array: StoredArray
    #: The field of a structured array that it is, if it is not the whole array.
    field: str | None = None


class ArrayTable(TableFile):
    """``varying`` has, by column, the axes whose sizes differ between the tables of a source."""

    def __init__(
        self, columns: Mapping[str, ArrayColumn], varying: Mapping[str, frozenset[int]]
    ) -> None:
        self._columns, self._varying = columns, varying
        self._arrays = list(dict.fromkeys(column.array for column in columns.values()))
        super().__init__(self._arrays[0].path)
        for column in columns.values():
            _check_storable(column)
        _check_lengths(self._arrays)
        self._rows = self._arrays[0].shape[0]
        self._row_size = max(1, sum(array.row_size for array in self._arrays))
        self._step = min(max(1, PARTITION_BYTES // self._row_size), _BATCH_ROWS)

    def partitions(self) -> Sequence[Partition]:
        # A member of an .npz file can be read only from its start.
        is_packed = any(array.member is not None for array in self._arrays)
        step = max(1, self._rows if is_packed else PARTITION_BYTES // self._row_size)
        bounds = ((start, min(start + step, self._rows)) for start in range(0, self._rows, step))
        return [Partition(start, stop, (stop - start) * self._row_size) for start, stop in bounds]

    def count(self, on_error: OnError) -> int:
        return self._rows

    def examine(self, survey: TableSurvey, on_error: OnError) -> None:
        if all(map(self._is_plain, self._columns)):
            survey.present.update(dict.fromkeys([(), *zip(self._columns)], self._rows))
            return
        for partition in self.partitions():
            for batch in self.read(partition, self.schema(survey), on_error):
                survey.add(batch)

    def schema(self, survey: TableSurvey) -> pa.Schema:
        empty = {array: np.empty((0, *array.shape[1:]), array.dtype) for array in self._arrays}
        return self._batch(empty, 0, slice(0, 0)).schema

    def read(
        self, partition: Partition, schema: pa.Schema, on_error: OnError
    ) -> Iterator[pa.RecordBatch]:
        rows = range(partition.start, partition.stop, self._step)
        with ExitStack() as files:
            open_zip = cache(lambda path: files.enter_context(zipfile.ZipFile(path)))
            runs = [files.enter_context(closing(a.runs(rows, open_zip))) for a in self._arrays]
            for start, *values in zip(rows, *runs, strict=True):
                batch = partial(self._batch, dict(zip(self._arrays, values, strict=True)), start)
                yield from around_bad_rows(batch, slice(0, len(values[0])), on_error, DataError)

    def fingerprint(self) -> str:
        with self.named_in_errors():
            paths = dict.fromkeys(array.path for array in self._arrays)
            return digest(b"".join(map(_ends_of, paths)))

    def _is_plain(self, name: str) -> bool:
        """Whether its type alone says how it is stored, so that the first pass need not read it."""
        dtype = _dtype(self._columns[name]).base
        is_number = dtype.kind in "bif" or (dtype.kind == "u" and dtype.itemsize < 8)
        return is_number and not self._varying[name]

    def _batch(self, runs: Mapping[StoredArray, Array], start: int, rows: slice) -> pa.RecordBatch:
        """Some ``rows`` of the runs that begin at the row ``start``."""
        columns = {}
        for name, (array, field) in self._columns.items():
            values = runs[array][rows]
            try:
                values = values if field is None else values[field]
                columns[name] = to_arrow(values, self._varying[name])
            except ValueError as error:
                raise DataError(f"{array}, row {start + rows.start}: {error}.") from None
        return pa.record_batch(columns)


def columns_of(group: Mapping[str, StoredArray], as_row: bool) -> dict[str, ArrayColumn]:
    """The fields of a structured array that is alone in its file are columns themselves."""
    if as_row:
        group = {name: replace(array, shape=(1, *array.shape)) for name, array in group.items()}
    first, *others = group.values()
    if first.dtype.names and first.is_whole_file and not others:
        return {field: ArrayColumn(first, field) for field in first.dtype.names}
    return {name: ArrayColumn(array) for name, array in group.items()}


def varying_axes(tables: Iterable[Mapping[str, ArrayColumn]]) -> dict[str, frozenset[int]]:
    """For ``ArrayTable``. An axis without items counts too, as no fixed size may be 0."""
    sizes: dict[str, dict[int, set[int]]] = {}
    for table in tables:
        for name, column in table.items():
            axes = sizes.setdefault(name, defaultdict(set))
            for axis, size in enumerate(column.array.shape[1:], start=1):
                axes[axis].add(size)
    return {
        name: frozenset(axis for axis, seen in axes.items() if len(seen) > 1 or 0 in seen)
        for name, axes in sizes.items()
    }


def _dtype(column: ArrayColumn) -> np.dtype[np.generic]:
    return column.array.dtype if column.field is None else column.array.dtype[column.field]


def _check_storable(column: ArrayColumn) -> None:
    array = column.array
    # The other fields of a structured array are in the pickle of its objects too.
    column = ArrayColumn(array) if array.dtype.hasobject else column
    if fault := obstacle(_dtype(column)):
        name = array if column.field is None else f"The field {column.field!r} of {array}"
        raise DataError(Message(f"{name} {fault}. Save it as numbers or text, or ", _OTHER_COLUMNS))
    if not array.shape:
        fault = f"{array} is a single value, and has no rows. To leave it out, "
        raise DataError(Message(fault, _OTHER_COLUMNS))
    if not array.row_size and array.shape[0] > 1:
        raise DataError(f"{array} has the shape {array.shape}, so its rows hold nothing.")
    room = math.prod(max(size, 1) for size in array.shape[1:]) * array.dtype.itemsize
    if room > PAGE_SIZES[-1] or len(array.shape) > MAX_DIMENSIONS + 1:
        raise DataError(
            f"{array} has rows of the shape {array.shape[1:]}. A row has at most "
            f"{PAGE_SIZES[-1]:,} bytes and {MAX_DIMENSIONS} dimensions."
        )


def _check_lengths(arrays: Sequence[StoredArray]) -> None:
    by_length = {array.shape[0]: array for array in reversed(arrays)}
    if len(by_length) > 1:
        lengths = a_few([f"{array} has {rows:,}" for rows, array in reversed(by_length.items())])
        fault = f"The columns of a table need one number of rows, but {lengths}. "
        remedy = "Name those that belong together with "
        raise DataError(Message(fault, remedy, COLUMNS.keyword(), "."))


def _ends_of(path: Path) -> bytes:
    """The end of an .npz file has the checksums of its members."""
    with path.open("rb") as file:
        head = file.read(_SAMPLE_BYTES)
        file.seek(max(len(head), path.stat().st_size - _SAMPLE_BYTES))
        return head + file.read()
