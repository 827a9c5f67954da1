"""Finds the rows in which fields have given values."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import numpy as np

from mindrecord.errors import UsageError, warn
from mindrecord.format.batch import Array, Batch, Ints, to_rows
from mindrecord.format.decoding import Form
from mindrecord.format.header import Blueprint
from mindrecord.format.index import checked_index_fault, index_path, query
from mindrecord.format.missing import column_of, filler, flags_of, without_missing
from mindrecord.format.schema import Field
from mindrecord.format.values import Misfit, check_column, without_bfloat16
from mindrecord.storage.shards.labels import Labels
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.shards.shardset import ShardSet
from mindrecord.storage.shards.source import StoredSource

_RUN_ROWS = 2**14


def matches(source: StoredSource, conditions: Mapping[str, Any]) -> Array:
    """Whether each row is one of the ``matching_rows``."""
    found = np.zeros(len(source.shards), bool)
    for rows in matching_runs(source.shards, conditions):
        found[rows] = True
    return found if source.rows is None else found[source.rows]


def passes(
    source: StoredSource, predicate: Callable[[dict[str, Any]], object], names: Sequence[str]
) -> Array:
    """What a user's function says of each row, given its fields ``names``."""
    found = np.empty(len(source), bool)
    for run in source.runs(names):
        rows = to_rows(source.read(run, names, Form.WIDE), len(run))
        found[run] = [bool(predicate(row)) for row in rows]
    return found


def for_split(
    conditions: Mapping[str, Any], own: Blueprint, splits: Sequence[Blueprint]
) -> dict[str, Any]:
    """Without the classes that only other splits have, as one does after an append."""
    narrowed = dict(conditions)
    for column in conditions.keys() & own.known_names:
        field = own.known_names[column]
        if known := own.metadata.classes.get(field):
            foreign = {name for each in splits for name in each.metadata.classes.get(field, ())}
            foreign.difference_update(known)
            values = _listed(conditions[column])
            narrowed[column] = [v for v in values if not (isinstance(v, str) and v in foreign)]
    return narrowed


def matching_rows(shards: ShardSet, conditions: Mapping[str, Any]) -> Ints:
    """The numbers of the rows that meet every condition, in order.

    A condition is a value, a class name, or a list of those, of which any will do. An array of
    integers meets it if any item does. NaN matches NaN, and None a missing value.
    """
    return np.concatenate([np.empty(0, np.int64), *matching_runs(shards, conditions)])


def matching_runs(shards: ShardSet, conditions: Mapping[str, Any]) -> Iterator[Ints]:
    """As ``matching_rows``, but a shard at a time, for callers that may stop early."""
    blueprint = shards.blueprint
    checked = [
        _condition(blueprint, blueprint.stored_names([name])[0], wanted)
        for name, wanted in conditions.items()
    ]
    indexed = [c for c in checked if c.suits_index and c.name in blueprint.index_fields]
    others = [c for c in checked if c.flag or c not in indexed]
    for start, shard in zip(shards.starts, shards.shards, strict=False):
        found = _look_up(shard, indexed)
        if found is not None and len(_keep_matching(shards, start + found, indexed, True)) == len(
            found
        ):
            yield _keep_matching(shards, start + found, others)
            continue
        if found is not None:
            warn(f"{index_path(shard.path)} disagrees with the data. Run `mindrecord repair`.")
        yield _keep_matching(shards, start + np.arange(len(shard)), checked)


