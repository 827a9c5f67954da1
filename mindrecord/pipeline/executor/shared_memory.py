"""Values that cross between processes, in files in memory that have no name.

The system frees such a file with its last user, so a crash leaves nothing behind.
"""

import io
import os
import pickle
import struct
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Callable, Mapping
from itertools import accumulate
from typing import Any

from mindrecord.storage.system import map_privately, write_at

_LARGE_BYTES = 2**18  # Smaller arrays are copied out, so that a kept label holds on to no block.
_ALIGNMENT = 64
_WORD = struct.Struct("q")

_inherited: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()
_forks = 0


class Block:
    """One file. A pickle is written to it, and then its large arrays as they lie in memory."""

    def __init__(self, descriptor: int | None = None) -> None:
        self.descriptor = _new_file() if descriptor is None else descriptor
        weakref.finalize(self, os.close, self.descriptor).atexit = False
        self._borrower: Callable[[], object] = lambda: None
        self._forks_when_lent: int | None = None

    @property
    def is_free(self) -> bool:
        return self._borrower() is None

    @property
    def may_be_reused(self) -> bool:
        """A child that was forked while the block was lent may still hold its arrays."""
        return self._forks_when_lent in (None, _forks)

    def write(self, value: object, inherited: Mapping[int, object]) -> None:
        """``inherited`` has, by their ids, the objects that both processes have since the fork."""
        large: list[memoryview] = []

        def keep_inline(buffer: pickle.PickleBuffer) -> bool:
            if (view := buffer.raw()).nbytes >= _LARGE_BYTES:
                large.append(view)
            return view.nbytes < _LARGE_BYTES

        pickled = io.BytesIO()
        _Pickler(pickled, keep_inline, inherited).dump(value)
        parts = [pickled.getbuffer(), *large]
        sizes = [part.nbytes for part in parts]
        write_at(self.descriptor, struct.pack(f"{len(sizes) + 1}q", len(sizes), *sizes), 0)
        *starts, end = _starts(sizes)
        for part, start in zip(parts, starts, strict=True):
            write_at(self.descriptor, part, start)
        if large and os.fstat(self.descriptor).st_size > 2 * end:
            os.ftruncate(self.descriptor, end)  # Whoever keeps the arrays keeps the whole file.

    def read(self, copy: bool) -> Any:
        """Without ``copy``, large arrays borrow the block until the last view of them is gone."""
        (count,) = _WORD.unpack(os.pread(self.descriptor, _WORD.size, 0))
        sizes = struct.unpack(
            f"{count}q", os.pread(self.descriptor, count * _WORD.size, _WORD.size)
        )
        starts = _starts(list(sizes))
        whole = map_privately(self.descriptor, starts[-2] + sizes[-1])
        pickled, *large = (whole[at : at + size] for at, size in zip(starts, sizes, strict=False))
        if large and not copy:
            self._borrower, self._forks_when_lent = weakref.ref(whole.obj), _forks
        return pickle.loads(pickled, buffers=map(bytearray, large) if copy else large)


class Blocks:
    """Reuses blocks, as the system would have to clear the memory of each new one."""

    def __init__(self, most: int) -> None:
        # One that drops out is closed, and lives on for as long as its arrays do.
        self._recent: deque[Block] = deque(maxlen=most)
        self._lock = threading.Lock()

    def take(self) -> Block:
        with self._lock:
            for block in reversed([block for block in self._recent if block.is_free]):
                self._recent.remove(block)
                if block.may_be_reused:
                    return block
        return Block()

    def give_back(self, block: Block) -> None:
        with self._lock:
            self._recent.append(block)


def bequeath(objects: Mapping[int, object]) -> None:
    """Call before a fork, with the objects that are to cross by reference afterwards."""
    _inherited.update(objects)


class _Pickler(pickle.Pickler):
    def __init__(
        self,
        file: io.BytesIO,
        keep_inline: Callable[[pickle.PickleBuffer], bool],
        inherited: Mapping[int, object],
    ) -> None:
        super().__init__(file, protocol=5, buffer_callback=keep_inline)
        self._inherited = inherited

    def reducer_override(self, value: object) -> Any:
        return (_look_up, (id(value),)) if id(value) in self._inherited else NotImplemented


def _look_up(identity: int) -> object:
    return _inherited[identity]


def _starts(sizes: list[int]) -> list[int]:
    """Where each part lies after the list of sizes, and then the end."""
    header = (len(sizes) + 1) * _WORD.size
    return list(accumulate(size + -size % _ALIGNMENT for size in [header, *sizes]))


def _new_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("mindrecord")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())


def _count_fork() -> None:
    global _forks
    _forks += 1


os.register_at_fork(before=_count_fork, after_in_parent=_count_fork)
