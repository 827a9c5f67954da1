"""Runs test functions in another Python environment, such as MindSpore's.

A function is sent as source, so it imports what it needs in its own body. Arguments and results
are plain Python values and arrays. Run as a script, this file is the other end.
"""

import inspect
import io
import os
import pickle
import subprocess
import sys
import tempfile
import textwrap
import traceback
from pathlib import Path

import numpy as np


class PeerError(Exception):
    def __init__(self, kind, details):
        super().__init__(f"{kind}\n{details}")
        self.kind = kind


class Peer:
    def __init__(self, python):
        self.python = python
        self._process = None

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.kill()
            self._process.communicate()
        self._folder.cleanup()

    def __call__(self, function, *arguments, **keywords):
        if self._process is None or self._process.poll() is not None:
            self._process = subprocess.Popen(
                [self.python, "-I", __file__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                cwd=self._folder.name,
            )
        source = textwrap.dedent(inspect.getsource(function))
        _send((source, function.__name__, arguments, keywords), self._process.stdin)
        try:
            failure, result = pickle.load(self._process.stdout)
        except EOFError:
            raise PeerError("crash", f"exit status {self._process.wait()}") from None
        if failure:
            raise PeerError(failure, result)
        return result


class _Portable(pickle.Pickler):
    """NumPy 1 and 2 name their internals differently, so arrays go by public names only."""

    def reducer_override(self, value):
        if isinstance(value, Path):
            return str, (str(value),)
        if not isinstance(value, np.ndarray | np.generic):
            return NotImplemented
        if value.dtype == object:
            return list, (value.tolist(),)
        return np.ndarray, (value.shape, value.dtype.str, bytearray(value.tobytes()))


def _send(message, pipe):
    buffer = io.BytesIO()
    _Portable(buffer, protocol=4).dump(message)
    pipe.write(buffer.getvalue())
    pipe.flush()


def _serve():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever the framework prints must stay out of the replies.
    while sys.stdin.buffer.peek(1):
        source, name, arguments, keywords = pickle.load(sys.stdin.buffer)
        namespace = {"np": np}
        try:
            exec(source, namespace)
            _send((None, namespace[name](*arguments, **keywords)), replies)
        except Exception as error:
            _send((type(error).__name__, traceback.format_exc()), replies)


if __name__ == "__main__":
    _serve()
