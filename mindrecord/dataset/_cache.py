"""Rows kept for later epochs."""

import os
import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from mindrecord.dataset import _arguments as check
from mindrecord.dataset._columns import cells
from mindrecord.dataset._spans import Chunk, Span, Task
from mindrecord.format.batch import Ints, objects
from mindrecord.storage.system import write_at

DEFAULT_MEGABYTES = 1024


class DatasetCache:
    """Asks a stage to keep its rows: ``size`` megabytes in memory, and the rest on disk.

    There is no server, so the other arguments have no effect. A ``size`` of 0 means 1,024.
    """

    def __init__(
        self,
        session_id: int | None = None,
        size: int = 0,
        spilling: bool = False,
        hostname: str | None = None,
        port: int | None = None,
        num_connections: int | None = None,
        prefetch_size: int | None = None,
    ) -> None:
        self.size = check.integer("size", size) or DEFAULT_MEGABYTES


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
        write_at(self._file.fileno(), data, start)
        return self._file.fileno(), len(data), start


class RowCache:
    """Keeps rows under numbers that stay with them, so later epochs may come in any order."""

    def __init__(self, megabytes: int) -> None:
        self._megabytes = megabytes
        self._store = Store(megabytes * 2**20)
        self._complete = False

    @staticmethod
    def of(request: object) -> "RowCache | None":
        if request is None or request is False:
            return None
        if request is not True and not isinstance(request, DatasetCache):
            raise TypeError(f"cache must be True or a DatasetCache, not {request!r}.")
        return RowCache(DEFAULT_MEGABYTES if request is True else request.size)

    def __reduce__(self) -> tuple[Any, ...]:
        return RowCache, (self._megabytes,)

    def plan(self, numbers: Ints, plan: Callable[[Ints], Task]) -> Task:
        """The rows with ``numbers``. ``plan`` gets the positions of those not kept yet."""
        missing = np.flatnonzero([number not in self._store for number in numbers.tolist()])
        read = plan(missing) if len(missing) else None

        def task() -> Chunk:
            if read:
                chunk = read()
                self._keep(numbers[missing], chunk)
                if len(missing) == len(numbers):
                    return chunk
            *tags, kept = zip(*[self._store[number] for number in numbers.tolist()], strict=True)
            columns = {name: objects([row[name] for row in kept]) for name in kept[0]}
            return Chunk(columns, *map(np.array, tags))

        return task

    def _keep(self, numbers: Ints, chunk: Chunk) -> None:
        tags = zip(chunk.places.tolist(), chunk.rows.tolist(), chunk.extra.tolist(), strict=True)
        rows = zip(*map(cells, chunk.columns.values()), strict=True)
        for number, tag, row in zip(numbers.tolist(), tags, rows, strict=True):
            self._store[number] = *tag, dict(zip(chunk.columns, row, strict=True))

    def replay(self, read: Callable[[], Iterable[Chunk]]) -> Iterator[Span]:
        """For rows that can only be read in order: keep a whole pass, and then repeat that."""
        if self._complete:
            store = self._store
            yield from (Span.ready(store[number]) for number in range(len(store)))
            return
        store = Store(self._megabytes * 2**20)
        for number, chunk in enumerate(read()):
            store[number] = chunk
            yield Span.ready(chunk)
        self._store, self._complete = store, True
