"""The three ways to batch."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from mindrecord.dataset import _arguments as check
from mindrecord.dataset._columns import batches, cells, pad, stack, to_cell
from mindrecord.dataset._mapping import replaced_names
from mindrecord.dataset._operator import seed_worker
from mindrecord.dataset._run import Crew, Pass, Progress
from mindrecord.dataset._spans import Chunk, Span, Task, cut, in_groups, joined_task
from mindrecord.dataset._stage import Stage, failure, name_of
from mindrecord.errors import DataError, UsageError
from mindrecord.format.batch import Array, Batch, Ints, objects
from mindrecord.format.schema import check_columns

#: By column: the shape to pad to, with None for the longest; and the value to pad with.
PadInfo = Mapping[str, tuple[Sequence[int | None] | None, Any] | None]


@dataclass(frozen=True)
class BatchInfo:
    """Given to a function that chooses a batch's size, and to ``per_batch_map``."""

    _epoch: int
    _batch: int

    def get_epoch_num(self) -> int:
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

    def __str__(self) -> str:
        return f"padding {', '.join(self._rules)}"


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

    def __call__(self, _: Callable[[], None], chunk: Chunk, info: BatchInfo, seed: int) -> Batch:
        seed_worker(seed, info.get_epoch_num(), int(chunk.places[0]))
        try:
            result = self._function(*(cells(chunk.columns[name]) for name in self._from), info)
            results = result if isinstance(result, tuple) else (result,)
            if len(results) != len(self._to):
                raise ValueError(f"it gave {len(results)} columns for {list(self._to)}")
            made = [self._column(values) for values in results]
        except Exception as error:
            raise failure(self._function, chunk.rows[0], error) from error
        columns = {**chunk.columns, **dict(zip(self._to, made, strict=True))}
        return {name: columns[name] for name in self.names}

    def __str__(self) -> str:
        return f"{name_of(self._function)}: {', '.join(self._from)} to {', '.join(self._to)}"

    @staticmethod
    def _column(values: Any) -> Any:
        if isinstance(values, dict) or (isinstance(values, np.ndarray) and values.dtype != object):
            return values
        return objects([to_cell(value) for value in values])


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
        self.workers = workers if workers or mapping or padding else 0
        self._padding, self._mapping, self._in_processes = padding, mapping, in_processes

    @property
    def names(self) -> tuple[str, ...]:
        return self._mapping.names if self._mapping else super().names

    @property
    def has_one_size(self) -> bool:
        return super().has_one_size and not callable(self.batch_size)

    def describe(self) -> str:
        """Checkpoints hold a fixed size apart from this, as it may change with the ranks."""
        sizing = callable(self.batch_size) and name_of(self.batch_size)
        options = sizing, self._drop and "drop_remainder", self._padding, self._mapping
        return f"batch({', '.join(str(option) for option in options if option)})"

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
        first, crew = 0, current.run.crew(self, self.workers)
        for rows, size in self._groups(current):
            whole, rest = divmod(rows.count, size)
            parts = [(rows, whole, size), (rows.part(whole * size, rows.count), 1, rest)]
            for part, batch_count, each in parts if rest and not self._drop else parts[:1]:
                if self._padding or self._mapping:
                    plan = partial(self._plan_each, current, crew, part, each, first)
                else:
                    plan = partial(_plan_together, part, each)
                yield Span(batch_count, plan)
                first += batch_count

    def _groups(self, current: Pass) -> Iterator[tuple[Span, int]]:
        """Spans of rows, each with the size of the batches that it is cut into."""
        spans, sizing = self.inputs[0].spans(current), self.batch_size
        if not callable(sizing):
            return ((span, sizing) for span in in_groups(spans, sizing))
        sizes = (sizing(BatchInfo(current.epoch, number)) for number in count())
        return cut(spans, (check.integer("A batch's size", size, 1) for size in sizes))

    def _plan_each(
        self, current: Pass, crew: Crew, rows: Span, size: int, first: int, positions: Ints
    ) -> Task:
        apply = self._mapping and crew.bind(self._mapping, self._in_processes)

        def work(number: int, chunk: Chunk) -> Chunk:
            current.run.check_open()
            columns = self._padding(chunk.columns) if self._padding else chunk.columns
            if apply:
                columns = apply(chunk, BatchInfo(current.epoch, first + number), current.seed)
            return _as_one_batch(chunk, columns)

        return joined_task(
            [
                crew.after(rows.plan(number * size + np.arange(size)), partial(work, number))
                for number in positions.tolist()
            ],
            len(positions),
        )


