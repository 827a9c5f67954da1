"""Rows from users' generators and iterables."""

import inspect
from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import count, islice
from typing import Any

import numpy as np

from mindrecord.dataset._cache import DEFAULT_MEGABYTES, Store
from mindrecord.dataset._columns import to_cell
from mindrecord.dataset._run import Pace, Pass
from mindrecord.dataset._sources import Origin
from mindrecord.dataset._spans import Chunk, Span
from mindrecord.dataset._stage import failure, name_of
from mindrecord.errors import DataError, UsageError
from mindrecord.format.batch import Batch, objects


class Layout:
    """Turns the rows that users' code gives into columns."""

    def __init__(self, names: tuple[str, ...], types: Sequence[Any] | None) -> None:
        self.names = names
        self._types = None if types is None else [np.dtype(kind) for kind in types]
        if self._types is not None and len(self._types) != len(names):
            raise UsageError(f"There are {len(self._types)} column_types for {len(names)} columns.")

    def cells(self, row: Any) -> list[Any]:
        """Copies, as a generator may fill the same array again."""
        values = row if isinstance(row, tuple | list) else (row,)
        if len(values) != len(self.names):
            raise ValueError(f"it gave {len(values)} values for the columns {list(self.names)}")
        made = [
            value.copy() if isinstance(value, np.ndarray) else to_cell(value) for value in values
        ]
        for name, cell, wanted in zip(self.names, made, self._types or (), strict=False):
            found = np.asarray(cell).dtype
            if found != wanted and not (wanted.kind in "US" and found.kind == wanted.kind):
                raise TypeError(f"column {name!r} is {found}, but column_types says {wanted}")
        return made

    def columns(self, rows: Sequence[list[Any]]) -> Batch:
        return {name: objects([row[n] for row in rows]) for n, name in enumerate(self.names)}


class Generated(Origin):
    """Runs the user's generator on the thread that iterates, a growing number of rows at a time."""

    needs_values = True

    def __init__(self, source: Any, layout: Layout, limit: int | None) -> None:
        super().__init__()
        self._source, self._layout, self._limit = source, layout, limit
        self._recording: _Recording | None = None
        self._starts = 0
        self._gave_rows = False

    @property
    def names(self) -> tuple[str, ...]:
        return self._layout.names

    def fingerprint(self) -> None:
        return None

    def describe(self) -> str:
        return "generator"

    def size(self, current: Pass) -> int:
        return super().size(current) if self._stated_size is None else self._stated_size

    @property
    def _stated_size(self) -> int | None:
        if not isinstance(self._source, Sized):
            return None
        return min(len(self._source), self._limit or len(self._source))

    def spans(self, current: Pass) -> Iterable[Span]:
        # Parts of a split must see the same rows, and a generator may well shuffle.
        if _runs_once(self._source) or current.pinned_key is not None:
            self._recording = self._recording or _Recording(self._chunks())
            return map(Span.ready, self._recording)
        return map(Span.ready, self._chunks())

    def _chunks(self) -> Iterator[Chunk]:
        source, pace = self._source, Pace()
        rows = islice(iter(source) if isinstance(source, Iterable) else source(), self._limit)
        faults: list[DataError] = []
        start = self._starts = self._starts + 1

        def gather() -> Chunk:
            if isinstance(source, Iterator) and start != self._starts:
                raise DataError(
                    f"{name_of(source)} is its own iterator, and was rewound during a pass. "
                    "Ask for sizes and shapes before the loop, or make __iter__ a generator."
                )
            made = []
            try:
                for row in islice(rows, pace.rows):
                    made.append(self._layout.cells(row))
            except Exception as error:
                faults.append(failure(source, first + len(made), error))
                faults[0].__cause__ = error
            places = np.arange(first, first + len(made))
            return Chunk(self._layout.columns(made), places, places, np.zeros(len(made), bool))

        first, stated = 0, self._stated_size
        while not faults and len(chunk := pace.measure(gather)):
            first += len(chunk)
            if stated is not None and first > stated:
                break
            yield chunk
        if faults:
            raise faults[0]
        if stated not in (None, first):
            raise DataError(
                f"{name_of(source)} has the length {stated}, but gave other than that many rows."
            )
        if self._gave_rows and not first:
            raise DataError(f"{name_of(source)} gives no rows this time. Does its __iter__ rewind?")
        self._gave_rows = first > 0


class _Recording:
    """Chunks that are made once, and can be read many times."""

    def __init__(self, chunks: Iterator[Chunk]) -> None:
        self._chunks = chunks
        self._store = Store(DEFAULT_MEGABYTES * 2**20)
        self._fault: BaseException | None = None

    def __iter__(self) -> Iterator[Chunk]:
        for number in count():
            if number in self._store:
                yield self._store[number]
                continue
            if self._fault:
                raise self._fault  # The generator is over; it must not look complete.
            try:
                chunk = self._store[number] = next(self._chunks)
            except StopIteration:
                return
            except BaseException as error:
                self._fault = error
                raise
            yield chunk


def _runs_once(source: Any) -> bool:
    """An iterator class that is written in Python is expected to rewind in ``__iter__``."""
    return isinstance(source, Iterator) and not inspect.isfunction(type(source).__iter__)
