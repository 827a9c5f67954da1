"""Reads spans: cuts them into tasks, keeps a few in work, and gives their rows in order."""

import sys
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext

import numpy as np

from mindrecord.format.batch import Ints
from mindrecord.pipeline import settings
from mindrecord.pipeline.chunks import Chunk
from mindrecord.pipeline.executor.gate import gate
from mindrecord.pipeline.executor.jobs import Job
from mindrecord.pipeline.executor.scheduler import CommonPools, Placed, Scheduler
from mindrecord.pipeline.executor.sizing import ChunkSizer
from mindrecord.pipeline.executor.task import Span
from mindrecord.pipeline.timing import WAITING, Stopwatch, charged_to
from mindrecord.storage.system import keep_freed_memory


class Executor:
    """The workers of one pass over ``stages``. They start when first needed, and end with it.

    By default there are as many as the stages ask for at most.
    """

    def __init__(
        self,
        stages: Sequence[Placed],
        workers: int | None = None,
        stopwatch: Stopwatch | None = None,
    ) -> None:
        asked = (stage.placement.workers for stage in stages)
        self.workers = workers or max(1, *(settings.workers if n is None else n for n in asked))
        self._scheduler = Scheduler(stages, self.workers, stopwatch)

    def __enter__(self) -> "Executor":
        return self

    def __exit__(self, *_: object) -> None:
        self._scheduler.close()

    def chunks(self, spans: Iterable[Span]) -> Generator[Chunk, None, None]:
        """The rows of ``spans``, in order. An error arrives after the rows before it."""
        with closing(self.chunks_with_end(spans)) as chunks:
            yield from (chunk for chunk, _ in chunks)

    def chunks_with_end(self, spans: Iterable[Span]) -> Generator[tuple[Chunk, bool], None, None]:
        """As ``chunks``, and says of each whether it is sure to be the last."""
        keep_freed_memory()
        with closing(_Stream(self._scheduler, spans)) as stream:
            yield from stream.read()


class _Stream:
    """One reading of spans. A stage such as ``filter`` has its own, beside the iterator's."""

    def __init__(self, scheduler: Scheduler, spans: Iterable[Span]) -> None:
        self._scheduler = scheduler
        self._sizer = ChunkSizer()
        self._parts = _parts(spans, self._sizer)
        self._ahead = min(settings.prefetch or sys.maxsize, scheduler.workers + 1)
        self._pools: CommonPools = {}
        #: The jobs in work, each with its number of rows.
        self._pending: deque[tuple[Job, int]] = deque()
        self._upcoming: tuple[Span, Ints] | Exception | None = None

    def read(self) -> Iterator[tuple[Chunk, bool]]:
        while self._fill():
            job, count = self._pending[0]
            self._scheduler.prioritize(job)
            left, size = count, 0
            while (piece := self._take(job)) is not None:
                left, size = left - len(piece), size + piece.nbytes
                yield piece, not left and len(self._pending) == 1 and self._peek() is None
            self._pending.popleft()
            self._sizer.record(count, size, job.slowest_seconds, self._scheduler.chunk_bytes)
        if isinstance(self._upcoming, Exception):
            raise self._upcoming

    def close(self) -> None:
        if self._scheduler.is_closed:  # As it is at exit, when Python may have emptied modules.
            return
        for job, _ in self._pending:
            job.cancel()
        for pool in self._pools.values():
            pool.close()

    def _fill(self) -> bool:
        while len(self._pending) < self._ahead and isinstance(part := self._peek(), tuple):
            span, positions = part
            self._upcoming = None
            try:
                task = span.plan(positions)
            except Exception as error:
                self._upcoming = error
            else:
                self._pending.append((self._scheduler.submit(task, self._pools), len(positions)))
        return bool(self._pending)

    def _peek(self) -> tuple[Span, Ints] | Exception | None:
        """What comes after the jobs in work. An error waits here for its turn."""
        if self._upcoming is None:
            try:
                self._upcoming = next(self._parts, None)
            except Exception as error:
                self._upcoming = error
        return self._upcoming

    def _take(self, job: Job) -> Chunk | None:
        self._scheduler.check_owner()
        with gate.waiting_inside() if gate.is_inside else nullcontext(), charged_to(WAITING):
            return job.take(self._scheduler.check_processes)


def _parts(spans: Iterable[Span], sizer: ChunkSizer) -> Iterator[tuple[Span, Ints]]:
    for span in spans:
        start = 0
        while start < span.count:
            positions = np.arange(start, min(start + sizer.rows, span.count))
            start += len(positions)
            yield span, positions
