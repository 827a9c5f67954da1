"""The lengths of a pipeline's rows, in the order of any pass. Each row is measured once.

A *traced* pass goes through the stages as usual, but its sources give a mark for each row in place
of its values, and no function is called. The marks lead to the lengths that are known already.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from mindrecord.format.batch import Array, Ints, objects
from mindrecord.pipeline.chunks import Chunk
from mindrecord.pipeline.executor.task import Pieces, Span, Task
from mindrecord.pipeline.ragged import narrowed, row_lengths
from mindrecord.pipeline.spans import cut
from mindrecord.pipeline.stage import CHANGED, Pass, Stage
from mindrecord.pipeline.stages.reading import Read

#: Small blocks first, so that the first pack needs few rows.
_BLOCKS = [2**bits for bits in range(10, 17)]
#: Stored lengths are read at random for this share of the rows, and then all at once, in order.
_AT_RANDOM = 1 / 256
#: How many of those are read together. Their records stay in the processor's cache.
_RUN = 2**13
_UNKNOWN = -1


class _Column(NamedTuple):
    """A source's column, on one way through the pipeline. Another may lead to other functions."""

    read: Read
    rows: int
    name: str
    path: tuple[int, ...]


class RowLengths:
    """Of ``stage``, whose rows can be had in any order."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        #: The upper bits of a mark hold a place in this list.
        self._columns: list[_Column] = []
        #: By the upper bits of a mark, the lengths of its rows.
        self._tables: dict[int, _Stored | _Counted] = {}
        #: Where no mark can say which row stands at a position: one pass, and its blocks' lengths.
        self._last_pass: tuple[object, dict[int, Array]] = None, {}

    def blocks(self, current: Pass) -> Iterator[tuple[Span, Array]]:
        """The rows of a pass, a block at a time, and their lengths as any type of integer."""
        traced = _in_blocks(self._stage, replace(current, mark=self._mark, path=()))
        for number, span in enumerate(_in_blocks(self._stage, current)):
            if self._is_traceable():
                lengths = self._by_marks(current, span, next(traced))
                if len(self._stage.names) > 1 and not lengths.all():
                    # No pack will read these rows, so check here that all their columns are empty.
                    _count(current, span.pick(np.flatnonzero(lengths == 0)))
            if not self._is_traceable():  # Counting may have shown just now that a function draws.
                lengths = self._by_position(current, span, number)
            yield span, lengths

    def _is_traceable(self) -> bool:
        return all(step.is_traceable and not step.draws for step in self._stage.walk())

    def _by_position(self, current: Pass, span: Span, number: int) -> Array:
        stage = self._stage
        order = current.draw_key, current.pinned_key, current.unshuffled
        is_constant = stage.same_values_each_epoch and not stage.shuffled
        key = stage.samplers, None if is_constant else order
        if self._last_pass[0] != key:
            self._last_pass = key, {}
        if number not in (known := self._last_pass[1]):
            known[number] = narrowed(_count(current, span))
        return known[number]

    def _by_marks(self, current: Pass, span: Span, traced: Span) -> Array:
        pieces = traced.plan(np.arange(traced.count)).run(())
        marks = np.concatenate([piece.columns[self._stage.names[0]] for piece in pieces])
        kinds, rows = marks // CHANGED, marks & (CHANGED - 1)
        if kinds.min() == kinds.max():
            return self._table(int(kinds[0])).look_up(current, rows, span)
        lengths = np.empty(len(marks), np.int64)
        for kind in np.flatnonzero(np.bincount(kinds)).tolist():
            own = np.flatnonzero(kinds == kind)
            lengths[own] = self._table(kind).look_up(current, rows[own], span.pick(own))
        return lengths

    def _mark(self, read: Stage, name: str, path: tuple[int, ...]) -> int:
        assert isinstance(read, Read)
        if (column := _Column(read, len(read.source), name, path)) not in self._columns:
            self._columns.append(column)
        return 2 * CHANGED * self._columns.index(column)

    def _table(self, kind: int) -> "_Stored | _Counted":
        if kind not in self._tables:
            number, is_changed = divmod(kind, 2)
            read, rows, name, _ = self._columns[number]
            if is_changed or not read.source.knows_lengths(name):
                self._tables[kind] = _Counted(rows)
            else:
                self._tables[kind] = _Stored(read, name)
        return self._tables[kind]


class _Counted:
    """The lengths of a source's rows, which show only when they have been through the stages."""

    def __init__(self, rows: int) -> None:
        self._lengths = np.full(rows, _UNKNOWN, np.int32)

    def look_up(self, current: Pass, rows: Ints, span: Span) -> Array:
        if len(missing := np.flatnonzero(self._lengths[rows] == _UNKNOWN)):
            new = missing[np.sort(np.unique(rows[missing], return_index=True)[1])]
            self._lengths[rows[new]] = _count(current, span.pick(new))
        return self._lengths[rows]


class _Stored:
    """The lengths of a source's rows, which it can tell without reading them."""

    def __init__(self, read: Read, name: str) -> None:
        self._source, self._placement, self._name = read.source, read.placement, name
        self._all: Array | None = None
        self._asked = 0

    def look_up(self, current: Pass, rows: Ints, span: Span) -> Array:
        if self._all is None:
            self._asked += len(rows)
            if self._asked < _AT_RANDOM * len(self._source):
                return self._source.lengths(rows, self._name)
            runs = current.executor.chunks([Span(-(-len(self._source) // _RUN), self._plan)])
            self._all = np.concatenate([run for chunk in runs for run in chunk.columns["lengths"]])
        return self._all.take(rows)

    def _plan(self, runs: Ints) -> Task:
        return Task(partial(self._read, runs), (), self._placement)

    def _read(self, runs: Ints) -> Pieces:
        source = self._source
        rows = (np.arange(start, min(start + _RUN, len(source))) for start in runs * _RUN)
        lengths = [narrowed(source.lengths(each, self._name)) for each in rows]
        yield Chunk.numbered(runs).having({"lengths": objects(lengths)})


def _count(current: Pass, span: Span) -> Ints:
    return np.concatenate(list(map(row_lengths, current.executor.chunks([span]))))


def _in_blocks(stage: Stage, current: Pass) -> Iterator[Span]:
    for span, _ in cut(stage.spans(current), chain(_BLOCKS, repeat(_BLOCKS[-1]))):
        yield span
