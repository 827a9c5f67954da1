"""``shard``: one rank's share of a whole pipeline."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from mindrecord.errors import UsageError
from mindrecord.pipeline import spans
from mindrecord.pipeline.chunks import Chunk
from mindrecord.pipeline.descriptions import Description, describe
from mindrecord.pipeline.executor.task import Span
from mindrecord.pipeline.stage import START, Pass, Progress, Stage
from mindrecord.pipeline.stages.batching import batch_sizes_of
from mindrecord.pipeline.stages.renaming import Marked
from mindrecord.pipeline.stages.sampling import ranks_of


class Shard(Stage):
    """Rank r gets the positions r, r + ranks, and so on. The excess wraps to the start.

    The stages before it do the same on any number of ranks. So to the stages after it, it is the
    source: the rows that other ranks have done are its positions.
    """

    def __init__(self, source: Stage, ranks: int, rank: int) -> None:
        super().__init__(source)
        self._ranks, self._rank = ranks, rank
        self._check_whole()
        if any(isinstance(step, Marked) for step in source.walk()):
            raise UsageError("mark_padding goes after shard, or it would miss the wrapped rows.")

    @property
    def ranks(self) -> int:
        return self._ranks

    def describe(self) -> Description:
        """Its positions count any batches before it, so a resume must keep their size."""
        return describe("shard", of_batches=batch_sizes_of(self))

    def size(self, current: Pass) -> int:
        left = self.inputs[0].size(_whole(current)) - current.done.rows
        return max(-(-left // self._ranks), 0)

    def progress(self, current: Pass, delivered: int) -> Progress:
        return Progress(0, current.done.rows + delivered * self._ranks)

    def spans(self, current: Pass) -> Iterable[Span]:
        self._check_whole()  # A source may have got another sampler.
        firsts: list[Span] = []
        total, ranks, done = 0, self._ranks, current.done.rows

        def noted(rows: Iterable[Span]) -> Iterator[Span]:
            nonlocal total
            for span in rows:
                if total < ranks:
                    firsts.append(span.part(0, ranks))
                total += span.count
                yield span

        rows = spans.skip(noted(self.inputs[0].spans(_whole(current))), done)
        yield from spans.stride(rows, self._rank, ranks)
        if total > done and 0 < (in_last_round := (total - done) % ranks) <= self._rank:
            wrapped = (self._rank - in_last_round) % total
            yield spans.changed(spans.join(firsts).part(wrapped, wrapped + 1), _as_extra)

    def _check_whole(self) -> None:
        if is_dealt(self.inputs[0]):
            raise UsageError("This dataset is dealt to ranks already.")


def is_dealt(stage: Stage) -> bool:
    """Also by a ``shard`` for one rank, so that a script does not fail only once it has more."""
    return ranks_of(stage) > 1 or any(isinstance(step, Shard) for step in stage.walk())


def _whole(current: Pass) -> Pass:
    return replace(current, done=START)


def _as_extra(chunk: Chunk) -> Chunk:
    return replace(chunk, extra=np.ones(len(chunk), bool))
