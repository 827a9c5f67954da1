"""The shards of a dataset that is being written."""

from collections.abc import Callable, Sequence
from pathlib import Path

from mindrecord.errors import Message, keyword, warn
from mindrecord.format.encoding import Records
from mindrecord.format.header import MAX_SHARDS, Blueprint
from mindrecord.storage.commit.division import check_row_count
from mindrecord.storage.commit.shard_writer import ShardWriter
from mindrecord.storage.shards.shard import Shard


class Draft:
    """Shards in a staging folder. One that continues an old shard starts as a copy of it."""

    def __init__(
        self,
        new_path: Callable[[], Path],
        blueprint: Blueprint,
        old: Sequence[Shard] = (),
        shards: int = 0,
        is_last_full: bool = False,
    ) -> None:
        """Start with the ``old`` shards, and with empty ones until there are ``shards``."""
        self.blueprint = blueprint
        self._new_path = new_path
        self._shards: list[Shard | ShardWriter] = list(old)
        self._rows = sum(map(len, old))
        self._needs_shard = is_last_full
        self._overflows = False
        while self.shard_count < shards:
            self._start_shard()

    @property
    def shard_count(self) -> int:
        return len(self._shards)

    def add_to(self, number: int, records: Records) -> None:
        check_row_count(self._rows + len(records))
        self._rows += len(records)
        shard = self._shards[number]
        if isinstance(shard, Shard):
            writer = self._shards[number] = ShardWriter(self._new_path(), self.blueprint)
            writer.copy(shard)
            shard = writer
        shard.add(records)

    def add(self, records: Records, shard_size: int) -> None:
        """Fill the last shard up to ``shard_size`` bytes of records, then start another."""
        if not self._shards or (self._needs_shard and len(records)):
            self._needs_shard = False
            self._start_shard()
        while len(records):
            last = self._shards[-1]
            used = last.header.stored_bytes if isinstance(last, Shard) else last.stored_bytes
            fitting = int(records.sizes.cumsum().searchsorted(shard_size - used, side="right"))
            if self.shard_count >= MAX_SHARDS:
                if fitting < len(records):
                    self._warn_of_overflow()
                fitting = len(records)
            elif used and not fitting:
                self._start_shard()
                continue
            self.add_to(-1, records[: max(fitting, 1)])
            records = records[max(fitting, 1) :]

    def finish(self) -> list[Shard]:
        if not self._shards:
            self._start_shard()
        return [shard if isinstance(shard, Shard) else shard.finish() for shard in self._shards]

    def _warn_of_overflow(self) -> None:
        if not self._overflows:
            self._overflows = True
            start = f"A dataset has at most {MAX_SHARDS:,} shards, so the last one grows past "
            warn(Message(start, keyword("shard_size"), " to take the remaining rows."))

    def _start_shard(self) -> None:
        self._shards.append(ShardWriter(self._new_path(), self.blueprint))
