"""Requests of a forked worker, made for it by a fresh process.

The AWS SDK renews temporary credentials with threads and connections that are set up once in a
process, and that a fork breaks. It cannot be set up again. Keys in the environment are never
renewed, so with those a worker makes its own requests.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from mindrecord.errors import DataError

P = ParamSpec("P")
R = TypeVar("R")

_SETTINGS = ("AWS_", "MINDRECORD_")
_SERVE = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def safe_after_fork(function: Callable[P, R]) -> Callable[P, R]:
    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if _helper is None or os.environ.get("AWS_ACCESS_KEY_ID"):
            return function(*args, **kwargs)
        return _helper.run(call, *args, **kwargs)

    return call


class _Helper:
    """It starts with the first request, and ends when the worker's end of its pipe closes."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: Any = None
        self._environment: dict[str, str] = {}

    def run(self, function: Callable[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        with self._lock:
            self._follow_environment()
            process, self._process = self._process or _start(), None
            try:
                with open(process.stdin.fileno(), "wb", closefd=False) as pipe:
                    pickle.dump((function, args, kwargs), pipe)
                with open(process.stdout.fileno(), "rb", closefd=False) as pipe:
                    result: R = pickle.load(pipe)
                self._process = process
            except (EOFError, BrokenPipeError, pickle.UnpicklingError):
                raise DataError("The process that makes this worker's requests has died.") from None
            finally:
                if self._process is None:  # Its answer must not be taken for the next one.
                    process.kill()
                    process.communicate()
        if isinstance(result, Exception):
            raise result
        return result

    def _follow_environment(self) -> None:
        """A process keeps the settings that it started with, which may name another store."""
        now = {name: os.environ[name] for name in os.environ if name.startswith(_SETTINGS)}
        if self._process and now != self._environment:
            process, self._process = self._process, None
            process.kill()
            process.communicate()
        self._environment = now


def _start() -> Any:
    """Its pipes are unbuffered, so that a further fork inherits no half of a request."""
    command = [sys.executable, "-c", _SERVE, *sys.path]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The worker decides what Ctrl-C means.
    with suppress(EOFError, BrokenPipeError), open(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # The SDK logs to standard output.
        while True:
            function, args, kwargs = pickle.load(sys.stdin.buffer)
            try:
                result = function(*args, **kwargs)
            except Exception as error:
                result = error
            pickle.dump(result, answers)
            answers.flush()


def _note_fork() -> None:
    global _helper
    if "pyarrow._s3fs" in sys.modules:
        _helper = _Helper()


_helper: _Helper | None = None
os.register_at_fork(after_in_child=_note_fork)
