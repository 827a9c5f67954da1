"""Pools of threads."""

import threading
import weakref
from collections.abc import Callable
from queue import SimpleQueue

from mindrecord.errors import on_callers_behalf
from mindrecord.pipeline.executor.jobs import Job, Runner
from mindrecord.pipeline.executor.task import Task


class ThreadPool:
    """Starts jobs in the order of their submission. Its threads leave when it is dropped."""

    def __init__(self, size: int, on_start: Callable[[threading.Thread], object]) -> None:
        self.size = size
        self._on_start = on_start
        self._thread_count = 0
        self._queue: SimpleQueue[Job | None] = SimpleQueue()
        #: Used as an ordered set. Threads remove their jobs while the owner looks at copies.
        self._unfinished: dict[Job, None] = {}
        weakref.finalize(self, self._queue.put, None).atexit = False

    def submit(self, job: Job) -> None:
        self._unfinished[job] = None
        self._queue.put(job)
        if self._thread_count < min(len(self._unfinished), self.size):
            self._start_thread(Task.run)

    def blocking(self, job: Job) -> list[Job]:
        """The earlier jobs that are unfinished, if they leave no thread for ``job``."""
        jobs = list(self._unfinished.copy())
        ahead = jobs.index(job) if job in jobs else 0
        return jobs[:ahead] if ahead >= self.size else []

    def close(self) -> None:
        """Cancel the jobs, and tell the threads to leave. It does not wait for them."""
        for job in self._unfinished.copy():
            job.cancel()
        self._queue.put(None)

    def _start_thread(self, runner: Runner) -> None:
        # A daemon, so that a user's function which never returns cannot keep the program alive.
        arguments = self._queue, self._unfinished, runner
        work = on_callers_behalf(_work)
        thread = threading.Thread(target=work, name="mindrecord", args=arguments, daemon=True)
        self._thread_count += 1
        self._on_start(thread)
        thread.start()


def _work(queue: SimpleQueue[Job | None], unfinished: dict[Job, None], runner: Runner) -> None:
    while job := queue.get():
        job.run(runner)
        del unfinished[job], job
    queue.put(None)  # For the next thread.
