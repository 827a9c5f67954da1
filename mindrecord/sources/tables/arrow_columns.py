"""Arrow columns as fields. ``storage.shards.arrow`` is the way back."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa

from mindrecord.errors import DataError, Message
from mindrecord.format.batch import Array, Batch, objects
from mindrecord.format.label_names import Use, label_names
from mindrecord.format.metadata import Metadata
from mindrecord.format.missing import with_missing
from mindrecord.format.schema import MAX_DIMENSIONS, Field, Schema
from mindrecord.format.values import cast_exactly
from mindrecord.sources import missing
from mindrecord.sources.names import legal_names, renamed
from mindrecord.sources.tables.arrow_survey import (
    MAX_CATEGORIES,
    ColumnPath,
    TableSurvey,
    members_of,
    storage_of,
    unnest,
)
from mindrecord.sources.tables.features import features_of
from mindrecord.sources.tables.options import COLUMNS
from mindrecord.sources.tables.own_types import OwnTypes
from mindrecord.sources.tables.text_numbers import parse_json
from mindrecord.storage.shards.arrow_types import (
    ITEM_TYPES,
    Column,
    as_base64,
    innermost,
    item_feature,
    origin_of,
    plain_type,
    unwrapped,
)
from mindrecord.storage.shards.arrow_values import cast, permutation_of, permuted
from mindrecord.storage.shards.long_text import MAX_INDEXED_BYTES

MAX_INDEXED = 32
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=as_base64).encode


@dataclass(frozen=True)
class _Leaf:
    """A value that has a field to itself. For a struct, that is the flag of its nulls."""

    route: ColumnPath
    field: Field
    is_struct: bool = False


class TableLayout:
    """How one table is stored: its ``schema``, ``metadata`` and ``index_fields``. It pickles.

    ``classes`` has the class names of columns for which the table itself has none. With
    ``keep_types``, fields have the columns' own types, and are nullable instead of having flags.
    """

    def __init__(
        self,
        table: pa.Schema,
        survey: TableSurvey,
        classes: Mapping[str, list[str]] | None = None,
        keep_types: bool = False,
    ) -> None:
        if not table or len(set(table.names)) < len(table):
            raise DataError(f"A table needs columns with distinct names, not {table.names}.")
        named = class_names(table) + [((name,), listed) for name, listed in (classes or {}).items()]
        own = OwnTypes(table, survey, dict(named)) if keep_types else None
        found = [leaf for field in table for leaf in _leaves((field.name,), field, survey, own)]
        self._keep_types = keep_types
        originals = [leaf.field.name for leaf in found]
        names = legal_names(originals)
        self._leaves = {
            leaf.route: replace(leaf, field=replace(leaf.field, name=name))
            for leaf, name in zip(found, names, strict=True)
        }
        values = {r: leaf.field for r, leaf in self._leaves.items() if not leaf.is_struct}
        flagged = {} if keep_types else values
        self.schema, self._flags = missing.with_flags(
            Schema.of(leaf.field for leaf in self._leaves.values()),
            [field.name for route, field in flagged.items() if survey.is_incomplete(route)],
        )
        flags = {f.name: flag for r, f in flagged.items() if (flag := self._flag_over(r))}
        columns = [self._column((field.name,), field.type, survey) for field in table]
        classes = {values[route].name: listed for route, listed in named if route in values}
        self.metadata = Metadata(
            classes=classes,
            original_names=renamed(names, originals),
            origin=origin_of(table, columns) | missing.origin_of(flags),
        )
        brief = [f.name for r, f in values.items() if survey.longest_text[r] <= MAX_INDEXED_BYTES]
        self.index_fields = self._index(brief, classes)

    @classmethod
    def of(cls, table: pa.Schema, batches: Iterable[pa.RecordBatch]) -> "TableLayout":
        """The layout for a table whose record batches are all given."""
        survey = TableSurvey()
        for batch in batches:
            survey.add(batch)
        return cls(table, survey)

    def store(self, batch: pa.RecordBatch) -> Batch:
        """A record batch as columns of ``schema``. One that was not surveyed may be refused."""
        columns: Batch = {}
        for name, array in zip(batch.schema.names, batch.columns, strict=True):
            try:
                self._store((name,), array, 0, columns)
            except (pa.ArrowException, ValueError, RecursionError) as error:
                raise DataError(f"The column {name!r} cannot be stored: {error}.") from None
        return {name: columns[name] for name in self.schema}

    def _store(self, route: ColumnPath, array: pa.Array, due_nulls: int, columns: Batch) -> None:
        array = permuted(array) if permutation_of(array.type) else array
        array, leaf = storage_of(array), self._leaves.get(route)
        if leaf is None or leaf.is_struct:
            flag = leaf and leaf.field.name
            for name, member in members_of(array):
                self._store((*route, name), member, array.null_count, columns)
            if self._keep_types and not flag:
                return  # A member tells where it is null.
        else:
            flag = self._flags.get(leaf.field.name)
            array = cast(array, plain_type(array.type))
            columns[leaf.field.name] = cells = _cells(array, leaf.field)
            if leaf.field.nullable:
                nulls = np.asarray(array.is_null())
                columns[leaf.field.name] = with_missing(cells, leaf.field, nulls)
                return
        if flag:
            columns[flag] = np.asarray(array.is_null()).astype(missing.FLAG_TYPE)
        elif array.null_count > due_nulls:
            raise ValueError("it has a null, and had none when its type was judged")

    def _flag_over(self, route: ColumnPath) -> str | None:
        """A value's own flag, or else that of the nearest struct around it."""
        around = (self._leaves.get(route[:end]) for end in reversed(range(1, len(route))))
        own = self._flags.get(self._leaves[route].field.name)
        return own or next((leaf.field.name for leaf in around if leaf), None)

    def _column(self, route: ColumnPath, kind: pa.DataType, survey: TableSurvey) -> Column:
        leaf = self._leaves.get(route)
        if leaf and not leaf.is_struct:
            name, known = leaf.field.name, tuple(survey.categories.get(route, ()))
            categories = known if len(known) <= MAX_CATEGORIES else ()
            flag, is_permuted = self._flags.get(name, ""), permutation_of(kind) is not None
            return Column(name, flag=flag, categories=categories, is_permuted=is_permuted)
        members = [self._column((*route, m.name), m.type, survey) for m in unwrapped(kind)]
        if not leaf and survey.is_incomplete(route):
            leaf = _null_along(route, self._leaves.values(), survey)
        return Column(members=tuple(members), flag=leaf.field.name if leaf else "")

    def _index(self, names: list[str], classes: Iterable[str]) -> tuple[str, ...]:
        """Labels first. Long text, or hundreds of columns, would double the size and the time."""
        possible, labels = set(self.schema.index_fields()), {*label_names(Use.INDEX), *classes}
        names = [name for name in names if name in possible]
        names.sort(key=lambda name: name not in labels and name.lower() not in labels)
        return tuple(names[:MAX_INDEXED])


