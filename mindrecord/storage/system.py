"""The system calls that Python lacks, or wraps in a way that we cannot use."""

import ctypes
import mmap
import os
import stat
import weakref
from pathlib import Path

_libc = ctypes.CDLL(None, use_errno=True)
_address, _size, _int, _offset = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int64
_libc.mmap.restype = _address
_libc.mmap.argtypes = (_address, _size, _int, _int, _int, _offset)
_libc.malloc.restype = _address
_libc.malloc.argtypes = (_size,)
_libc.free.argtypes = (_address,)
_libc.munmap.argtypes = (_address, _size)
_libc.madvise.argtypes = (_address, _size, _int)
_MAP_FAILED = _address(-1).value
_SYNC_FILE_RANGE_WRITE = 2


class MappedFile:
    """A file in memory. Unlike ``mmap.mmap`` it holds no descriptor, so any number can be open.

    The mapping lasts as long as any view of it, and outlives a rename over the file.
    """

    def __init__(self, path: Path) -> None:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A FIFO must not hang us.
        try:
            status = os.fstat(descriptor)
            size = status.st_size if stat.S_ISREG(status.st_mode) else 0
            self._address = size and _libc.mmap(
                None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0
            )
        finally:
            os.close(descriptor)
        if self._address == _MAP_FAILED:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(path))
        self.view = memoryview(b"")
        if size:
            memory = (ctypes.c_ubyte * size).from_address(self._address)
            # Not at exit, when a daemon thread may still be reading.
            weakref.finalize(memory, _libc.munmap, self._address, size).atexit = False
            self.view = memoryview(memory).cast("B").toreadonly()

    def start(self, size: int) -> memoryview:
        """At least the first ``size`` bytes, if there are as many."""
        return self.view

    def release_pages(self) -> None:
        """Stop counting the pages read so far as this process's memory. They stay cached."""
        _libc.madvise(self._address, len(self.view), mmap.MADV_DONTNEED)


def keep_freed_memory() -> None:
    """Have malloc reuse the memory of large batches, and not fault in fresh pages for each.

    glibc hands large blocks back to the system until the program has freed a still larger one, of
    up to 32 MiB (see mallopt(3)). Freeing one now overrides no setting, and elsewhere does nothing.
    """
    _libc.free(_libc.malloc(2**25 - 2**16))


def write_at(descriptor: int, data: bytes | bytearray | memoryview, offset: int) -> None:
    rest = memoryview(data)
    while rest:
        written = os.pwrite(descriptor, rest, offset)
        rest, offset = rest[written:], offset + written


def start_writeback(descriptor: int) -> None:
    """Have Linux start on the disk writes now, so that the final ``fsync`` finds little to do."""
    if hasattr(_libc, "sync_file_range"):
        _libc.sync_file_range(descriptor, _offset(0), _offset(0), _SYNC_FILE_RANGE_WRITE)


def sync(path: Path) -> None:
    """Make a file, or a folder's list of names, survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
