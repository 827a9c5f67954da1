"""``batch`` and ``padded_batch``."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, cast

import numpy as np

from mindrecord import _arguments as check
from mindrecord.errors import DataError
from mindrecord.format.batch import Batch, Ints, objects
from mindrecord.format.schema import check_columns
from mindrecord.pipeline.calls import RowFunction
from mindrecord.pipeline.chunks import Chunk, Cursor
from mindrecord.pipeline.columns import batches, cells, pad, stack, to_cell
from mindrecord.pipeline.context import running
from mindrecord.pipeline.descriptions import Description, describe, name_of
from mindrecord.pipeline.executor.task import Pieces, Placement, Runs, Span, Task
from mindrecord.pipeline.spans import cut, in_groups
from mindrecord.pipeline.stage import Pass, Progress, Stage
from mindrecord.pipeline.stages.renaming import replaced_names
from mindrecord.pipeline.stages.sampling import Sampled
from mindrecord.storage.source import around_bad_rows, fail

#: By column: the shape to pad to, with None for the longest; and the value to pad with.
PadInfo = Mapping[str, tuple[Sequence[int | None] | None, Any] | None]


@dataclass(frozen=True)
class BatchInfo:
    """Given to a function that chooses a batch's size, and to ``per_batch_map``."""

    _epoch: int
    _batch: int

    def get_epoch_num(self) -> int:
        """The number of the epoch, from 0."""
        return self._epoch

    def get_batch_num(self) -> int:
        """The batch's number in its epoch, from 0."""
        return self._batch


class Padding:
    """Pads the columns of ``pad_info``; or, if it is empty, all of them."""

    def __init__(self, pad_info: PadInfo, names: Sequence[str]) -> None:
        if not isinstance(pad_info, Mapping) or not all(
            rule is None or (isinstance(rule, tuple | list) and len(rule) == 2)
            for rule in pad_info.values()
        ):
            raise TypeError(f"pad_info must be {{column: (shape, value)}}, not {pad_info!r}.")
        check_columns(list(pad_info), names)
        self._rules = {name: pad_info.get(name) or (None, None) for name in pad_info or names}

    def __call__(self, columns: Batch, open_size: int | None = None) -> Batch:
        """``open_size``, if given, stands for each None in a shape."""
        padded = dict(columns)
        for name, (shape, value) in self._rules.items():
            items = cells(columns[name])
            if all(np.ndim(item) == 0 or np.asarray(item).dtype.kind == "S" for item in items):
                continue
            sizes = shape and [open_size if size in (None, -1) else size for size in shape]
            try:
                padded[name] = objects(pad(items, sizes, value))
            except DataError as error:
                raise DataError(f"Column {name!r}: {error}") from None
        return padded

    @property
    def columns(self) -> list[str]:
        return list(self._rules)


class PerBatchMap:
    def __init__(
        self,
        function: Callable[..., Any],
        names: Sequence[str],
        inputs: tuple[str, ...] | None,
        outputs: tuple[str, ...] | None,
    ) -> None:
        self._function, self._from = function, inputs or tuple(names)
        check_columns(self._from, names)
        self._to = outputs or self._from
        self.names = replaced_names(names, self._from, self._to)

    def __call__(
        self, chunk: Chunk, info: BatchInfo, key: tuple[int, ...], on_draw: Callable[[], None]
    ) -> Batch:
        function = RowFunction(self._call, self._function, key, on_draw, copies=False)
        arguments = *(cells(chunk.columns[name]) for name in self._from), info
        ((_, made),) = function.over(chunk[:1], [arguments])
        columns = chunk.columns | {n: column[0] for n, column in zip(self._to, made, strict=True)}
        return {name: columns[name] for name in self.names}

    def describe(self) -> Description:
        functions = [name_of(self._function)]
        return describe("per_batch_map", functions=functions, inputs=self._from, outputs=self._to)

    def _call(self, *arguments: Any) -> list[Any]:
        result = self._function(*arguments)
        results = result if isinstance(result, tuple) else (result,)
        if len(results) != len(self._to):
            raise ValueError(f"it gave {len(results)} columns for {list(self._to)}")
        return list(map(self._column, results))

    @staticmethod
    def _column(values: Any) -> Any:
        if isinstance(values, np.ndarray) and values.dtype != object:
            return values.copy()  # The function may fill the same array for the next batch.
        return values if isinstance(values, dict) else objects(list(map(to_cell, values)))


