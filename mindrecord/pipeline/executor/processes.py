"""Pools of worker processes, for users' functions that hold the GIL.

Workers are forked, so a function may be a lambda, and its data is not copied.
"""

import multiprocessing
import os
import signal
import socket
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.process import BaseProcess

from mindrecord.errors import DataError
from mindrecord.pipeline.executor import worker
from mindrecord.pipeline.executor.gate import gate
from mindrecord.pipeline.executor.shared_memory import Blocks, bequeath
from mindrecord.pipeline.executor.task import Pieces, Task
from mindrecord.pipeline.executor.threads import ThreadPool
from mindrecord.pipeline.executor.worker import Failure, Reply, Status

_ours: weakref.WeakSet[BaseProcess] = weakref.WeakSet()


def may_fork() -> bool:
    """Not inside a task, and not in a daemon such as a worker of PyTorch's loader."""
    return not (gate.is_inside or worker.is_worker or multiprocessing.current_process().daemon)


class ProcessPool(ThreadPool):
    """Each thread drives one process, and does no more than pass messages."""

    def __init__(self, size: int, on_start: Callable[[threading.Thread], object]) -> None:
        super().__init__(size, on_start)
        self._children: list[_Child] = []

    def fork(self, objects: Iterable[object]) -> None:
        """Start the processes. Tasks may refer to ``objects``, which are never pickled."""
        inherited = {id(each): each for each in objects}
        blocks = Blocks(most=2 * self.size + 4)
        bequeath(inherited)
        with gate.forking():
            for _ in range(self.size):
                with _ctrl_c_deferred():
                    self._children.append(_Child(inherited, blocks))
        for child in self._children:
            self._start_thread(child.run)

    def check(self) -> None:
        for child in self._children:
            if not child.process.is_alive():
                raise child.death()

    def close(self) -> None:
        super().close()
        children, self._children = self._children, []
        for child in children:
            child.kill()
        for child in children:
            child.process.join()


class _Child:
    def __init__(self, inherited: Mapping[int, object], blocks: Blocks) -> None:
        self._inherited, self._blocks = inherited, blocks
        self._connection, theirs = socket.socketpair()
        weakref.finalize(self, self._connection.close).atexit = False
        with theirs:
            for end in self._connection, theirs:
                end.settimeout(None)  # The program may have set a default.
            self.process = multiprocessing.get_context("fork").Process(
                target=worker.serve, args=(theirs, os.getpid(), inherited), daemon=True
            )
            _ours.add(self.process)
            self.process.start()

    def run(self, task: Task, inputs: Sequence[Pieces]) -> Pieces:
        message: object = task
        while True:
            pieces, calls, status = self._exchange(message)
            for call in calls:
                call()
            while pieces:
                yield pieces.pop(0)
            if status is Status.DONE:
                return
            if isinstance(status, Failure):
                status.reraise()
            message = next(inputs[status], None) if isinstance(status, int) else None

    def kill(self) -> None:
        self.process.kill()
        # Its thread must wake even if a child of the user's has inherited the other end.
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def death(self) -> DataError:
        code = self.process.exitcode
        how = "" if code is None else f" of signal {-code}" if code < 0 else f" with status {code}"
        return DataError(
            f"A worker process died{how}. It may have crashed or run out of memory; "
            "python_multiprocessing=False runs the same code in this process."
        )

    def _exchange(self, message: object) -> Reply:
        block = self._blocks.take()
        worker.send(block, message, self._inherited)
        with gate.outside():
            try:
                socket.send_fds(self._connection, [b"?"], [block.descriptor])
                answered = self._connection.recv(1)
            except ConnectionError:
                answered = b""
            if not answered:
                self.process.join(1)
                raise self.death()
        reply: Reply = block.read(copy=False)
        self._blocks.give_back(block)
        return reply


@contextmanager
def _ctrl_c_deferred() -> Iterator[None]:
    """Amid a fork, Ctrl-C could leave a child that we do not know of, or be swallowed by a hook."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    pressed: list[object] = []
    signal.signal(signal.SIGINT, lambda *_: pressed.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)


def _disown() -> None:
    """After a plain ``os.fork``, multiprocessing would end the parent's workers at our exit."""
    multiprocessing.process._children.difference_update(_ours)  # type: ignore[attr-defined]


os.register_at_fork(after_in_child=_disown)
