"""A dataset as Arrow record batches, with the names, types and nulls of its source."""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mindrecord.errors import DataError, UsageError, warn
from mindrecord.format.batch import Array, Batch, objects
from mindrecord.format.header import Blueprint
from mindrecord.format.missing import flags_of, missing_rows, without_missing
from mindrecord.format.schema import Field
from mindrecord.format.stored import to_json
from mindrecord.format.values import without_bfloat16
from mindrecord.storage.shards.arrow_types import (
    ITEM_TYPES,
    Column,
    arrow_field,
    declaring,
    from_json,
    innermost,
    leaves,
    plain_type,
    recorded,
    unwrapped,
    with_leaves,
)
from mindrecord.storage.shards.arrow_values import cast, permuted
from mindrecord.storage.shards.source import StoredSource

_MISFITS = (pa.ArrowException, ValueError, TypeError, OverflowError)

Pair = tuple[pa.Field, Column]


def to_arrow(source: StoredSource, columns: Iterable[str] | None = None) -> pa.RecordBatchReader:
    """Columns go by their original or stored names."""
    return fitting_view(source, columns).stream(source)


def fitting_view(source: StoredSource, columns: Iterable[str] | None = None) -> "ArrowView":
    """A view whose types hold these rows.

    A ``json`` field takes any value, so appended rows may have outgrown the type of its original
    column. A stream cannot change its types midway, so such fields are read once beforehand.
    """
    names = columns if columns is None or isinstance(columns, str) else list(columns)
    view = ArrowView(source.blueprint, names)
    outgrown = view.outgrown(source)
    return ArrowView(source.blueprint, names, outgrown) if outgrown else view


