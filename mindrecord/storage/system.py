"""The system calls that Python lacks, or wraps in a way that we cannot use."""

import ctypes
import errno
import fcntl
import mmap
import os
import stat
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from mindrecord.errors import DataError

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
_MAP_FIXED = 0x10
#: How file systems say that they lack a call.
UNSUPPORTED = frozenset({errno.EINVAL, errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP})

#: By address, each mapped file's path and its memory.
_mappings: dict[int, tuple[Path, "weakref.ref[ctypes.Array[ctypes.c_ubyte]]"]] = {}
#: By address, what to call when a mapping is gone.
_callbacks: dict[int, Callable[[], object]] = {}


class MappedFile:
    """A file in memory. Unlike ``mmap.mmap`` it holds no descriptor, so any number can be open.

    The mapping lasts as long as any view of it, and outlives a rename over the file. With
    ``locked`` so does a shared lock, if the file system has locks.
    """

    def __init__(self, path: Path, locked: bool = False) -> None:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A FIFO must not hang us.
        try:
            if locked:
                lock_file(descriptor, fcntl.LOCK_SH)
                os.stat(path)  # Whoever had it locked may have deleted it.
            status = os.fstat(descriptor)
            #: The mapping keeps the file alive, so no later file can have the same inode.
            self.inode = status.st_dev, status.st_ino
            size = status.st_size if stat.S_ISREG(status.st_mode) else 0
            self.view, self._address = memoryview(b""), 0
            if size:
                memory = _map(descriptor, size, mmap.PROT_READ)
                self.view = memoryview(memory).cast("B").toreadonly()
                self._address = ctypes.addressof(memory)
                _mappings[self._address] = Path(path), weakref.ref(memory)
        except OSError as error:
            error.filename = str(path)
            raise
        finally:
            os.close(descriptor)

    def start(self, size: int) -> memoryview:
        """At least the first ``size`` bytes, if there are as many."""
        return self.view

    def when_unmapped(self, callback: Callable[[], object]) -> None:
        """Have ``callback`` called once the mapping and its lock are gone.

        The garbage collector may call it, in any thread, so it must not wait for anything.
        """
        if self._address:
            _callbacks[self._address] = callback

    def release_pages(self) -> None:
        """Stop counting the pages read so far as this process's memory. They stay cached."""
        _libc.madvise(self._address, len(self.view), mmap.MADV_DONTNEED)


def map_privately(descriptor: int, size: int) -> memoryview:
    """A writable view of a file. What is written reaches neither the file nor another process."""
    memory = _map(descriptor, size, mmap.PROT_READ | mmap.PROT_WRITE)
    return memoryview(memory).cast("B")


def let_go_of_files(folder: Path) -> None:
    """Close the files that were mapped in ``folder``. Views of them that are left read zeros."""
    for address, (path, reference) in _mappings.copy().items():
        if path.is_relative_to(folder) and (memory := reference()) is not None:
            flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
            _libc.mmap(address, len(memory), mmap.PROT_READ, flags, -1, 0)


def _map(descriptor: int, size: int, protection: int) -> "ctypes.Array[ctypes.c_ubyte]":
    # A FUSE mount with direct I/O refuses a shared mapping. Unwritten pages are shared anyway.
    address = _libc.mmap(None, size, protection, mmap.MAP_PRIVATE, descriptor, 0)
    if address == _MAP_FAILED:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    memory = (ctypes.c_ubyte * size).from_address(address)
    # Not at exit, when a daemon thread may still be reading.
    weakref.finalize(memory, _unmap, address, size).atexit = False
    return memory


def _unmap(address: int, size: int) -> None:
    _mappings.pop(address, None)
    callback = _callbacks.pop(address, None)  # First, as the next mapping may get this address.
    _libc.munmap(address, size)
    if callback:
        callback()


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
    """Make a file survive a power cut; or a folder's list of names, if its file system can."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync_open_file(descriptor)
    except OSError as error:
        if error.errno not in UNSUPPORTED:
            raise
        if not path.is_dir():
            raise DataError(
                f"The file system of {path} cannot sync a file ({error.strerror}), so the data "
                "could be lost unseen. Write to another disk, and copy the files here."
            ) from None
    finally:
        os.close(descriptor)


def sync_open_file(descriptor: int) -> None:
    # On macOS, fsync leaves the data in the drive's cache. Not every mount has the fuller call.
    if fully := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):
            fcntl.fcntl(descriptor, fully)
            return
    os.fsync(descriptor)


def lock_file(file: int | IO[Any], operation: int) -> bool:
    """As ``flock``. False if the file system has no locks."""
    try:
        fcntl.flock(file, operation)
    except OSError as error:
        if error.errno not in UNSUPPORTED:
            raise
        return False
    return True


def no_locks(folder: Path, consequence: str, remedy: str) -> DataError:
    return DataError(
        f"The file system of {folder} has no locks (flock), so {consequence}. Mount it with them "
        f"(`flock` for Lustre, `local_lock=flock` for NFS without a lock service), or {remedy}."
    )


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