def class_names(table: pa.Schema) -> list[tuple[ColumnPath, list[str]]]:
    """The names of each ``ClassLabel`` in the features that Hugging Face keeps with a table."""

    def search(route: ColumnPath, feature: Any) -> Iterator[tuple[ColumnPath, list[str]]]:
        match feature := item_feature(feature):
            case {"_type": "ClassLabel", "names": [*names]}:
                yield route, list(map(str, names))
            case dict():
                for name, inner in feature.items():
                    yield from search((*route, name), inner)

    try:
        return list(search((), features_of(table)))
    except RecursionError:
        return []


def _leaves(
    route: ColumnPath, column: pa.Field, survey: TableSurvey, own: OwnTypes | None
) -> Iterator[_Leaf]:
    """The fields for a column, under names that may not be legal yet."""
    name, kind = ".".join(route), column.type
    members = list(unwrapped(kind)) if pa.types.is_struct(unwrapped(kind)) else []
    if len({member.name for member in members}) < len(members):
        raise DataError(f"The column {name!r} is {kind}, whose members share a name.")
    if not members or (own and own.is_json(route, column)):
        field = Field(name, *_stored_as(route, kind, survey))
        if own:
            field = own.field(route, column, field, _shape(route, kind, survey))
        yield _Leaf(route, field)
        return
    # Hugging Face's image or sound: the file's bytes go by the name of the column.
    is_file = {member.name for member in members} == {"bytes", "path"}
    leaves = [leaf for m in members for leaf in _leaves((*route, m.name), m, survey, own)]
    for leaf in leaves:
        is_content = is_file and leaf.route == (*route, "bytes")
        yield replace(leaf, field=replace(leaf.field, name=name)) if is_content else leaf
    if survey.is_incomplete(route) and not (own and _null_along(route, leaves, survey)):
        yield _Leaf(route, Field(f"{name}_missing", missing.FLAG_TYPE), is_struct=True)


def _null_along(route: ColumnPath, leaves: Iterable[_Leaf], survey: TableSurvey) -> _Leaf | None:
    """A value in a struct that is null exactly where the struct is."""
    inside = (leaf for leaf in leaves if leaf.route[: len(route)] == route and not leaf.is_struct)
    return next((one for one in inside if survey.present[one.route] == survey.present[route]), None)


