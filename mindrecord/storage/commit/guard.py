"""Lets the threads of one process share a writer, and keeps other processes out."""

import mmap
import os
import threading
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from mindrecord.errors import UsageError


class WriterGuard:
    """After a fork each process has its own copy of a writer, and only one's rows could be kept.

    So a writer belongs to the first process that claims it.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        #: The owner's process id or 0, in memory that forks share.
        self._owner = memoryview(mmap.mmap(-1, 8)).cast("q")
        #: By process, as a child's copy of its parent's lock may be held.
        self._locks: dict[int, AbstractContextManager[object]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A ``FileWriter`` pickles until its first write, and the copy is a writer of its own."""
        return WriterGuard, (self._path,)

    @property
    def is_anothers(self) -> bool:
        return self._owner[0] not in (0, os.getpid())

    def claim(self) -> None:
        """Call it with the dataset locked, so that no two processes can."""
        self._owner[0] = os.getpid()

    def lock(self) -> AbstractContextManager[object]:
        """The lock to hold during a call."""
        if self.is_anothers:
            raise UsageError(
                f"The writer of {self._path} was started in another process, and a parent and its "
                "forked child cannot share it. Send the rows to that process, or write a dataset "
                "in each and merge them."
            )
        # Re-entrant, so that a signal handler which calls the writer cannot hang its own thread.
        return self._locks.setdefault(os.getpid(), threading.RLock())
