"""A step of a pipeline, as the other steps see it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

from mindrecord.dataset._run import Pass, Progress
from mindrecord.dataset._spans import Span
from mindrecord.errors import DataError, UsageError
from mindrecord.format.batch import Ints


class Stage(ABC):
    #: Its threads. None takes the configured number; 0 is for a stage with no work of its own.
    workers: int | None = 0
    #: Whether a finished pass over it leaves its inputs unfinished.
    ends_early = False
    #: Whether it must see values in order to know which rows it gives.
    needs_values = False

    def __init__(self, *inputs: "Stage") -> None:
        self.inputs = inputs
        #: When its epoch was last set, and to what. The latest in a pipeline holds.
        self._clock = 0, 0
        #: The same, for passes that other processes make.
        self._followed: Callable[[], tuple[int, int]] | None = None
        self.revision = 0
        self._counted: tuple[Hashable, int] | None = None

    @abstractmethod
    def spans(self, current: Pass) -> Iterable[Span]:
        """The rows of a pass. Only a stage that must see values may read any."""

    @abstractmethod
    def describe(self) -> str:
        """How checkpoints name this stage. Stored ones rely on the exact words."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.inputs[0].names

    @property
    def class_indexing(self) -> Mapping[str, int]:
        return self.inputs[0].class_indexing if self.inputs else {}

    @property
    def endless(self) -> bool:
        return any(stage.endless for stage in self.inputs)

    @property
    def streams(self) -> bool:
        """Whether its rows can only be had in order, and counted by reading."""
        return any(stage.needs_values for stage in self.walk())

    @property
    def has_one_size(self) -> bool:
        """Whether every epoch is sure to have the same number of rows."""
        return all(s.has_one_size and (s.steady or not self.needs_values) for s in self.inputs)

    @property
    def shuffled(self) -> bool:
        return any(stage.shuffled for stage in self.inputs)

    @property
    def steady(self) -> bool:
        """Whether every epoch holds the same values, in whatever order."""
        return not self.shuffled and all(stage.steady for stage in self.inputs)

    def size(self, current: Pass) -> int:
        """The number of rows in a pass. This way always works; arithmetic overrides it."""
        if self._counted is None or self._counted[0] != self._occasion(current):
            size = sum(span.count for span in self.spans(current))
            self._counted = self._occasion(current), size
        return self._counted[1]

    def progress(self, current: Pass, delivered: int) -> Progress | None:
        """How far the source has come after each rank delivered so many rows, if that follows."""
        return None

    def identify(self, current: Pass, positions: Ints) -> tuple[Ints, Ints | None]:
        """Numbers that stay with the rows in every epoch; and their places, if those move."""
        if self.shuffled or not self.has_one_size:
            raise UsageError(
                f"A cache cannot follow {self.describe()} here, as its rows differ from epoch to "
                "epoch. Put the cache earlier."
            )
        return positions, None

    def walk(self) -> Iterator["Stage"]:
        """This stage and all before it, sources first."""
        for stage in self.inputs:
            yield from stage.walk()
        yield self

    @property
    def clock(self) -> tuple[int, int]:
        return max(self._clock, self._followed()) if self._followed else self._clock

    @property
    def epoch(self) -> int:
        return max(stage.clock for stage in self.walk())[1]

    def set_epoch(self, epoch: int) -> None:
        for stage in self._in_step():
            stage._clock = time.monotonic_ns(), epoch

    def finish_epoch(self, epoch: int) -> None:
        for stage in self._in_step():
            stage.forget_epoch()
        self.set_epoch(epoch + 1)

    def forget_epoch(self) -> None:  # noqa: B027
        """Drop what was remembered for a pass that is over."""

    def follow(self, clock: Callable[[], tuple[int, int]]) -> None:
        for stage in self._in_step():
            stage._clock, stage._followed = stage.clock, clock

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_clock": self.clock, "_followed": None}

    def _in_step(self) -> Iterator["Stage"]:
        """Inputs share the epoch, so that a pipeline built anew for each one reshuffles."""
        yield self
        for stage in () if self.ends_early else self.inputs:
            yield from stage._in_step()

    def _occasion(self, current: Pass) -> Hashable:
        revisions = tuple(stage.revision for stage in self.walk())
        steady = all(stage.steady for stage in self.inputs)
        draw = None if steady else (current.seed, current.epoch, current.branch, current.pinned_key)
        return revisions, current.done, draw


class RowWise(Stage):
    """A stage that gives one row for each that it gets."""

    @property
    def steady(self) -> bool:
        return self.inputs[0].steady

    def size(self, current: Pass) -> int:
        return self.inputs[0].size(current)

    def progress(self, current: Pass, delivered: int) -> Progress | None:
        return self.inputs[0].progress(current, delivered)

    def identify(self, current: Pass, positions: Ints) -> tuple[Ints, Ints | None]:
        return self.inputs[0].identify(current, positions)


def name_of(function: Any) -> str:
    return str(getattr(function, "__name__", type(function).__name__))


def failure(function: Any, row: int, error: Exception) -> DataError:
    """To be raised from ``error``, whose traceback then shows too."""
    return DataError(f"{name_of(function)} failed on row {row}: {type(error).__name__}: {error}")