def _stored_as(
    route: ColumnPath, kind: pa.DataType, survey: TableSurvey
) -> tuple[str, tuple[int, ...] | None]:
    try:
        plain = plain_type(kind)
        pa.nulls(0, unwrapped(kind)).cast(plain)
        if not pa.types.is_dictionary(unwrapped(kind)):
            pa.nulls(0, plain).cast(unwrapped(kind))
    except (TypeError, pa.ArrowException):
        refusal = f"The column {'.'.join(route)!r} is of the type {kind}, which cannot be stored."
        remedy = Message("Name the other columns with ", COLUMNS.keyword(), ".")
        raise DataError(Message(refusal, " ", remedy)) from None
    item, depth = innermost(plain)
    number = None if route in survey.beyond_int64 else _number_type(item)
    if not depth:
        return number or ("bytes" if item == pa.large_binary() else "string"), None
    shape = _shape(route, kind, survey)
    return (number, shape) if number and shape and shape.count(-1) < 2 else ("string", None)


def _number_type(kind: pa.DataType) -> str | None:
    if pa.types.is_floating(kind):
        return f"float{kind.bit_width}"
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        return "int32" if kind.bit_width < 32 or kind == pa.int32() else "int64"
    return None


def _shape(route: ColumnPath, kind: pa.DataType, survey: TableSurvey) -> tuple[int, ...] | None:
    """The shape of the arrays that a column's lists make, if they do."""
    plain = plain_type(kind)
    shape, depth = [], innermost(plain)[1]
    if not depth:
        return None
    for level in range(depth):
        is_fixed = pa.types.is_fixed_size_list(plain)
        lengths = {plain.list_size} if is_fixed else survey.lengths.get((route, level), ())
        shape.append(min(lengths) if len(lengths) == 1 else -1)
        plain = plain.value_type
    if -1 not in shape and not pa.types.is_fixed_size_list(unwrapped(kind)):
        shape[0] = -1  # Lists of one length today may be joined by others.
    if isinstance(kind, pa.FixedShapeTensorType) and depth == 1 and kind.shape:
        shape = [kind.shape[axis] for axis in kind.permutation or range(len(kind.shape))]
    fits = 0 not in shape and len(shape) <= MAX_DIMENSIONS
    return tuple(shape) if fits and route not in survey.irregular else None


def _cells(array: pa.Array, field: Field) -> Array:
    """A column of a plain type, with fillers for its nulls."""
    if field.shape is not None:
        return _arrays(array, field, field.shape)
    if pa.types.is_nested(array.type):
        texts = [None if value is None else _to_json(value) for value in array.to_pylist()]
        array = pa.array(texts, pa.large_string())
    if field.type == "json":
        return objects([None if text is None else parse_json(text) for text in array.to_pylist()])
    if field.is_number:
        return _numbers(array, field)
    array = array.cast(ITEM_TYPES[field.type])
    return np.asarray(array.fill_null(missing.filler(field)) if array.null_count else array)


def _numbers(array: pa.Array, field: Field) -> Array:
    array = array.cast(plain_type(ITEM_TYPES[field.type]))
    if array.null_count:
        array = array.fill_null(False if field.type == "bool" else missing.filler(field))
    if (numbers := cast_exactly(np.asarray(array), field.dtype)) is None:
        raise ValueError(f"its metadata calls it {field.type}, which would round a value")
    return numbers


def _arrays(lists: pa.Array, field: Field, shape: tuple[int, ...]) -> Array:
    found = unnest(lists.drop_null())
    sizes = shape if len(found.lengths) == len(shape) else (math.prod(shape),)
    pairs = zip(sizes, found.lengths, strict=True)
    if not found.is_regular or any(size > 0 and (got != size).any() for size, got in pairs):
        raise ValueError(f"its lists do not make arrays of the shape {list(shape)}")
    items = _numbers(found.items, field)
    if -1 in shape:
        ends = found.counts.cumsum().tolist()
        shapes = found.shapes(shape).tolist() if shape.count(-1) > 1 else repeat(shape)
        parts = zip([0, *ends], ends, shapes, strict=False)
        cells = objects([items[start:end].reshape(each) for start, end, each in parts])
        blank = objects([missing.filler(field)])
    else:
        cells, blank = items.reshape(-1, *shape), missing.filler(field)[None]
    if not lists.null_count:
        return cells
    column = blank.repeat(len(lists), axis=0)
    column[np.asarray(lists.is_valid())] = cells
    return column
