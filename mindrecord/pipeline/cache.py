"""Rows kept for later epochs."""

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from mindrecord.errors import DataError
from mindrecord.format.batch import Ints, runs
from mindrecord.pipeline.chunks import PIECE_BYTES, Chunk
from mindrecord.pipeline.executor.task import IN_PARENT, Pieces, Span, Task
from mindrecord.pipeline.spans import interleaved, ready
from mindrecord.storage.system import write_at

DEFAULT_MEGABYTES = 1024


class Store:
    """Values by number. They are kept pickled, so nothing done to a copy can reach them.

    Those past ``memory`` bytes go to a file without a name. Each process has its own: one that
    forks keeps what is there, and a pickle starts empty.
    """

    def __init__(self, memory: int) -> None:
        self._memory = self._free = memory
        self._entries: dict[int, bytes | tuple[int, int, int]] = {}
        self._spills: dict[int, _Spill] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, (self._memory,)

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, number: int) -> bool:
        return number in self._entries

    def __getitem__(self, number: int) -> Any:
        entry = self._entries[number]
        return pickle.loads(entry if isinstance(entry, bytes) else os.pread(*entry))

    def size_of(self, number: int) -> int:
        entry = self._entries[number]
        return len(entry) if isinstance(entry, bytes) else entry[1]

    def __setitem__(self, number: int, value: Any) -> None:
        data = pickle.dumps(value, protocol=4)  # From 5 on, read-only arrays would stay so.
        if len(data) <= self._free:
            self._free -= len(data)
            self._entries[number] = data
        else:
            spill = self._spills.get(os.getpid()) or self._spills.setdefault(os.getpid(), _Spill())
            self._entries[number] = spill.add(data)


class _Spill:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="mindrecord-")  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._end = 0

    def add(self, data: bytes) -> tuple[int, int, int]:
        with self._lock:
            start, self._end = self._end, self._end + len(data)
        try:
            write_at(self._file.fileno(), data, start)
        except OSError as error:
            raise DataError(
                f"Cannot keep rows for later epochs in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room, give the cache more memory, or drop it."
            ) from None
        return self._file.fileno(), len(data), start


class RowCache:
    """Keeps rows under numbers that stay with them, so later epochs may come in any order."""

    def __init__(self, megabytes: int) -> None:
        self._megabytes = megabytes
        self._store = Store(megabytes * 2**20)
        self._samplers: tuple[object, ...] = ()
        self._complete = False

    def __reduce__(self) -> tuple[Any, ...]:
        return RowCache, (self._megabytes,)

    def follow(self, samplers: tuple[object, ...]) -> None:
        """Forget all rows if other samplers now decide what their numbers stand for."""
        if samplers != self._samplers:
            self._store = Store(self._megabytes * 2**20)
            self._samplers, self._complete = samplers, False

    def plan(self, numbers: Ints, names: Sequence[str], plan: Callable[[Ints], Task]) -> Task:
        """The rows with ``numbers``. ``plan`` gets the indices of those not kept yet."""
        store = self._store

        def plan_part(is_kept: int, own: Ints) -> Task:
            if is_kept:
                return Task(partial(_recall, store, numbers[own], names), (), IN_PARENT)
            return Task(partial(_keep, store, numbers[own], names), (plan(own),), IN_PARENT)

        kept = np.array([number in store for number in numbers.tolist()], np.int64)
        return interleaved(kept, plan_part)

    def replay(self, read: Callable[[], Iterable[Chunk]]) -> Iterator[Span]:
        """For rows that can only be read in order: keep a whole pass, and then repeat that."""
        if self._complete:
            store = self._store
            yield from (ready(store[number]) for number in range(len(store)))
            return
        store, samplers = Store(self._megabytes * 2**20), self._samplers
        for number, chunk in enumerate(read()):
            store[number] = chunk
            yield ready(chunk)
        self._store, self._samplers, self._complete = store, samplers, True


def _keep(store: Store, numbers: Ints, names: Sequence[str], pieces: Pieces) -> Pieces:
    unused = iter(numbers.tolist())
    for piece in pieces:
        for row, number in zip(piece.to_rows(names), unused, strict=False):
            store[number] = row
        yield piece


def _recall(store: Store, numbers: Ints, names: Sequence[str]) -> Pieces:
    sizes = np.array([store.size_of(number) for number in numbers.tolist()])
    for run in runs(sizes, PIECE_BYTES):
        yield Chunk.of_rows([store[number] for number in numbers[run].tolist()], names)