@dataclass(frozen=True, eq=False)
class _Condition:
    labels: Labels
    values: Array
    flag: str | None  # The field that says where this one is missing.
    wants_missing: bool

    @property
    def name(self) -> str:
        return self.labels.field.name

    @property
    def suits_index(self) -> bool:
        """MindSpore's index rounds floats, and cuts a string at a NUL.

        Any index holds stored values: a filler for a missing one, and a uint64 with a sign.
        """
        field, values = self.labels.field, self.values.tolist()
        if field.is_float or self.wants_missing or (field.nullable and filler(field) in values):
            return False
        return not any("\0" in v if isinstance(v, str) else v >= 2**63 for v in values)

    @cached_property
    def _texts(self) -> set[str]:
        return set(self.values)

    def holds(self, batch: Batch) -> Array:
        column, missing = without_missing(batch[self.name], self.labels.field)
        positions, items = self.labels.pairs(without_bfloat16(column))
        if items.dtype == object:  # NumPy's own comparison ignores a final NUL.
            equal = np.fromiter(map(self._texts.__contains__, items), bool, len(items))
        else:
            equal = np.isin(items, self.values)
        if items.dtype.kind == "f" and np.isnan(self.values).any():
            equal |= np.isnan(items)
        met = np.zeros(len(batch[self.name]), bool)
        met[positions[equal]] = True
        flagged = batch[self.flag] != 0 if self.flag in batch else False
        return np.where(missing | flagged, self.wants_missing, met)


def _condition(blueprint: Blueprint, name: str, wanted: Any) -> _Condition:
    labels = Labels.of(blueprint, name)
    field = labels.field
    if field.type == "json" or (field.is_blob and not field.is_integer):
        raise UsageError(f"Cannot search {name!r}, which is {field}.")
    given = _listed(wanted)
    values: list[Any] = []
    for value in given:
        if isinstance(value, str) and labels.names and field.type != "string":
            values += _class_numbers(labels, value)
        elif value is not None:
            values.append(value)
    scalar = Field(name, field.type)
    try:
        fitting = check_column(scalar, values)
        if field.type == "string":
            "".join(fitting).encode()
    except Misfit as misfit:
        raise UsageError(f"Cannot search: {misfit.cause}.") from None
    except UnicodeEncodeError:
        raise UsageError(f"Cannot search {name!r} for text that is not UTF-8.") from None
    return _Condition(
        labels,
        without_bfloat16(column_of(fitting, scalar)),
        flags_of(blueprint.schema, blueprint.metadata).get(name),
        any(value is None for value in given),
    )


def _listed(condition: Any) -> list[Any]:
    """The values of which any meets a condition."""
    several = isinstance(condition, list | tuple | set | range) or np.ndim(condition) == 1
    return list(condition) if several else [condition]


def _class_numbers(labels: Labels, name: str) -> list[int]:
    if numbers := labels.numbers(name):
        return numbers
    likely = get_close_matches(name, labels.names, 5) or labels.names[:5]
    raise UsageError(
        f"{labels.field.name!r} has no class {name!r}. Its classes include: {', '.join(likely)}."
    )


def _look_up(shard: Shard, conditions: list[_Condition]) -> Ints | None:
    """The row ids that the shard's index gives, or None if it cannot answer."""
    index = index_path(shard.path)
    if not conditions or checked_index_fault(index, shard.header):
        return None
    # A field's name has only letters, digits and underscores. Values are bound.
    tests = " AND ".join(f"[{c.name}_0] IN ({','.join('?' * len(c.values))})" for c in conditions)
    sql = f"SELECT DISTINCT ROW_ID FROM INDEXES WHERE {tests} ORDER BY 1 LIMIT {len(shard)}"
    try:
        found = query(index, shard.header, sql, [v for c in conditions for v in c.values.tolist()])
    except sqlite3.Error:
        return None
    if not shard.is_unchanged():
        return None
    ids = [row for (row,) in found if isinstance(row, int) and 0 <= row < len(shard)]
    return np.array(ids, np.int64) if len(ids) == len(found) else None


def _keep_matching(
    shards: ShardSet, rows: Ints, conditions: list[_Condition], stored: bool = False
) -> Ints:
    """Those of ``rows`` that meet the conditions. With ``stored``, a filler counts as a value."""
    for condition in conditions:
        names = [condition.name] + ([condition.flag] if condition.flag and not stored else [])
        step = _RUN_ROWS >> 6 if condition.labels.field.is_blob else _RUN_ROWS
        runs = np.split(rows, range(step, len(rows), step))
        rows = np.concatenate([run[condition.holds(shards.read(run, names))] for run in runs])
    return rows
