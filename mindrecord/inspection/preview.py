"""A pipeline's size and first rows, as far as they can be had soon and without changing it."""

import random
import sys
import time
import warnings
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from mindrecord.format.batch import Ints
from mindrecord.pipeline.chunks import Chunk
from mindrecord.pipeline.executor.executor import Executor
from mindrecord.pipeline.executor.task import Span, Task
from mindrecord.pipeline.iterators import as_lists, read
from mindrecord.pipeline.pipeline import Pipeline
from mindrecord.pipeline.spans import take
from mindrecord.pipeline.stage import Stage
from mindrecord.pipeline.stages.filtering import FlatMap
from mindrecord.pipeline.stages.generators import Generated

#: The time allowed for reading the rows, and again for finding the size.
SECONDS = 1.5


@dataclass
class Preview:
    #: None if it is unknown.
    size: int | None = None
    names: Sequence[str] = ()
    rows: list[list[Any]] = field(default_factory=list)
    #: Why rows are lacking, if they are.
    note: str = ""


def preview(pipeline: Pipeline, count: int) -> Preview:
    """A generator is never run: it may not rewind, or may wait for ever for its next row."""
    found, stages = Preview(), list(pipeline.stage.walk())
    is_generated = any(isinstance(stage, Generated) for stage in stages)
    with _leaving_no_trace():
        try:
            # To learn its columns, flat_map reads a row, and without a time limit.
            if not any(isinstance(s, FlatMap) and s.inputs[0].streams for s in stages):
                found.names = pipeline.visible_names
            if is_generated or not found.names:
                source = "a generator" if is_generated else "flat_map"
                found.note = f"Its rows come from {source}, which is not run just to show them."
                return found
            current = pipeline.next_pass().on(_TimedExecutor(stages))
            for chunk, _ in read(pipeline.stage, current, lambda spans: take(spans, count)):
                found.rows += as_lists(chunk, found.names)
            if len(found.rows) < count:
                found.size = len(found.rows)
        except Exception as error:
            if not _is_out_of_time(error):
                found.note = f"Reading it failed: {error}"
            elif len(found.rows) < count:
                found.note = f"No {'more ' * bool(found.rows)}rows came within {SECONDS} seconds."
        if found.size is None and not is_generated:
            with suppress(Exception):  # The size then stays unknown.
                found.size = _size(pipeline, stages)
    return found


def _size(pipeline: Pipeline, stages: Sequence[Stage]) -> int | None:
    if pipeline.stage.endless or any(stage.needs_values for stage in stages):
        return None
    executor = _TimedExecutor(stages)
    with executor:
        spans = pipeline.stage.spans(pipeline.next_pass().on(executor))
        return sum(span.count for span in executor.timed(spans))


class _OutOfTime(Exception):
    pass


def _is_out_of_time(error: BaseException | None) -> bool:
    return error is not None and (isinstance(error, _OutOfTime) or _is_out_of_time(error.__cause__))


class _TimedExecutor(Executor):
    """Starts no work after its time is up, even for a ``filter`` that has let no row through."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        super().__init__(stages, workers=1)
        self._deadline = time.monotonic() + SECONDS

    def chunks_with_end(self, spans: Iterable[Span]) -> Generator[tuple[Chunk, bool], None, None]:
        return super().chunks_with_end(self.timed(spans))

    def timed(self, spans: Iterable[Span]) -> Iterator[Span]:
        for span in spans:
            self._check()
            yield Span(span.count, partial(self._plan, span))

    def _plan(self, span: Span, positions: Ints) -> Task:
        self._check()
        return span.plan(positions)

    def _check(self) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTime


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """A user's function may draw from the global generators, which the script has seeded."""
    states = random.getstate(), np.random.get_state()
    torch = sys.modules.get("torch")
    torch_state = torch.get_rng_state() if torch else None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        if torch:
            torch.set_rng_state(torch_state)
