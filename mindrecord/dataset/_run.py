"""One pass over a pipeline: its random keys, its threads and its processes."""

import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mindrecord._parallel import map_ahead
from mindrecord.dataset import config
from mindrecord.dataset._spans import Chunk, Span, Task
from mindrecord.format.batch import Ints
from mindrecord.format.permutation import derive_key

if TYPE_CHECKING:
    from mindrecord.dataset._processes import Processes

_THREAD_NAME = "mindrecord"


class Progress(NamedTuple):
    """How far all ranks together have come: finished repeats, and source rows after those."""

    laps: int = 0
    rows: int = 0


START = Progress()


@dataclass(frozen=True)
class Pass:
    """What a stage needs to know in order to say which rows it gives."""

    run: "Run"
    seed: int
    epoch: int
    #: Tells apart the inputs of a zip or a concat, which may be the same pipeline.
    branch: int = 0
    #: Sources leave out this much, as another set of ranks has delivered it.
    done: Progress = START
    #: Set by ``split``: sources keep this one order in every epoch.
    pinned_key: int | None = None
    #: Whether the results are kept for later epochs.
    cached: bool = False

    @property
    def order_key(self) -> int:
        return derive_key(self.seed, self.epoch) if self.pinned_key is None else self.pinned_key

    def on(self, run: "Run") -> "Pass":
        return replace(self, run=run)

    def fork(self, number: int) -> "Pass":
        return replace(self, branch=derive_key(self.branch, number))


class Pace:
    """Finds how many rows make a good task: many to spread its cost, few to fit in the cache."""

    _SECONDS = 0.02
    _BYTES = 2**21
    _ROWS = 2**10

    def __init__(self) -> None:
        self.rows = 1

    def measure(self, task: Task) -> Chunk:
        start = time.perf_counter()
        chunk = task()
        seconds = time.perf_counter() - start
        load = max(seconds / self._SECONDS, chunk.approximate_bytes / self._BYTES, 1e-9)
        self.rows = max(1, int(min(len(chunk) / load, 2 * self.rows, self._ROWS)))
        return chunk


class Run:
    """Owns the workers of a pass. They start when first needed, and end with it."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._closed = False
        self._owner = os.getpid()
        self._threads: dict[object, ThreadPoolExecutor] = {}
        self._processes: dict[object, Processes] = {}

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        if os.getpid() != self._owner:
            return
        for pool in self._threads.values():
            pool.shutdown(wait=False, cancel_futures=True)
        for processes in self._processes.values():
            processes.end()
        # The garbage collector may bring us here on a worker, which cannot wait for itself.
        if not threading.current_thread().name.startswith(_THREAD_NAME):
            for pool in self._threads.values():
                pool.shutdown()

    def check_open(self) -> None:
        """Lets a long task end early once nobody waits for it."""
        if self._closed:
            raise CancelledError

    def chunks(self, spans: Iterable[Span]) -> Generator[Chunk, None, None]:
        """Read spans on the threads, in order. An error arrives after the rows before it."""
        pace, pool = Pace(), self._pool(None, self.workers)

        def parts() -> Iterator[tuple[Span, Ints]]:
            for span in spans:
                start = 0
                while start < span.count:
                    positions = np.arange(start, min(start + pace.rows, span.count))
                    start += len(positions)
                    yield span, positions

        def attempt(task: Task, span: Span, positions: Ints) -> Iterable[Chunk]:
            try:
                return [pace.measure(task)]
            except Exception as error:
                return _up_to_error(span, positions, error)

        def submit(part: tuple[Span, Ints]) -> Future[Iterable[Chunk]]:
            return pool.submit(attempt, part[0].plan(part[1]), *part)

        ahead = min(config.get_prefetch_size(), 2 * self.workers)
        for chunks in map_ahead(submit, parts(), ahead):
            yield from chunks

    def limited(
        self, owner: object, workers: int | None, task: Task, work: Callable[[Chunk], Chunk]
    ) -> Task:
        """``work(task())``, with at most ``workers`` calls at a time, started in order."""
        if workers is None or workers >= self.workers:
            return lambda: work(task())
        before = self._pool(None, self.workers).submit(task)
        return self._pool(owner, workers).submit(lambda: work(before.result())).result

    def bind(
        self, owner: object, function: Callable[..., Any], workers: int | None, in_processes: bool
    ) -> Callable[..., Any]:
        """``function`` with ``check_open`` as its first argument, here or in worker processes."""
        if in_processes:
            from mindrecord.dataset._processes import Processes
        if not (in_processes and Processes.allowed()):
            return partial(function, self.check_open)
        if owner not in self._processes:
            self._processes[owner] = Processes(function, min(workers or self.workers, self.workers))
        return self._processes[owner].call

    def _pool(self, owner: object, workers: int) -> ThreadPoolExecutor:
        if owner not in self._threads:
            self._threads[owner] = ThreadPoolExecutor(workers, _THREAD_NAME)
        return self._threads[owner]


def _up_to_error(span: Span, positions: Ints, error: Exception) -> Iterator[Chunk]:
    """Read a failed chunk again row by row, so that where a pass ends is no matter of luck."""
    for row in range(len(positions) - 1):
        yield span.plan(positions[row : row + 1])()
    raise error
