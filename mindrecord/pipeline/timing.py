"""A stopwatch that charges each moment of a thread to one stage. It runs only for ``profile``."""

import os
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import NamedTuple, TypeVar

from mindrecord.pipeline.context import running

T = TypeVar("T")

#: Accounts that are no stage's. A stage's is its ``id``.
WAITING, FUSED, OTHER = "waiting", "fused", "other"


class Lap(NamedTuple):
    account: Hashable
    seconds: float
    processor_seconds: float


class Stopwatch:
    """Collects the laps of all threads, and of worker processes that have inherited it."""

    def __init__(self) -> None:
        self.laps: list[Lap] = []

    def record(self, lap: Lap) -> None:
        self.laps.append(lap)

    def run(
        self, account: Hashable, work: Callable[..., Iterator[T]], *inputs: Iterator[T]
    ) -> Iterator[T]:
        """``work``, charged for its own time and not for that of making its inputs."""
        return self._each(account, work(*(self._each(WAITING, each) for each in inputs)))

    @contextmanager
    def charging(self, account: Hashable) -> Iterator[None]:
        outer = _switch(self, account)
        try:
            yield
        finally:
            _switch(*outer)

    def _each(self, account: Hashable, items: Iterator[T]) -> Iterator[T]:
        while True:
            with self.charging(account):
                item = next(items, None)
            if item is None:
                return
            yield item


def charged_to(account: Hashable) -> AbstractContextManager[None]:
    """Does nothing, unless a stopwatch is running on this thread."""
    return _thread.stopwatch.charging(account) if _thread.stopwatch else nullcontext()


def each_charged_to(account: Hashable, items: Iterable[T]) -> Iterable[T]:
    """The same for the time that it takes to make ``items``."""
    return _thread.stopwatch._each(account, iter(items)) if _thread.stopwatch else items


class _Thread(threading.local):
    stopwatch: Stopwatch | None = None
    account: Hashable = WAITING
    since = 0.0, 0.0


_thread = _Thread()


def _switch(stopwatch: Stopwatch | None, account: Hashable) -> tuple[Stopwatch | None, Hashable]:
    """End this thread's lap and begin another. It returns what was being charged."""
    now, before = (time.perf_counter(), time.thread_time()), (_thread.stopwatch, _thread.account)
    if _thread.stopwatch and _thread.account != WAITING:
        lap = Lap(_thread.account, now[0] - _thread.since[0], now[1] - _thread.since[1])
        running.context.call_in_parent(partial(_thread.stopwatch.record, lap))
    _thread.stopwatch, _thread.account, _thread.since = stopwatch, account, now
    return before


def _forget() -> None:
    """A worker that is forked in the middle of a lap must not report it too."""
    _thread.stopwatch = None


os.register_at_fork(after_in_child=_forget)
