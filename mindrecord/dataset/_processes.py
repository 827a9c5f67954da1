"""Worker processes for users' functions that hold the GIL."""

import multiprocessing
import os
import signal
import threading
import weakref
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing.process import BaseProcess
from typing import Any

from mindrecord._parallel import wait_briefly
from mindrecord.dataset._operator import own_global_randomness
from mindrecord.errors import DataError

_function: Callable[..., Any]


class Processes:
    """Workers are forked, so the function may be a lambda, and its data is not copied."""

    def __init__(self, function: Callable[..., Any], workers: int) -> None:
        context = multiprocessing.get_context("fork")
        others = set(multiprocessing.active_children())
        self._pool = ProcessPoolExecutor(workers, context, _start_worker, (function,))
        self._pool.submit(int)  # Forks them all now, before our threads are at work.
        workers_made = set(multiprocessing.active_children()) - others
        #: Also runs when this object is dropped.
        self.end = weakref.finalize(self, _end, self._pool, workers_made, os.getpid())

    @staticmethod
    def allowed() -> bool:
        """A daemon, such as a worker of PyTorch's loader, may have no children."""
        return not multiprocessing.current_process().daemon

    def call(self, *arguments: Any) -> Any:
        try:
            return self._pool.submit(_call, *arguments).result()
        except BrokenProcessPool:
            raise DataError(
                "A worker process died. It may have crashed or run out of memory; "
                "python_multiprocessing=False runs the same code in this process."
            ) from None


def _end(pool: ProcessPoolExecutor, workers: Iterable[BaseProcess], owner: int) -> None:
    if os.getpid() != owner:
        return
    # Killed while writing a result, a worker would leave the pool waiting for the rest of it.
    results, manager = pool._result_queue, pool._executor_manager_thread
    for worker in workers:
        worker.kill()
    if results is not None:
        results._writer.close()  # type: ignore[attr-defined]
    pool.shutdown(wait=False, cancel_futures=True)
    wait_briefly([manager])  # type: ignore[list-item]


def _start_worker(function: Callable[..., Any]) -> None:
    global _function
    _function = function
    own_global_randomness()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends us.
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _call(*arguments: Any) -> Any:
    return _function(lambda: None, *arguments)
