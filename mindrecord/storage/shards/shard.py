"""One data file, open for reading."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mindrecord.errors import DamageError, DataError, warn
from mindrecord.format.batch import Array, Ints, runs
from mindrecord.format.header import PREFIX, BadHeader, Header, digest, json_length, parse_header
from mindrecord.format.index import index_fault, index_path, read_sizes
from mindrecord.format.rowtable import find_places, record_sizes, table_dtype
from mindrecord.kernel.fault import BadRecord
from mindrecord.storage.encryption import DecryptedFile, Secrets, is_encrypted
from mindrecord.storage.system import MappedFile

_RUN_BYTES = 2**23
_RUN_ROWS = 2**14
_SAMPLE_BYTES = 2**12
_CHEAP_TO_WALK = 256  # Blob pages with entries below this size are less to read than the index.


class Shard:
    #: What opened the file, if it is encrypted.
    secrets: Secrets | None = None
    #: What the data file and its index were when the shard was opened.
    _inode: tuple[int, int] | None = None
    _index_version: tuple[int, ...] | None = None

    def __init__(self, path: Path, header: Header | None = None) -> None:
        self.path = path
        try:
            stored = self._map()
        except OSError as error:
            raise DataError(f"{path}: {error.strerror}.") from None
        self._inode, self._index_version = stored.inode, _version(f"{path}.db")
        self.file: MappedFile | DecryptedFile = stored
        if is_encrypted(stored.view):
            self.file = DecryptedFile(path, stored)
            self.secrets = self.file.secrets
        self.header = header or _read_header(path, self.file)

    def __len__(self) -> int:
        return self.header.rows

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)

    @property
    def name(self) -> str:
        return self.path.name

    @cached_property
    def size(self) -> int:
        return len(self.file.view)

    def sibling(self, name: str) -> "Shard":
        return Shard(self.path.with_name(name))

    def has_sibling(self, name: str) -> bool:
        return os.path.exists(self.path.with_name(name))

    def is_unchanged(self) -> bool:
        """Whether the data file and the index on the disk are still those that were opened.

        An index is opened by name, long after the data file, and may by then be a later version's.
        So ask this after reading it, and drop what was read if the answer is no.
        """
        data = _version(self.path)
        return (
            data is not None
            and data[:2] == self._inode
            and _version(index_path(self.path)) == self._index_version
        )

    @cached_property
    def table(self) -> Array:
        """The row table: mapped from our files, worked out on first use for others."""
        header, view = self.header, self.file.view
        self.check_length()
        if header.extras:
            dtype = table_dtype(header.blueprint.stored_schema)
            return np.frombuffer(view, dtype, len(self), header.extras.table_offset)
        try:
            table = self._table_from_index()
            return find_places(header, view) if table is None else table
        except BadRecord as fault:
            raise self.damage(fault.position, fault.cause) from None

    @cached_property
    def fingerprint(self) -> str:
        """Tells this shard's content from another's, whatever the file is called."""
        header, view = self.header, self.file.view
        if header.extras:
            return header.extras.table_digest
        samples = [repr(header.groups).encode()]
        for group in header.groups[:1]:
            for page, size in (group.raw_page, group.raw_size), (group.blob_page, group.blob_size):
                samples.append(
                    bytes(view[header.blueprint.page_start(page) :][:size][:_SAMPLE_BYTES])
                )
        return digest(b"".join(samples))

    def check_length(self) -> None:
        header, length = self.header, self.size
        needed = header.pages_end
        if header.extras:
            table_size = len(self) * table_dtype(header.blueprint.stored_schema).itemsize
            needed = max(needed, header.extras.table_offset + table_size)
        if length < needed:
            cause = f"the file is cut short, at {length:,} of {needed:,} bytes"
            raise self.damage(self._first_cut_row(), cause)

    def runs(self, blobs: bool = True) -> Iterator[Ints]:
        """All row ids, a few megabytes at a time. Memory stays flat over the pass."""
        for start in range(0, len(self), _RUN_ROWS):
            sizes = record_sizes(self.table[start : start + _RUN_ROWS], blobs)
            for run in runs(sizes, _RUN_BYTES):
                yield np.arange(start + run.start, start + run.stop)
                self.file.release_pages()

    def damage(self, row: int | None, cause: str) -> DamageError:
        where = f"{self.path}" if row is None else f"{self.path}, row {row}"
        return DamageError(f"{where}: {cause}. `mindrecord verify` shows what can be saved.")

    def _map(self) -> MappedFile:
        return MappedFile(self.path)

    def _table_from_index(self) -> Array | None:
        """Spares a walk through the blob pages, which would read most of the file."""
        header, view, index = self.header, self.file.view, index_path(self.path)
        blob_bytes = sum(group.blob_size for group in header.groups)
        if blob_bytes <= _CHEAP_TO_WALK * len(self) or index_fault(index, header):
            return None
        sizes = read_sizes(index, header, "blob")
        if not self.is_unchanged():
            return None
        if sizes is not None:
            try:
                table = find_places(header, view, sizes)
            except BadRecord:
                pass
            else:
                # An index of the same rows in another order has the right totals, so probe too.
                probes = table[:: len(self) // 8 + 1][["blob_offset", "blob_size"]].tolist()
                if all(_prefix(view, offset) == size - PREFIX for offset, size in probes):
                    return table
        table = find_places(header, view)
        warn(f"{index} is stale or damaged; reading without it. Run `mindrecord repair` on it.")
        return table

    def _first_cut_row(self) -> int | None:
        view, page_start = self.file.view, self.header.blueprint.page_start
        for group in self.header.groups:
            raw, blob = page_start(group.raw_page) + group.raw_offset, page_start(group.blob_page)
            if max(raw + group.raw_size, blob + group.blob_size) <= len(view):
                continue
            for row in range(group.first_row, group.first_row + group.rows):
                raw, blob = raw + PREFIX + _prefix(view, raw), blob + PREFIX + _prefix(view, blob)
                if max(raw, blob) > len(view):
                    return row
        return None


def _version(path: str | Path) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _prefix(view: memoryview, offset: int) -> int:
    return int.from_bytes(view[offset : offset + PREFIX], "little")


def _read_header(path: Path, file: MappedFile | DecryptedFile) -> Header:
    try:
        end = PREFIX + json_length(start := file.start(PREFIX))
        if end > len(start) and end > len(start := file.start(end)):
            raise BadHeader("it ends inside its header")
        return parse_header(bytes(start[PREFIX:end]))
    except BadHeader as error:
        if path.suffix == ".db":
            raise DataError(f"{path} is an index. Open the data file, {path.stem}.") from None
        raise DamageError(f"{path} is not a MindRecord file, or is damaged: {error}.") from None
