"""Shards as Ray Data blocks, and blocks as a source. ``converters.ray`` is the public face."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from ray.data import Datasource, ReadTask
from ray.data.block import BlockMetadata

from mindrecord.errors import DataError
from mindrecord.format.batch import Batch
from mindrecord.format.header import digest
from mindrecord.sources.tables.arrow_columns import TableLayout
from mindrecord.sources.tables.arrow_survey import TableSurvey
from mindrecord.storage.shards.arrow import ArrowView, to_arrow
from mindrecord.storage.shards.shardset import ShardSet
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.source import PARTITION_BYTES, OnError, Partition, Source, fail


class ShardsAsBlocks(Datasource):  # type: ignore[misc]
    """Each read task takes consecutive rows of one shard, and opens no other."""

    def __init__(self, shards: ShardSet, columns: Iterable[str] | None) -> None:
        super().__init__()
        self._shards = shards
        self._columns = columns if columns is None or isinstance(columns, str) else list(columns)
        empty = ArrowView(shards.blueprint, self._columns).schema.empty_table()
        self._schema = _with_tensors(empty).schema

    def get_name(self) -> str:
        return "MindRecord"

    def estimate_inmemory_data_size(self) -> int:
        return sum(shard.header.stored_bytes for shard in self._shards.shards)

    def get_read_tasks(self, parallelism: int, *_: Any, **__: Any) -> list[Any]:
        tasks, total = [], self.estimate_inmemory_data_size()
        for shard in filter(len, self._shards.shards):
            alone, size = type(self._shards)([shard]), shard.header.stored_bytes
            for start, stop in _even_spans(len(shard), parallelism * size / total):
                facts = BlockMetadata(
                    num_rows=stop - start,
                    size_bytes=size * (stop - start) // len(shard),
                    input_files=(str(shard.path),),
                    exec_stats=None,
                )
                read = partial(_read, alone, self._columns, start, stop)
                tasks.append(ReadTask(read, facts, self._schema))
        return tasks


def _read(
    shards: ShardSet, columns: Iterable[str] | None, start: int, stop: int
) -> Iterator[pa.Table]:
    for batch in to_arrow(StoredSource(shards, np.arange(start, stop)), columns):
        yield _with_tensors(pa.Table.from_batches([batch]))


class BlocksAsSource(Source):
    """Tables in Ray's object store. Their rows never pass through the driver."""

    def __init__(self, blocks: Sequence[Any]) -> None:
        described = ray.get(list(map(ray.remote(_describe).remote, blocks)))
        self._blocks = list(blocks)
        self._partitions = [
            Partition(start, stop, size * (stop - start) // rows, number)
            for number, (_, rows, size) in enumerate(described)
            for start, stop in _even_spans(rows, size / PARTITION_BYTES)
        ]
        schemas = [schema for schema, _, _ in described if schema.names]
        if not schemas:
            raise DataError("The Ray dataset is empty, so its columns are not known.")
        try:
            self._table = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise DataError(f"The blocks of the Ray dataset disagree: {error}.") from None

        # The survey is small, so it goes to each block in turn.
        survey, extend = TableSurvey(), ray.remote(_extend)
        for block in blocks:
            survey = ray.get(extend.remote(survey, block, self._table))
        self._layout = TableLayout(self._table, survey)
        self.schema, self.metadata = self._layout.schema, self._layout.metadata
        self.index_fields = self._layout.index_fields

    def partitions(self) -> Sequence[Partition]:
        return self._partitions

    def scan(self, partition: Partition, on_error: OnError = fail) -> Iterator[Batch]:
        rows = ray.get(self._blocks[partition.file])[partition.start : partition.stop]
        return map(self._layout.store, _conformed(rows, self._table))

    def count(self) -> int:
        return sum(partition.stop - partition.start for partition in self._partitions)

    def fingerprint(self) -> str:
        return digest(repr(self._blocks).encode())


def _describe(block: pa.Table) -> tuple[pa.Schema, int, int]:
    return _without_tensors(block).schema, len(block), block.nbytes


def _extend(survey: TableSurvey, block: pa.Table, schema: pa.Schema) -> TableSurvey:
    for batch in _conformed(block, schema):
        survey.add(batch)
    return survey


def _conformed(block: pa.Table, schema: pa.Schema) -> list[pa.RecordBatch]:
    """Ray infers each block's types alone, so a block may have narrower ones, or lack a column."""
    block, columns = _without_tensors(block), []
    for field in schema:
        column = block[field.name] if field.name in block.schema.names else pa.nulls(len(block))
        try:
            columns.append(column.cast(field.type))
        except pa.ArrowException as error:
            raise DataError(f"The column {field.name!r} has mixed types: {error}.") from None
    return list(filter(len, pa.table(columns, schema=schema).combine_chunks().to_batches()))


def _with_tensors(table: pa.Table) -> pa.Table:
    """Arrays of a fixed shape as tensors, which Ray hands to users as dense NumPy arrays."""
    for number, field in enumerate(table.schema):
        items, shape = table[number].combine_chunks(), []
        while pa.types.is_fixed_size_list(items.type) and not items.null_count:
            shape.append(items.type.list_size)
            items = items.flatten()
        numbers = pa.types.is_integer(items.type) or pa.types.is_floating(items.type)
        if shape and numbers and not items.null_count:
            flat = pa.FixedSizeListArray.from_arrays(items, math.prod(shape))
            tensors = pa.fixed_shape_tensor(items.type, shape).wrap_array(flat)
            table = table.set_column(number, field.name, tensors)
    return table


def _without_tensors(table: pa.Table) -> pa.Table:
    """Tensors as lists of lists, since Ray has several types for them, of its own."""
    for number, field in enumerate(table.schema):
        kind = getattr(field.type, "extension_name", "")
        if "tensor" in kind:
            table = table.set_column(number, field.name, _as_lists(table[number]))
        elif kind.startswith("ray."):
            raise DataError(f"The column {field.name!r} holds Python objects. Encode or drop it.")
    return table


def _as_lists(tensors: pa.ChunkedArray) -> pa.ChunkedArray:
    chunks = []
    for chunk in tensors.chunks:
        cells = chunk.to_numpy_ndarray() if hasattr(chunk, "to_numpy_ndarray") else chunk.to_numpy()
        varies = cells.dtype == object
        for array in [cell[None] for cell in cells] if varies else [cells]:
            lists = pa.array(array.ravel())
            for axis in reversed(range(1, array.ndim)):
                size = array.shape[axis]
                if varies or not size:
                    offsets = np.arange(math.prod(array.shape[:axis]) + 1) * size
                    lists = pa.LargeListArray.from_arrays(offsets, lists)
                else:
                    lists = pa.FixedSizeListArray.from_arrays(lists, size)
            chunks.append(lists)
    return pa.chunked_array(chunks)


def _even_spans(rows: int, parts: float) -> Iterable[tuple[int, int]]:
    count = min(max(math.ceil(parts), 1), rows)
    return pairwise(rows * number // max(count, 1) for number in range(count + 1))
