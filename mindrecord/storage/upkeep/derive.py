"""``mindrecord filter`` and ``split``: new datasets from the rows of one that stays as it is."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from mindrecord.errors import Message, UsageError, keyword
from mindrecord.format.batch import Array
from mindrecord.format.header import stored_names_among
from mindrecord.storage.naming import check_split_name
from mindrecord.storage.reader import Splits, stored_splits
from mindrecord.storage.shards.discovery import PathLike
from mindrecord.storage.shards.query import for_split, matches, passes
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.shards.splitting import split_rows
from mindrecord.storage.source import Progress
from mindrecord.storage.upkeep.destination import Destination

Conditions = Mapping[str, Any]

_ONE_SPLIT = Message("To take one split alone, give ", keyword("split"), ".")


def filter(
    source: Splits,
    dest: PathLike,
    *,
    where: Conditions | Callable[[dict[str, Any]], object] | None = None,
    where_not: Conditions | None = None,
    columns: Iterable[str] | None = None,
    split: str | None = None,
    shards: int | None = None,
    shard_size: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> dict[str, int]:
    """Write some rows or columns of each split to ``dest/<split>.mindrecord``.

    Classes, types and descriptions are kept. All splits appear together or not at all.

    Args:
        source: A shard, a folder, a ``Reader``, or a dict of them by split.
        dest: A folder or, for one split, a file whose name ends in ``.mindrecord``.
        where: Keep the rows that meet all these conditions, as in ``Reader.where``. Or a function
            that takes a row, and says whether to keep it.
        where_not: Leave out the rows that meet any of these conditions.
        columns: Keep only these columns.
        split: Only this split.
        shards: Exactly this many shards for each split.
        shard_size: The most bytes of records in a shard, if ``shards`` is not given.
        overwrite: Whether to replace datasets in ``dest``.
        progress: Called with each number of rows written.

    Returns:
        The rows written, by split.

    Example:
        >>> mindrecord.filter("out", "no_stars", where_not={"label": "star"})
        {'train': 38, 'val': 10}
    """
    splits = stored_splits(source, split)
    if isinstance(columns, str):
        raise TypeError(f"columns is a list of names; write [{columns!r}].")
    wanted = None if columns is None else list(columns)
    blueprints = [rows.blueprint for rows in splits.values()]
    stored_names_among(blueprints, [*(wanted or ()), *(where_not or ())])
    destination = Destination(dest, source, splits, splits, shards, shard_size, overwrite)
    kept, fields = {}, {}
    for name, rows in splits.items():
        if wanted is not None:
            fields[name] = rows.blueprint.stored_names(_among(wanted, rows))
            if not fields[name]:
                raise UsageError(Message(f"{name} has none of the columns. ", _ONE_SPLIT))
        own = where if callable(where) else for_split(where or {}, rows.blueprint, blueprints)
        is_kept = _is_kept(name, rows, own, for_split(where_not or {}, rows.blueprint, blueprints))
        kept[name] = rows.select(np.flatnonzero(is_kept))
    return destination.write(kept, fields, progress)


def split(
    source: Splits,
    dest: PathLike,
    into: Mapping[str, float],
    *,
    seed: int = 0,
    stratify: str | None = None,
    group: str | None = None,
    split: str | None = None,
    shards: int | None = None,
    shard_size: int | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> dict[str, int]:
    """Divide a dataset at random, as ``Reader.split`` does, into ``dest/<part>.mindrecord``.

    Classes, types and descriptions are kept. All parts appear together or not at all.

    Args:
        source: A shard, a folder or a ``Reader``.
        dest: A folder.
        into: By name, fractions that add up to 1, or numbers of rows that add up to all.
        seed: The same seed and rows give the same parts, in every release.
        stratify: A field whose classes are each divided in those shares.
        group: A field such as a patient's id. Rows with the same value stay together.
        split: Which split to divide, if the source has several.
        shards: Exactly this many shards for each part.
        shard_size: The most bytes of records in a shard, if ``shards`` is not given.
        overwrite: Whether to replace datasets in ``dest``.
        progress: Called with each number of rows written.

    Returns:
        The rows written, by part.

    Example:
        >>> mindrecord.split("out", "parts", {"fit": 0.75, "check": 0.25}, split="train")
        {'fit': 36, 'check': 12}
    """
    splits = stored_splits(source, split)
    if len(splits) > 1:
        choice = Message("Choose one of ", ", ".join(splits), " with ", keyword("split"), ".")
        raise UsageError(Message("The source has several splits. ", choice))
    (rows,) = splits.values()
    parts = split_rows(rows, into, seed, stratify, group)
    names = list(map(check_split_name, parts))
    destination = Destination(dest, source, splits, names, shards, shard_size, overwrite)
    return destination.write({name: rows.select(parts[name]) for name in names}, {}, progress)


def _among(names: Iterable[str], rows: StoredSource) -> list[str]:
    """A test split may well lack the labels that the others have."""
    return [name for name in names if name in rows.blueprint.known_names]


def _is_kept(
    name: str,
    rows: StoredSource,
    where: Conditions | Callable[[dict[str, Any]], object],
    where_not: Conditions,
) -> Array:
    if callable(where):
        is_kept = passes(rows, where, rows.names)
    elif where:
        if absent := where.keys() - rows.blueprint.known_names:
            known = ", ".join(rows.schema)
            fault = f"{name} has no column {min(absent)!r}, only: {known}. "
            raise UsageError(Message(fault, _ONE_SPLIT))
        is_kept = matches(rows, where)
    else:
        is_kept = np.ones(len(rows), bool)
    for field in _among(where_not, rows):
        is_kept &= ~matches(rows, {field: where_not[field]})
    return is_kept
