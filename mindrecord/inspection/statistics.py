"""Class counts, ranges and record sizes, from one pass in flat memory."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mindrecord.errors import UsageError, warn
from mindrecord.format.batch import Array, Ints, lengths
from mindrecord.format.header import stored_names_among
from mindrecord.format.missing import flags_of, where_present
from mindrecord.format.rowtable import record_sizes
from mindrecord.format.schema import Field
from mindrecord.format.stored import to_json
from mindrecord.format.values import without_bfloat16
from mindrecord.storage.shards.labels import Labels, can_be_classes, class_fields
from mindrecord.storage.shards.shardset import ShardSet

MAX_CLASSES = 100_000
_FEW_VALUES = 30  # A field that nothing marks as a label may pass for one with up to so many.


@dataclass
class Range:
    """The least, mean and greatest of the numbers added so far."""

    count: int = 0
    mean: float = 0.0
    least: Any = None
    most: Any = None

    def add(self, numbers: Array) -> None:
        if not numbers.size:
            return
        least, most = numbers.min().item(), numbers.max().item()
        self.least = min(least, self.least) if self.count else least
        self.most = max(most, self.most) if self.count else most
        before, self.count = self.count, self.count + numbers.size
        # Dividing first keeps the sum of very large numbers finite.
        share = np.divide(numbers, self.count, dtype=np.float64).sum()
        self.mean = self.mean * (before / self.count) + float(share)

    def as_data(self) -> dict[str, Any]:
        mean = float(min(max(self.mean, self.least), self.most)) if self.count else None
        return {"min": self.least, "mean": mean, "max": self.most}


@dataclass
class FieldStatistics:
    """The range of a field's finite numbers, and of its lengths if they vary."""

    field: Field
    values: Range = dataclasses.field(default_factory=Range)
    length: Range = dataclasses.field(default_factory=Range)
    special_counts: Counter[str] = dataclasses.field(default_factory=Counter)

    def add(self, column: Array) -> None:
        if not self.field.is_number:
            texts = list(map(to_json, column)) if self.field.type == "json" else column
            self.length.add(lengths(texts))
            return
        if column.dtype == object and len(column):
            assert self.field.shape
            axis = self.field.shape.index(-1)
            self.length.add(np.array([cell.shape[axis] for cell in column]))
            column = np.concatenate(list(column), axis=None)
        column = column.view(np.uint8) if column.dtype == bool else without_bfloat16(column)
        if column.dtype.kind == "f":
            self.special_counts.update(
                nan=int(np.isnan(column).sum()), infinite=int(np.isinf(column).sum())
            )
            column = column[np.isfinite(column)]
        self.values.add(column)

    def as_data(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"type": str(self.field)}
        if self.field.is_number:
            facts["values"] = self.values.as_data()
        if not self.field.is_dense:
            facts["length"] = self.length.as_data()
        return facts | self.special_counts


@dataclass
class ClassBalance:
    """How often each value occurs, and the first row that has it."""

    labels: Labels
    limit: int
    rows: int = 0
    counts: Counter[Any] = dataclasses.field(default_factory=Counter)
    examples: dict[Any, int] = dataclasses.field(default_factory=dict)

    @property
    def overflowed(self) -> bool:
        return len(self.counts) > self.limit

    @property
    def whole(self) -> int:
        """What a count is a share of: for a flag the rows, and otherwise all labels."""
        return self.rows if self.labels.is_flags else self.counts.total()

    def add(self, column: Array, rows: Ints) -> None:
        self.rows += len(rows)
        if not self.overflowed:
            positions, values = self.labels.pairs(column)
            distinct, firsts, counts = np.unique(values, return_index=True, return_counts=True)
            for value, row, count in zip(
                distinct[: self.limit + 1].tolist(), rows[positions[firsts]], counts, strict=False
            ):
                self.counts[value] += int(count)
                self.examples.setdefault(value, int(row))

    def as_data(self) -> list[dict[str, Any]]:
        """Classes that have a name but no row are listed too."""
        named = [number for number, name in enumerate(self.labels.names) if name]
        values = {*self.counts, *(named if self.labels.field.type != "string" else ())}
        whole = self.whole or 1
        return [
            {
                "value": value,
                "name": self.labels.name(value),
                "count": self.counts[value],
                "share": self.counts[value] / whole,
            }
            for value in sorted(values)
        ]


