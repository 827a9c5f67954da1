"""``mindrecord rename``, ``merge`` and ``reshard``. Records keep their bytes and their order."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mindrecord.errors import DataError, Message, UsageError, keyword
from mindrecord.format.header import PAGE_SIZES, Blueprint
from mindrecord.format.metadata import Metadata, common_tokenizer
from mindrecord.format.pages import provisional
from mindrecord.storage.commit.destination import check_encryption_stays, checked_destination, lock
from mindrecord.storage.commit.division import DEFAULT_SHARD_SIZE, check_division, even_shares
from mindrecord.storage.commit.loop import write_source
from mindrecord.storage.commit.publish import (
    check_absent,
    clear,
    largest_entry,
    link,
    move,
    publish,
)
from mindrecord.storage.commit.transaction import Transaction
from mindrecord.storage.naming import check_name, dataset_name, shard_names
from mindrecord.storage.shards.discovery import Location, PathLike, find_members, whole
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.shards.shardset import ShardSet
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.source import Progress
from mindrecord.storage.urls import check_local

#: Each new shard's file name, and its rows.
RowsByShard = dict[str, int]


def rename(
    path: PathLike, name: PathLike, split: str | None = None, *, overwrite: bool = False
) -> RowsByShard:
    """Give a dataset another name in its folder. Several shards get their numbers appended."""
    check_local([path, name])
    new = Path(name)
    with lock(Path(path), split, check_name(new.name)) as transaction:
        folder = transaction.folder
        if new.parent != Path() and new.parent.resolve() != folder.resolve():
            raise UsageError(
                f"{new} is not in {folder}. Give a name alone; a dataset needs no help to move."
            )
        shards = ShardSet(whole(find_members(path, split))).shards
        check_encryption_stays(shards)
        names = shard_names(new.name, len(shards))
        clear(transaction, new.name, names, overwrite, own=shards)
        move(transaction, shards, names)
        transaction.commit()
    return _written(names, shards)


def merge(
    sources: Iterable[Location],
    dest: PathLike,
    split: str | None = None,
    *,
    shards: int | None = None,
    shard_size: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> RowsByShard:
    """Write the rows of ``sources``, in that order, as the dataset ``dest``.

    Each source is a shard, a list or a folder. ``split`` chooses in the folders.
    """
    check_division(shards, shard_size)
    dest = checked_destination(dest)
    # Locked before anything is read, because `dest` may be one of the sources.
    with Transaction(dest.parent, [dest.name]) as transaction:
        if not overwrite:
            check_absent(dest.parent, dest.name)
        source = _joined(sources, split)
        blueprint = provisional(_merged(source.shards))
        shares = even_shares(len(source), shards) if shards else ()
        copies = copy_rows(
            transaction, StoredSource(source), blueprint, shares, shard_size, progress
        )
        publish(transaction, dest.name, copies, overwrite)
        transaction.commit()
    return _written(shard_names(dest.name, len(copies)), copies)


def reshard(
    path: PathLike,
    split: str | None = None,
    *,
    shards: int | None = None,
    shard_size: int | None = None,
    page_size: int | None = None,
    progress: Progress | None = None,
) -> RowsByShard:
    """Cut a dataset anew, into ``shards`` equal parts or into parts of ``shard_size`` bytes.

    By default the ``page_size`` suits the data. If only that is given, each shard keeps its rows
    and its name.
    """
    check_division(shards, shard_size)
    check_local(path)
    with lock(Path(path), split) as transaction:
        source = ShardSet(whole(find_members(path, split)))
        check_encryption_stays(source.shards)
        name = dataset_name([shard.name for shard in source.shards])
        blueprint, settled = provisional(_merged(source.shards)), {}
        if page_size is not None:
            _check_page_size(page_size, source.shards)
            blueprint, settled = replace(blueprint, page_size=page_size), {"page_size": page_size}
        shares, names = even_shares(len(source), shards) if shards else [], []
        if page_size and not (shards or shard_size):
            shares, names = list(map(len, source.shards)), [shard.name for shard in source.shards]
        copies = copy_rows(
            transaction, StoredSource(source), blueprint, shares, shard_size, progress
        )
        names = names or list(shard_names(name, len(copies)))
        clear(transaction, name, names, overwrite=False, own=source.shards)
        link(transaction, copies, names, fit=True, settled=settled)
        transaction.commit()
    return _written(names, copies)


def _check_page_size(size: int, shards: Sequence[Shard]) -> None:
    option = keyword("page_size")
    if size not in PAGE_SIZES:
        raise UsageError(
            Message(
                option,
                f" is a multiple of {PAGE_SIZES.step:,} bytes, from {PAGE_SIZES[0]:,} to "
                f"{PAGE_SIZES[-1]:,}, and not {size:,}.",
            )
        )
    if size < (needed := largest_entry(shards)):
        raise UsageError(Message(option, f" must hold the largest row, of {needed:,} bytes."))


def copy_rows(
    transaction: Transaction,
    source: StoredSource,
    blueprint: Blueprint,
    shard_rows: Sequence[int] = (),
    shard_size: int | None = None,
    progress: Progress | None = None,
) -> list[Shard]:
    """Stage the records of ``source``, checking them on the way."""
    for shard in source.shards.shards:
        if shard.secrets and not transaction.secrets.key:
            raise DataError(f"{shard.path} is encrypted. To copy it, call set_enc_key.")
    return write_source(
        source,
        transaction.new_path,
        blueprint=blueprint,
        shard_rows=shard_rows,
        shard_size=shard_size or DEFAULT_SHARD_SIZE,
        progress=progress,
    ).shards


def _joined(sources: Iterable[Location], split: str | None) -> ShardSet:
    shards: dict[Path, Shard] = {}
    for source in sources:
        is_folder = isinstance(source, str | os.PathLike) and os.path.isdir(source)
        for shard in whole(find_members(source, split if is_folder else None)):
            if shards.setdefault(shard.path.resolve(), shard) is not shard:
                raise UsageError(
                    Message(
                        f"{shard.path} would be merged twice. One shard stands for its whole "
                        "dataset, unless you ",
                        Message("give it in a list", on_command_line="pass --just-these"),
                        ".",
                    )
                )
    if not shards:
        raise UsageError("There is nothing to merge.")
    return ShardSet(list(shards.values()))


def _merged(shards: Sequence[Shard]) -> Blueprint:
    """The first shard's blueprint, with all that any of them knows about the fields."""

    def union(what: str) -> dict[str, Any]:
        holders: dict[str, tuple[Shard, Any]] = {}
        for shard in shards:
            for key, value in getattr(shard.header.blueprint.metadata, what).items():
                first, known = holders.setdefault(key, (shard, value))
                if known != value:
                    raise DataError(
                        f"{first.path} and {shard.path} differ in their {what.replace('_', ' ')} "
                        f"for {key!r}."
                    )
        return {key: value for key, (_, value) in holders.items()}

    descriptions = dict.fromkeys(shard.header.blueprint.metadata.description for shard in shards)
    metadata = Metadata(
        description="\n".join(filter(None, descriptions)),
        tokenizer=common_tokenizer([shard.header.blueprint.metadata.tokenizer for shard in shards]),
        **{what: union(what) for what in ("classes", "original_names", "pixels", "origin")},
    )
    # MindSpore's statistics count the rows of one dataset.
    first = shards[0].header
    statistics = first.blueprint.statistics if len(first.addresses) == len(shards) else None
    return replace(first.blueprint, metadata=metadata, statistics=statistics)


def _written(names: Sequence[str], shards: Sequence[Shard]) -> RowsByShard:
    return dict(zip(names, map(len, shards), strict=True))
