"""Iterators: passes over a pipeline, one epoch after another."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, Generic, TypeVar

from mindrecord.dataset import _checkpoint, config
from mindrecord.dataset._columns import cells
from mindrecord.dataset._run import START, Pass, Progress, Run
from mindrecord.dataset._spans import Span, skip
from mindrecord.dataset._stage import Stage
from mindrecord.errors import UsageError

Row = TypeVar("Row")
Shaper = Callable[[Sequence[str], Iterable[tuple[Any, ...]]], Iterator[Row]]


def as_dicts(names: Sequence[str], rows: Iterable[tuple[Any, ...]]) -> Iterator[dict[str, Any]]:
    return map(dict, map(zip, repeat(names), rows))


def as_lists(names: Sequence[str], rows: Iterable[tuple[Any, ...]]) -> Iterator[list[Any]]:
    return map(list, rows)


def visible_names(stage: Stage) -> list[str]:
    """MindSpore hides a ``_meta-`` column until it is renamed."""
    return [name for name in stage.names if not name.startswith("_meta-")]


def start_pass(stage: Stage, done: Progress = START) -> Pass:
    """The pass that is next. Use its ``run`` as a context manager."""
    default = config.get_num_parallel_workers()
    workers = max(default if step.workers is None else step.workers for step in stage.walk())
    return Pass(Run(workers or 1), _checkpoint.seed_of(stage), stage.epoch, done=done)


def read_rows(
    stage: Stage,
    current: Pass,
    names: Sequence[str],
    shape: Shaper[Row],
    choose: Callable[[Iterable[Span]], Iterable[Span]],
) -> Generator[Row, None, None]:
    with current.run as run:
        for chunk in run.chunks(choose(stage.spans(current))):
            columns = [cells(chunk.columns[name]) for name in names]
            yield from shape(names, zip(*columns, strict=True))


class DatasetIterator(Generic[Row]):
    """Each ``for`` loop over it is one epoch. One that is left early goes on where it stopped."""

    def __init__(
        self,
        stage: Stage,
        names: Sequence[str],
        shape: Shaper[Row],
        passes: int | None,
        strict: bool,
    ) -> None:
        self._stage, self._names, self._shape = stage, names, shape
        self._passes, self._finished, self._strict = passes, 0, strict
        self._pass: Pass | None = None
        self._rows: Generator[Row, None, None] | None = None
        self._delivered = 0

    def __iter__(self) -> "DatasetIterator[Row]":
        return self

    def __next__(self) -> Row:
        rows = self._rows or self._start()
        try:
            row = next(rows)
        except StopIteration:
            self._stage.finish_epoch(self._current().epoch)
            self._finished += 1
            self._pass, self._rows, self._delivered = None, None, 0
            raise
        except BaseException:
            self._rows = None  # Asked again, it tries the same row again.
            raise
        self._delivered += 1
        return row

    def state_dict(self) -> dict[str, Any]:
        """Where it stands, as small JSON that is the same on every rank."""
        current = self._current()
        with Run(1) as run:
            return _checkpoint.save(self._stage, current.on(run), self._delivered)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a state of the same data and pipeline, on any number of ranks or workers."""
        done, delivered = _checkpoint.restore(self._stage, state)
        self.stop()
        self._pass, self._delivered = start_pass(self._stage, done), delivered

    def stop(self) -> None:
        """End its threads and processes now. Dropping the iterator does the same."""
        if self._rows:
            self._rows.close()
        self._rows = None

    def get_col_names(self) -> list[str]:
        return list(self._names)

    def _current(self) -> Pass:
        return self._pass or start_pass(self._stage)

    def _start(self) -> Generator[Row, None, None]:
        if self._finished == self._passes:
            if not self._strict:
                raise StopIteration
            raise UsageError(
                f"This iterator was made for {self._passes} epochs, and they are over."
            )
        self._pass, delivered = self._current(), self._delivered
        fresh = self._pass.on(Run(self._pass.run.workers))
        self._rows = read_rows(
            self._stage, fresh, self._names, self._shape, lambda spans: skip(spans, delivered)
        )
        return self._rows
