"""``mindrecord rename``, ``merge`` and ``reshard``. Records keep their bytes and their order."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mindrecord.errors import DataError, UsageError
from mindrecord.format.batch import Ints
from mindrecord.format.header import Blueprint
from mindrecord.format.metadata import Metadata
from mindrecord.format.pages import provisional
from mindrecord.storage.discovery import Location, PathLike, find_members, whole
from mindrecord.storage.draft import (
    DEFAULT_SHARD_SIZE,
    Draft,
    check_division,
    check_same_secrecy,
    destination,
    lock,
)
from mindrecord.storage.naming import check_name, dataset_name, shard_names
from mindrecord.storage.publish import check_absent, clear, move, publish
from mindrecord.storage.salvage import Progress
from mindrecord.storage.shard import Shard
from mindrecord.storage.shardset import ShardSet
from mindrecord.storage.transaction import Transaction, check_local

#: Each new shard's file name, and its rows.
Written = dict[str, int]


def rename(
    path: PathLike, name: PathLike, split: str | None = None, *, overwrite: bool = False
) -> Written:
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
        check_same_secrecy(shards)
        names = shard_names(new.name, len(shards))
        clear(transaction, new.name, names, overwrite, own=shards)
        move(transaction, shards, names)
        transaction.commit()
    return dict(zip(names, map(len, shards), strict=True))


def merge(
    sources: Iterable[Location],
    dest: PathLike,
    split: str | None = None,
    *,
    shards: int | None = None,
    shard_size: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Written:
    """Write the rows of ``sources``, in that order, as the dataset ``dest``.

    Each source is a shard, a list or a folder. ``split`` chooses in the folders.
    """
    check_division(shards, shard_size)
    dest = destination(dest)
    # Locked before anything is read, because `dest` may be one of the sources.
    with Transaction(dest.parent, [dest.name]) as transaction:
        if not overwrite:
            check_absent(dest.parent, dest.name)
        source = _joined(sources, split)
        copies = copy_rows(
            transaction, source, _merged(source.shards), shards, shard_size, progress=progress
        )
        publish(transaction, dest.name, copies, overwrite)
        transaction.commit()
    return _written(dest.name, copies)


def reshard(
    path: PathLike,
    split: str | None = None,
    *,
    shards: int | None = None,
    shard_size: int | None = None,
    progress: Progress | None = None,
) -> Written:
    """Cut a dataset anew, into ``shards`` equal parts or into parts of ``shard_size`` bytes."""
    check_division(shards, shard_size)
    check_local(path)
    with lock(Path(path), split) as transaction:
        source = ShardSet(whole(find_members(path, split)))
        check_same_secrecy(source.shards)
        name = dataset_name([shard.name for shard in source.shards])
        copies = copy_rows(
            transaction, source, _merged(source.shards), shards, shard_size, progress=progress
        )
        publish(transaction, name, copies, overwrite=False, own=source.shards)
        transaction.commit()
    return _written(name, copies)


def copy_rows(
    transaction: Transaction,
    source: ShardSet,
    blueprint: Blueprint,
    shards: int | None = None,
    shard_size: int | None = None,
    *,
    rows: Ints | None = None,
    progress: Progress | None = None,
) -> list[Shard]:
    """Stage the records of ``source``, or its sorted ``rows``, checking them on the way."""
    if any(shard.secrets for shard in source.shards) and not transaction.secrets.key:
        raise DataError(f"{source.shards[0].path} is encrypted. To copy it, call set_enc_key.")
    draft = Draft(transaction.new_path, provisional(blueprint))
    for _ in range(shards or 0):
        draft.start_shard()
    ends = -(-np.arange(1, (shards or 0) + 1) * len(source) // (shards or 1))
    for run in source.runs():
        if rows is not None:
            run = rows[slice(*rows.searchsorted([run[0], run[-1] + 1]))]
        if shards:
            numbers = ends.searchsorted(run, side="right")
            for number in np.unique(numbers).tolist():
                draft.add_to(number, source.records(run[numbers == number]))
        else:
            draft.add(source.records(run), shard_size or DEFAULT_SHARD_SIZE)
        if progress:
            progress(len(run))
    return draft.finish()


def _joined(sources: Iterable[Location], split: str | None) -> ShardSet:
    shards: dict[Path, Shard] = {}
    for source in sources:
        is_folder = isinstance(source, str | os.PathLike) and os.path.isdir(source)
        for shard in whole(find_members(source, split if is_folder else None)):
            if shards.setdefault(shard.path.resolve(), shard) is not shard:
                raise UsageError(
                    f"{shard.path} would be merged twice. One shard stands for its whole dataset, "
                    "unless you pass --just-these."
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
        **{what: union(what) for what in ("classes", "original_names", "pixels", "origin")},
    )
    # MindSpore's statistics count the rows of one dataset.
    first = shards[0].header
    statistics = first.blueprint.statistics if len(first.addresses) == len(shards) else None
    return replace(first.blueprint, metadata=metadata, statistics=statistics)


def _written(name: str, shards: Sequence[Shard]) -> Written:
    return dict(zip(shard_names(name, len(shards)), map(len, shards), strict=True))
