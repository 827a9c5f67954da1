"""Bytes that stay in a file, so that memory need not hold them."""

import mmap
import os
import tempfile
import weakref
from collections.abc import Iterable
from typing import IO, Any

from mindrecord.errors import UsageError

CHUNK_BYTES = 2**20


class Content:
    """An open file, read by position, so that threads and forks can share it."""

    def __init__(self, file: IO[bytes]) -> None:
        weakref.finalize(self, file.close)
        self._descriptor = file.fileno()

    def __reduce__(self) -> tuple[Any, ...]:
        return temporary, ([self.mapped()[:]],)

    def __len__(self) -> int:
        return os.fstat(self._descriptor).st_size

    def read(self, start: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, start)

    def stream(self) -> IO[bytes]:
        """From the start. Streams share a position, so there may be only one at a time."""
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        return open(self._descriptor, "rb", closefd=False)

    def mapped(self) -> bytes | mmap.mmap:
        """Each page that is touched stays resident for as long as the result lives."""
        private = mmap.MAP_PRIVATE  # Not every mount allows a shared mapping.
        return mmap.mmap(self._descriptor, 0, private, mmap.PROT_READ) if len(self) else b""


def temporary(chunks: Iterable[bytes | memoryview]) -> Content:
    """``chunks`` in a temporary file. It has no name, so nothing is left behind."""
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    content = Content(file)
    for chunk in chunks:
        rest = memoryview(chunk)
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError as error:
            raise UsageError(
                f"Cannot unpack into {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room."
            ) from None
    return content
