"""Rows that have been read. After ``batch``, a "row" is a batch."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from mindrecord.errors import DataError
from mindrecord.format.batch import Array, Budget, Ints, is_masked_array, objects
from mindrecord.pipeline.columns import approximate_bytes, cells, concatenate, copy_of
from mindrecord.pipeline.deferred import Allocate, Deferred, Scattering
from mindrecord.pipeline.timing import FUSED, charged_to
from mindrecord.storage.source import around_bad_rows, fail

#: What a task aims to make.
CHUNK_BYTES = 2**22
#: Where a task ends a piece. It is a little more, so that a chunk of the usual size stays whole.
PIECE_BYTES = CHUNK_BYTES * 5 // 4

#: A row on its own: its place, its number in the source, whether it is extra, and then its cells.
Row = tuple[Any, ...]


@dataclass(frozen=True)
class Chunk:
    #: Arrays; or ``Deferred``, on the way to a task that takes such columns.
    columns: dict[str, Any]
    #: Each row's position in the epoch, over all ranks. Random operators draw from it.
    places: Ints
    #: Each row's number in its source, for messages.
    rows: Ints
    #: Whether each row is padding, or is repeated to even out the ranks.
    extra: Array

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, which: Ints | slice) -> "Chunk":
        if isinstance(which, slice) and which.indices(len(self)) == (0, len(self), 1):
            return self
        columns = {name: column[which] for name, column in self.columns.items()}
        return Chunk(columns, self.places[which], self.rows[which], self.extra[which])

    def having(self, columns: dict[str, Any]) -> "Chunk":
        return Chunk(columns, self.places, self.rows, self.extra)

    def cells(self, names: Iterable[str]) -> Iterator[tuple[Any, ...]]:
        """For each row, its cells in the columns ``names``."""
        return zip(*(cells(self.columns[name]) for name in names), strict=True)

    @cached_property
    def nbytes(self) -> int:
        """About how much memory its columns take."""
        return sum(map(approximate_bytes, self.columns.values()))

    def computed(self, empty: Allocate, group: int = 1) -> Iterator["Chunk"]:
        """With no deferred column, in pieces of whole groups. An error comes in its turn."""
        sizes = [c.row_bytes() for c in self.columns.values() if isinstance(c, Deferred)]
        if not sizes:
            yield self
            return
        budget, total, start = Budget(PIECE_BYTES, group), np.sum(sizes, axis=0), 0
        while start < len(self):
            rows = slice(start, start := start + budget.rows_within(total[start:]))
            groups = slice(0, (rows.stop - rows.start) // group)
            compute = partial(self[rows]._compute_groups, empty, group)
            yield from around_bad_rows(compute, groups, fail, DataError)

    def _compute_groups(self, empty: Allocate, group: int, which: slice) -> "Chunk":
        part = self[which.start * group : which.stop * group]
        return part.having({n: _compute(c, part.rows, empty) for n, c in part.columns.items()})

    def to_rows(self, names: Sequence[str]) -> list[Row]:
        """The cells are copies, so that a row which is kept does not hold on to its chunk."""
        columns = (map(copy_of, cells(self.columns[name])) for name in names)
        tags = self.places.tolist(), self.rows.tolist(), self.extra.tolist()
        return list(zip(*tags, *columns, strict=True))

    @staticmethod
    def numbered(numbers: Ints) -> "Chunk":
        """Rows that a stage makes anew. They have no columns yet."""
        return Chunk({}, numbers, numbers, np.zeros(len(numbers), bool))

    @staticmethod
    def of_rows(rows: Sequence[Row], names: Sequence[str]) -> "Chunk":
        places, numbers, extra, *columns = zip(*rows, strict=True)
        named = dict(zip(names, map(objects, columns), strict=True))
        return Chunk(named, np.array(places), np.array(numbers), np.array(extra))

    @staticmethod
    def join(chunks: Iterable["Chunk"], count: int, empty: Allocate = np.empty) -> "Chunk":
        """``chunks``, which have ``count`` rows together, as one with no deferred column."""
        columns: dict[str, _GrowingColumn] = {}
        tags = []
        for chunk in chunks:
            if len(chunk) == count:
                return chunk._compute_groups(empty, count, slice(0, 1))
            tags.append((chunk.places, chunk.rows, chunk.extra))
            columns = columns or {
                name: _GrowingColumn(first, count, empty) for name, first in chunk.columns.items()
            }
            for name, column in columns.items():
                column.add(chunk.columns[name], chunk.rows)
        finished = {name: column.finish() for name, column in columns.items()}
        return Chunk(finished, *map(np.concatenate, zip(*tags, strict=True)))

    @staticmethod
    def interleave(chunks: Sequence["Chunk"], indices: Sequence[Ints]) -> "Chunk":
        """``chunks`` as one, in which the rows of each stand at its ``indices``.

        Of deferred columns, they may have those that are ``Scattering``.
        """
        columns = {
            n: _interleave([c.columns[n] for c in chunks], indices) for n in chunks[0].columns
        }
        tags = zip(*((chunk.places, chunk.rows, chunk.extra) for chunk in chunks), strict=True)
        return Chunk(columns, *(_interleave(parts, indices) for parts in tags))


class Cursor:
    """Reads pieces of any sizes by the number of rows that is wanted."""

    def __init__(self, pieces: Iterable[Chunk]) -> None:
        self._pieces = iter(pieces)
        self._piece: Chunk | None = None
        self._used = 0

    @property
    def held(self) -> int:
        """How many rows it can give without reading."""
        return len(self._piece) - self._used if self._piece else 0

    def fill(self) -> int:
        """Read a piece if no row is held. It returns ``held``, which is 0 only at the end."""
        if not self._piece:
            self._piece, self._used = next(filter(len, self._pieces), None), 0
        return self.held

    def take_held(self, count: int) -> Chunk:
        assert self._piece is not None
        chunk = self._piece[self._used : self._used + count]
        self._used += len(chunk)
        if not self.held:
            self._piece = None
        return chunk

    def take(self, count: int) -> Iterator[Chunk]:
        """The next ``count`` rows, or as many as are left."""
        while count and self.fill():
            chunk = self.take_held(count)
            count -= len(chunk)
            yield chunk


class _GrowingColumn:
    """Joins parts as they come, so that each is copied while it is in the cache, and then freed."""

    def __init__(self, first: Array | Deferred, count: int, empty: Allocate) -> None:
        self._alike = empty((count, *first.shape[1:]), first.dtype)
        self._used = 0
        self._others: list[Array] = []

    def add(self, part: Array | Deferred, rows: Ints) -> None:
        is_alike = (part.dtype, part.shape[1:]) == (self._alike.dtype, self._alike.shape[1:])
        if not is_alike or self._others or is_masked_array(part):
            self._others.append(_compute(part, rows, np.empty))
            return
        room = self._alike[self._used : self._used + len(rows)]
        if (made := _compute(part, rows, lambda *_: room)) is not room:
            room[...] = made
        self._used += len(rows)

    def finish(self) -> Array:
        alike = self._alike[: self._used]
        return concatenate([alike, *self._others]) if self._others else alike


def _interleave(columns: Sequence[Any], indices: Sequence[Ints]) -> Array:
    forms = {(column.dtype, column.shape[1:]) for column in columns}
    if len(forms) > 1 or any(map(is_masked_array, columns)):
        made = [_compute(c, own, np.empty) for c, own in zip(columns, indices, strict=True)]
        return concatenate(made)[np.concatenate(indices).argsort()]
    ((dtype, shape),) = forms
    whole = np.empty((sum(map(len, indices)), *shape), dtype)
    for column, own in zip(columns, indices, strict=True):
        if isinstance(column, Scattering):
            column.scatter(whole, own)
        else:
            whole[own] = column
    return whole


def _compute(column: Array | Deferred, rows: Ints, empty: Allocate) -> Array:
    if not isinstance(column, Deferred):
        return column
    with charged_to(FUSED):
        return column.compute(rows, empty)
