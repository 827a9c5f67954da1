"""``mindrecord rename``, ``merge`` and ``reshard``. Rows keep their order."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from mindrecord.errors import Message, UsageError, keyword
from mindrecord.format.header import PAGE_SIZES, Blueprint
from mindrecord.format.pages import provisional
from mindrecord.storage.commit.destination import check_encryption_stays, checked_destination, lock
from mindrecord.storage.commit.division import (
    check_division,
    check_row_count,
    even_shares,
)
from mindrecord.storage.commit.publish import (
    check_absent,
    clear,
    largest_entry,
    link,
    move,
    publish,
)
from mindrecord.storage.commit.transaction import Transaction
from mindrecord.storage.joining.classes import Part, renumbered
from mindrecord.storage.joining.joined import Joined
from mindrecord.storage.joining.metadata import joined_metadata
from mindrecord.storage.naming import check_name, dataset_name, shard_names
from mindrecord.storage.reader import Reader, stored_source
from mindrecord.storage.shards.discovery import Location, PathLike, find_members, whole
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.shards.shardset import ShardSet, check_same_fields
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.source import Progress
from mindrecord.storage.upkeep.copying import check_stays_secret, copy_rows
from mindrecord.storage.urls import check_local

#: Each new shard's file name, and its rows.
RowsByShard = dict[str, int]


def rename(
    path: PathLike, name: PathLike, split: str | None = None, *, overwrite: bool = False
) -> RowsByShard:
    """Give a dataset another name in its folder. Several shards get their numbers appended.

    Returns:
        The rows of each shard, by its new file name.

    Example:
        >>> mindrecord.rename("out/val.mindrecord", "dev.mindrecord")
        {'dev.mindrecord': 12}
    """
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
    sources: Iterable[Location | Reader],
    dest: PathLike,
    split: str | None = None,
    *,
    shards: int | None = None,
    shard_size: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> RowsByShard:
    """Write the rows of ``sources``, in that order, as the dataset ``dest``.

    Classes are matched by name: the first source keeps its numbers, and new classes follow.

    Args:
        sources: Each is a shard, a list of shards, a folder or a ``Reader``.
        dest: The new data file. It may be one of the sources.
        split: Which split of each folder.
        shards: Exactly this many shards, with equal numbers of rows.
        shard_size: The most bytes of records in a shard, if ``shards`` is not given.
        overwrite: Whether to replace an existing dataset.
        progress: Called with each number of rows done.

    Returns:
        The rows of each new shard, by its file name.

    Example:
        >>> mindrecord.merge(["out/train.mindrecord", "out/val.mindrecord"], "all/all.mindrecord")
        {'all.mindrecord': 60}
    """
    check_division(shards, shard_size)
    dest = checked_destination(dest)
    # Locked before anything is read, because `dest` may be one of the sources.
    with Transaction(dest.parent, [dest.name]) as transaction:
        if not overwrite:
            check_absent(dest.parent, dest.name)
        parts = _parts(sources, split)
        check_stays_secret(transaction, parts)
        source, blueprint = _joined(parts)
        shares = even_shares(source.count(), shards) if shards else ()
        copies = copy_rows(transaction, source, blueprint, shares, shard_size, progress)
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

    Returns:
        The rows of each new shard, by its file name.

    Example:
        >>> mindrecord.reshard("out", split="train", shards=2)
        {'train.mindrecord0': 24, 'train.mindrecord1': 24}
    """
    check_division(shards, shard_size)
    check_local(path)
    with lock(Path(path), split) as transaction:
        source = ShardSet(whole(find_members(path, split)))
        check_encryption_stays(source.shards)
        name = dataset_name([shard.name for shard in source.shards])
        rows, blueprint = _joined(_by_metadata(source.shards))
        settled = {}
        if page_size is not None:
            _check_page_size(page_size, source.shards)
            blueprint, settled = replace(blueprint, page_size=page_size), {"page_size": page_size}
        shares, names = even_shares(len(source), shards) if shards else [], []
        if page_size and not (shards or shard_size):
            shares, names = list(map(len, source.shards)), [shard.name for shard in source.shards]
        copies = copy_rows(transaction, rows, blueprint, shares, shard_size, progress)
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


def _parts(sources: Iterable[Location | Reader], split: str | None) -> list[StoredSource]:
    if isinstance(sources, str | os.PathLike | Reader):
        raise TypeError("merge takes a list of datasets.")
    parts: list[StoredSource] = []
    seen: dict[Path, Shard] = {}
    for source in sources:
        if isinstance(source, Reader):
            parts.append(stored_source(source))
            continue
        is_folder = isinstance(source, str | os.PathLike) and os.path.isdir(source)
        shards = whole(find_members(source, split if is_folder else None))
        for shard in shards:
            if seen.setdefault(shard.path.resolve(), shard) is not shard:
                raise UsageError(
                    Message(
                        f"{shard.path} would be merged twice. One shard stands for its whole "
                        "dataset, unless you ",
                        Message("give it in a list", on_command_line="pass --just-these"),
                        ".",
                    )
                )
        parts += _by_metadata(shards)
    if not parts:
        raise UsageError("There is nothing to merge.")
    return parts


def _by_metadata(shards: Sequence[Shard]) -> list[StoredSource]:
    """A list of shards may hold those of several datasets."""
    runs = groupby(shards, lambda shard: shard.header.blueprint.metadata)
    return [StoredSource(ShardSet(list(run))) for _, run in runs]


def _joined(sources: Sequence[StoredSource]) -> tuple[Joined, Blueprint]:
    """The rows of all, with their classes matched, and the blueprint that describes them."""
    first, *others = sources
    for other in others:
        check_same_fields(first.shards.shards[0], other.shards.shards[0])
    check_row_count(sum(map(len, sources)))
    parts = [Part(str(source.path), source) for source in sources]
    metadata = joined_metadata(parts) if others else first.metadata
    # MindSpore's statistics count the rows of one dataset.
    shards = first.shards.shards
    is_whole = not others and first.rows is None and len(shards[0].header.addresses) == len(shards)
    statistics = first.blueprint.statistics if is_whole else None
    blueprint = provisional(replace(first.blueprint, metadata=metadata, statistics=statistics))
    return Joined([renumbered(part, metadata) for part in parts], metadata), blueprint


def _written(names: Sequence[str], shards: Sequence[Shard]) -> RowsByShard:
    return dict(zip(names, map(len, shards), strict=True))
