"""A row that fills many packs is needed by many tasks. Making it for each would take too long."""

from functools import partial

import numpy as np

from mindrecord.format.batch import Array, Budget, Ints
from mindrecord.pipeline.chunks import Chunk
from mindrecord.pipeline.executor.task import IN_PARENT, Pieces, Span, Task
from mindrecord.pipeline.spans import interleaved, ready

_KEPT_ROWS, _KEPT_BYTES = 64, 2**27
_SHORT = -1


class LongRows:
    """Keeps the latest of a pass. Tasks that ask for one before it is there each make it."""

    def __init__(self) -> None:
        self._kept: dict[tuple[int, int], Chunk] = {}

    def plan(self, rows: Span, number: int, positions: Ints, is_long: Array) -> Task:
        """The task for some of ``rows``, which ``number`` tells from the pass's other spans."""

        def plan(position: int, own: Ints) -> Task:
            if position == _SHORT:
                return rows.plan(positions[own])
            if kept := self._kept.get((number, position)):
                return ready(kept).plan(np.arange(1))
            keep = partial(self._keep, (number, position))
            return Task(keep, (rows.plan(positions[own]),), IN_PARENT)

        return interleaved(np.where(is_long, positions, _SHORT), plan)

    def _keep(self, key: tuple[int, int], pieces: Pieces) -> Pieces:
        for row in pieces:
            latest = [(key, row), *self._kept.items()][:_KEPT_ROWS]
            sizes = np.array([each.nbytes for _, each in latest])
            # A new dict, as other threads are reading the old one.
            self._kept = dict(latest[: Budget(_KEPT_BYTES).rows_within(sizes)])
            yield row
