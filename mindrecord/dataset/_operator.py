"""What ``map`` knows about operators, and where they get their randomness."""

import random
import threading
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from mindrecord.dataset import config
from mindrecord.format.batch import Array
from mindrecord.format.permutation import derive_key


class Operator(ABC):
    """Takes one value for each input column. Several outputs come back as a tuple."""

    #: How many leading columns ``map`` passes when ``input_columns`` is not given.
    _default_inputs = 1

    @abstractmethod
    def __call__(self, *values: Any) -> Any: ...

    def _on_batch(self, *columns: Array) -> Array | tuple[Array, ...] | None:
        """Work on many rows at once, or return None to be called for each.

        The columns are dense, with the row as their first axis. The result, stacked, must equal
        that of the calls row by row; so must any error, for which returning None will do.
        """
        return None


class _Place(threading.local):
    """Where in a pipeline this thread is working: ``map`` sets it before each call."""

    key: tuple[int, ...] | None = None
    draws = 0


_place = _Place()
_is_worker = False


def set_place(key: tuple[int, ...] | None) -> None:
    """``key`` is (seed, epoch, position, operator), or None outside a pipeline."""
    _place.key, _place.draws = key, 0


def has_drawn() -> bool:
    """Whether a random operator has run since the place was set."""
    return _place.draws > 0


def own_global_randomness() -> None:
    """Say that this process is a worker of ours, and runs one call at a time."""
    global _is_worker
    _is_worker = True


def seed_worker(*key: int) -> None:
    """Forked workers would all repeat their parent's random numbers, and in every epoch."""
    if _is_worker:
        random.seed(derive_key(*key))
        np.random.seed(derive_key(*key) % 2**32)


def generator() -> random.Random:
    """A generator for one call of a random operator.

    In a pipeline it follows from the place alone, so workers and resumes cannot change a result.
    Elsewhere it follows from ``config.set_seed``, if that was called.
    """
    if _place.key is None:
        return config._plain_calls
    _place.draws += 1
    return random.Random(repr((*_place.key, _place.draws)))
