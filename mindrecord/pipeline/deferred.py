"""Columns whose work is noted, but not yet done. This is how operators fuse.

Each operator adds to the note, also across ``map`` calls. The first one that cannot, or ``batch``,
has the column computed, in one pass. No such column leaves its task.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from mindrecord.format.batch import Array, Ints

Allocate = Callable[[tuple[int, ...], np.dtype[Any]], Array]


class CannotDefer(Exception):
    """The work must be done the ordinary way, which also raises any error that it deserves."""


class Deferred(ABC):
    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """That of the computed column."""

    @property
    @abstractmethod
    def dtype(self) -> np.dtype[Any]:
        """That of the computed column: object, if its rows differ in shape."""

    @abstractmethod
    def __getitem__(self, which: Ints | slice) -> "Deferred": ...

    @abstractmethod
    def row_bytes(self) -> Ints:
        """The memory that each row will take."""

    @abstractmethod
    def compute(self, rows: Ints, empty: Allocate) -> Array:
        """The column. A dense one is made in what ``empty`` gives. ``rows`` are for messages."""


class Scattering(Deferred):
    """A dense column whose work cannot fail, and which can be made in any rows of another."""

    @abstractmethod
    def scatter(self, column: Array, indices: Ints) -> None: ...
