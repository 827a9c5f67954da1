"""Orders of rows, computed a piece at a time. They know nothing of ranks or of reading."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from mindrecord.format.batch import Array, Ints
from mindrecord.format.permutation import derive_key, permute

_PARTIAL_ROWS = 1_000_000


class Shuffle(str, Enum):
    """How rows are mixed."""

    FALSE = "false"
    #: The same as GLOBAL, which needs no memory at any size.
    ADAPTIVE = "adaptive"
    GLOBAL = "global"
    #: Within each million rows.
    PARTIAL = "partial"
    #: The files, but not the rows in them.
    FILES = "files"
    #: The rows in each file, but not the files.
    INFILE = "infile"


@dataclass(frozen=True)
class Order:
    size: int
    #: The rows that stand at some positions.
    at: Callable[[Ints], Ints]
    #: Which of some positions hold a row only because the order has wrapped around.
    is_extra: Callable[[Ints], Array] | None = None
    #: Where the sampler has chosen the batches too.
    batch_sizes: tuple[int, ...] = ()

    @staticmethod
    def counting(size: int, start: int = 0, step: int = 1) -> "Order":
        return Order(size, lambda positions: start + positions * step)

    @staticmethod
    def listing(rows: Ints) -> "Order":
        return Order(len(rows), rows.__getitem__)

    def of(self, other: "Order") -> "Order":
        """Take our rows as positions in ``other``."""

        def is_extra(positions: Ints) -> Array:
            return self.extra(positions) | other.extra(self.at(positions))

        wraps = self.is_extra or other.is_extra
        return Order(self.size, lambda at: other.at(self.at(at)), is_extra if wraps else None)

    def wrapping(self) -> "Order":
        """Positions past the end start over."""
        return Order(
            self.size,
            lambda positions: self.at(positions % self.size),
            lambda positions: (positions >= self.size) | self.extra(positions % self.size),
        )

    def extra(self, positions: Ints) -> Array:
        return self.is_extra(positions) if self.is_extra else np.zeros(len(positions), bool)

    def first(self, count: int | None) -> "Order":
        return self if count is None else replace(self, size=min(count, self.size))


def permutation(size: int, key: int) -> Order:
    return Order(size, lambda positions: permute(positions, size, key))


def shuffled(mode: Shuffle, starts: Ints, key: int, resident: int | None = None) -> Order:
    """``starts`` has each file's first row, and then the total.

    If only ``resident`` files can be at hand together, rows are mixed within that many at a time.
    """
    size, files = int(starts[-1]), len(starts) - 1
    if mode is Shuffle.FALSE:
        return Order.counting(size)
    if mode is Shuffle.INFILE:
        return _within_blocks(starts, key)
    if mode is Shuffle.FILES or (resident is not None and resident < files):
        by_file, mixed_starts = of_files(starts, permute(np.arange(files), files, key))
        if mode is Shuffle.FILES:
            return by_file
        return _within_blocks(np.append(mixed_starts[:-1:resident], size), key).of(by_file)
    if mode is Shuffle.PARTIAL:
        return within_windows(size, _PARTIAL_ROWS, key)
    return permutation(size, key)


def of_files(starts: Ints, files: Ints) -> tuple[Order, Ints]:
    """The rows of some files, one file after another; and where each begins among them."""
    new_starts = np.cumsum([0, *np.diff(starts)[files]], dtype=np.int64)
    shifts = starts[files] - new_starts[:-1]

    def at(positions: Ints) -> Ints:
        return positions + shifts[new_starts.searchsorted(positions, side="right") - 1]

    return Order(int(new_starts[-1]), at), new_starts


def within_windows(size: int, window: int, key: int, first_row: int = 0) -> Order:
    """Each run of ``window`` rows mixed on its own. ``first_row`` only varies the keys."""

    def at(positions: Ints) -> Ints:
        firsts = positions - positions % window
        return _mix_blocks(positions, firsts, np.minimum(size - firsts, window), key, first_row)

    return Order(size, at)


def _within_blocks(bounds: Ints, key: int) -> Order:
    def at(positions: Ints) -> Ints:
        after = bounds.searchsorted(positions, side="right")
        firsts = bounds[after - 1]
        return _mix_blocks(positions, firsts, bounds[after] - firsts, key)

    return Order(int(bounds[-1]), at)


def _mix_blocks(positions: Ints, firsts: Ints, sizes: Ints, key: int, first_row: int = 0) -> Ints:
    rows = np.empty_like(positions)
    for first in set(firsts.tolist()):
        inside = firsts == first
        size, block_key = int(sizes[inside.argmax()]), derive_key(key, first_row + first)
        rows[inside] = first + permute(positions[inside] - first, size, block_key)
    return rows
