"""Puts new shards after those of a dataset, copying as little of it as can be."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mindrecord.errors import DataError
from mindrecord.format.header import MAX_SHARDS, Blueprint
from mindrecord.format.index import index_path
from mindrecord.format.metadata import Metadata
from mindrecord.storage.commit.division import DEFAULT_SHARD_SIZE
from mindrecord.storage.commit.draft import Draft
from mindrecord.storage.commit.publish import largest_entry, link
from mindrecord.storage.commit.transaction import Transaction
from mindrecord.storage.naming import dataset_name
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.shards.shardset import ShardSet

_COPIED_BYTES = 2**22


def link_appended(
    transaction: Transaction,
    old: Sequence[Shard],
    shards: Sequence[Shard],
    metadata: Metadata | None = None,
) -> None:
    """Stage ``shards`` as the dataset that had the shards ``old``, perhaps with new metadata."""
    settled: dict[str, Any] = {"metadata": metadata} if metadata else {}
    settled |= _sizes_to_keep(old, shards)
    # Our own pages are larger than the rows need only if the user has asked for that.
    least = old[0].header.blueprint.page_size if old[0].header.extras else 0
    names = _continued_names(old, len(shards))
    link(transaction, shards, names, fit=True, settled=settled, least_page_size=least)


def append_shards(
    transaction: Transaction,
    old: Sequence[Shard],
    new: Sequence[Shard],
    blueprint: Blueprint,
    shard_size: int | None,
) -> int:
    """Stage the finished shards ``new`` after ``old``, and return how many there are then.

    A single small one joins a small last shard, so that frequent appends do not use the shards up.
    """
    shards = [*old, *filter(len, new)]
    is_small = new[0].header.stored_bytes <= _COPIED_BYTES
    if len(new) == 1 and not is_last_full(old) and (is_small or not _has_next_name(old)):
        draft, rows = Draft(transaction.new_path, blueprint, old), ShardSet(new)
        for run in rows.runs():
            draft.add(rows.records(run), shard_size or DEFAULT_SHARD_SIZE)
        shards = draft.finish()
    link_appended(transaction, old, shards, blueprint.metadata)
    return len(shards)


def is_last_full(old: Sequence[Shard]) -> bool:
    """Whether a new shard spares much copying. The bar rises, so that the shards do not run out."""
    last = old[-1]
    is_large = last.header.stored_bytes > _COPIED_BYTES * (1 + len(old) // 16)
    # MindSpore's files, and encrypted ones, are rewritten anyway.
    return is_large and bool(last.header.extras) and not last.secrets and _has_next_name(old)


def _has_next_name(old: Sequence[Shard]) -> bool:
    """Not if it is taken, or may be meant for another dataset, as ``day11`` is after ``day1``."""
    if len(old) >= MAX_SHARDS or dataset_name([shard.name for shard in old])[-1].isdigit():
        return False
    (path,) = _next_paths(old, len(old) + 1)
    return not (os.path.lexists(path) or os.path.lexists(index_path(path)))


def _sizes_to_keep(old: Sequence[Shard], shards: Sequence[Shard]) -> dict[str, int]:
    """All shards have one page size, so the larger part of the rows decides, and is not copied."""
    kept = [shard for shard in shards if shard in old]
    new = [shard for shard in shards if shard not in old]
    sizes = old[0].header.blueprint
    kept_bytes, new_bytes = (sum(s.header.stored_bytes for s in some) for some in (kept, new))
    if new_bytes >= kept_bytes or largest_entry(new) > sizes.page_size:
        return {}
    return {"header_size": sizes.header_size, "page_size": sizes.page_size}


def _continued_names(old: Sequence[Shard], total: int) -> list[str]:
    """Old shards keep their names, so that lists of them stay valid. New ones count on."""
    new = _next_paths(old, total)
    if taken := next(filter(Path.exists, new), None):
        raise DataError(f"{taken} is in the way of the next shard.")
    return [shard.name for shard in old] + [path.name for path in new]


def _next_paths(old: Sequence[Shard], total: int) -> list[Path]:
    stem = dataset_name([shard.name for shard in old])
    width = len(old[0].name) - len(stem)
    return [old[0].path.with_name(f"{stem}{number:0{width}}") for number in range(len(old), total)]
