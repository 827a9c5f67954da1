"""Which epoch a pipeline is in."""

import time
from collections.abc import Callable, Sequence

from mindrecord.format.permutation import derive_key

#: When an epoch was set, and to what. Of several marks, the latest holds.
Mark = tuple[int, int]

_NEVER: Mark = 0, 0
#: A pass counts its first row and its second, which come as chunks of their own. So a warning
#: takes two loops that were left early, but four mere looks at the first row.
_REREAD_ROWS = 4
_lead = 0


def now() -> int:
    """The time for a mark. A machine's processes share it, and it is after every unpickled mark."""
    return time.monotonic_ns() + _lead


def _unpickled_clock(mark: Mark, pickled_at: int) -> "Clock":
    """The monotonic clock starts anew on another machine, and after a reboot."""
    global _lead
    _lead += max(pickled_at - now(), 0)
    return Clock(mark)


class Clock:
    def __init__(self, mark: Mark = _NEVER) -> None:
        self._mark = mark
        self._followed: Callable[[], Mark] | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return _unpickled_clock, (self.read(), now())

    def read(self) -> Mark:
        return max(self._mark, self._followed()) if self._followed else self._mark

    def set(self, epoch: int) -> None:
        self._mark = now(), epoch

    def follow(self, other: Callable[[], Mark]) -> None:
        self._mark, self._followed = self.read(), other


class _Family:
    """What the pipelines with the same kinds of stages on one source have done."""

    def __init__(self) -> None:
        self.clock = Clock()
        #: How many first and second rows have been delivered since the epoch had this mark.
        self.first_rows: tuple[Mark, int] = _NEVER, 0
        self.has_warned = False


class Epochs:
    """One pipeline's count of epochs. Passes over other pipelines never move it.

    It starts where the last pipeline of its family has finished, so that one which is built anew
    for each epoch still reshuffles.
    """

    def __init__(self, kind: str = "source", inputs: Sequence["Epochs"] = ()) -> None:
        self._kinds: int = derive_key(kind, *(each._kinds for each in inputs))
        self._chosen = Clock()
        #: The choices of ``set_epoch``, on this pipeline and on all that it is built on.
        self._choices: set[Clock] = {self._chosen}.union(*(each._choices for each in inputs))
        #: For each source, its families by their kinds of stages.
        sources = {id(source): source for each in inputs for source in each._sources}
        self._sources: list[dict[int, _Family]] = list(sources.values()) or [{}]
        families = (source[self._kinds] for source in self._sources if self._kinds in source)
        self._own = Clock(max((family.clock.read() for family in families), default=_NEVER))

    @property
    def mark(self) -> Mark:
        return max(self._own.read(), *(clock.read() for clock in self._choices))

    @property
    def upcoming(self) -> int:
        """The epoch of the next pass."""
        return self.mark[1]

    def choose(self, epoch: int) -> None:
        """For this pipeline, and for all that are built on it."""
        self._chosen.set(epoch)

    def go_to(self, epoch: int) -> None:
        """After a finished pass, or for a resume."""
        for clock in self._clocks():
            clock.set(epoch)

    def follow(self, other: Callable[[], Mark]) -> None:
        """Also count the passes that other processes make over copies of the pipeline."""
        for clock in self._clocks():
            clock.follow(other)

    def note_first_row(self) -> None:
        """A pass has delivered its first or its second row."""
        self._families()[0].first_rows = self.mark, self._first_rows() + 1

    def is_newly_stuck(self) -> bool:
        """True once, when passes that were left early have given the same rows again and again."""
        family = self._families()[0]
        if family.has_warned or self._first_rows() < _REREAD_ROWS:
            return False
        family.has_warned = True
        return True

    def _first_rows(self) -> int:
        mark, count = self._families()[0].first_rows
        return count if mark == self.mark else 0

    def _families(self) -> list[_Family]:
        return [source.setdefault(self._kinds, _Family()) for source in self._sources]

    def _clocks(self) -> list[Clock]:
        return [self._own, *(family.clock for family in self._families())]
