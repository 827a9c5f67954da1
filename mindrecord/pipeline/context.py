"""What a stage's work may ask of the executor that is running it."""

import threading
from collections.abc import Callable

from mindrecord.pipeline.memory import Recycler


class Cancelled(SystemExit):
    """Nobody waits for this work any more.

    As a ``SystemExit`` it passes handlers of ordinary errors, and ends a thread without a word.
    """


class Context:
    #: Long work looks at this between rows, and raises ``Cancelled``.
    is_cancelled = False
    #: Whether the work has a process to itself, and so may seed the global random generators.
    owns_process = False

    def __init__(self, memory: Recycler) -> None:
        self.memory = memory

    def call_in_parent(self, function: Callable[[], object]) -> None:
        """Call ``function`` in the process that iterates, before the next piece is delivered."""
        function()


class _Running(threading.local):
    context = Context(Recycler(spares=0))


running = _Running()
