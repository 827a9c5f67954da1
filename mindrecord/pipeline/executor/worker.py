"""The inside of a worker process.

It takes turns with its parent. The parent sends a block that holds a message, and the worker
writes a ``Reply`` to that block. Only the block's descriptor and one byte go through the socket.
"""

import gc
import multiprocessing
import os
import pickle
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum, auto
from typing import Any, NamedTuple, NoReturn

from mindrecord.errors import DataError
from mindrecord.pipeline.chunks import CHUNK_BYTES, Chunk
from mindrecord.pipeline.context import Context, running
from mindrecord.pipeline.executor.shared_memory import Block
from mindrecord.pipeline.executor.task import Pieces, Task
from mindrecord.pipeline.memory import Recycler

_WATCH_SECONDS = 0.5

is_worker = False


class Status(Enum):
    MORE = auto()
    DONE = auto()


class RemoteTraceback(Exception):
    """Shows where an error arose in a worker process."""


class Failure(NamedTuple):
    """An error on its way to the parent. Pickling it alone would lose its cause."""

    error: BaseException
    cause: BaseException | None
    text: str

    @staticmethod
    def of(error: BaseException) -> "Failure":
        cause = error.__cause__
        return Failure(
            _copy_of(error) or DataError(f"{type(error).__name__}: {error}"),
            cause and _copy_of(cause),
            "".join(traceback.format_exception(cause or error)),
        )

    def reraise(self) -> NoReturn:
        origin = RemoteTraceback(f"\n{self.text}")
        if self.cause:
            self.cause.__cause__ = origin
        raise self.error from self.cause or origin


class Reply(NamedTuple):
    pieces: list[Chunk]
    #: To be called in the parent.
    calls: list[Callable[[], object]]
    #: A number asks for the next piece of that input.
    status: Status | Failure | int


def serve(connection: socket.socket, parent: int, inherited: Mapping[int, object]) -> NoReturn:
    global is_worker
    is_worker = True
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which ends us.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)
    gc.freeze()  # Collections would copy the parent's memory, page by page.
    multiprocessing.current_process().daemon = False  # Users' functions may have children.
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)  # It would wait for ever for the threads that its parent had.
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    running.context = worker = _Worker(connection, inherited)
    task = worker.receive()
    while True:
        try:
            worker.run(task)
        except _NextTask as interruption:
            (task,) = interruption.args


class _NextTask(BaseException):
    """The parent has sent a new task. It may do so at any turn, and so gives up the last."""


class _Worker(Context):
    owns_process = True

    def __init__(self, connection: socket.socket, inherited: Mapping[int, object]) -> None:
        super().__init__(Recycler())
        self._connection, self._inherited = connection, inherited
        self._pieces: list[Chunk] = []
        self._calls: list[Callable[[], object]] = []

    def call_in_parent(self, function: Callable[[], object]) -> None:
        self._calls.append(function)

    def run(self, task: Task) -> None:
        """Ends with ``_NextTask``."""
        try:
            for piece in task.run([self._input(number) for number in range(_cut_off(task))]):
                if sum(held.nbytes for held in self._pieces) >= CHUNK_BYTES:
                    self._reply(Status.MORE)
                self._pieces.append(piece)
            self._reply(Status.DONE)
        except _NextTask:
            raise
        except BaseException as error:
            failure = Failure.of(error)
        with suppress(DataError):  # The pieces before it cannot be sent.
            self._reply(failure)
        self._reply(failure)

    def receive(self) -> Any:
        _, descriptors, _, _ = socket.recv_fds(self._connection, 1, 1)
        if not descriptors:
            os._exit(0)
        self._block = Block(descriptors[0])
        return self._block.read(copy=True)

    def _input(self, number: int) -> Pieces:
        while (piece := self._reply(number)) is not None:
            yield piece

    def _reply(self, status: Status | Failure | int) -> Any:
        """Send what is ready, and return the parent's next message."""
        try:
            send(self._block, Reply(self._pieces, self._calls, status), self._inherited)
        finally:
            self._pieces, self._calls = [], []
        for stream in sys.stdout, sys.stderr:  # A worker is killed, and gets no last word.
            with suppress(AttributeError, OSError, ValueError):
                stream.flush()
        try:
            self._connection.send(b"!")
        except OSError:
            os._exit(0)
        if isinstance(message := self.receive(), Task):
            raise _NextTask(message)
        return message


def send(block: Block, message: object, inherited: Mapping[int, object]) -> None:
    try:
        block.write(message, inherited)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise DataError(
            f"A row's value cannot go to another process: {error}. "
            "python_multiprocessing=False keeps it in this one."
        ) from None


def _cut_off(task: Task) -> int:
    return sum(1 if isinstance(each, int) else _cut_off(each) for each in task.inputs)


def _copy_of(error: BaseException) -> BaseException | None:
    """None for an exception that does not survive pickling, as many do not."""
    try:
        copy: BaseException = pickle.loads(pickle.dumps(error))
    except Exception:
        return None
    return copy


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    os._exit(1)
