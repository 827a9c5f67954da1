"""Where the items of rows lie in packs. It follows from the rows' lengths alone."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from mindrecord.format.batch import Array, Ints
from mindrecord.format.permutation import derive_key, permute, scramble
from mindrecord.pipeline.packing.fitting import find_patterns
from mindrecord.pipeline.ragged import narrowed, ranges, starts_of


class Segments(NamedTuple):
    """The runs of items that make some packs, in order. Each is a row, or a part of one."""

    #: For each pack, how many segments it has.
    per_pack: Ints
    #: For each segment, its row's position, and that row's length.
    rows: Ints
    lengths: Ints
    #: For each segment, where it starts in its row, and how many items it has.
    offsets: Ints
    counts: Ints


class Layout(ABC):
    #: The number of packs.
    size: int

    @abstractmethod
    def segments(self, packs: Ints) -> Segments: ...


class Joined(Layout):
    """Rows one after another, cut at every ``length`` items.

    The first ``used`` items went into earlier packs. A pack that is not full counts only
    ``at_end``.
    """

    def __init__(self, lengths: Array, length: int, used: int, at_end: bool) -> None:
        self.lengths = narrowed(lengths)
        self._length, self._used, self._total = length, used, int(lengths.sum())
        full, rest = divmod(self._total - used, length)
        self.size = full + (at_end and rest > 0)

    def remainder(self) -> tuple[int, int]:
        """The first row that has items left for later packs, and how many of them are used."""
        bounds, end = _bounds_of(self), self._used + self.size * self._length
        row = int(bounds.searchsorted(end, side="right")) - 1
        return row, end - int(bounds[row])

    def segments(self, packs: Ints) -> Segments:
        bounds, starts = _bounds_of(self), self._used + packs * self._length
        stops = np.minimum(starts + self._length, self._total)
        firsts = bounds.searchsorted(starts, side="right") - 1
        per_pack = bounds.searchsorted(stops) - firsts
        rows = ranges(firsts, per_pack)
        begins, ends = bounds[rows], bounds[rows + 1]
        cut_begins = np.maximum(begins, starts.repeat(per_pack))
        counts = np.minimum(ends, stops.repeat(per_pack)) - cut_begins
        found = Segments(per_pack, rows, ends - begins, cut_begins - begins, counts)
        return found if counts.all() else _without_empty(found)


@lru_cache(maxsize=32)
def _bounds_of(layout: Joined) -> Ints:
    """Where each row starts, and then the total. For all layouts, they would take much memory."""
    return np.append(0, layout.lengths.cumsum(dtype=np.int64))


class Groups:
    """Which lengths each pack holds, and which rows have each length.

    ``blocks`` has the rows' lengths. The places of all rows are numbered from the shortest up.
    """

    def __init__(self, blocks: Sequence[Array], length: int) -> None:
        size = 1 + max(int(block.max()) for block in blocks)
        #: By length, how many rows have it, and their first place.
        self.totals: Ints = reduce(np.add, (np.bincount(b, minlength=size) for b in blocks))
        self.firsts = starts_of(self.totals)
        #: By place, a row's position.
        self.rows = _sorted_by_length(blocks, self.totals)
        patterns = find_patterns(self.totals, length)
        repeats = np.array([packs for _, packs in patterns], np.int64)
        self.size, self._first_packs = int(repeats.sum()), starts_of(repeats)
        # An entry is the rows of one length in one pattern.
        self._entries = np.array([len(pack) for pack, _ in patterns], np.int64)
        self._first_entries = starts_of(self._entries)
        entries = [entry for pack, _ in patterns for entry in pack.items()]
        self._lengths, self._copies = np.array(entries, np.int64).reshape(-1, 2).T
        by_length = self._lengths.argsort(kind="stable")
        rows = (self._copies * repeats.repeat(self._entries))[by_length]
        self._first_places = self.totals[0] + starts_of(rows)[by_length.argsort()]

    def places(self, packs: Ints) -> tuple[Ints, Ints, Ints]:
        """How many rows each pack has; and for each of those rows, its length and its place."""
        patterns = self._first_packs.searchsorted(packs, side="right") - 1
        entry_counts = self._entries[patterns]
        entries = ranges(self._first_entries[patterns], entry_counts)
        copies = self._copies[entries]
        earlier_packs = (packs - self._first_packs[patterns]).repeat(entry_counts)
        places = ranges(self._first_places[entries] + copies * earlier_packs, copies)
        per_pack = np.add.reduceat(copies, starts_of(entry_counts))
        return per_pack, self._lengths[entries].repeat(copies), places


class Fitted(Layout):
    """Whole rows. ``key`` shuffles the packs, and the rows of each length among their places."""

    def __init__(self, groups: Groups, key: int) -> None:
        self._groups, self._key, self.size = groups, key, groups.size
        # By length, x -> (step * x + shift) % rows, as it can be computed for all lengths at once.
        rows, lengths = np.maximum(groups.totals, 1), np.arange(len(groups.totals))
        self._shifts = scramble(lengths, derive_key(key, "shifts")) % rows
        self._steps = scramble(lengths, derive_key(key, "steps")) % np.minimum(rows, 2**62 // rows)
        while (repeating := np.gcd(self._steps, rows) > 1).any():
            self._steps[repeating] += 1

    def segments(self, packs: Ints) -> Segments:
        groups = self._groups
        per_pack, lengths, places = groups.places(permute(packs, self.size, self._key))
        firsts = groups.firsts[lengths]
        moved = self._steps[lengths] * (places - firsts) + self._shifts[lengths]
        rows = groups.rows[firsts + moved % groups.totals[lengths]].astype(np.int64)
        return Segments(per_pack, rows, lengths, np.zeros_like(lengths), lengths)


def _without_empty(segments: Segments) -> Segments:
    per_pack, *others = segments
    kept = segments.counts > 0
    return Segments(np.add.reduceat(kept, starts_of(per_pack)), *(each[kept] for each in others))


def _sorted_by_length(blocks: Sequence[Array], totals: Ints) -> Array:
    """The positions of the rows, in a stable order of length.

    It is a counting sort of one block at a time, as ``argsort`` would take 16 bytes for each row.
    """
    free, first = starts_of(totals), 0
    positions = np.empty(totals.sum(), np.min_scalar_type(totals.sum()))
    for block in blocks:
        counts = np.bincount(block, minlength=len(totals))
        positions[ranges(free, counts)] = first + block.argsort(kind="stable")
        free, first = free + counts, first + len(block)
    return positions
