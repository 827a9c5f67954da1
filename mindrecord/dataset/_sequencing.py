"""Stages that choose, repeat, mix or combine rows without looking at them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial, reduce
from itertools import chain
from itertools import count as counting
from operator import or_
from typing import Any

from mindrecord.dataset import _arguments as check
from mindrecord.dataset import _spans
from mindrecord.dataset._columns import cells
from mindrecord.dataset._order import within_windows
from mindrecord.dataset._run import START, Pass, Progress, Run
from mindrecord.dataset._spans import Chunk, Span, Task
from mindrecord.dataset._stage import Stage, failure, name_of
from mindrecord.errors import DataError, UsageError
from mindrecord.format.batch import Ints
from mindrecord.format.permutation import derive_key, scramble


class Take(Stage):
    ends_early = True

    def __init__(self, source: Stage, count: int) -> None:
        super().__init__(source)
        self._count = count

    @property
    def endless(self) -> bool:
        return False

    def describe(self) -> str:
        return f"take({self._count})"

    def spans(self, current: Pass) -> Iterable[Span]:
        return _spans.take(self.inputs[0].spans(current), self._count)


class Skip(Stage):
    def __init__(self, source: Stage, count: int) -> None:
        super().__init__(source)
        self._count = count

    def describe(self) -> str:
        return f"skip({self._count})"

    def size(self, current: Pass) -> int:
        return max(self.inputs[0].size(current) - self._count, 0)

    def spans(self, current: Pass) -> Iterable[Span]:
        return _spans.skip(self.inputs[0].spans(current), self._count)


class Mixed(Stage):
    """Shuffles each run of ``window`` rows. Only rows that come from a stream are held."""

    def __init__(self, source: Stage, window: int) -> None:
        super().__init__(source)
        self._window = window

    @property
    def shuffled(self) -> bool:
        return True

    @property
    def steady(self) -> bool:
        return self.inputs[0].steady

    def describe(self) -> str:
        return f"shuffle({self._window})"

    def size(self, current: Pass) -> int:
        return self.inputs[0].size(current)

    def spans(self, current: Pass) -> Iterable[Span]:
        key, start = derive_key(current.order_key, "shuffle", len(list(self.walk()))), 0
        for span in _spans.in_groups(self.inputs[0].spans(current), self._window):
            yield span.select(span.count, within_windows(span.count, self._window, key, start).at)
            start += span.count


class Repeat(Stage):
    """Each lap is an epoch of its own to the stages before."""

    def __init__(self, source: Stage, laps: int | None) -> None:
        super().__init__(source)
        self.laps = laps

    @property
    def endless(self) -> bool:
        return self.laps is None or super().endless

    @property
    def steady(self) -> bool:
        return self.inputs[0].steady

    def describe(self) -> str:
        return f"repeat({self.laps or ''})"

    def size(self, current: Pass) -> int:
        source = self.inputs[0]
        if self.laps and current.done == START:
            first = source.size(self._lap(current, 0))  # Counting may show that sizes vary.
            if source.has_one_size:
                return self.laps * first
        return sum(source.size(inner) for _, inner in self._laps(current))

    def spans(self, current: Pass) -> Iterable[Span]:
        for lap, inner in self._laps(current):
            empty = not inner.done.rows
            for span in self.inputs[0].spans(inner):
                empty = empty and not span.count
                yield _apart(span, lap)
            if empty and self.laps is None:
                return

    def progress(self, current: Pass, delivered: int) -> Progress | None:
        source, lap = self.inputs[0], current.done.laps
        inner = self._lap(current, lap)
        nested = any(isinstance(stage, Repeat) for stage in source.walk())
        if nested or source.progress(inner, 0) is None:
            return None
        if delivered >= (first := source.size(inner)):
            more, delivered = divmod(
                delivered - first, source.size(self._lap(current, lap + 1)) or 1
            )
            lap += 1 + more
        if self.laps is not None and lap >= self.laps:
            return Progress(self.laps, 0)
        within = source.progress(self._lap(current, lap), delivered)
        return within and Progress(lap, within.rows)

    def _laps(self, current: Pass) -> Iterator[tuple[int, Pass]]:
        first = current.done.laps
        laps = counting(first) if self.laps is None else range(first, self.laps)
        return ((lap, self._lap(current, lap)) for lap in laps)

    def _lap(self, current: Pass, lap: int) -> Pass:
        done = Progress(0, current.done.rows if lap == current.done.laps else 0)
        return replace(current, epoch=current.epoch * (self.laps or 1) + lap, done=done)


class Concat(Stage):
    def __init__(self, *sources: Stage) -> None:
        # Flat, so that a sum of many datasets does not nest as deep.
        parts = (source.inputs if isinstance(source, Concat) else [source] for source in sources)
        super().__init__(*chain.from_iterable(parts))
        for source in sources:
            if set(source.names) != set(self.names):
                raise UsageError(f"Cannot concat columns {self.names} and {source.names}.")

    def describe(self) -> str:
        return f"concat({len(self.inputs)})"

    def size(self, current: Pass) -> int:
        return sum(source.size(current.fork(n)) for n, source in enumerate(self.inputs))

    def spans(self, current: Pass) -> Iterable[Span]:
        for number, source in enumerate(self.inputs):
            yield from (_apart(span, number) for span in source.spans(current.fork(number)))


class Zip(Stage):
    """Ends with the shortest input."""

    def __init__(self, *sources: Stage) -> None:
        super().__init__(*sources)
        self._names = check.names("zip", [name for source in sources for name in source.names])

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    @property
    def endless(self) -> bool:
        return all(source.endless for source in self.inputs)

    def describe(self) -> str:
        return f"zip({len(self.inputs)})"

    def spans(self, current: Pass) -> Iterable[Span]:
        streams = [
            (span for span in source.spans(current.fork(number)) if span.count)
            for number, source in enumerate(self.inputs)
        ]
        heads: list[Span | None] = [None] * len(streams)
        used = [0] * len(streams)
        while True:
            for number, head in enumerate(heads):
                if head is None or used[number] == head.count:
                    heads[number], used[number] = next(streams[number], None), 0
            present = [(head, at) for head, at in zip(heads, used, strict=True) if head]
            if len(present) < len(streams):
                return
            count = min(head.count - at for head, at in present)
            sides = [head.part(at, at + count) for head, at in present]
            yield Span(count, partial(_side_by_side, sides))
            used = [at + count for at in used]


class FlatMap(Stage):
    """The function gives a pipeline for each row."""

    needs_values = True

    def __init__(self, source: Stage, function: Callable[..., Any]) -> None:
        super().__init__(source)
        self._function = function
        self._names: tuple[str, ...] | None = None

    @property
    def names(self) -> tuple[str, ...]:
        if self._names is None:
            with Run(1) as run:
                first = next(self._pipelines(Pass(run, 0, 0)), None)
            self._names = first[1].names if first else ()
        return self._names

    def describe(self) -> str:
        return f"flat_map({name_of(self._function)})"

    def spans(self, current: Pass) -> Iterable[Span]:
        for place, stage in self._pipelines(current):
            if set(stage.names) != set(self.names):
                raise DataError(f"flat_map gave the columns {self.names} and then {stage.names}.")
            yield from (_apart(span, place + 1) for span in stage.spans(current.fork(place)))

    def _pipelines(self, current: Pass) -> Iterator[tuple[int, Stage]]:
        names = self.inputs[0].names
        for chunk in current.run.chunks(self.inputs[0].spans(current)):
            rows = zip(*(cells(chunk.columns[name]) for name in names), strict=True)
            for place, row, values in zip(chunk.places.tolist(), chunk.rows, rows, strict=True):
                try:
                    made = self._function(list(values))
                except Exception as error:
                    raise failure(self._function, row, error) from error
                if not isinstance(stage := getattr(made, "_stage", None), Stage):
                    raise TypeError(f"flat_map's function must give a dataset, not {made!r:.60}.")
                yield place, stage


def _apart(span: Span, number: int) -> Span:
    """Give the rows of a later lap or input places of their own, and so their own random draws."""
    if not number:
        return span
    key = derive_key(number)
    return span.then(lambda chunk: replace(chunk, places=scramble(chunk.places, key)))


def _side_by_side(sides: list[Span], positions: Ints) -> Task:
    tasks = [side.plan(positions) for side in sides]

    def task() -> Chunk:
        chunks = [task() for task in tasks]
        columns = {name: column for chunk in chunks for name, column in chunk.columns.items()}
        return replace(chunks[0], columns=columns, extra=reduce(or_, (c.extra for c in chunks)))

    return task
