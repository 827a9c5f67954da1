"""What an audit finds. A million findings are a few arrays, until each is asked for."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, overload

import numpy as np

from mindrecord.format.batch import Ints

KINDS = ("unreadable", "duplicate", "conflict", "leak", "label", "box", "empty")


class RowId(NamedTuple):
    """A row's split, and its number there."""

    #: The name of the split.
    split: str
    #: The number of the row in that split, from 0.
    row: int


@dataclass(frozen=True)
class Finding:
    """One fault, of one row or of a group of rows that have the same content."""

    #: ``unreadable``, ``duplicate``, ``conflict``, ``leak``, ``label``, ``box`` or ``empty``.
    kind: str
    #: The rows that have the fault.
    rows: tuple[RowId, ...]
    #: What is wrong, in words.
    cause: str


class Numbering:
    """Numbers the rows of all splits in one run."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self.splits = list(sizes)
        #: Each split's first number, and then the total.
        self.starts: Ints = np.cumsum([0, *sizes.values()], dtype=np.int64)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def split_of(self, numbers: Ints) -> Ints:
        return self.starts.searchsorted(numbers, side="right") - 1

    def ids(self, numbers: Ints) -> tuple[RowId, ...]:
        splits = self.split_of(numbers)
        pairs = zip(splits.tolist(), (numbers - self.starts[splits]).tolist(), strict=True)
        return tuple(RowId(self.splits[split], row) for split, row in pairs)


class FindingArrays(NamedTuple):
    """All the findings of one kind."""

    kind: str
    #: The rows of one finding after another.
    numbers: Ints
    #: Where each finding starts in ``numbers``, and then their length.
    bounds: Ints
    #: One for each finding, or one for all.
    causes: Sequence[str]


class Findings(Sequence[Finding]):
    """In the order of ``KINDS``, and then of their first rows."""

    def __init__(self, numbering: Numbering, found: Sequence[FindingArrays]) -> None:
        self._numbering = numbering
        self._found = sorted(found, key=lambda each: KINDS.index(each.kind))
        self._starts = [0, *accumulate(len(each.bounds) - 1 for each in self._found)]

    def __len__(self) -> int:
        return self._starts[-1]

    @overload
    def __getitem__(self, index: int) -> Finding: ...
    @overload
    def __getitem__(self, index: slice) -> list[Finding]: ...
    def __getitem__(self, index: int | slice) -> Finding | list[Finding]:
        if isinstance(index, slice):
            return [self[at] for at in range(len(self))[index]]
        index = range(len(self))[index]
        which = bisect_right(self._starts, index) - 1
        (kind, numbers, bounds, causes), at = self._found[which], index - self._starts[which]
        rows = self._numbering.ids(numbers[bounds[at] : bounds[at + 1]])
        return Finding(kind, rows, causes[at % len(causes)])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and len(self) == len(other) and list(self) == list(other)

    def __repr__(self) -> str:
        return repr(self[:]) if len(self) < 10 else f"<{len(self):,} findings>"

    def by_kind(self) -> dict[str, range]:
        """The indices of each kind that was found."""
        spans = map(range, self._starts, self._starts[1:])
        return {each.kind: span for each, span in zip(self._found, spans, strict=True) if span}


@dataclass(frozen=True)
class Audit:
    """What ``audit`` found."""

    #: A sequence of ``Finding``. It is empty if nothing is wrong.
    findings: Findings
    #: By split, how many rows there are.
    rows: dict[str, int]
    #: By split, how many rows ``clean`` keeps, or would keep.
    kept: dict[str, int]
    #: The fields that were compared as content.
    content: tuple[str, ...]
    #: The fields that were compared as labels.
    labels: tuple[str, ...]

    @property
    def counts(self) -> dict[str, int]:
        """The number of findings of each kind that was found."""
        return {kind: len(span) for kind, span in self.findings.by_kind().items()}
