"""``map`` and ``filter``: users' functions and operators, applied to chunks of rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mindrecord.dataset import _arguments as check
from mindrecord.dataset._cache import RowCache
from mindrecord.dataset._columns import approximate_bytes, cells, dense, to_cell
from mindrecord.dataset._operator import Operator, has_drawn, seed_worker, set_place
from mindrecord.dataset._run import START, Crew, Pass
from mindrecord.dataset._spans import Chunk, Span, Task, joined_task
from mindrecord.dataset._stage import RowWise, Stage, failure, name_of
from mindrecord.dataset.transforms._fusing import fused
from mindrecord.errors import DataError, UsageError
from mindrecord.format.batch import Array, Ints, objects
from mindrecord.format.schema import check_columns

_PIECE_BYTES = 2**21
_FIRST_PIECE_ROWS = 16

#: A column on its way through operators: as it came, dense, or a list of whatever they returned.
Values = Array | list[Any]


class Map(RowWise):
    def __init__(
        self,
        source: Stage,
        operations: Sequence[Callable[..., Any]],
        inputs: tuple[str, ...] | None,
        outputs: tuple[str, ...] | None,
        workers: int | None,
        in_processes: bool,
        cache: RowCache | None,
    ) -> None:
        super().__init__(source)
        self.workers, self._in_processes, self._cache = workers, in_processes, cache
        self._operations = tuple(operations)
        # Numbered along the pipeline, so that two maps draw as one map of the same operators does.
        first = sum(len(stage._operations) for stage in source.walk() if isinstance(stage, Map))
        self._steps = fused(operations, first)
        self._from = inputs or source.names[: getattr(operations[0], "_default_inputs", 1)]
        check_columns(self._from, source.names)
        self._to = outputs or self._from
        self._names = replaced_names(source.names, self._from, self._to)
        self._piece_rows = _FIRST_PIECE_ROWS
        self._is_random = False

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    @property
    def steady(self) -> bool:
        return super().steady and not self._is_random

    def describe(self) -> str:
        operations = ", ".join(map(name_of, self._operations))
        return f"map({operations}: {', '.join(self._from)} to {', '.join(self._to)})"

    def spans(self, current: Pass) -> Iterable[Span]:
        cache, source = self._cache, self.inputs[0]
        # After a change of ranks, positions stand for other rows until the epoch ends.
        if cache is None or current.done != START:
            return self._mapped(current)
        keeping = replace(current, cached=True)
        if source.streams:
            self.identify(current, np.arange(0))  # Refuses an order that changes.
            return cache.replay(lambda: current.run.chunks(self._mapped(keeping)))
        return self._through_cache(keeping, cache)

    def _mapped(self, current: Pass) -> Iterator[Span]:
        crew = current.run.crew(self, self.workers)
        for span in self.inputs[0].spans(current):
            yield Span(span.count, partial(self._plan, current, crew, span))

    def _through_cache(self, current: Pass, cache: RowCache) -> Iterator[Span]:
        def plan(span: Span, start: int, positions: Ints) -> Task:
            numbers, places = self.identify(current, start + positions)
            task = cache.plan(numbers, lambda missing: span.plan(positions[missing]))
            return task if places is None else lambda: replace(task(), places=places)

        start = 0
        for span in self._mapped(current):
            yield Span(span.count, partial(plan, span, start))
            start += span.count

    def _plan(self, current: Pass, crew: Crew, span: Span, positions: Ints) -> Task:
        transform = crew.bind(self._transform, self._in_processes)

        def work(chunk: Chunk) -> Chunk:
            given = chunk.having({name: chunk.columns[name] for name in self._from})
            made, drew = transform(given, (current.seed, current.epoch, current.branch))
            if drew:
                self._is_random = True
                if current.cached:
                    raise UsageError("A cache would freeze a random operator. Put it before that.")
            columns = {**chunk.columns, **dict(zip(self._to, made, strict=True))}
            largest = max(given.approximate_bytes, sum(map(approximate_bytes, made)), 1)
            self._piece_rows = max(1, _PIECE_BYTES * len(chunk) // largest)
            return chunk.having({name: columns[name] for name in self._names})

        # A few large rows at a time go through all the maps so far, while they are in the cache.
        size = self._piece_rows
        pieces = [span.plan(positions[at : at + size]) for at in range(0, len(positions), size)]
        tasks = [crew.after(piece, work) for piece in pieces]
        return joined_task(tasks, len(positions), current.run.memory.empty)

    def _transform(
        self, check_open: Callable[[], None], chunk: Chunk, key: tuple[int, int, int]
    ) -> tuple[list[Array], bool]:
        columns: list[Values] = list(chunk.columns.values())
        drew = False
        for number, operation in self._steps:
            if (together := _on_batch(operation, columns)) is not None:
                columns = together
                continue
            results = []
            arguments = zip(*(c if isinstance(c, list) else cells(c) for c in columns), strict=True)
            for place, row, values in zip(
                chunk.places.tolist(), chunk.rows, arguments, strict=True
            ):
                check_open()
                set_place((*key, place, number))
                seed_worker(*key, place, number)
                try:
                    result = operation(*values)
                    results.append(result if isinstance(operation, Operator) else _own(result))
                except Exception as error:
                    raise failure(operation, row, error) from error
                finally:
                    drew |= has_drawn()
                    set_place(None)
            columns = _as_columns(operation, results, chunk.rows)
        return self._finished(columns, chunk.rows), drew

    def _finished(self, columns: list[Values], rows: Ints) -> list[Array]:
        last = self._operations[-1]
        if len(columns) != len(self._to):
            raise DataError(
                f"{name_of(last)} gave {len(columns)} columns for row {rows[0]}, but the output "
                f"columns are {list(self._to)}. Name them all in output_columns."
            )
        return [to_column(c, last, rows) if isinstance(c, list) else c for c in columns]


class Filter(Stage):
    needs_values = True

    def __init__(
        self,
        source: Stage,
        predicate: Callable[..., Any],
        inputs: tuple[str, ...] | None,
        workers: int | None,
    ) -> None:
        super().__init__(source)
        self._predicate, self._from, self.workers = predicate, inputs or source.names, workers
        check_columns(self._from, source.names)

    @property
    def steady(self) -> bool:
        return self.inputs[0].steady

    def describe(self) -> str:
        return f"filter({name_of(self._predicate)}: {', '.join(self._from)})"

    def spans(self, current: Pass) -> Iterable[Span]:
        crew = current.run.crew(self, self.workers)

        def plan(span: Span, positions: Ints) -> Task:
            return crew.after(span.plan(positions), crew.bind(self._keep, in_processes=False))

        judged = (Span(span.count, partial(plan, span)) for span in self.inputs[0].spans(current))
        return map(Span.ready, current.run.chunks(judged))

    def _keep(self, check_open: Callable[[], None], chunk: Chunk) -> Chunk:
        kept = []
        arguments = zip(*(cells(chunk.columns[name]) for name in self._from), strict=True)
        for row, values in zip(chunk.rows, arguments, strict=True):
            check_open()
            try:
                kept.append(bool(self._predicate(*values)))
            except Exception as error:
                raise failure(self._predicate, row, error) from error
        return chunk[np.flatnonzero(kept)]


def replaced_names(
    names: Sequence[str], inputs: Sequence[str], outputs: Sequence[str]
) -> tuple[str, ...]:
    """Outputs take their inputs' places or, if they are more or fewer, come first."""
    if len(inputs) == len(outputs):
        new = dict(zip(inputs, outputs, strict=True))
        return check.names("output_columns", [new.get(name, name) for name in names])
    return check.names("output_columns", [*outputs, *(n for n in names if n not in inputs)])


