"""Arithmetic on spans.

Stages hand each other spans, not rows. So counting, skipping and batching read nothing, and the
work of many stages on a chunk of rows becomes one task.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from mindrecord.format.batch import Ints
from mindrecord.pipeline.chunks import Chunk, Cursor
from mindrecord.pipeline.context import running
from mindrecord.pipeline.deferred import Scattering
from mindrecord.pipeline.executor.task import IN_PARENT, Pieces, Span, Task


def ready(chunk: Chunk) -> Span:
    """Rows that have been read already."""

    def pick(positions: Ints) -> Pieces:
        first = int(positions[0])
        is_run = (positions == np.arange(first, first + len(positions))).all()
        yield chunk[first : first + len(positions)] if is_run else chunk[positions]

    return Span(len(chunk), lambda positions: Task(partial(pick, positions), (), IN_PARENT))


def changed(span: Span, function: Callable[[Chunk], Chunk]) -> Span:
    """``span`` with each piece put through ``function``, which must pickle."""
    return span.then(partial(map, function))


def join(spans: Sequence[Span]) -> Span:
    if len(spans) == 1:
        return spans[0]
    starts = np.cumsum([0, *(span.count for span in spans)])

    def plan(positions: Ints) -> Task:
        homes = starts.searchsorted(positions, side="right") - 1
        return interleaved(homes, lambda home, own: spans[home].plan(positions[own] - starts[home]))

    return Span(int(starts[-1]), plan)


def interleaved(homes: Ints, plan: Callable[[int, Ints], Task]) -> Task:
    """One task for rows that come from several. ``homes`` has a number for each row.

    ``plan`` gets each such number, and the indices of the rows that have it.
    """
    if (homes == homes[0]).all():
        return plan(int(homes[0]), np.arange(len(homes)))
    by_home = homes.argsort(kind="stable")
    groups = np.split(by_home, np.flatnonzero(np.diff(homes[by_home])) + 1)
    groups.sort(key=lambda own: int(own[0]))
    tasks = tuple(plan(int(homes[own[0]]), own) for own in groups)
    in_turn = all(own[-1] - own[0] == len(own) - 1 for own in groups)
    work = _one_after_another if in_turn else partial(_merge, groups)
    return Task(work, tasks, takes_deferred=True)


def labelled_as(labels: Chunk, task: Task) -> Task:
    """``task``, whose rows take their places from ``labels``, and are extra where those are."""
    return Task(partial(_relabel, labels), (task,))


def picked(indices: Ints, pieces: Pieces) -> Pieces:
    """The rows at ``indices`` of ``pieces``, up to the first that an error keeps from coming."""
    parts: list[Chunk] = []
    fault = None
    try:
        parts.extend(pieces)
    except Exception as error:
        fault = error
    held = sum(map(len, parts))
    if count := int(np.append(indices >= held, True).argmax()):
        yield Chunk.join(parts, held)[indices[:count]]
    if fault:
        raise fault


def _one_after_another(*inputs: Pieces) -> Pieces:
    for pieces in inputs:
        yield from pieces


def _merge(groups: list[Ints], *inputs: Pieces) -> Pieces:
    """Each round gives the rows up to the first one that its input has not delivered yet."""
    cursors, faults = [Cursor(_ready_to_interleave(pieces)) for pieces in inputs], {}
    done, total = 0, sum(map(len, groups))
    while done < total:
        stop = total
        for cursor, own in zip(cursors, groups, strict=True):
            try:
                held = cursor.fill() if len(own) else 0
            except Exception as error:
                faults[int(own[0])], held = error, 0
            if held < len(own):
                stop = min(stop, int(own[held]))
        if stop == done:
            raise faults[done]
        parts, indices = [], []
        for number, (cursor, own) in enumerate(zip(cursors, groups, strict=True)):
            if count := int(own.searchsorted(stop)):
                parts.append(cursor.take_held(count))
                indices.append(own[:count])
                groups[number] = own[count:]
        yield Chunk.interleave(parts, [own - done for own in indices])
        done = stop


def _ready_to_interleave(pieces: Pieces) -> Pieces:
    for piece in pieces:
        if all(isinstance(column, Scattering) for column in piece.columns.values()):
            yield piece
        else:
            yield from piece.computed(running.context.memory.empty)


def _relabel(labels: Chunk, pieces: Pieces) -> Pieces:
    start = 0
    for piece in pieces:
        own = labels[start : start + len(piece)]
        yield Chunk(piece.columns, own.places, piece.rows, piece.extra | own.extra)
        start += len(piece)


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