@dataclass
class SplitStatistics:
    """What ``mindrecord stats`` shows for one split."""

    record_bytes: Range
    balances: dict[str, ClassBalance]
    spreads: dict[str, FieldStatistics]

    def as_data(self) -> dict[str, Any]:
        return {
            "rows": self.record_bytes.count,
            "record_bytes": self.record_bytes.as_data(),
            "classes": {name: balance.as_data() for name, balance in self.balances.items()},
            "fields": {name: spread.as_data() for name, spread in self.spreads.items()},
        }


def gather_statistics(
    shards: ShardSet, by: str | None = None, progress: Callable[[int], object] | None = None
) -> SplitStatistics:
    """Read every field but those of bytes. Missing values are counted, and otherwise left out."""
    blueprint = shards.blueprint
    flags = flags_of(blueprint.schema, blueprint.metadata)
    fields = [field for field in blueprint.schema.fields.values() if field.type != "bytes"]
    spreads = {
        field.name: FieldStatistics(field) for field in fields if field.name not in flags.values()
    }
    known = known_class_fields(shards, by)
    guesses = [name for name, spread in spreads.items() if _may_be_label(spread.field)]
    balances = {
        name: ClassBalance(Labels.of(blueprint, name), MAX_CLASSES if known else _FEW_VALUES)
        for name in known or guesses
    }
    record_bytes = Range()
    for start, shard in zip(shards.starts, shards.shards, strict=False):
        for run in shard.runs(blobs=any(field.is_blob for field in fields)):
            rows = start + run
            record_bytes.add(record_sizes(shard.table[run]))
            batch = shards.read(rows, [field.name for field in fields])
            for name in batch:
                column, has = where_present(batch, blueprint.schema.fields[name], flags.get(name))
                present = slice(None) if has.all() else has
                column = column[present]
                if name in spreads:
                    spreads[name].add(column)
                    spreads[name].special_counts["missing"] += len(rows) - len(column)
                if name in balances:
                    balances[name].add(column, rows[present])
            if progress:
                progress(len(rows))
    return SplitStatistics(
        record_bytes, _without_overflowed(balances) if known else _likeliest(balances), spreads
    )


def stored_name_by_split(splits: Mapping[str, ShardSet], by: str) -> dict[str, str]:
    """What the splits that have the field ``by`` call it. One at least must have it."""
    stored_names_among((shards.blueprint for shards in splits.values()), [by])
    known = {name: shards.blueprint.known_names for name, shards in splits.items()}
    return {name: names[by] for name, names in known.items() if by in names}


def known_class_fields(shards: ShardSet, by: str | None) -> list[str]:
    if by is None:
        return class_fields(shards.blueprint)
    schema = shards.blueprint.schema
    if not can_be_classes(schema.fields[schema.select([by])[0]]):
        raise UsageError(f"Classes are integers or strings, and {by!r} is {schema.fields[by]}.")
    return [by]


def _may_be_label(field: Field) -> bool:
    return can_be_classes(field) and not field.is_blob and field.name not in ("width", "height")


def _without_overflowed(balances: dict[str, ClassBalance]) -> dict[str, ClassBalance]:
    for name, balance in balances.items():
        if balance.overflowed:
            warn(f"{name!r} has more than {MAX_CLASSES:,} values, so they are not counted.")
    return {name: balance for name, balance in balances.items() if not balance.overflowed}


def _likeliest(balances: dict[str, ClassBalance]) -> dict[str, ClassBalance]:
    """The first field that repeats a few values."""
    for name, balance in balances.items():
        if 1 < len(balance.counts) <= min(_FEW_VALUES, balance.counts.total() / 2):
            return {name: balance}
    return {}
