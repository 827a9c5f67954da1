"""Writes records to one data file, which ``publish`` later links to the others."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from mindrecord import kernel
from mindrecord.format.batch import runs
from mindrecord.format.encoding import Records
from mindrecord.format.header import EXTRAS_VERSION, Blueprint, Extras, Header
from mindrecord.format.pages import Paginator, header_size_for, page_size_for
from mindrecord.format.rowtable import table_dtype
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.shards.shardset import ShardSet
from mindrecord.storage.system import start_writeback, write_at

_WRITE_BYTES = 2**22  # Large enough for few calls, small enough to be framed within the cache.
_WRITEBACK_BYTES = 2**22
_TABLE_ALIGNMENT = 64  # A cache line.


class ShardWriter:
    """Holds no descriptor between calls, and its memory does not grow with the rows."""

    def __init__(self, path: Path, blueprint: Blueprint) -> None:
        self.path = path
        self._start(blueprint)

    def add(self, records: Records) -> None:
        if records.largest_entry > self._blueprint.page_size:
            page_size = page_size_for(records.largest_entry)
            self._start_over(replace(self._blueprint, page_size=page_size))
        with self.path.open("r+b", buffering=0) as file, self._spool.open("ab") as spool:
            for run in runs(records.sizes, _WRITE_BYTES):
                spool.write(self._write(file.fileno(), records[run]))

    def copy(self, shard: Shard) -> None:
        """Add another shard's records as they are, checking their checksums on the way."""
        source = ShardSet([shard])
        for rows in source.runs():
            self.add(source.records(rows))

    def finish(self) -> Shard:
        """Complete the file. It is then a dataset of its own, less the index."""
        text = self._seal().encode()
        if len(text) > self._blueprint.header_size:
            self._start_over(replace(self._blueprint, header_size=header_size_for(len(text))))
            text = self._seal().encode()
        with self.path.open("r+b") as file:
            file.write(text)
        self._spool.unlink()
        return Shard(self.path)

    def _start(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self._pages = Paginator(blueprint)
        self._spool = self.path.with_suffix(".rows")
        self._unflushed = 0
        self.rows = 0
        self.stored_bytes = 0
        for path in self.path, self._spool:
            path.write_bytes(b"")

    def _start_over(self, blueprint: Blueprint) -> None:
        """Move the rows so far to a file with a larger header or larger pages."""
        header = self._seal()
        former = self.path.rename(self.path.with_suffix(".former"))
        self._start(blueprint)
        self.copy(Shard(former, header))
        former.unlink()

    def _seal(self) -> Header:
        """Put the row table after the last page, and return the header that the file needs."""
        header = Header(self._blueprint, tuple(self._pages.groups), (self.path.name,))
        table_digest = hashlib.blake2b(digest_size=8)
        with self.path.open("r+b") as file, self._spool.open("rb") as spool:
            table_offset = file.seek(header.pages_end + -header.pages_end % _TABLE_ALIGNMENT)
            while piece := spool.read(_WRITE_BYTES):
                table_digest.update(piece)
                file.write(piece)
        extras = Extras(EXTRAS_VERSION, "", table_offset, table_digest.hexdigest())
        return replace(header, extras=extras)

    def _write(self, descriptor: int, records: Records) -> bytes:
        """Write entries to their pages, and return their part of the row table."""
        table = np.empty(len(records), table_dtype(self._blueprint.stored_schema))
        table["raw_size"], table["blob_size"] = records.raw_sizes, records.blob_sizes
        for rows, raw_offset, blob_offset in self._pages.place(
            records.raw_sizes, records.blob_sizes
        ):
            some = records[rows]
            for kind, columns, offset, parts in (
                ("raw", (some.raw,), raw_offset, slice(0, 1)),
                ("blob", some.blobs, blob_offset, slice(1, None)),
            ):
                checksums = np.empty((len(some), len(columns)), np.uint32)
                entries = kernel.active.frame(columns, checksums)
                write_at(descriptor, memoryview(entries), offset)
                sizes = table[f"{kind}_size"][rows]
                table[f"{kind}_offset"][rows] = offset + sizes.cumsum() - sizes
                table["checksums"][rows, parts] = checksums
                self.stored_bytes += len(entries)
                self._unflushed += len(entries)
        self.rows += len(records)
        if self._unflushed >= _WRITEBACK_BYTES:
            start_writeback(descriptor)
            self._unflushed = 0
        return table.tobytes()
