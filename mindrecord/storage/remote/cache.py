"""Whole shards on the local disk: up to a size, and shared by every process that uses the folder.

A copy gets its name only when it is complete, so finding one takes no lock. Fetching takes the one
lock, so ranks that miss the same shard together download it once. A mapped copy has a shared lock,
and is not deleted while it has: on NFS that would end a rank on another machine with SIGBUS. So an
evicted copy is only renamed, and its last reader deletes it.
"""

import fcntl
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from mindrecord.errors import DamageError, DataError, UsageError
from mindrecord.format.header import Header, digest
from mindrecord.storage.remote import settings, store
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.system import MappedFile, lock_file, no_locks, sync

_FOLDER = "shards-v1"
_SUFFIX, _EVICTED = ".shard", ".evicted"


class Original(NamedTuple):
    """A shard in a store, as it was when it was opened."""

    url: store.Url
    version: store.Version
    header: Header
    #: The same as ``url``, unless an overwrite has not yet moved the shard there.
    stored_at: store.Url

    @property
    def copy_name(self) -> str:
        """Follows from the content too, so a replaced shard never finds its predecessor's copy."""
        identity = self.url, self.version, self.header.extras, self.header.groups
        return digest(repr(identity).encode()) + _SUFFIX


class Cache:
    """A pickled one takes the settings of the process that it arrives in."""

    def __init__(self) -> None:
        self._folder = settings.cache_folder() / _FOLDER
        self._limit = settings.cache_bytes()
        self._mapped: dict[store.Url, _Copy] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, ()

    def room_for(self, sizes: Sequence[int]) -> int:
        """How many files of these sizes fit at once, whichever they are; at least one."""
        total = 0
        for count, size in enumerate(sorted(sizes, reverse=True)):
            total += size
            if total > self._limit:
                return max(count, 1)
        return len(sizes)

    def mapped(self) -> dict[store.Url, Shard]:
        """The copies that are open in this process."""
        return {url: copy for url, copy in self._mapped.items() if not copy.is_damaged}

    def let_go(self) -> None:
        self._mapped = {}

    def open(self, originals: Sequence[Original]) -> list[Shard]:
        """Local copies. They stay readable for as long as they are held, even if evicted."""
        # Those that are here come first, which keeps the others from taking their room.
        found = [self._find(original) for original in originals]
        copies = [
            copy or self._fetch(original) for copy, original in zip(found, originals, strict=True)
        ]
        self._mapped = self._not_evicted() | {copy.url: copy for copy in copies}
        return list(copies)

    def _not_evicted(self) -> dict[store.Url, "_Copy"]:
        """An evicted file takes up the disk until its last mapping is gone."""
        return {url: copy for url, copy in self._mapped.items() if copy.path.exists()}

    def _find(self, original: Original) -> "_Copy | None":
        copy = self._mapped.get(original.url)
        if copy and copy.is_damaged:
            copy = None
        path = copy.path if copy else self._folder / original.copy_name
        with suppress(OSError):  # It is absent, or is another user's.
            os.utime(path)
        with suppress(DataError):
            copy = copy or _Copy(path, original)
        return copy if copy and copy.size == original.version.size else None

    def _fetch(self, original: Original) -> "_Copy":
        size, path = original.version.size, self._folder / original.copy_name
        if size > self._limit:
            raise UsageError(
                f"{original.url} has {size:,} bytes, and the cache holds {self._limit:,}. "
                "Raise MINDRECORD_CACHE_GB."
            )
        with self._locked() as is_locked:
            if copy := self._find(original):
                return copy
            self._make_room(size, is_locked)
            for abandoned in self._folder.glob("incoming*") if is_locked else ():
                abandoned.unlink(missing_ok=True)
            # The helper of a killed worker may still be writing to the last one.
            incoming = self._folder / f"incoming-{uuid4().hex}"
            try:
                store.download(original.stored_at, incoming, original.version)
                sync(incoming)
                incoming.replace(path)
            finally:
                incoming.unlink(missing_ok=True)
            return _Copy(path, original)

    def _make_room(self, size: int, is_locked: bool) -> None:
        """Evict the copies that were opened longest ago."""
        copies = {}
        for path in self._folder.glob(f"*{_SUFFIX}"):
            with suppress(FileNotFoundError):
                copies[path] = path.stat()
        for path in sorted(copies, key=lambda path: -copies[path].st_mtime_ns):
            size += copies[path].st_size
            if size > self._limit:
                if not is_locked:
                    remedy = "set MINDRECORD_CACHE_DIR to a local folder"
                    raise no_locks(self._folder, "a shard in use could be evicted", remedy)
                _evict(path)
        # This process lets go of them first, so that they can be deleted now.
        self._mapped = self._not_evicted()
        _delete_evicted(self._folder)

    @contextmanager
    def _locked(self) -> Iterator[bool]:
        """Gives False if the file system has no locks."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with (self._folder / "lock").open("ab") as file:
            is_locked = lock_file(file, fcntl.LOCK_EX)
            try:
                yield is_locked
            finally:
                lock_file(file, fcntl.LOCK_UN)  # A child forked meanwhile has the file open too.


def _evict(path: Path) -> None:
    """No one finds it any more. Those who have it mapped read on."""
    with suppress(FileNotFoundError):
        path.rename(path.with_name(uuid4().hex + _EVICTED))


def _delete_evicted(folder: Path) -> None:
    for path in folder.glob(f"*{_EVICTED}"):
        _delete_if_unused(path)


def _delete_if_unused(path: Path) -> None:
    # NFS gives an exclusive lock only to a writer.
    with suppress(BlockingIOError, FileNotFoundError, PermissionError), path.open("r+b") as file:
        if lock_file(file, fcntl.LOCK_EX | fcntl.LOCK_NB):
            path.unlink()


def _delete_if_evicted(path: Path, inode: tuple[int, int]) -> None:
    """For a copy that was at ``path``, and that this process has just let go of."""
    with suppress(OSError):
        status = path.stat()
        if (status.st_dev, status.st_ino) == inode:
            return
    with suppress(OSError):  # There is no caller to tell, and the next download tries again.
        _delete_evicted(path.parent)


class _Copy(Shard):
    def __init__(self, path: Path, original: Original) -> None:
        super().__init__(path, original.header)
        self.url = original.url
        self.is_damaged = False

    def damage(self, row: int | None, cause: str) -> DamageError:
        """The damage may be the copy's own, so the next read gets a new one."""
        self.is_damaged = True
        _evict(self.path)
        message = str(super().damage(row, cause))
        return DamageError(message.replace(str(self.path), str(self.url)))

    def _map(self) -> MappedFile:
        file = MappedFile(self.path, locked=True)
        file.when_unmapped(partial(_delete_if_evicted, self.path, file.inode))
        return file
