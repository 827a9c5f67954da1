"""Random numbers for operators, from a counter.

They follow from the seed, the epoch, the row's place and the operator, so neither workers nor a
resume can change a result.
"""

import random
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from mindrecord import kernel
from mindrecord.format.batch import Ints
from mindrecord.format.permutation import derive_key
from mindrecord.pipeline import settings

#: Numbers from 0 up to 1: several for each row.
Draws = NDArray[np.float64]


def draws_for(places: Ints, key: Sequence[int], count: int) -> Draws:
    """``count`` numbers for each place. ``key`` stands for the pass and the operator."""
    draws = np.empty((len(places), count))
    kernel.active.draw(np.ascontiguousarray(places, np.int64), derive_key(*key), draws)
    return draws


class RowCounter:
    """Serves the random operators that a user's function calls, while it works on one row."""

    def __init__(self, key: Sequence[int]) -> None:
        self._key = key
        self.place = 0
        #: How many numbers this row has had, and whether any row has had one.
        self.used = 0
        self.has_drawn = False

    def draw(self) -> float:
        self.used, self.has_drawn = self.used + 1, True
        return (derive_key(*self._key, self.place, self.used) >> 11) / 2**52


class _Current(threading.local):
    counter: RowCounter | None = None


_current = _Current()


@contextmanager
def counting(key: Sequence[int]) -> Iterator[RowCounter]:
    outer, _current.counter = _current.counter, RowCounter(key)
    try:
        yield _current.counter
    finally:
        _current.counter = outer


def draws_for_call(count: int) -> list[float]:
    """For an operator that is called as a function. Outside a pipeline, ``set_seed`` decides."""
    draw = _current.counter.draw if _current.counter else settings.generator.random
    return [draw() for _ in range(count)]


def is_counting() -> bool:
    """Whether this thread is inside a function that a pipeline has called on a row."""
    return _current.counter is not None


def between(draw: float, ends: Sequence[float]) -> float:
    return ends[0] + draw * (ends[1] - ends[0])


def index_below(draw: float, count: int) -> int:
    return int(draw * count)


def generator_from(draw: float) -> random.Random:
    """For an operator that cannot say how many numbers it will need."""
    return random.Random(int(draw * 2**53))
