"""Decides where each part of a task runs, and owns the pools that run them."""

import atexit
import os
import threading
import time
from collections.abc import Callable, Sequence
from enum import Enum, auto
from functools import partial
from typing import TYPE_CHECKING, Protocol
from weakref import WeakKeyDictionary, WeakSet

from mindrecord.errors import UsageError
from mindrecord.pipeline.context import Cancelled
from mindrecord.pipeline.executor.gate import gate
from mindrecord.pipeline.executor.jobs import Job
from mindrecord.pipeline.executor.task import ANYWHERE, Pieces, Placement, Runs, Task
from mindrecord.pipeline.executor.threads import ThreadPool
from mindrecord.pipeline.memory import Recycler
from mindrecord.pipeline.timing import OTHER, Stopwatch

if TYPE_CHECKING:
    from mindrecord.pipeline.executor.processes import ProcessPool

_CLOSE_SECONDS = 0.1
_EXIT_SECONDS = 2


class Placed(Protocol):
    """A stage, as far as the executor knows it."""

    @property
    def placement(self) -> Placement: ...


class _Common(Enum):
    #: The threads for all work that needs no pool of its own.
    THREADS = auto()


_Home = ThreadPool | _Common

#: One stream's common threads, by the number of cuts before their jobs. Jobs that wait for their
#: inputs thus never use up the threads that would make those inputs.
CommonPools = dict[int, ThreadPool]


