"""Rows from users' code: generators, iterables, and objects with ``__getitem__``."""

import inspect
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from copy import copy
from functools import partial
from itertools import count, islice, takewhile
from typing import Any

import numpy as np

from mindrecord.errors import DataError
from mindrecord.format.batch import Budget
from mindrecord.pipeline.cache import DEFAULT_MEGABYTES, Store
from mindrecord.pipeline.calls import PIECE, RowFunction, failure
from mindrecord.pipeline.chunks import PIECE_BYTES, Chunk
from mindrecord.pipeline.collecting import Collector
from mindrecord.pipeline.descriptions import Description, describe, name_of
from mindrecord.pipeline.executor.sizing import ChunkSizer
from mindrecord.pipeline.executor.task import Pieces, Placement, Span, Task
from mindrecord.pipeline.python_sources import Items, RowShape
from mindrecord.pipeline.samplers import BuiltinSampler
from mindrecord.pipeline.spans import ready
from mindrecord.pipeline.stage import Pass
from mindrecord.pipeline.stages.reading import Origin, Read
from mindrecord.pipeline.timing import charged_to


class ReadItems(Read):
    """Calls the user's ``__getitem__``, as ``map`` calls a function."""

    def __init__(
        self, items: Items, sampler: BuiltinSampler, workers: int | None, in_processes: bool
    ) -> None:
        super().__init__(items, sampler, workers)
        self._items = items
        self.placement = Placement.for_users_code(workers, in_processes)

    @property
    def users_source(self) -> Any:
        return self._items.indexable

    def use_source(self, source: Any) -> None:
        self._items.use(source)
        self.use(self.sampler)

    @property
    def label(self) -> str:
        return f"{name_of(self._items.indexable)}.__getitem__"

    def _value_reader(self, current: Pass) -> Callable[[Chunk], Task]:
        work = partial(self._call, self.call_key(current), Budget(PIECE_BYTES, current.group))
        return lambda blank: Task(partial(work, blank), (), self.placement)

    def _call(self, key: tuple[int, ...], budget: Budget, blank: Chunk) -> Pieces:
        function = RowFunction(self._items.row, self._items.indexable, key, self.report_draws)
        for piece, made in function.over(blank, zip(blank.rows.tolist()), budget):
            yield piece.having(dict(zip(self.names, made, strict=True)))


class Generated(Origin):
    """Runs the user's generator on the thread that iterates, a growing number of rows at a time."""

    needs_values = True

    def __init__(self, source: Any, shape: RowShape, limit: int | None) -> None:
        super().__init__()
        self._shape, self._limit, self._starts = shape, limit, 0
        self.use_source(source)

    def __deepcopy__(self, memo: object) -> "Generated":
        """A generator cannot be copied."""
        if _runs_once(self._source):
            self._recorded()
        return copy(self)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_begun": {}}

    @property
    def users_source(self) -> Any:
        return self._source

    def use_source(self, source: Any) -> None:
        self._source, self._counted, self._gave_rows = source, None, False
        self._recording: _Recording | None = None
        #: By process, a run that a probe has begun.
        self._begun: dict[int, _Recording] = {}

    @property
    def names(self) -> tuple[str, ...]:
        return self._shape.names

    @property
    def label(self) -> str:
        return f"the generator {name_of(self._source)}"

    def describe(self) -> Description:
        return describe("generator")

    def describe_data(self) -> None:
        return None

    def size(self, current: Pass) -> int:
        return super().size(current) if self._stated_size is None else self._stated_size

    @property
    def _stated_size(self) -> int | None:
        if not isinstance(self._source, Sized):
            return None
        return min(len(self._source), self._limit or len(self._source))

    def spans(self, current: Pass) -> Iterable[Span]:
        if _runs_once(self._source) or current.replayed:
            return map(ready, self._recorded())
        if current.probing:
            # For all we know, the function reads from something that does not rewind.
            begun = self._begun.get(os.getpid()) or _Recording(self._chunks())
            self._begun = {os.getpid(): begun}
            return map(ready, begun)
        return map(ready, self._next_run())

    def _next_run(self) -> Iterator[Chunk]:
        begun = self._begun.pop(os.getpid(), None)
        return begun.for_the_last_time() if begun else self._chunks()

    def _recorded(self) -> "_Recording":
        if self._recording is None:
            self._recording = _Recording(self._next_run())
        return self._recording

    def _chunks(self) -> Iterator[Chunk]:
        source, sizer, stated, done = self._source, ChunkSizer(), self._stated_size, 0
        rows = islice(iter(source) if isinstance(source, Iterable) else source(), self._limit)
        own_start = self._starts = self._starts + 1
        while True:
            if isinstance(source, Iterator) and own_start != self._starts:
                raise DataError(
                    f"{name_of(source)} is its own iterator, and was rewound during a pass. "
                    "Ask for sizes and shapes before the loop, or make __iter__ a generator."
                )
            made, began = Collector(sizer.rows, PIECE), time.perf_counter()
            with charged_to(id(self)):
                error = self._collect(rows, made)
            places = np.arange(done, done := done + made.count)
            if stated is not None and done > stated:
                break
            if made.count:
                columns = dict(zip(self.names, made.columns(), strict=True))
                chunk = Chunk(columns, places, places, np.zeros(made.count, bool))
                sizer.record(len(chunk), chunk.nbytes, time.perf_counter() - began)
                yield chunk
            if error is not None:
                raise failure(source, done, error) from error
            if not made.is_full:
                break
        if stated not in (None, done):
            raise DataError(
                f"{name_of(source)} has the length {stated}, but gave other than that many rows."
            )
        if self._gave_rows and not done:
            raise DataError(f"{name_of(source)} gives no rows this time. Does its __iter__ rewind?")
        self._gave_rows = done > 0

    def _collect(self, rows: Iterator[Any], made: Collector) -> Exception | None:
        try:
            for row in rows:
                made.add(self._shape.cells(row))
                if made.is_full:
                    break
        except Exception as error:
            return error
        return None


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

    def for_the_last_time(self) -> Iterator[Chunk]:
        """All the chunks, without keeping any more of them."""
        for number in takewhile(self._store.__contains__, count()):
            yield self._store[number]
        if self._fault:
            raise self._fault
        yield from self._chunks


def _runs_once(source: Any) -> bool:
    """An iterator class that is written in Python is expected to rewind in ``__iter__``."""
    return isinstance(source, Iterator) and not inspect.isfunction(type(source).__iter__)
