"""A job: a part of a task that runs in one place, and the way by which its pieces leave."""

import math
import time
from collections.abc import Callable, Sequence
from queue import Empty, SimpleQueue

from mindrecord.pipeline.chunks import CHUNK_BYTES, Chunk
from mindrecord.pipeline.context import Cancelled, Context, running
from mindrecord.pipeline.executor.gate import gate
from mindrecord.pipeline.executor.task import Pieces, Task
from mindrecord.pipeline.memory import Recycler

#: Runs a task on the pieces of the inputs that were cut off: here, or in a worker process.
Runner = Callable[[Task, Sequence[Pieces]], Pieces]

_CHECK_SECONDS = 0.5


class Job(Context):
    """It pauses while it has a chunk's worth of pieces that nobody has taken.

    Its two queues take no lock of Python's, so a finalizer may cancel it on any thread.
    """

    def __init__(self, task: Task, inputs: Sequence["Job"], memory: Recycler) -> None:
        super().__init__(memory)
        self._task, self.inputs = task, inputs
        #: How many jobs lie before it, on the longest way from a source.
        self.depth: int = max((job.depth + 1 for job in inputs), default=0)
        #: How long it has worked, without its waits for other jobs.
        self.seconds = 0.0
        self.may_pause = True
        #: Asks its pool for the earlier jobs that leave it no thread.
        self.blocking: Callable[[Job], list[Job]] = lambda _: []
        self._made: SimpleQueue[Chunk | BaseException | None] = SimpleQueue()
        self._taken_bytes: SimpleQueue[float] = SimpleQueue()

    def run(self, runner: Runner) -> None:
        running.context = self
        held: float = 0
        try:
            pieces = runner(self._task, [self._pieces_of(job) for job in self.inputs])
            while (piece := self._next(pieces)) is not None:
                while held >= CHUNK_BYTES:
                    held -= self._taken_bytes.get()
                held += piece.nbytes
                self._made.put(piece)
        except BaseException as error:
            self._made.put(error)
        else:
            self._made.put(None)
        finally:
            del running.context

    def take(self, check: Callable[[], None] | None = None) -> Chunk | None:
        """The next piece, or None after the last. ``check`` is called now and then meanwhile."""
        while True:
            try:
                made = self._made.get(timeout=_CHECK_SECONDS if check else None)
                break
            except Empty:
                pass
            assert check is not None
            check()
        if isinstance(made, BaseException):
            raise made
        if made is not None:
            self._taken_bytes.put(made.nbytes)
        return made

    def never_pause(self) -> None:
        self.may_pause = False
        self._taken_bytes.put(math.inf)

    def cancel(self) -> None:
        for job in self.inputs:
            job.cancel()
        self.is_cancelled = True
        self.never_pause()
        self._made.put(Cancelled())

    @property
    def slowest_seconds(self) -> float:
        """The time of the slowest among this job and those that feed it."""
        return max([self.seconds, *(job.slowest_seconds for job in self.inputs)])

    def _next(self, pieces: Pieces) -> Chunk | None:
        gate.enter()
        start = time.perf_counter()
        try:
            if self.is_cancelled:
                raise Cancelled
            return next(pieces, None)
        finally:
            self.seconds += time.perf_counter() - start
            gate.leave()

    def _pieces_of(self, job: "Job") -> Pieces:
        while True:
            start = time.perf_counter()
            with gate.outside():
                piece = job.take()
            self.seconds -= time.perf_counter() - start
            if piece is None:
                return
            yield piece
