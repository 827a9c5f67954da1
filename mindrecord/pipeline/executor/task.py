"""What stages give the executor: spans of rows, and the tasks that read a chunk of them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from mindrecord.format.batch import Ints
from mindrecord.pipeline.chunks import CHUNK_BYTES, Chunk
from mindrecord.pipeline.context import running

#: The rows of a task, in order. They come in several pieces where one would be too large. If a
#: row fails, the rows before it come first.
Pieces = Iterator[Chunk]


class Runs(Enum):
    #: Our own code, which goes along with its neighbours.
    ANYWHERE = auto()
    #: Our own code, which keeps something in the process that iterates.
    IN_PARENT = auto()
    #: A user's code.
    ON_THREADS = auto()
    #: A user's code, whose stage asks for processes.
    IN_PROCESSES = auto()


@dataclass(frozen=True, eq=False)
class Placement:
    """Where one stage's work runs."""

    runs: Runs
    #: None takes the configured number; 0 is for a stage with little work of its own.
    workers: int | None
    #: What a task of a pipeline with this stage aims to make.
    chunk_bytes: int = CHUNK_BYTES

    @staticmethod
    def for_users_code(workers: int | None, in_processes: bool) -> "Placement":
        return Placement(Runs.IN_PROCESSES if in_processes else Runs.ON_THREADS, workers)


ANYWHERE = Placement(Runs.ANYWHERE, 0)
IN_PARENT = Placement(Runs.IN_PARENT, 0)


class Task(NamedTuple):
    """The work of several stages on one chunk: a tree, with a node for each stage.

    Work that may go to a process must pickle. Stages themselves need not: they go by reference.
    """

    #: Takes the pieces of each input.
    work: Callable[..., Pieces]
    #: A number stands for an input that was cut off, and runs elsewhere.
    inputs: tuple["Task | int", ...] = ()
    placement: Placement = ANYWHERE
    #: Whether its inputs' columns may still be ``Deferred``.
    takes_deferred: bool = False

    def run(self, cut_off: Sequence[Pieces]) -> Pieces:
        for piece in self._run_deferring(cut_off):
            yield from piece.computed(running.context.memory.empty)

    def _run_deferring(self, cut_off: Sequence[Pieces]) -> Pieces:
        run = Task._run_deferring if self.takes_deferred else Task.run
        return self.work(
            *(cut_off[i] if isinstance(i, int) else run(i, cut_off) for i in self.inputs)
        )


@dataclass(frozen=True)
class Span:
    """A run of rows whose number is known, but which are read only if someone asks."""

    count: int
    #: Gives the task for some of the span's positions. It is called in order, on one thread.
    plan: Callable[[Ints], Task]

    def select(self, count: int, locate: Callable[[Ints], Ints]) -> "Span":
        """A span whose positions ``locate`` turns into ours."""
        return Span(count, lambda positions: self.plan(locate(positions)))

    def pick(self, positions: Ints) -> "Span":
        return self.select(len(positions), positions.__getitem__)

    def part(self, start: int, stop: int, step: int = 1) -> "Span":
        count = len(range(self.count)[start:stop:step])
        return self if count == self.count else self.select(count, lambda at: start + at * step)

    def then(
        self,
        work: Callable[[Pieces], Pieces],
        placement: Placement = ANYWHERE,
        takes_deferred: bool = False,
    ) -> "Span":
        """The same positions, with ``work`` done on their rows."""
        return Span(self.count, lambda at: Task(work, (self.plan(at),), placement, takes_deferred))
