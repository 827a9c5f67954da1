"""Keeps forks apart from running tasks, in all the pipelines of a process.

A child inherits every lock as it is at the fork. One that a task holds would stay locked there.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from traceback import walk_stack

from mindrecord.errors import warn

_PATIENCE_SECONDS = 3


class Gate:
    """Any number of threads may be inside tasks, or one may fork. A waiting fork goes first."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._changed = threading.Condition()
        self._inside: set[int] = set()
        self._waiting_forks = 0
        self._waiting_tasks = 0

    @property
    def is_inside(self) -> bool:
        return threading.get_ident() in self._inside

    def enter(self) -> None:
        with self._changed:
            # A task that waits for another pipeline can finish only if that one goes on.
            while self._waiting_forks and not self._waiting_tasks:
                self._changed.wait()
            self._inside.add(threading.get_ident())

    def leave(self) -> None:
        with self._changed:
            self._inside.discard(threading.get_ident())
            self._changed.notify_all()

    @contextmanager
    def outside(self) -> Iterator[None]:
        """For a task that waits in our own code, where it holds no lock."""
        self.leave()
        try:
            yield
        finally:
            self.enter()

    @contextmanager
    def waiting_inside(self) -> Iterator[None]:
        """For a task that waits for the rows of another pipeline, in a user's function."""
        with self._changed:
            self._waiting_tasks += 1
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._waiting_tasks -= 1

    @contextmanager
    def forking(self) -> Iterator[None]:
        """Wait until no thread is inside a task, and keep them out."""
        with self._changed:
            self._waiting_forks += 1
            try:
                if not self.wait_until_idle(_PATIENCE_SECONDS):
                    warn(
                        f"Worker processes are waiting to start until {self._obstacle()} returns "
                        "on a loader's thread. A fork now could copy a lock that it holds."
                    )
                    self.wait_until_idle(None)
                yield
            finally:
                self._waiting_forks -= 1
                self._changed.notify_all()

    def wait_until_idle(self, seconds: float | None) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._inside, seconds)

    def _obstacle(self) -> str:
        """The function that one of the threads inside was called into from our code."""
        innermost = sys._current_frames().get(min(self._inside))
        is_ours = False
        for frame, line in reversed(list(walk_stack(innermost)) if innermost else []):
            was_ours = is_ours
            is_ours = frame.f_globals.get("__name__", "").startswith("mindrecord.")
            if was_ours and not is_ours:
                return f"{frame.f_code.co_name} ({frame.f_code.co_filename}, line {line})"
        return "a task"


gate = Gate()
os.register_at_fork(after_in_child=gate.reset)