class Scheduler:
    def __init__(self, stages: Sequence[Placed], workers: int, stopwatch: Stopwatch | None) -> None:
        self.workers = workers
        self._stages, self._stopwatch = stages, stopwatch
        self._placements = {ANYWHERE, *(stage.placement for stage in stages)}
        self.chunk_bytes = max(placement.chunk_bytes for placement in self._placements)
        self._memory = Recycler()
        self._owner = os.getpid()
        self.is_closed = False
        self._threads: WeakSet[threading.Thread] = WeakSet()
        self._pools: WeakSet[ThreadPool] = WeakSet()
        self._stage_pools: WeakKeyDictionary[Placement, ThreadPool] = WeakKeyDictionary()
        #: By their size.
        self._process_pools: dict[int, ProcessPool] = {}

    def submit(self, task: Task, common: CommonPools) -> Job:
        """Start ``task``, and return the job that gives its pieces."""
        self.check_owner()
        if self.is_closed:
            raise Cancelled
        if self not in _started:
            _started.add(self)
            self._fork()
        return self._submit(task, self._home(task) or _Common.THREADS, common)

    def prioritize(self, job: Job) -> None:
        """Make sure that ``job`` can finish, though nobody takes the pieces of jobs before it."""
        for feeding in job.inputs:
            self.prioritize(feeding)
        for earlier in job.blocking(job):
            if earlier.may_pause:
                earlier.never_pause()
                self.prioritize(earlier)

    def check_owner(self) -> None:
        if os.getpid() != self._owner:
            raise UsageError(
                "This iterator was started before a fork, and its workers belong to the parent "
                "process. Make a new iterator in the child."
            )

    def check_processes(self) -> None:
        for pool in self._process_pools.values():
            pool.check()

    def close(self) -> None:
        """End the processes, and the threads that are not in the middle of a user's function."""
        if self.is_closed or os.getpid() != self._owner:
            return
        self.is_closed = True
        for pool in list(self._pools):
            pool.close()
        deadline = time.monotonic() + _CLOSE_SECONDS
        for thread in set(self._threads) - {threading.current_thread()}:
            if thread.is_alive():
                thread.join(max(deadline - time.monotonic(), 0))

    def _fork(self) -> None:
        """All processes start before the first thread does, and serve the whole pass."""
        sizes = {self._size(each) for each in self._placements if each.runs is Runs.IN_PROCESSES}
        if not sizes:
            return
        from mindrecord.pipeline.executor.processes import ProcessPool, may_fork

        for size in sorted(sizes) if may_fork() else ():
            pool = self._process_pools[size] = ProcessPool(size, self._threads.add)
            self._pools.add(pool)
            pool.fork([*self._stages, self._stopwatch] if self._stopwatch else self._stages)

    def _submit(self, task: Task, home: _Home, common: CommonPools) -> Job:
        inputs: list[Job] = []
        task = self._cut(task, home, inputs, common)
        if self._stopwatch:  # It must also run while the last stage's deferred work is done.
            task = Task(partial(self._stopwatch.run, OTHER, iter), (task,))
        job = Job(task, inputs, self._memory)
        if home is _Common.THREADS:
            home = common.get(job.depth) or common.setdefault(job.depth, self._new(self.workers))
        # Not in a weak dict, whose callback would swallow a Ctrl-C that came just then.
        job.blocking = home.blocking
        home.submit(job)
        return job

    def _cut(self, task: Task, home: _Home, cut_off: list[Job], common: CommonPools) -> Task:
        """The part of ``task`` that runs at ``home``. The other parts start as ``cut_off``."""
        inputs: list[Task | int] = []
        for each in task.inputs:
            assert isinstance(each, Task)
            own = self._home(each) or (home if self._goes_along(each, home) else _Common.THREADS)
            if own is home:
                inputs.append(self._cut(each, home, cut_off, common))
            else:
                cut_off.append(self._submit(each, own, common))
                inputs.append(len(cut_off) - 1)
        return Task(self._timed(task), tuple(inputs), takes_deferred=task.takes_deferred)

    def _timed(self, task: Task) -> Callable[..., Pieces]:
        if not self._stopwatch:
            return task.work
        stages = () if task.placement is ANYWHERE else self._stages
        account = next((id(each) for each in stages if each.placement is task.placement), OTHER)
        return partial(self._stopwatch.run, account, task.work)

    def _home(self, task: Task) -> _Home | None:
        """Where the last stage of ``task`` runs; None if the stage after it may decide."""
        placement = task.placement
        # The pipelines that flat_map makes came after the fork, so no process knows them.
        is_known = placement in self._placements
        size = self._size(placement)
        if placement.runs is Runs.IN_PROCESSES:
            pool = self._process_pools.get(size) if is_known else None
            # Written for processes, the function may well be unsafe on several threads.
            return pool or self._stage_pool(placement, 1)
        if placement.runs is Runs.ON_THREADS and (size == 1 or size < self.workers):
            return self._stage_pool(placement, size)
        if placement.runs is not Runs.ANYWHERE or not is_known:
            return _Common.THREADS
        homes = {self._home(each) for each in task.inputs if isinstance(each, Task)} - {None}
        home = homes.pop() if len(homes) == 1 else None
        return home if isinstance(home, ThreadPool) and self._goes_along(task, home) else None

    def _goes_along(self, task: Task, home: _Home) -> bool:
        """Whether our own stage joins a user's function, which it does unless that slows it."""
        if home is _Common.THREADS or self.workers == 1:
            return True
        asked = task.placement.workers or 0
        return home in self._process_pools.values() and max(asked, 2) <= home.size

    def _size(self, placement: Placement) -> int:
        return min(placement.workers or self.workers, self.workers)

    def _stage_pool(self, placement: Placement, size: int) -> ThreadPool:
        if placement not in self._stage_pools:
            self._stage_pools[placement] = self._new(size)
        return self._stage_pools[placement]

    def _new(self, size: int) -> ThreadPool:
        pool = ThreadPool(size, self._threads.add)
        self._pools.add(pool)
        return pool


_started: WeakSet[Scheduler] = WeakSet()


@atexit.register
def _close_all() -> None:
    """Python would stop our threads wherever they are, and some libraries abort on that."""
    for scheduler in list(_started):
        scheduler.close()
    gate.wait_until_idle(_EXIT_SECONDS)
