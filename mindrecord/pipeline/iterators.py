"""Iterators: passes over a pipeline, one epoch after another."""

from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any, Generic, TypeVar

from mindrecord.errors import UsageError, warn
from mindrecord.pipeline import checkpoint
from mindrecord.pipeline.chunks import Chunk
from mindrecord.pipeline.columns import present
from mindrecord.pipeline.executor.task import Span
from mindrecord.pipeline.pipeline import Pipeline
from mindrecord.pipeline.spans import skip, take
from mindrecord.pipeline.stage import Pass, Stage

Row = TypeVar("Row")
#: Gives the rows of a chunk, in the named columns and in the form that users get.
Shaper = Callable[[Chunk, Sequence[str]], Iterator[Row]]


def as_dicts(chunk: Chunk, names: Sequence[str]) -> Iterator[dict[str, Any]]:
    return map(dict, map(zip, repeat(names), chunk.cells(names)))


def as_lists(chunk: Chunk, names: Sequence[str]) -> Iterator[list[Any]]:
    return map(list, chunk.cells(names))


def converting(shape: Shaper[Row], convert: Callable[[Any], Any]) -> Shaper[Row]:
    """``shape`` for a framework: each cell is put through ``convert`` as its row is delivered.

    A missing value is an error.
    """

    def converted(names: Sequence[str], row: Any) -> Any:
        is_list = isinstance(row, list)
        cells = map(convert, map(present, row if is_list else row.values(), names))
        return list(cells) if is_list else dict(zip(names, cells, strict=True))

    return lambda chunk, names: map(partial(converted, names), shape(chunk, names))


def read(
    stage: Stage, current: Pass, choose: Callable[[Iterable[Span]], Iterable[Span]]
) -> Generator[tuple[Chunk, bool], None, None]:
    """The chosen rows of a pass, and whether each chunk is the last. Its workers end with it."""
    with current.executor as executor:
        yield from executor.chunks_with_end(choose(stage.spans(current)))


def peek(pipeline: Pipeline, start: int, count: int) -> list[list[Any]]:
    """Some rows of the next pass. The epoch stays as it is."""
    chunks = read(pipeline.stage, pipeline.next_pass(), lambda s: take(skip(s, start), count))
    return [row for chunk, _ in chunks for row in as_lists(chunk, pipeline.visible_names)]


class DatasetIterator(Generic[Row]):
    """Each ``for`` loop over it is one epoch. One that is left early goes on where it stopped."""

    def __init__(
        self,
        pipeline: Pipeline,
        names: Sequence[str],
        shape: Shaper[Row],
        passes: int | None,
        strict: bool,
        start: tuple[int, int] | None = None,
    ) -> None:
        """``start`` is an epoch and a position in it. By default it is the pipeline's next pass."""
        self._pipeline, self._names, self._shape = pipeline, names, shape
        self._passes, self._finished, self._strict = passes, 0, strict
        self._chunks: Generator[tuple[Chunk, bool], None, None] | None = None
        self._go_to(None, 0)
        if start:
            self._go_to(replace(pipeline.next_pass(), epoch=start[0]), start[1])

    def __iter__(self) -> "DatasetIterator[Row]":
        return self

    def __next__(self) -> Row:
        if (row := next(self._rows, None)) is None:
            row = self._first_of_next_chunk()
        self._delivered += 1
        if self._delivered == self._total:
            self._complete()
        return row

    def state_dict(self) -> dict[str, Any]:
        """A checkpoint of its position: a small dict of JSON values, the same on every rank."""
        current = self._pass or self._pipeline.next_pass()
        return checkpoint.save(self._pipeline.stage, current, self._delivered)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a state of the same data and pipeline, on any number of ranks or workers."""
        current, delivered, has_other_draws = checkpoint.restore(self._pipeline, state)
        self._go_to(current, delivered)
        self._has_other_draws = has_other_draws
        self._warn_of_other_draws()

    def stop(self) -> None:
        """End its threads and processes now. Dropping the iterator does the same."""
        if self._chunks:
            self._chunks.close()
        self._chunks = None
        self._rows: Iterator[Row] = iter(())

    def get_col_names(self) -> list[str]:
        """The names of the columns that it gives."""
        return list(self._names)

    def _go_to(self, current: Pass | None, delivered: int) -> None:
        self.stop()
        self._pass, self._delivered = current, delivered
        #: How many rows the pass has, once its last chunk has come.
        self._total: int | None = None
        self._has_other_draws = False

    def _first_of_next_chunk(self) -> Row:
        if self._delivered != self._total:
            chunks = self._chunks or self._start()
            try:
                found = next(chunks, None)
            except BaseException:
                self.stop()  # Asked again, it tries the same row again.
                raise
            self._warn_of_other_draws()
            if found:
                chunk, is_last = found
                if self._delivered < 2:
                    self._pipeline.epochs.note_first_row()
                self._total = self._delivered + len(chunk) if is_last else None
                self._rows = self._shape(chunk, self._names)
                return next(self._rows)
            self._complete()
        self._finished += 1
        self._go_to(None, 0)
        raise StopIteration

    def _start(self) -> Generator[tuple[Chunk, bool], None, None]:
        if self._finished == self._passes:
            if not self._strict:
                raise StopIteration
            raise UsageError(
                f"This iterator was made for {self._passes} epochs, and they are over."
            )
        stage, delivered = self._pipeline.stage, self._delivered
        if self._pass is None and stage.shuffled and self._pipeline.epochs.is_newly_stuck():
            warn(
                "Each loop over this dataset is left early, so all are in one epoch and give the "
                "same first rows. Call set_epoch before each loop, or loop over take(n)."
            )
        self._pass = (
            self._pass.on(stage.new_executor()) if self._pass else self._pipeline.next_pass()
        )
        self._chunks = read(stage, self._pass, lambda spans: skip(spans, delivered))
        return self._chunks

    def _complete(self) -> None:
        """The last row is out, whether or not anyone will ask for one more."""
        assert self._pass is not None
        self.stop()
        self._pipeline.finish(self._pass)

    def _warn_of_other_draws(self) -> None:
        """It may take a call to show that a user's function draws, so this looks more than once."""
        if self._has_other_draws and checkpoint.draws_choose_rows(self._pipeline.stage):
            self._has_other_draws = False
            warn(
                "The checkpoint is of version 1, whose random operators drew other numbers, and "
                "here they decide which rows come. The rest of this epoch is drawn anew."
            )