class Batched(Stage):
    def __init__(
        self,
        source: Stage,
        size: int | Callable[[BatchInfo], int],
        drop_remainder: bool,
        workers: int | None,
        padding: Padding | None = None,
        mapping: PerBatchMap | None = None,
        in_processes: bool = False,
    ) -> None:
        super().__init__(source)
        self.batch_size = size if callable(size) else check.integer("batch_size", size, 1)
        self._drop = check.flag("drop_remainder", drop_remainder)
        self._padding, self._mapping = padding, mapping
        if mapping:
            self.placement = Placement.for_users_code(workers, in_processes)
        else:
            self.placement = Placement(Runs.ANYWHERE, workers if workers or padding else 0)

    @property
    def names(self) -> tuple[str, ...]:
        return self._mapping.names if self._mapping else super().names

    @property
    def same_size_each_epoch(self) -> bool:
        return super().same_size_each_epoch and not callable(self.batch_size)

    def describe(self) -> Description:
        """Checkpoints hold a fixed size apart from this, as it may change with the ranks."""
        return describe(
            "batch",
            size_function=callable(self.batch_size) and name_of(self.batch_size),
            drop_remainder=self._drop,
            padding=self._padding and self._padding.columns,
            per_batch_map=self._mapping and self._mapping.describe(),
        )

    def size(self, current: Pass) -> int:
        if callable(self.batch_size):
            return sum(span.count for span in self.spans(current))
        whole, rest = divmod(self.inputs[0].size(current), self.batch_size)
        return whole + (rest > 0 and not self._drop)

    def progress(self, current: Pass, delivered: int) -> Progress | None:
        if callable(self.batch_size):
            return None
        return self.inputs[0].progress(current, delivered * self.batch_size)

    def spans(self, current: Pass) -> Iterable[Span]:
        first = 0
        for rows, size in self._groups(current):
            whole, rest = divmod(rows.count, size)
            parts = [(rows, whole, size), (rows.part(whole * size, rows.count), 1, rest)]
            for part, batch_count, each in parts if rest and not self._drop else parts[:1]:
                yield Span(batch_count, partial(self._plan, current, part, each, first))
                first += batch_count

    def _groups(self, current: Pass) -> Iterator[tuple[Span, int]]:
        """Spans of rows, each with the size of the batches that it is cut into."""
        source, sizing = self.inputs[0], self.batch_size
        if not callable(sizing):
            spans = in_groups(source.spans(current.in_groups(sizing)), sizing)
            return ((span, sizing) for span in spans)
        sizes = (sizing(BatchInfo(current.epoch, number)) for number in count())
        checked = (check.integer("A batch's size", size, 1) for size in sizes)
        return cut(source.spans(current.in_groups(1)), checked)

    def _plan(self, current: Pass, rows: Span, size: int, first: int, positions: Ints) -> Task:
        read = rows.plan((positions[:, None] * size + np.arange(size)).ravel())
        if not (self._padding or self._mapping):
            return Task(partial(_stack, size), (read,), self.placement, takes_deferred=True)
        infos = [BatchInfo(current.epoch, first + number) for number in positions.tolist()]
        key = self.call_key(current)
        return Task(partial(self._stack_each, size, infos, key), (read,), self.placement)

    def _stack_each(
        self, size: int, infos: list[BatchInfo], key: tuple[int, ...], pieces: Pieces
    ) -> Pieces:
        rows = Cursor(pieces)
        for info in infos:
            chunk = Chunk.join(rows.take(size), size, running.context.memory.empty)
            columns = self._padding(chunk.columns) if self._padding else chunk.columns
            if self._mapping:
                columns = self._mapping(chunk, info, key, self.report_draws)
            yield as_one_batch(chunk, columns)


class BatchedBySampler(Batched):
    """Batches as the ``BatchSampler`` of its source has drawn them."""

    def __init__(self, source: Sampled, workers: int | None, mapping: PerBatchMap | None) -> None:
        # As with a function for the size, only the pass can tell the batches.
        super().__init__(source, cast(Any, source.batch_sizes), False, workers, None, mapping)
        self._source = source

    def _groups(self, current: Pass) -> Iterator[tuple[Span, int]]:
        return cut(self._source.spans(current.in_groups(1)), self._source.batch_sizes(current))


def batch_sizes_of(stage: Stage) -> list[int]:
    sizes = [step.batch_size for step in stage.walk() if isinstance(step, Batched)]
    return [size for size in sizes if isinstance(size, int)]


def as_one_batch(chunk: Chunk, columns: Mapping[str, Any]) -> Chunk:
    stacked = {
        name: objects([column if isinstance(column, dict) else stack(column, name)])
        for name, column in columns.items()
    }
    return chunk[:1].having(stacked)


def _stack(size: int, pieces: Pieces) -> Pieces:
    """Batches that lie within a dense piece are views of it. Deferred rows are made in place."""
    rows, empty = Cursor(pieces), running.context.memory.empty
    while held := rows.fill():
        chunks: Iterable[Chunk]
        if held < size:
            chunks = [Chunk.join(rows.take(size), size, empty)]
        else:
            chunks = rows.take_held(held - held % size).computed(empty, size)
        for chunk in chunks:
            which = slice(0, len(chunk) // size)
            yield from around_bad_rows(partial(_batches, chunk, size), which, fail, DataError)


def _batches(chunk: Chunk, size: int, which: slice) -> Chunk:
    rows = chunk[which.start * size : which.stop * size]
    return rows[::size].having({n: batches(column, size, n) for n, column in rows.columns.items()})
