"""An ordered map with bounded read-ahead, and a safe way to wait for threads."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_PATIENCE_SECONDS = 5


def map_ahead(
    submit: Callable[[T], Future[R]], items: Iterable[T], ahead: int
) -> Generator[R, None, None]:
    """Yield results in order, with at most ``ahead`` items in flight.

    An error from ``items`` also arrives in order, after the results that came before it.
    """
    pending: deque[Future[R]] = deque()
    source = iter(items)
    try:
        while True:
            try:
                pending.append(submit(next(source)))
            except StopIteration:
                break
            except Exception as error:
                pending.append(Future())
                pending[-1].set_exception(error)
                break
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def map_on_threads(
    function: Callable[[T], R], items: Iterable[T], workers: int, ahead: int | None = None
) -> Generator[R, None, None]:
    """``map`` on threads, which end when the generator does."""
    with ThreadPoolExecutor(workers, "mindrecord") as pool:
        yield from map_ahead(lambda item: pool.submit(function, item), items, ahead or 2 * workers)


def wait_briefly(threads: Iterable[threading.Thread]) -> None:
    """Wait for threads that were told to end, but not for one that is stuck in a user's function.

    The garbage collector may call this on any thread and under any lock, where ``join`` can hang.
    """
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        if not set(threading.enumerate()).intersection(threads) - {threading.current_thread()}:
            return
        time.sleep(0.0001)
