"""``map``: users' functions and operators, applied to chunks of rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mindrecord.errors import UsageError
from mindrecord.format.batch import Ints, has_masked_arrays, is_masked_array
from mindrecord.format.schema import check_columns
from mindrecord.pipeline.cache import RowCache
from mindrecord.pipeline.calls import PIECE, RowFunction, failure
from mindrecord.pipeline.chunks import Chunk
from mindrecord.pipeline.columns import approximate_bytes, cells, dense, to_cell
from mindrecord.pipeline.context import running
from mindrecord.pipeline.deferred import CannotDefer, Deferred
from mindrecord.pipeline.descriptions import Description, describe, name_of
from mindrecord.pipeline.draws import Draws, draws_for
from mindrecord.pipeline.executor.task import Pieces, Placement, Runs, Span, Task
from mindrecord.pipeline.operators import (
    Operation,
    defers,
    draws_of,
    has_users_code,
    is_ours,
    parts_of,
    works_on_batches,
)
from mindrecord.pipeline.spans import labelled_as
from mindrecord.pipeline.stage import START, Pass, RowWise, Stage
from mindrecord.pipeline.stages.renaming import replaced_names

_FIRST_ROWS = 16
#: Deferring costs the same for any number of rows, so a batch of photos should be one piece.
_DEFERRED_BYTES = 2**24

#: A column between two operations: as in a chunk, or a list of whatever the first one returned.
Values = Any
Flow = Iterator[tuple[Chunk, list[Values]]]


class Map(RowWise):
    is_traceable = changes_values = True

    def __init__(
        self,
        source: Stage,
        operations: Sequence[Operation],
        inputs: tuple[str, ...] | None,
        outputs: tuple[str, ...] | None,
        workers: int | None,
        in_processes: bool,
        cache: RowCache | None,
    ) -> None:
        super().__init__(source)
        self._operations, self._cache = tuple(operations), cache
        self._from = inputs or source.names[: getattr(operations[0], "_default_inputs", 1)]
        check_columns(self._from, source.names)
        self._to = outputs or self._from
        self._names = replaced_names(source.names, self._from, self._to)
        self.draws = any(map(draws_of, operations))
        if in_processes or any(map(has_users_code, operations)):
            self.placement = Placement.for_users_code(workers, in_processes)
        else:
            self.placement = Placement(Runs.ANYWHERE, workers)
        # Numbered along the pipeline, so that two maps draw as one map of the same operators does.
        first = sum(len(stage._steps) for stage in source.walk() if isinstance(stage, Map))
        *others, last = enumerate(parts_of(operations), first)
        self._steps: list[_Step] = [*(_Step(*step) for step in others), _Step(*last, self._to)]

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    def describe(self) -> Description:
        functions = list(map(name_of, self._operations))
        return describe("map", functions=functions, inputs=self._from, outputs=self._to)

    def spans(self, current: Pass) -> Iterable[Span]:
        if current.mark:
            return self._traced(current)
        cache, source = self._cache, self.inputs[0]
        # After a change of ranks, positions stand for other rows until the epoch ends.
        if cache is None or current.done != START:
            return self._mapped(current)
        keeping = replace(current, cached=True)
        if source.streams:
            self.identify(current, np.arange(0))  # Refuses an order that changes.
            cache.follow(self.samplers)
            return cache.replay(lambda: current.executor.chunks(self._mapped(keeping)))
        cache.follow(self.identified_by)
        return self._through_cache(keeping, cache)

    def _mapped(self, current: Pass) -> Iterator[Span]:
        work = partial(self._transform, current.draw_key, current.cached)
        if any(map(defers, parts_of(self._operations))):
            current = replace(current, read_bytes=_DEFERRED_BYTES)
        for span in self.inputs[0].spans(current.in_groups(1)):
            yield span.then(work, self.placement, takes_deferred=True)

    def _through_cache(self, current: Pass, cache: RowCache) -> Iterator[Span]:
        def plan(span: Span, start: int, positions: Ints) -> Task:
            numbers, places = self.identify(current, start + positions)
            task = cache.plan(numbers, self._names, lambda own: span.plan(positions[own]))
            if places is None:
                return task
            return labelled_as(Chunk({}, places, numbers, np.zeros(len(places), bool)), task)

        start = 0
        for span in self._mapped(current):
            yield Span(span.count, partial(plan, span, start))
            start += span.count

    def _transform(self, key: tuple[int, ...], cached: bool, pieces: Pieces) -> Pieces:
        if cached and self.draws:
            _refuse_cache()
        flow: Flow = ((piece, [piece.columns[name] for name in self._from]) for piece in pieces)
        for step in self._steps:
            flow = step.over(flow, key, _refuse_cache if cached else self.report_draws)
        for piece, made in flow:
            columns: dict[str, Any] = {**piece.columns, **dict(zip(self._to, made, strict=True))}
            yield piece.having({name: columns[name] for name in self._names})


class _Step:
    """One operation. The last step of a map knows its ``outputs``, and gives them as cells."""

    def __init__(
        self, number: int, operation: Operation, outputs: tuple[str, ...] | None = None
    ) -> None:
        self._number, self._operation, self._outputs = number, operation, outputs
        #: The bytes that it made of each byte last time, which says how many rows it can take.
        self._growth: float | None = None

    def over(self, flow: Flow, key: tuple[int, ...], on_draw: Callable[[], None]) -> Flow:
        """Each piece goes the fastest way that it can: deferred, at once, or row by row."""
        for piece, columns in flow:
            if not has_users_code(self._operation):
                self._refuse_missing(piece, columns)
            if made := self._deferred(piece, columns, key):
                yield piece, made
            elif any(isinstance(column, Deferred) for column in columns):
                yield from self.over(_computed(piece, columns), key, on_draw)
            else:
                yield from self._now(piece, columns, key, on_draw)

    def _refuse_missing(self, piece: Chunk, columns: list[Values]) -> None:
        """An operator would take the filler under a mask for a value."""
        for column in columns:
            holds_cells = isinstance(column, list) or (
                isinstance(column, np.ndarray) and column.dtype == object
            )
            if has_masked_arrays(column) if holds_cells else is_masked_array(column):
                for row, cell in zip(piece.rows, column, strict=True):
                    if np.ma.is_masked(cell):
                        cause = ValueError("its value is missing. Fill it in first, with map.")
                        raise failure(self._operation, row, cause)

    def _deferred(
        self, piece: Chunk, columns: list[Values], key: tuple[int, ...]
    ) -> list[Values] | None:
        if not defers(self._operation):
            return None
        try:
            made = list(self._operation._defer(self._draws(piece, key), *columns))
        except CannotDefer:
            return None
        return made if len(made) == len(self._outputs or made) else None

    def _now(
        self, piece: Chunk, columns: list[Values], key: tuple[int, ...], on_draw: Callable[[], None]
    ) -> Flow:
        stacked = map(dense, columns if works_on_batches(self._operation) else ())
        if len(arrays := [array for array in stacked if array is not None]) < len(columns):
            yield from self._by_row(piece, columns, key, on_draw)
            return
        start = 0
        while start < len(piece):
            rows = slice(start, start := start + self._rows_at_once(arrays))
            part: list[Any] = [array[rows] for array in arrays]
            if made := self._together(part):
                yield piece[rows], made
            else:
                yield from self._by_row(piece[rows], part, key, on_draw)

    def _draws(self, piece: Chunk, key: tuple[int, ...]) -> Draws:
        if count := draws_of(self._operation):
            return draws_for(piece.places, (*key, self._number), count)
        return np.empty((len(piece), 0))

    def _rows_at_once(self, arrays: list[Any]) -> int:
        if self._growth is None:
            return _FIRST_ROWS
        return PIECE.rows_of(int(sum(array[:1].nbytes for array in arrays) * self._growth))

    def _together(self, arrays: list[Any]) -> list[Values] | None:
        assert is_ours(self._operation)
        if (result := self._operation._on_batch(*arrays)) is None:
            return None
        made: list[Any] = list(result) if isinstance(result, tuple) else [result]
        size = sum(array.nbytes for array in arrays)
        self._growth = sum(map(approximate_bytes, made)) / max(size, 1)
        return made if len(made) == len(self._outputs or made) else None

    def _by_row(
        self, piece: Chunk, columns: list[Values], key: tuple[int, ...], on_draw: Callable[[], None]
    ) -> Flow:
        operation, outputs = self._operation, self._outputs
        arguments = [column if isinstance(column, list) else cells(column) for column in columns]
        apply = operation
        if is_ours(operation) and operation._draws:
            apply, arguments = operation._with_draws, [self._draws(piece, key).tolist(), *arguments]

        def call(*values: Any) -> Sequence[Any]:
            result = apply(*values)
            results = result if isinstance(result, tuple) else (result,)
            if outputs is None:
                return results
            if len(results) != len(outputs):
                raise ValueError(
                    f"it gave {len(results)} columns, but the output columns are {list(outputs)}. "
                    "Name them all in output_columns."
                )
            return list(map(to_cell, results))

        is_users = has_users_code(operation)
        function = RowFunction(call, operation, key, on_draw, (self._number,), is_users, is_users)
        for part, made in function.over(piece, zip(*arguments, strict=True)):
            yield part, [c.tolist() if c.dtype == object and not outputs else c for c in made]


def _computed(piece: Chunk, columns: list[Values]) -> Flow:
    """Computes ``columns`` alone. Those of ``piece`` may stay deferred."""
    start = 0
    numbered = piece.having({str(number): column for number, column in enumerate(columns)})
    for part in numbered.computed(running.context.memory.empty):
        yield piece[start : start + len(part)], list(part.columns.values())
        start += len(part)


def _refuse_cache() -> None:
    raise UsageError("A cache would freeze a random operator. Put it before that.")
