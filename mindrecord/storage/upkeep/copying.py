"""Stages a copy of stored rows, for every command that writes datasets from datasets."""

from collections.abc import Iterable, Sequence

from mindrecord.errors import DataError
from mindrecord.format.header import Blueprint
from mindrecord.storage.commit.division import DEFAULT_SHARD_SIZE
from mindrecord.storage.commit.loop import write_source
from mindrecord.storage.commit.transaction import Transaction
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.source import Progress, Source


def check_stays_secret(transaction: Transaction, sources: Iterable[StoredSource]) -> None:
    for shard in (shard for source in sources for shard in source.shards.shards):
        if shard.secrets and not transaction.secrets.key:
            raise DataError(f"{shard.path} is encrypted. To copy it, call set_enc_key.")


def copy_rows(
    transaction: Transaction,
    source: Source,
    blueprint: Blueprint,
    shard_rows: Sequence[int] = (),
    shard_size: int | None = None,
    progress: Progress | None = None,
) -> list[Shard]:
    """Stage the records of ``source``. One thread reads and checks them while this one writes."""
    return write_source(
        source,
        transaction.new_path,
        blueprint=blueprint,
        shard_rows=shard_rows,
        shard_size=shard_size or DEFAULT_SHARD_SIZE,
        threads=1,
        progress=progress,
    ).shards
