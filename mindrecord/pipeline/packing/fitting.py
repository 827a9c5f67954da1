"""Which rows go into a pack together, so that none is split and little room is left.

Only how many rows there are of each length decides the patterns. So the number of packs does not
depend on the order of the rows, and the search takes no longer for a billion rows than for a few.

Checkpoints rely on these exact patterns, so tests pin them.
"""

from bisect import bisect_left, bisect_right
from collections import Counter

import numpy as np

from mindrecord.format.batch import Ints

#: How many rows of each length a pack holds, and how many such packs there are.
Pattern = tuple[dict[int, int], int]

#: The shares of a pack that a search may leave empty before it looks for a pair of shorter rows.
#: None suits all lengths. The first gives best-fit decreasing, which is mostly good enough.
_TOLERANCES = 1, 1 / 64, 1 / 16, 1 / 10
_GOOD_FILL = 0.99


def find_patterns(rows_by_length: Ints, length: int) -> list[Pattern]:
    """Patterns that use each row once, except the empty ones. No row is longer than ``length``."""
    items = int(rows_by_length @ np.arange(len(rows_by_length)))
    good = max(items / length / _GOOD_FILL, -(-items // length))
    found = []
    for tolerance in _TOLERANCES:
        found.append(_Search(rows_by_length, length, int(tolerance * length)).run())
        if count_packs(found[-1]) <= good:
            break
    return min(found, key=count_packs)


def count_packs(patterns: list[Pattern]) -> int:
    return sum(packs for _, packs in patterns)


class _Search:
    """Fills one pack, longest rows first, and repeats its pattern for as long as rows last."""

    def __init__(self, rows_by_length: Ints, length: int, tolerance: int) -> None:
        self._length, self._tolerance = length, tolerance
        self._left = rows_by_length.copy()
        #: The lengths of which rows are left, in ascending order.
        self._lengths: list[int] = (np.flatnonzero(rows_by_length[1:]) + 1).tolist()

    def run(self) -> list[Pattern]:
        patterns = []
        while self._lengths:
            pack = self._fill_one()
            more = min(int(self._left[length]) // rows for length, rows in pack.items())
            for length, rows in pack.items() if more else ():
                self._use(length, more * rows)
            patterns.append((dict(pack), 1 + more))
        return patterns

    def _fill_one(self) -> Counter[int]:
        pack: Counter[int] = Counter()
        room = self._length
        while longest := self._longest(room):
            is_loose = pack and room - longest > self._tolerance
            if not (length := is_loose and self._towards_a_pair(room, longest)):
                length = longest
            # Room for two more is kept, as the last rows decide how full the pack gets.
            rows = max(1, min(int(self._left[length]), room // longest - 2))
            self._use(length, rows)
            pack[length] += rows
            room -= length * rows
        return pack

    def _towards_a_pair(self, room: int, longest: int) -> int:
        """The length to add if two rows are to fill the room, now or after this one; else 0."""
        shorter = np.arange(room - longest, room // 2 + 1)
        pairs = np.minimum(self._left[shorter], self._left[room - shorter])
        pairs[2 * shorter == room] //= 2
        if pairs.any():  # The most plentiful, so that no length runs out early.
            return int(shorter[pairs.argmax()])
        least = 2 * self._lengths[0]
        return self._longest(room - least) if room - longest < least else 0

    def _longest(self, room: int) -> int:
        """Of the rows that fit; 0 if none does."""
        fitting = bisect_right(self._lengths, room)
        return fitting and self._lengths[fitting - 1]

    def _use(self, length: int, rows: int) -> None:
        self._left[length] -= rows
        if not self._left[length]:
            del self._lengths[bisect_left(self._lengths, length)]
