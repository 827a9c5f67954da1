"""Matches classes by name. The first list keeps its numbers, and new classes follow it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from mindrecord.errors import DataError, Message, RowError, warn
from mindrecord.format.batch import Array, Batch, Ints, objects
from mindrecord.format.metadata import Metadata
from mindrecord.format.missing import flags_of, where_present, with_missing
from mindrecord.format.schema import Field
from mindrecord.format.values import Misfit
from mindrecord.storage.mapped import Mapped
from mindrecord.storage.shards.labels import Labels, present_values
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.source import Source

#: In a table of new numbers: a label that had no class, and whose number now has one.
_REFUSED = -1


class Part(NamedTuple):
    #: What messages call it.
    name: str
    source: Source


def joined_classes(parts: Sequence[Part], known: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """By field, the ``known`` class names and then the others. The first part has the schema."""
    joined = {name: names for name, names in known.items() if names}
    for part in parts:
        for name, own in part.source.metadata.classes.items():
            if name in joined:
                field = parts[0].source.schema.fields[name]
                joined[name] = _extended(joined[name], own, field, part.name)
            elif name in parts[0].source.schema:
                joined[name] = own
    for part in parts:
        for name in joined.keys() - part.source.metadata.classes:
            warn(f"There are no class names for {name!r} in {part.name}, so its numbers are kept.")
    return joined


def new_numbers(own: Sequence[str], joined: Sequence[str]) -> Ints:
    """For each label of ``own``, its number in ``joined``. One that has no class stays."""
    numbers = {key: number for number, key in enumerate(_keys(joined))}
    table = np.arange(max(len(own), len(joined)))
    table[[number for number, name in enumerate(joined) if name]] = _REFUSED
    for number, key in enumerate(_keys(own)):
        if own[number]:
            table[number] = numbers[key]
    return table


def renumbered(part: Part, metadata: Metadata) -> Source:
    """The part with the labels of ``metadata``. Stored rows that need no change keep their bytes.

    A label outside its own classes is refused if its number now stands for one.
    """
    source, tables = part.source, {}
    for name, own in source.metadata.classes.items():
        if name in source.schema and source.schema.fields[name].is_integer:
            table = new_numbers(own, metadata.classes[name])
            if (table != np.arange(len(table))).any():
                tables[name] = table
    if isinstance(source, StoredSource):
        for name, table in tables.items():
            _check_labels(part.name, source, name, table, metadata.classes[name])
        tables = {name: table for name, table in tables.items() if _moves_a_class(table)}
        source = source.with_every_digit()
    if not tables:
        return source
    flags = flags_of(source.schema, source.metadata)
    renumber = partial(_renumber, source.schema.fields, flags, tables, metadata.classes)
    return Mapped(source, source.schema, renumber, metadata=metadata)


def _keys(names: Sequence[str]) -> list[tuple[str, int]]:
    """ImageNet has two classes called "crane". Namesakes are matched in their order."""
    counters: defaultdict[str, Iterator[int]] = defaultdict(count)
    return [(name, next(counters[name])) for name in names]


def _extended(known: list[str], own: list[str], field: Field, owner: str) -> list[str]:
    if own == known[: len(own)]:
        return known
    start = f"There are other classes for {field.name!r} in {owner}"
    before, here = Counter(known), Counter(filter(None, own))
    if namesakes := [name for name in here if before[name] not in (0, here[name])]:
        raise DataError(f"{start}, and several are called {namesakes[0]!r}, so they cannot match.")
    joined = known + [name for name in own if name and not before[name]]
    is_fixed = field.type == "bytes" and joined[: len(own)] != own
    if is_fixed or Labels(field, known).is_flags:
        raise DataError(f"{start}. The field is {field}, and cannot be numbered anew.")
    if field.is_integer and len(joined) - 1 > np.iinfo(field.dtype).max:
        raise DataError(f"{start}. That makes {len(joined):,}, too many for {field.type}.")
    return joined


def _moves_a_class(table: Ints) -> bool:
    return bool(((table != np.arange(len(table))) & (table != _REFUSED)).any())


def _check_labels(
    owner: str, source: StoredSource, name: str, table: Ints, joined: Sequence[str]
) -> None:
    if _REFUSED in table:
        for rows, column in present_values(source, name):
            try:
                _look_up(Labels(source.schema.fields[name], joined), column, table)
            except Misfit as misfit:
                row = rows[misfit.position]
                raise RowError(Message(f"{owner}, row {row}: ", misfit.cause, ".")) from None


def _renumber(
    fields: Mapping[str, Field],
    flags: Mapping[str, str],
    tables: Mapping[str, Ints],
    classes: Mapping[str, Sequence[str]],
    batch: Batch,
) -> Batch:
    changed = {}
    for name, table in tables.items():
        field = fields[name]
        column, present = where_present(batch, field, flags.get(name))
        column = column.copy()
        column[present] = _look_up(Labels(field, classes[name]), column[present], table)
        changed[name] = with_missing(column, field, ~present) if field.nullable else column
    return batch | changed


def _look_up(labels: Labels, column: Array, table: Ints) -> Array:
    """``labels`` has the joined classes. Labels past the table stay, as negative ones do."""
    positions, values = labels.pairs(column)
    values, is_listed = values.copy(), (values >= 0) & (values < len(table))
    found = table[values[is_listed]]
    if _REFUSED in found:
        at = np.flatnonzero(is_listed)[(found == _REFUSED).argmax()]
        raise Misfit(
            int(positions[at]),
            f"{labels.field.name!r} is {values[at]}, which is none of its classes, and would now "
            f"stand for {labels.names[values[at]]!r}",
        )
    values[is_listed] = found
    if column.dtype != object:
        return values.reshape(column.shape)
    cells = np.split(values, np.cumsum([cell.size for cell in column]))
    return objects([new.reshape(old.shape) for new, old in zip(cells, column, strict=False)])
