"""One pass over a pipeline: its random keys, its threads and its processes."""

import os
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from mindrecord._parallel import map_ahead, wait_briefly
from mindrecord.dataset import config
from mindrecord.dataset._columns import Recycler
from mindrecord.dataset._spans import Chunk, Span, Task
from mindrecord.format.batch import Ints
from mindrecord.format.permutation import derive_key
from mindrecord.storage.system import keep_freed_memory

if TYPE_CHECKING:
    from mindrecord.dataset._processes import Processes

#: Seeds from here up come by chance. Those that users set are below it.
CHANCE_SEEDS = 2**32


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
        """As in MindSpore, only a chosen seed shuffles the inputs of a zip alike."""
        if self.pinned_key is not None:
            return self.pinned_key
        branch = [self.branch] if self.seed >= CHANCE_SEEDS else []
        return derive_key(self.seed, self.epoch, *branch)

    def on(self, run: "Run") -> "Pass":
        return replace(self, run=run)

    def fork(self, number: int) -> "Pass":
        return replace(self, branch=derive_key(self.branch, number))


class Pace:
    """Finds how many rows make a good task: many to spread its cost, few to fit in the cache."""

    _SECONDS = 0.02
    _BYTES = 2**22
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
        self.memory = Recycler()
        self._closed = False
        self._owner = os.getpid()
        self._crews: WeakValueDictionary[object, Crew] = WeakValueDictionary()
        self._threads: list[threading.Thread] = []
        self.pool = self.new_pool(workers)

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        if os.getpid() != self._owner:
            return
        self.pool.shutdown(wait=False, cancel_futures=True)
        for crew in list(self._crews.values()):
            crew.dismiss()
        wait_briefly(self._threads)

    def crew(self, stage: object, workers: int | None) -> "Crew":
        """A stage's own workers. They leave early if none of its spans or tasks is left."""
        size = min(workers or self.workers, self.workers)
        return self._crews.get(stage) or self._crews.setdefault(stage, Crew(self, size))

    def new_pool(self, workers: int) -> ThreadPoolExecutor:
        threads = self._threads

        def enlist() -> None:
            threads.append(threading.current_thread())

        return ThreadPoolExecutor(workers, "mindrecord", enlist)

    def check_open(self) -> None:
        """Lets a long task end early once nobody waits for it."""
        if self._closed:
            raise CancelledError

    def chunks(self, spans: Iterable[Span]) -> Generator[Chunk, None, None]:
        """Read spans on the threads, in order. An error arrives after the rows before it."""
        pace = Pace()
        keep_freed_memory()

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
            return self.pool.submit(attempt, part[0].plan(part[1]), *part)

        ahead = min(config.get_prefetch_size(), self.workers + 1)
        for chunks in map_ahead(submit, parts(), ahead):
            yield from chunks


class Crew:
    """Calls a user's function, on fewer threads than the run has or in processes."""

    def __init__(self, run: Run, size: int) -> None:
        self._run, self._size = run, size
        self._lane = run.new_pool(size) if size < run.workers else None
        self._processes: Processes | None = None

    def after(self, task: Task, work: Callable[[Chunk], Chunk]) -> Task:
        """``work(task())``. On a lane of its own, calls start in the order of planning."""
        if self._lane is None:
            return lambda: work(task())
        before = self._run.pool.submit(task)
        result = self._lane.submit(lambda: work(before.result()))
        return partial(self._wait, result)

    def bind(self, function: Callable[..., Any], in_processes: bool) -> Callable[..., Any]:
        """``function`` with ``Run.check_open`` as its first argument, here or in the processes."""
        if in_processes and self._processes is None:
            from mindrecord.dataset._processes import Processes

            self._processes = Processes(function, self._size) if Processes.allowed() else None
        return self._processes.call if self._processes else partial(function, self._run.check_open)

    def dismiss(self) -> None:
        if self._lane:
            self._lane.shutdown(wait=False, cancel_futures=True)
        if self._processes:
            self._processes.end()

    def _wait(self, result: Future[Chunk]) -> Chunk:
        """A method, so that the crew lasts as long as its tasks."""
        return result.result()


def _up_to_error(span: Span, positions: Ints, error: Exception) -> Iterator[Chunk]:
    """Read a failed chunk again row by row, so that where a pass ends is no matter of luck."""
    for row in range(len(positions) - 1):
        yield span.plan(positions[row : row + 1])()
    raise error
