"""Work on threads: an ordered map with bounded read-ahead, and values that threads share."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

from mindrecord.errors import on_callers_behalf

T = TypeVar("T")
R = TypeVar("R")

#: ``map`` itself, or one that has other machines do the work. Then its arguments must pickle.
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]


class computed_once(Generic[R]):
    """Like ``functools.cached_property``, for an object that threads share.

    One thread computes the value, and the others wait for it. ``cached_property`` lets them all
    compute it from Python 3.12 on. Before that it has one lock for all objects of the class, which
    a forked child may inherit while it is held.
    """

    def __init__(self, compute: Callable[[Any], R]) -> None:
        self._compute = compute
        #: By process and object. They are kept here, so that the objects still pickle.
        self._locks: dict[tuple[int, int], threading.RLock] = {}

    def __get__(self, instance: object, owner: type | None = None) -> R:
        if instance is None:
            return self  # type: ignore[return-value]
        values, name, key = vars(instance), self._compute.__name__, (os.getpid(), id(instance))
        with self._locks.setdefault(key, threading.RLock()):
            if name not in values:
                values[name] = self._compute(instance)
            self._locks.pop(key, None)
        return values[name]  # type: ignore[no-any-return]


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
    function = on_callers_behalf(function)
    with ThreadPoolExecutor(workers, "mindrecord") as pool:
        yield from map_ahead(lambda item: pool.submit(function, item), items, ahead or 2 * workers)
