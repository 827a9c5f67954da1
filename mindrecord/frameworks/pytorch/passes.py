"""The epoch and the seed, where a loader's workers see them: they have only copies of a dataset."""

import ctypes
import multiprocessing

from mindrecord._arguments import MAX_WORKERS
from mindrecord.pipeline.epochs import Mark, now


class _State(ctypes.Structure):
    _fields_ = (
        ("seed", ctypes.c_int64),
        ("set_at", ctypes.c_int64),
        ("next_epoch", ctypes.c_int64),
        # The others are of the running pass.
        ("epoch", ctypes.c_int64),
        ("unfinished", ctypes.c_int64),
        ("rows_made", ctypes.c_int64),
        ("rows_peeked", ctypes.c_int64),
        ("is_used", ctypes.c_bool),
        ("awaited", ctypes.c_bool * MAX_WORKERS),
    )


class Passes:
    """A pass moves the epoch on if the loop has taken more than one batch of it, or all of it."""

    def __init__(self, seed: int) -> None:
        # A lock of the spawn context can go to workers that start in any way.
        context = multiprocessing.get_context("spawn")
        self._lock, self._state = context.RLock(), context.RawValue(_State)
        self.seed = seed

    @property
    def seed(self) -> int:
        return int(self._state.seed)

    @seed.setter
    def seed(self, seed: int) -> None:
        self._state.seed = seed

    def read(self) -> Mark:
        return self._state.set_at, self._state.next_epoch

    def choose(self, epoch: int) -> None:
        """Sets the epoch of the next pass."""
        with self._lock:
            self._state.set_at, self._state.next_epoch = now(), epoch

    def join(self, upcoming: Mark, worker: int, workers: int) -> int:
        """The pass's epoch. A worker that is not awaited starts a new pass."""
        state = self._state
        with self._lock:
            if not state.awaited[worker]:
                state.epoch, state.unfinished = max(self.read(), upcoming)[1], workers
                state.rows_made = state.rows_peeked = state.is_used = 0
                state.awaited[:] = [number < workers for number in range(MAX_WORKERS)]
            state.awaited[worker] = False
            return int(state.epoch)

    def resume(self, epoch: int, has_begun: bool) -> None:
        with self._lock:
            self._state.epoch = epoch
            self._state.is_used |= has_begun
            self._settle()

    def finish(self, rows: int) -> None:
        """A worker has made its last row."""
        with self._lock:
            self._state.unfinished -= 1
            self._state.rows_made += rows
            if not self._state.unfinished and not self._state.is_used:
                self._settle()

    def note_peek(self, rows: int) -> None:
        """The loop has its first batch. Workers read ahead, so they may have finished already."""
        with self._lock:
            self._state.rows_peeked = rows
            if not self._state.unfinished and not self._state.is_used:
                self._settle()

    def note_use(self) -> None:
        """The loop has its second batch."""
        with self._lock:
            if not self._state.is_used:
                self._state.is_used = True
                self._settle()

    def _settle(self) -> None:
        state = self._state
        is_whole = not state.unfinished and not 0 < state.rows_peeked < state.rows_made
        self.choose(state.epoch + (state.is_used or is_whole))