class ArrowView:
    """Turns batches of the fields in ``needs`` into record batches of ``schema``.

    The ``json`` fields in ``as_text`` are JSON text, whatever their original type was.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        names: Iterable[str] | None = None,
        as_text: Collection[str] = (),
    ) -> None:
        self._metadata = metadata = blueprint.metadata
        self._flags = flags_of(blueprint.schema, metadata)
        self._fields = blueprint.value_fields
        self._warned: set[str] = set()
        original, stored = recorded(metadata)
        texts = {name: Field(name, "json") for name in as_text}
        whole = [
            (with_leaves(field, column, texts), column)
            for field, column in zip(original, stored, strict=True)
            if all(name in self._fields and name not in metadata.pixels for name in column.fields())
        ]
        used = {name for _, column in whole for name in column.fields()} | {*self._flags.values()}
        pairs = whole + [self._plain(name) for name in self._fields if name not in used]
        if names is not None:
            known = {name: self._plain(name) for name in self._fields}
            known |= {column.field: (field, column) for field, column in pairs if column.field}
            known |= {field.name: (field, column) for field, column in reversed(pairs)}
            pairs = _chosen(names, known)

        self._columns = [column for _, column in pairs]
        columns = list(_told_apart(pairs))
        #: By column, the field that holds it alone.
        self.fields = {
            field.name: self._fields[column.field]
            for field, column in zip(columns, self._columns, strict=True)
            if column.field
        }
        notes = self._features() | (original.metadata or {})
        if not all(field.is_native for field in blueprint.schema.fields.values()):
            restored = {column.field for _, column in whole}
            if own := {name: f for name, f in self.fields.items() if f.name not in restored}:
                notes |= declaring(own)
        self.schema = pa.schema(columns, notes or None)
        self.needs = self._needs(self._columns)

    def stream(self, source: StoredSource) -> pa.RecordBatchReader:
        batches = (self.restore(source.read(run, self.needs)) for run in source.runs())
        return pa.RecordBatchReader.from_batches(self.schema, batches)

    def outgrown(self, source: StoredSource) -> set[str]:
        """The ``json`` fields with a value that their type in ``schema`` cannot hold."""
        found = set()
        for field, column in leaves(self.schema, self._columns):
            if self._fields[column.field].type == "json" and pa.types.is_nested(
                unwrapped(field.type)
            ):
                needs = self._needs([column])
                for run in source.runs():
                    batch = source.read(run, needs)
                    try:
                        self._column(batch, column, field.type)
                    except _MISFITS:
                        found.add(column.field)
                        break
        return found

    def restore(self, batch: Batch) -> pa.RecordBatch:
        arrays = []
        for field, column in zip(self.schema, self._columns, strict=True):
            try:
                arrays.append(self._column(batch, column, field.type))
            except _MISFITS as error:
                raise DataError(
                    f"The column {field.name!r} holds a value that its original type, "
                    f"{field.type}, cannot: {error}."
                ) from None
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def _needs(self, columns: Iterable[Column]) -> tuple[str, ...]:
        needs = [name for column in columns for name in column.fields()]
        needs += [self._flags[name] for name in needs if name in self._flags]
        return tuple(dict.fromkeys(needs))

    def _plain(self, name: str) -> Pair:
        """A field that no Arrow column is known for."""
        original = self._metadata.original_names.get(name, name)
        return arrow_field(original, self._fields[name]), Column(name)

    def _features(self) -> dict[bytes, bytes]:
        """Class names, as Hugging Face keeps them in a table."""
        features = {}
        for name, field in self.fields.items():
            if names := self._metadata.classes.get(field.name):
                label = {"names": names, "_type": "ClassLabel"}
                is_many = field.shape is not None
                features[name] = {"feature": label, "_type": "Sequence"} if is_many else label
        text = json.dumps({"info": {"features": features}})
        return {b"huggingface": text.encode()} if features else {}

    def _nulls(self, batch: Batch, column: Column) -> Array | None:
        name = column.flag or self._flags.get(column.field) or column.field
        if name and self._fields[name].nullable:
            return missing_rows(batch[name], self._fields[name])
        return None if name == column.field else batch[name] != 0

    def _column(self, batch: Batch, column: Column, kind: pa.DataType) -> pa.Array:
        array = self._as_stored(batch, column, kind)
        return permuted(array, back=True) if column.is_permuted and kind != pa.string() else array

    def _as_stored(self, batch: Batch, column: Column, kind: pa.DataType) -> pa.Array:
        if isinstance(kind, pa.BaseExtensionType):
            return pa.ExtensionArray.from_storage(
                kind, self._as_stored(batch, column, unwrapped(kind))
            )
        nulls = self._nulls(batch, column)
        if column.members:
            pairs = zip(column.members, kind, strict=True)
            members = [self._column(batch, member, field.type) for member, field in pairs]
            mask = None if nulls is None else pa.array(nulls)
            return pa.StructArray.from_arrays(members, fields=list(kind), mask=mask)
        stored = self._fields[column.field]
        cells, _ = without_missing(batch[column.field], stored)
        if stored.name not in self._warned and _hides_sizes(cells, stored):
            self._warned.add(stored.name)
            warn(
                f"{stored.name!r} has empty arrays. As lists they lose their sizes after the first "
                "0: the shape (0, 5) comes back as (0, 0)."
            )
        values = _values(cells, stored, plain_type(kind), nulls)
        if pa.types.is_dictionary(kind):
            return _encoded(values.cast(kind.value_type), kind, column.categories)
        restored = cast(values, kind)
        is_typed_json = stored.type == "json" and pa.types.is_nested(kind)
        if is_typed_json and not cast(restored, values.type).equals(values):
            raise ValueError("it would be rounded")  # The cast to float16 does not check.
        return restored


def _chosen(names: Iterable[str], known: Mapping[str, Pair]) -> list[Pair]:
    if isinstance(names, str):
        raise TypeError(f"columns is a list of names; write [{names!r}].")
    chosen: dict[Column, Pair] = {}
    for name in names:
        if name not in known:
            raise UsageError(f"No column {name!r}. There are: {', '.join(known)}.")
        if known[name][1] in chosen:
            raise UsageError(f"The column {name!r} is named twice.")
        chosen[known[name][1]] = known[name]
    return list(chosen.values())


def _told_apart(pairs: Sequence[Pair]) -> Iterator[pa.Field]:
    """Columns that shared a name in the source keep their stored ones."""
    seen = set()
    for field, column in pairs:
        yield field.with_name(column.fields()[0]) if field.name in seen else field
        seen.add(field.name)


def _values(cells: Array, field: Field, kind: pa.DataType, nulls: Array | None) -> pa.Array:
    """A stored column as the plain type ``kind``."""
    if field.shape is not None:
        return _lists(cells, field, innermost(kind)[1], nulls).cast(kind)
    if pa.types.is_null(kind):
        if nulls is None or not nulls.all():
            raise ValueError("it is not null")
        return pa.nulls(len(cells))
    if field.type == "json":
        cells = objects(list(map(to_json, cells)))
    if pa.types.is_nested(kind):
        texts = cells if nulls is None else np.where(nulls, "null", cells)
        return pa.array([from_json(json.loads(text), kind) for text in texts], kind)
    return pa.array(without_bfloat16(cells), ITEM_TYPES[field.type], mask=nulls).cast(kind)


def _lists(cells: Array, field: Field, depth: int, nulls: Array | None) -> pa.Array:
    """Arrays as lists that are ``depth`` deep: as deep as the arrays, or flat for a tensor."""
    assert field.shape is not None
    if cells.dtype == object:
        items, shapes = np.concatenate(list(cells), axis=None), [cell.shape for cell in cells]
    else:
        items, shapes = cells.ravel(), [cells.shape[1:]] * len(cells)
    sizes = np.array([[math.prod(shape)] for shape in shapes] if depth == 1 else shapes, np.int64)
    lists = pa.array(without_bfloat16(items))
    for level in reversed(range(depth)):
        lengths = sizes[:, level].repeat(sizes[:, :level].prod(axis=1))
        lists = pa.LargeListArray.from_arrays(np.append(0, lengths.cumsum()), lists)
    return lists if nulls is None else lists.take(pa.array(np.arange(len(cells)), mask=nulls))


def _hides_sizes(cells: Array, field: Field) -> bool:
    """Whether an array has a size that varies, and that no list would show."""
    varying = [axis for axis, size in enumerate(field.shape or ()) if size == -1]
    if len(varying) < 2:
        return False
    sizes = ([cell.shape[axis] for axis in varying] for cell in cells if not cell.size)
    return any(any(each[each.index(0) :]) for each in sizes)


def _encoded(values: pa.Array, kind: pa.DataType, categories: Sequence[str | int]) -> pa.Array:
    known = pa.array(categories).cast(values.type)
    dictionary = pc.unique(pa.concat_arrays([known, values.drop_null()]))
    indices = pc.index_in(values, dictionary).cast(kind.index_type)
    return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=kind.ordered)
