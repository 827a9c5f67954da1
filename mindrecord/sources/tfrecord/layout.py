"""How features become fields. The format has no lists of strings and no ragged arrays."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any

import msgspec
import numpy as np

from mindrecord.errors import RowError
from mindrecord.format.batch import Batch, lengths, objects
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Field, Schema
from mindrecord.format.values import Misfit
from mindrecord.sources.missing import FLAG_TYPE, filler, origin_of
from mindrecord.sources.names import legal_names, renamed
from mindrecord.sources.tfrecord.framing import Record
from mindrecord.sources.tfrecord.messages import (
    BYTES,
    INTS,
    Example,
    Key,
    Values,
    check_counts,
    collect,
    cut,
    new_message,
    parse,
    shaped,
    texts,
)
from mindrecord.sources.tfrecord.survey import FeatureSurvey, FeatureTally

ORIGIN = "tfrecord"
MAX_INDEXED_TEXT = 256


class Packing(msgspec.Struct, frozen=True, omit_defaults=True):
    """How a field holds its feature. It is stored with the data, so that an export can undo it."""

    #: Whether a string field is a JSON array of the items.
    json: bool = False
    #: If a bytes field is the items back to back, the field that has the length of each.
    lengths: str | None = None
    #: For a feature list: its name, and the size of every step or the field that has each one's.
    sequence: str | None = None
    steps: int | str | None = None


PLAIN = Packing()


@dataclass(frozen=True)
class Column:
    """A key, and the fields that hold its values."""

    key: Key
    kind: str
    field: Field
    packing: Packing = PLAIN
    #: What a record that lacks the key gets: a filler and this flag, these items, or else an error.
    flag: str | None = None
    default: Sequence[Any] | None = None
    #: For a list of strings, the shape that its items must have.
    shape: tuple[int, ...] = (-1,)

    @property
    def fields(self) -> list[Field]:
        companions = self.packing.lengths, self.packing.steps
        sizes = [Field(name, "int64", (-1,)) for name in companions if isinstance(name, str)]
        return [self.field, *sizes, *([Field(self.flag, FLAG_TYPE)] if self.flag else [])]

    def read(self, examples: Sequence[Example]) -> Batch:
        values = collect(examples, self.key, self.kind, self._default_feature())
        if self.flag is None:
            values.require(self.key)
        batch = self._pack(values)
        if isinstance(self.packing.steps, str):
            batch[self.packing.steps] = objects(values.steps)
        if self.flag is not None:
            batch[self.flag] = values.absent.astype(FLAG_TYPE)
        return batch

    def _default_feature(self) -> Any:
        if self.default is None:
            return None
        feature = new_message("Feature")
        getattr(feature, self.kind).value.extend(self.default)
        return feature

    def _pack(self, values: Values) -> Batch:
        field, counts = self.field, values.counts
        items = texts(values, self.key) if field.type == "string" else values.items
        if self.packing.json or self.packing.lengths:
            check_counts(counts, self.shape, self.key)
        if self.packing.json:
            arrays = [msgspec.json.encode(cell.tolist()).decode() for cell in cut(items, counts)]
            column = objects(arrays)
            column[values.absent] = filler(field)
            return {field.name: column}
        if self.packing.lengths:
            return {
                field.name: objects([b"".join(cell) for cell in cut(items, counts)]),
                self.packing.lengths: objects(cut(lengths(items), counts)),
            }
        if field.shape is not None:
            return {field.name: shaped(items, counts, field.shape, self.key)}
        check_counts(counts + values.absent, (), self.key)
        column = np.empty(len(counts), items.dtype)
        column[values.absent] = filler(field)
        column[~values.absent] = items
        return {field.name: column}


class FeatureLayout:
    """Which fields hold which features. It turns records into batches of those fields."""

    def __init__(
        self,
        columns: Sequence[Column],
        labels: Sequence[str],
        unindexed: Collection[str] = (),
        description: str = "",
        classes: Mapping[str, list[str]] | None = None,
    ) -> None:
        self.columns = columns
        self.schema = Schema.of(field for column in columns for field in column.fields)
        self.index_fields = tuple(n for n in self.schema.index_fields() if n not in unindexed)
        packings = {c.field.name: c.packing for c in columns if c.packing != PLAIN}
        flags = {column.field.name: column.flag for column in columns if column.flag}
        self.metadata = Metadata(
            description=description,
            classes=dict(classes or {}),
            original_names=renamed([column.field.name for column in columns], labels),
            origin=origin_of(flags) | ({ORIGIN: msgspec.to_builtins(packings)} if packings else {}),
        )

    def batch(self, records: Sequence[Record], names: Sequence[str]) -> Batch:
        examples, needed = parse(records), set(names)
        batch: Batch = {}
        for column in self.columns:
            if any(field.name in needed for field in column.fields):
                try:
                    batch |= column.read(examples)
                except Misfit as misfit:
                    raise RowError(f"{records[misfit.position]}: {misfit.cause}.") from None
        return {name: batch[name] for name in names}


def infer_layout(
    survey: FeatureSurvey, wanted: Schema | None, classes: Mapping[str, list[str]]
) -> FeatureLayout:
    """The plainest fields that hold everything in ``survey``. ``classes`` are by feature."""
    labels = survey.labels()
    names = legal_names(labels)
    taken = set(names)

    def companion(stem: str) -> str:
        candidates = chain([stem], (f"{stem}_{number}" for number in count(2)))
        taken.add(name := next(name for name in candidates if name not in taken))
        return name

    columns, unindexed = {}, set()
    for name, (label, key) in zip(names, labels.items(), strict=True):
        tally = survey.tallies[key]
        incomplete = tally.records < survey.records
        field, is_list = _field(name, key, tally, incomplete)
        packing = Packing(
            json=is_list and field.type == "string",
            lengths=companion(f"{name}_lengths") if is_list and field.type == "bytes" else None,
            sequence=key.name if key.sequence else None,
            steps=(tally.size or companion(f"{name}_steps")) if key.sequence else None,
        )
        flag = companion(f"{name}_missing") if incomplete else None
        if packing.json or tally.longest_text > MAX_INDEXED_TEXT:
            unindexed.add(name)
        # A feature of two kinds stops a conversion, unless the user's schema leaves it out.
        if len(tally.kinds) < 2 or wanted is None or name in wanted:
            columns[label] = Column(key, tally.kind, field, packing, flag)
    named = {c.field.name: classes[c.key.name] for c in columns.values() if c.key.name in classes}
    return FeatureLayout(list(columns.values()), list(columns), unindexed, classes=named)


def _field(name: str, key: Key, tally: FeatureTally, incomplete: bool) -> tuple[Field, bool]:
    """The field, and whether it holds a list of items."""
    is_list = key.sequence or tally.size != 1
    if tally.kind == BYTES:
        return Field(name, "string" if tally.is_text else "bytes"), is_list
    shape: tuple[int, ...] | None = (-1,) if is_list else None
    if tally.size and tally.size > 1:
        shape = (-1, tally.size) if key.sequence else (-1,) if incomplete else (tally.size,)
    return Field(name, "int64" if tally.kind == INTS else "float32", shape), is_list
