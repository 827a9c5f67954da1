"""``map_rows`` and ``map_batches``: functions that take and give dicts."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from mindrecord._parallel import computed_once
from mindrecord.format.batch import Batch, Ints
from mindrecord.pipeline import spans
from mindrecord.pipeline.calls import RowFunction
from mindrecord.pipeline.chunks import Chunk, Cursor
from mindrecord.pipeline.descriptions import Description, describe, name_of
from mindrecord.pipeline.executor.executor import Executor
from mindrecord.pipeline.executor.task import IN_PARENT, Pieces, Placement, Span, Task
from mindrecord.pipeline.python_values import (
    column_from_python,
    column_to_python,
    from_python,
    items_of,
    to_python,
)
from mindrecord.pipeline.stage import Pass, RowWise, Stage

Function = Callable[[dict[str, Any]], Mapping[str, Any]]


class _DictMap(RowWise):
    changes_values = True
    #: How many rows the function gets at once.
    _size = 1

    def __init__(
        self, source: Stage, function: Function, workers: int | None, in_processes: bool
    ) -> None:
        super().__init__(source)
        self._function = function
        self.placement = Placement.for_users_code(workers, in_processes)

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    @computed_once
    def _names(self) -> tuple[str, ...]:
        """Only a call can tell, so it gets the first rows once more."""
        with self.inputs[0].new_executor(workers=1) as executor:
            current = Pass(executor, seed=0, epoch=0, probing=True)
            first = list(executor.chunks(spans.take(self.inputs[0].spans(current), self._size)))
        made = self._apply(None, self.call_key(current), filter(len, first))
        return next((tuple(piece.columns) for piece in made), self.inputs[0].names)

    @abstractmethod
    def _apply(self, names: Sequence[str] | None, key: tuple[int, ...], pieces: Pieces) -> Pieces:
        """Without ``names``, the function chooses them."""

    def _call(self, names: list[str], given: dict[str, Any]) -> dict[str, Any]:
        """The result in the order of ``names``, which the first call fills if empty."""
        made = self._function(given)
        if not isinstance(made, Mapping) or not made or not all(isinstance(k, str) for k in made):
            raise TypeError(f"it must give a dict with the names of columns, not {made!r:.60}")
        names[:] = names or made
        if made.keys() != set(names):
            raise ValueError(f"it gave the columns {list(made)}, and for the first row {names}")
        return {name: made[name] for name in names}


class MapRows(_DictMap):
    is_traceable = True

    def describe(self) -> Description:
        return describe("map_rows", function=name_of(self._function))

    def spans(self, current: Pass) -> Iterable[Span]:
        if current.mark:
            return self._traced(current)
        work = partial(self._apply, self.names, self.call_key(current))
        rows = self.inputs[0].spans(current.in_groups(1))
        return (span.then(work, self.placement) for span in rows)

    def _apply(self, names: Sequence[str] | None, key: tuple[int, ...], pieces: Pieces) -> Pieces:
        inputs, outputs = self.inputs[0].names, list(names or ())

        def call(*items: Any) -> list[Any]:
            given = dict(zip(inputs, items, strict=True))
            made = self._call(outputs, {name: to_python(item) for name, item in given.items()})
            return [from_python(value, given.get(name)) for name, value in made.items()]

        function = RowFunction(call, self._function, key, self.report_draws)
        for piece in pieces:
            rows = zip(*(items_of(piece.columns[name]) for name in inputs), strict=True)
            for part, made in function.over(piece, rows):
                yield part.having(dict(zip(outputs, made, strict=True)))


class MapBatches(_DictMap):
    """The function gets the same runs of rows whatever a later stage picks, and after a resume."""

    works_in_order = True  # Each row that was picked at random would cost a whole batch.

    def __init__(
        self, source: Stage, function: Function, size: int, workers: int | None, in_processes: bool
    ) -> None:
        super().__init__(source, function, workers, in_processes)
        self._size = size

    def identify(self, current: Pass, positions: Ints) -> tuple[Ints, Ints | None]:
        """A row's values may depend on the other rows of its batch."""
        return Stage.identify(self, current, positions)

    def describe(self) -> Description:
        return describe("map_batches", function=name_of(self._function), rows=self._size)

    def spans(self, current: Pass) -> Iterable[Span]:
        source, size = self.inputs[0], self._size
        batches = partial(self._batches, partial(self._apply, self.names, self.call_key(current)))
        runs = spans.in_groups(source.spans(current.in_groups(1)), size)
        if source.streams:
            return map(spans.ready, current.executor.chunks(map(batches, runs)))
        return (
            Span(run.count, _OnDemand(current.executor, batches(run), size).plan) for run in runs
        )

    def _batches(self, work: Callable[[Pieces], Pieces], rows: Span) -> Span:
        """A span with a position for each batch, whose tasks give the batches' rows."""

        def positions(batches: Ints) -> Ints:
            found = (batches[:, None] * self._size + np.arange(min(self._size, rows.count))).ravel()
            return found[found < rows.count]

        return rows.select(-(-rows.count // self._size), positions).then(work, self.placement)

    def _apply(self, names: Sequence[str] | None, key: tuple[int, ...], pieces: Pieces) -> Pieces:
        outputs, rows = list(names or ()), Cursor(pieces)

        def call(given: Batch) -> list[Any]:
            batch = {name: column_to_python(given[name], name) for name in self.inputs[0].names}
            made = self._call(outputs, batch)
            return [column_from_python(values, name, given) for name, values in made.items()]

        function = RowFunction(
            call, self._function, key, self.report_draws, copies=False, place="the batch from row"
        )
        while parts := list(rows.take(self._size)):
            chunk = Chunk.join(parts, sum(map(len, parts)))
            ((_, made),) = function.over(chunk[:1], [(chunk.columns,)])
            yield chunk.having({n: column[0] for n, column in zip(outputs, made, strict=True)})


class _OnDemand:
    """Rows that are made in batches and ahead of their use, from the first that is asked for."""

    def __init__(self, executor: Executor, batches: Span, size: int) -> None:
        self._executor, self._batches, self._size = executor, batches, size
        self._rows: Cursor | None = None
        self._next = 0

    def plan(self, positions: Ints) -> Task:
        wanted = np.unique(positions)
        if self._rows is None or not 0 <= wanted[0] - self._next < self._size:
            first = int(wanted[0]) // self._size
            chunks = self._executor.chunks([self._batches.part(first, self._batches.count)])
            self._rows, self._next = Cursor(chunks), first * self._size
        parts, fault = [], None
        try:
            for chunk in self._rows.take(int(wanted[-1]) + 1 - self._next):
                start, stop = wanted.searchsorted([self._next, self._next + len(chunk)])
                if start < stop:
                    parts.append(chunk[wanted[start:stop] - self._next])
                self._next += len(chunk)
        except Exception as error:
            self._rows, fault = None, error
        replay = Task(partial(_replay, parts, fault), (), IN_PARENT)
        return Task(partial(spans.picked, wanted.searchsorted(positions)), (replay,))


def _replay(parts: list[Chunk], fault: Exception | None) -> Pieces:
    yield from parts
    if fault:
        raise fault