def to_column(values: Iterable[Any], maker: Any, rows: Ints) -> Array:
    made = []
    for value, row in zip(values, rows, strict=True):
        try:
            made.append(to_cell(value))
        except (TypeError, ValueError) as error:
            raise failure(maker, row, error) from error
    return objects(made)


def _on_batch(operation: Any, columns: Sequence[Values]) -> list[Values] | None:
    if not isinstance(operation, Operator) or type(operation)._on_batch is Operator._on_batch:
        return None
    arrays = [array for array in map(dense, columns) if array is not None]
    result = operation._on_batch(*arrays) if len(arrays) == len(columns) else None
    return None if result is None else list(result) if isinstance(result, tuple) else [result]


def _own(result: Any) -> Any:
    """A function may return an array that it keeps, and the next one may write to what it gets."""
    if isinstance(result, tuple):
        return tuple(map(_own, result))
    return result.copy() if isinstance(result, np.ndarray) and result.nbytes else result


def _as_columns(operation: Any, results: list[Any], rows: Ints) -> list[Values]:
    """A tuple is several columns; anything else is one."""
    tuples = [result if isinstance(result, tuple) else (result,) for result in results]
    for row, result in zip(rows, tuples, strict=True):
        if len(result) != len(tuples[0]):
            counts = f"{len(tuples[0])} columns for row {rows[0]} and {len(result)} for row {row}"
            raise DataError(f"{name_of(operation)} gave {counts}.")
    return [list(column) for column in zip(*tuples, strict=True)]
