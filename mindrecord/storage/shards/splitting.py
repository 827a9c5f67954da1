"""Divides a dataset's rows at random into parts. A seed's parts must never change."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord.errors import Message, UsageError, keyword, warn
from mindrecord.format.batch import Ints
from mindrecord.format.permutation import derive_key, permute
from mindrecord.storage.shards.labels import Labels, can_be_classes, present_values
from mindrecord.storage.shards.source import StoredSource

_SUM_TOLERANCE = 1e-3  # Thirds may be written as 0.3333.
_MISSING = 0  # The number of the class, or of the group, of rows that have no value.


def split_rows(
    source: StoredSource,
    shares: Mapping[str, float],
    seed: int,
    stratify: str | None,
    group: str | None,
) -> dict[str, Ints]:
    """The row numbers of each part, in ascending order."""
    fractions = _fractions(shares, len(source))
    key = derive_key("split", check.integer(keyword("seed"), seed, 0, 2**64 - 1))
    classes = np.zeros(len(source), np.int64) if stratify is None else _classes(source, stratify)
    if group is None:
        parts = _deal_rows(classes, fractions, key)
    else:
        parts = _deal_groups(_groups(source, group), classes, fractions, key)
    found = {name: np.flatnonzero(parts == number) for number, name in enumerate(shares)}
    for name, rows in found.items():
        if not len(rows):
            warn(f"{name} gets no rows, as there are too few {'groups' if group else 'rows'}.")
    return found


def _fractions(shares: Mapping[str, float], rows: int) -> list[float]:
    if not isinstance(shares, Mapping):
        raise TypeError(f"The shares are a dict, such as {{'train': 0.9, 'val': 0.1}}: {shares!r}.")
    sizes = [check.number(f"The share of {name}", shares[name], 0, math.inf) for name in shares]
    if 0 in sizes:
        raise UsageError(f"The share of {list(shares)[sizes.index(0)]} is 0. Leave it out.")
    total = math.fsum(sizes)
    if abs(total - 1) > _SUM_TOLERANCE and (total != rows or any(size % 1 for size in sizes)):
        raise UsageError(
            f"The shares add up to {total:,.10g}. Give fractions that add up to 1, or numbers of "
            f"rows that add up to {rows:,}."
        )
    return [size / total for size in sizes]


def _classes(source: StoredSource, column: str) -> Ints:
    """A number for each row's class. A row with several counts for the rarest."""
    (name,) = source.blueprint.stored_names([column])
    field = source.schema.fields[name]
    if not (can_be_classes(field) or field.type == "bool"):
        fault = f" needs classes, which are integers or text, and {column!r} is {field}."
        raise UsageError(Message(keyword("stratify"), fault))
    counts, classes = np.zeros(1, np.int64), np.full(len(source), _MISSING)
    for _, numbers in _numbered(source, name) if field.is_blob else ():
        counts = np.pad(counts, (0, max(0, numbers.max(initial=0) + 1 - len(counts))))
        np.add.at(counts, numbers, 1)
    for rows, numbers in _numbered(source, name):
        if field.is_blob:
            rows, numbers = _rarest(rows, numbers, counts)
        classes[rows] = numbers
    return classes


def _groups(source: StoredSource, column: str) -> Ints:
    """A number for each row's group, counting from 0 with no gap."""
    (name,) = source.blueprint.stored_names([column])
    field = source.schema.fields[name]
    if field.is_blob or field.type == "json":
        fault = f" needs a number or a text in each row, and {column!r} is {field}."
        raise UsageError(Message(keyword("group"), fault))
    groups = np.full(len(source), _MISSING)
    for rows, numbers in _numbered(source, name):
        groups[rows] = numbers
    return groups if _MISSING in groups else groups - 1


def _numbered(source: StoredSource, name: str) -> Iterator[tuple[Ints, Ints]]:
    """The values of a field with their rows, as numbers from 1 in the order of first sight."""
    labels = Labels.of(source.blueprint, name)
    known: dict[Any, int] = {}
    for rows, column in present_values(source, name):
        positions, values = labels.pairs(column)
        is_number = values == values  # NaN counts as missing.
        numbers = [known.setdefault(value, len(known) + 1) for value in values[is_number].tolist()]
        yield rows[positions[is_number]], np.array(numbers, np.int64)


def _shuffled_by_class(classes: Ints, key: int) -> list[Ints]:
    """For each class, the positions that have it, in a random order."""
    order = permute(np.arange(len(classes)), len(classes), key)
    order = order[classes[order].argsort(kind="stable")]
    return np.split(order, np.flatnonzero(np.diff(classes[order])) + 1)


def _deal_rows(classes: Ints, fractions: Sequence[float], key: int) -> Ints:
    """Each row's part. Of every class, a part gets its share rounded up or down."""
    parts, owed = np.empty(len(classes), np.int64), np.zeros(len(fractions))
    for rows in _shuffled_by_class(classes, key):
        exact = (np.array(fractions) * len(rows)).round(6)
        sizes = exact.astype(np.int64)
        owed += exact - sizes
        # The odd rows go to the parts that earlier classes have left shortest.
        rounded_up = np.lexsort((-owed.round(6), exact == sizes))[: len(rows) - sizes.sum()]
        sizes[rounded_up] += 1
        owed[rounded_up] -= 1
        parts[rows] = np.arange(len(sizes)).repeat(sizes)
    return parts


def _deal_groups(groups: Ints, classes: Ints, fractions: Sequence[float], key: int) -> Ints:
    """Each row's part. The small parts choose their groups, and the largest takes the rest."""
    sizes = np.bincount(groups)
    *small, largest = np.argsort(fractions, kind="stable").tolist()
    parts, owed = np.full(len(sizes), largest), dict.fromkeys(small, 0.0)
    _, rarest = _rarest(groups, classes, np.bincount(classes))
    for free in _shuffled_by_class(rarest, key):
        rows = int(sizes[free].sum())
        for part in small:
            owed[part] += fractions[part] * rows
            chosen = _fill(sizes[free], owed[part])
            owed[part] -= int(sizes[free[chosen]].sum())
            parts[free[chosen]] = part
            free = np.delete(free, chosen)
    # Where every group is too large for a part, it still gets one of the smallest.
    for part in (part for part in small if part not in parts):
        spare = np.concatenate(_shuffled_by_class(sizes, key))
        if len(spare := spare[parts[spare] == largest]) > 1:
            parts[spare[0]] = part
    return parts[groups]


def _rarest(owners: Ints, classes: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Each owner once, and of its classes the one with the lowest count."""
    order = np.lexsort((classes, counts[classes], owners))
    distinct, firsts = np.unique(owners[order], return_index=True)
    return distinct, classes[order[firsts]]


def _fill(sizes: Ints, wanted: float) -> Ints:
    """The positions of the first sizes that fit in ``wanted``, and one more if that is closer."""
    is_chosen, rest = np.zeros(len(sizes), bool), np.arange(len(sizes))
    wanted = round(wanted, 6)
    while len(rest := rest[sizes[rest] <= wanted]):
        fitting, rest = np.split(rest, [sizes[rest].cumsum().searchsorted(wanted, side="right")])
        is_chosen[fitting] = True
        wanted -= int(sizes[fitting].sum())
    if len(rest := np.flatnonzero(~is_chosen & (sizes < 2 * wanted))):
        is_chosen[rest[sizes[rest].argmin()]] = True
    return np.flatnonzero(is_chosen)