class Bucketed(Stage):
    needs_values = True

    def __init__(
        self,
        source: Stage,
        names: tuple[str, ...],
        boundaries: Sequence[int],
        sizes: Sequence[int],
        length: Callable[..., int] | None,
        padding: Padding | None,
        to_boundary: bool,
        drop_remainder: bool,
    ) -> None:
        super().__init__(source)
        check_columns(names, source.names)
        self._boundaries = [check.integer("A bucket boundary", at, 1) for at in boundaries]
        self._sizes = [check.integer("A bucket's batch size", size, 1) for size in sizes]
        if not self._boundaries or self._boundaries != sorted(set(self._boundaries)):
            raise UsageError(f"bucket_boundaries must rise strictly, unlike {list(boundaries)}.")
        if len(self._sizes) != len(self._boundaries) + 1:
            raise UsageError("bucket_batch_sizes needs one more item than bucket_boundaries.")
        if length is None and len(names) > 1:
            raise UsageError("Several column_names need an element_length_function.")
        self._from, self._length, self._padding = names, length or _first_axis, padding
        self._to_boundary = check.flag("pad_to_bucket_boundary", to_boundary)
        self._drop = check.flag("drop_remainder", drop_remainder)

    def describe(self) -> str:
        options = (
            self._padding,
            self._to_boundary and "to boundary",
            self._drop and "drop_remainder",
        )
        parts = [", ".join(self._from), self._boundaries, self._sizes, *filter(None, options)]
        return f"buckets({', '.join(map(str, parts))})"

    def spans(self, current: Pass) -> Iterable[Span]:
        buckets: list[list[Chunk]] = [[] for _ in self._sizes]
        for chunk in current.run.chunks(self.inputs[0].spans(current)):
            arguments = zip(*(cells(chunk.columns[name]) for name in self._from), strict=True)
            for position, values in enumerate(arguments):
                number = self._bucket_of(values, chunk.rows[position])
                # A copy, so that a bucket which fills slowly does not hold on to whole chunks.
                buckets[number].append(chunk[np.array([position])])
                if len(buckets[number]) == self._sizes[number]:
                    yield self._batch(number, buckets[number])
                    buckets[number] = []
        for number, rows in enumerate(buckets):
            if rows and not self._drop:
                yield self._batch(number, rows)

    def _bucket_of(self, values: Sequence[Any], row: int) -> int:
        try:
            length = int(self._length(*values))
        except Exception as error:
            raise failure(self._length, row, error) from error
        number = bisect_right(self._boundaries, length)
        if self._to_boundary and number == len(self._boundaries):
            raise DataError(f"Row {row} has the length {length}, with no boundary to be padded to.")
        return number

    def _batch(self, number: int, rows: list[Chunk]) -> Span:
        def task() -> Chunk:
            chunk = Chunk.join(rows, len(rows))
            size = self._boundaries[number] - 1 if self._to_boundary else None
            padded = self._padding(chunk.columns, size) if self._padding else chunk.columns
            return _as_one_batch(chunk, padded)

        return Span(1, lambda _: task)


def _first_axis(cell: Array) -> int:
    return len(cell) if cell.ndim else 0


def _plan_together(rows: Span, size: int, positions: Ints) -> Task:
    """Several batches from one read."""
    read = rows.plan((positions[:, None] * size + np.arange(size)).ravel())

    def task() -> Chunk:
        chunk = read()
        columns = {name: batches(column, size, name) for name, column in chunk.columns.items()}
        return chunk[::size].having(columns)

    return task


def _as_one_batch(chunk: Chunk, columns: Mapping[str, Any]) -> Chunk:
    stacked = {
        name: objects([column if isinstance(column, dict) else stack(column, name)])
        for name, column in columns.items()
    }
    return chunk[:1].having(stacked)
