"""Random access to a source that can only be scanned."""

from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from mindrecord.storage.commit.loop import write_source
from mindrecord.storage.shards.shardset import ShardSet
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.source import OnError, RandomAccessSource, Source, fail


def random_access(
    source: Source, on_error: OnError = fail, folder: Path | None = None
) -> RandomAccessSource:
    """``source``, or a copy of its rows. The caller deletes ``folder`` afterwards."""
    if isinstance(source, RandomAccessSource):
        return source
    return _Spool(source, on_error, folder) if folder else _NamelessSpool(source, on_error)


class _Spool(StoredSource):
    """A source's rows, scanned once into shards in ``folder``. Its pickle names the files."""

    def __init__(self, source: Source, on_error: OnError, folder: Path) -> None:
        paths = (folder / f"{number}.data" for number in count())
        super().__init__(ShardSet(write_source(source, paths.__next__, on_error=on_error).shards))
        self.index_fields = source.index_fields
        self._fingerprint = source.fingerprint()

    def fingerprint(self) -> str:
        return self._fingerprint


class _NamelessSpool(_Spool):
    """Its shards, in ``TMPDIR``, are unlinked once they are mapped, so none is left behind."""

    def __init__(self, source: Source, on_error: OnError) -> None:
        self._recipe = source, on_error
        with TemporaryDirectory(prefix=".mindrecord-", ignore_cleanup_errors=True) as scratch:
            super().__init__(source, on_error, Path(scratch))

    def __reduce__(self) -> tuple[Any, ...]:
        return _NamelessSpool, self._recipe
