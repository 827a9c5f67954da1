"""Rows that are not read yet, and rows that are.

Stages hand each other spans: runs of rows whose number is known, but which are read only if someone
asks. So counting, skipping and batching are arithmetic, and the work of many stages on a chunk of
rows becomes one task. After ``batch``, a "row" is a batch.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mindrecord.dataset._columns import Allocate, GrowingColumn, approximate_bytes
from mindrecord.format.batch import Array, Batch, Ints


@dataclass(frozen=True)
class Chunk:
    columns: Batch
    #: Each row's position in the epoch, over all ranks. Random operators draw from it.
    places: Ints
    #: Each row's number in its source, for messages.
    rows: Ints
    #: Whether each row is padding, or is repeated to even out the ranks.
    extra: Array

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, which: Ints | slice) -> "Chunk":
        columns = {name: column[which] for name, column in self.columns.items()}
        return Chunk(columns, self.places[which], self.rows[which], self.extra[which])

    def having(self, columns: Batch) -> "Chunk":
        return Chunk(columns, self.places, self.rows, self.extra)

    @property
    def approximate_bytes(self) -> int:
        return sum(map(approximate_bytes, self.columns.values()))

    @staticmethod
    def join(chunks: Iterable["Chunk"], count: int, empty: Allocate = np.empty) -> "Chunk":
        columns: dict[str, GrowingColumn] = {}
        tags = []
        for chunk in chunks:
            tags.append((chunk.places, chunk.rows, chunk.extra))
            columns = columns or {
                n: GrowingColumn(c, count, empty) for n, c in chunk.columns.items()
            }
            for name, column in columns.items():
                column.add(chunk.columns[name])
        finished = {name: column.finish() for name, column in columns.items()}
        return Chunk(finished, *map(np.concatenate, zip(*tags, strict=True)))


#: Makes a chunk, on any thread.
Task = Callable[[], Chunk]


@dataclass(frozen=True)
class Span:
    count: int
    #: Gives the task for some of the span's positions. It is called in order, on one thread.
    plan: Callable[[Ints], Task]

    @staticmethod
    def ready(chunk: Chunk) -> "Span":
        return Span(len(chunk), lambda positions: lambda: chunk[positions])

    def then(self, function: Callable[[Chunk], Chunk]) -> "Span":
        def plan(positions: Ints) -> Task:
            task = self.plan(positions)
            return lambda: function(task())

        return Span(self.count, plan)

    def select(self, count: int, locate: Callable[[Ints], Ints]) -> "Span":
        """A span whose positions ``locate`` turns into ours."""
        return Span(count, lambda positions: self.plan(locate(positions)))

    def part(self, start: int, stop: int, step: int = 1) -> "Span":
        count = len(range(self.count)[start:stop:step])
        return self if count == self.count else self.select(count, lambda at: start + at * step)


def joined_task(tasks: Sequence[Task], count: int, empty: Allocate = np.empty) -> Task:
    """One task for several, which give ``count`` rows together."""
    if len(tasks) == 1:
        return tasks[0]
    return lambda: Chunk.join((task() for task in tasks), count, empty)


def join(spans: Sequence[Span]) -> Span:
    if len(spans) == 1:
        return spans[0]
    starts = np.cumsum([0, *(span.count for span in spans)])

    def plan(positions: Ints) -> Task:
        order = positions.argsort(kind="stable")
        ordered = positions[order]
        bounds = pairwise(ordered.searchsorted(starts).tolist())
        task = joined_task(
            [
                span.plan(ordered[low:high] - start)
                for span, start, (low, high) in zip(spans, starts, bounds, strict=False)
                if low < high
            ],
            len(positions),
        )
        return task if (ordered == positions).all() else lambda: task()[order.argsort()]

    return Span(int(starts[-1]), plan)


def skip(spans: Iterable[Span], count: int) -> Iterator[Span]:
    for span in spans:
        if span.count > count:
            yield span.part(count, span.count)
        count = max(count - span.count, 0)


def take(spans: Iterable[Span], count: int) -> Iterator[Span]:
    for span in spans if count else ():
        yield span.part(0, count)
        if (count := count - span.count) <= 0:
            return


def stride(spans: Iterable[Span], start: int, step: int) -> Iterator[Span]:
    for span in spans:
        yield span.part(start, span.count, step)
        start = (start - span.count) % step


def in_groups(spans: Iterable[Span], size: int) -> Iterator[Span]:
    """The same rows, in spans that hold whole groups of ``size``. The last may hold less."""
    held: list[Span] = []
    missing = size
    for span in spans:
        if held:
            held.append(span.part(0, missing))
            if span.count < missing:
                missing -= span.count
                continue
            yield join(held)
            span = span.part(missing, span.count)
        whole = span.count - span.count % size
        if whole:
            yield span.part(0, whole)
        held = [span.part(whole, span.count)] if whole < span.count else []
        missing = size - span.count % size
    if held:
        yield join(held)


def cut(spans: Iterable[Span], sizes: Iterable[int]) -> Iterator[tuple[Span, int]]:
    """Each of ``sizes`` with a span of that many rows, while they last. The last may have fewer."""
    source = (span for span in spans if span.count)
    span, used = next(source, None), 0
    for size in sizes:
        held, missing = [], size
        while span and missing:
            if used == span.count:
                span, used = next(source, None), 0
                continue
            held.append(span.part(used, used + missing))
            used, missing = used + held[-1].count, missing - held[-1].count
        if not held:
            return
        yield join(held), size
