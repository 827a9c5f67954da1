"""What a dataset records of the Arrow table that it came from, and the types it stores it in."""

import reprlib
from array import array
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
import pyarrow as pa

from mindrecord.errors import DataError, MRMInvalidSchemaError
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import NUMERIC_TYPES, Field, Schema

#: A record gets the lowest version that can describe it. Version 2 adds ``is_permuted``.
VERSION = 2
#: The metadata of a string column whose cells are JSON, because no one type fits them all.
JSON_TEXT = {b"mindrecord": b"json"}
#: For each type of field, one that holds its values or the items of its arrays.
ITEM_TYPES = {
    **{name: pa.type_for_alias(name) for name in NUMERIC_TYPES if name != "bfloat16"},
    "bfloat16": pa.float32(),
    "string": pa.large_string(),
    "bytes": pa.large_binary(),
    "json": pa.large_string(),
}
#: In a table's metadata: the definitions of fields, which their Arrow types only hint at.
_DEFINITIONS = b"mindrecord.fields"


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where an Arrow column is stored: in one field or, for a struct, in those of its members."""

    field: str = ""
    members: "tuple[Column, ...]" = ()  # Python 3.10 would not resolve an inner quote.
    #: The field that is 1 where it is null; or a nullable one that is missing there.
    flag: str = ""
    #: A dictionary's values, whose order may have a meaning.
    categories: tuple[str | int, ...] = ()
    #: Whether its tensors are stored with their ``permutation`` applied.
    is_permuted: bool = False

    @property
    def version(self) -> int:
        return max([2 if self.is_permuted else 1, *(member.version for member in self.members)])

    def fields(self) -> list[str]:
        own = [name for name in (self.field, self.flag) if name]
        return own + [name for member in self.members for name in member.fields()]


class _Record(msgspec.Struct):
    version: int
    schema: bytes
    columns: tuple[Column, ...]


def origin_of(schema: pa.Schema, columns: Sequence[Column]) -> dict[str, Any]:
    """The part of ``Metadata.origin`` that ``recorded`` reads."""
    version = max((column.version for column in columns), default=1)
    record = _Record(version, schema.serialize().to_pybytes(), tuple(columns))
    return {"arrow": msgspec.json.decode(msgspec.json.encode(record))}


def recorded(metadata: Metadata) -> tuple[pa.Schema, tuple[Column, ...]]:
    if "arrow" not in metadata.origin:
        return pa.schema([]), ()
    try:
        record = msgspec.convert(metadata.origin["arrow"], _Record)
        schema = pa.ipc.read_schema(pa.py_buffer(record.schema))
        if record.version not in (1, VERSION) or len(schema) != len(record.columns):
            raise ValueError("it is damaged, or needs a newer mindrecord")
    except (ValueError, OSError, pa.ArrowException) as error:
        raise DataError(f"The record of the original columns cannot be read: {error}.") from None
    return schema, record.columns


def leaves(
    fields: Iterable[pa.Field], columns: Iterable[Column]
) -> Iterator[tuple[pa.Field, Column]]:
    """The columns and the members of structs that have a field each."""
    for field, column in zip(fields, columns, strict=True):
        if column.members:
            yield from leaves(unwrapped(field.type), column.members)
        else:
            yield field, column


def with_leaves(field: pa.Field, column: Column, changed: Mapping[str, Field]) -> pa.Field:
    """``field`` with the plain types of the ``changed`` fields, in place of their original ones."""
    if not any(name in changed for name in column.fields()):
        return field
    if not column.members:
        return arrow_field(field.name, changed[column.field])
    pairs = zip(unwrapped(field.type), column.members, strict=True)
    return field.with_type(pa.struct([with_leaves(*pair, changed) for pair in pairs]))


def arrow_field(name: str, field: Field) -> pa.Field:
    """The column for a field that came from no Arrow column."""
    kind = {"string": pa.string(), "json": pa.string(), "bytes": pa.binary()}.get(field.type)
    kind = ITEM_TYPES[field.type] if kind is None else kind
    for axis, size in reversed(list(enumerate(field.shape or ()))):
        # pyarrow cannot read a null list of fixed size from Parquet.
        kind = pa.list_(kind, -1 if field.nullable and not axis else size)
    return pa.field(name, kind, metadata=JSON_TEXT if field.type == "json" else None)


def declaring(fields: Mapping[str, Field]) -> dict[bytes, bytes]:
    """The part of a table's metadata that ``declared_fields`` reads. ``fields`` is by column."""
    return {_DEFINITIONS: msgspec.json.encode({name: f.definition for name, f in fields.items()})}


def declared_fields(table: pa.Schema) -> dict[str, Field]:
    """The fields that a table's columns came from, for those that still have their types."""
    fields = {}
    with suppress(KeyError, msgspec.DecodeError, MRMInvalidSchemaError):
        definitions = msgspec.json.decode((table.metadata or {})[_DEFINITIONS], type=dict[str, Any])
        for column in (column for column in table if column.name in definitions):
            (field,) = Schema({"field": definitions[column.name]}).fields.values()
            if field.shape != () and arrow_field(column.name, field).type == column.type:
                fields[column.name] = field
    return fields


def unwrapped(kind: pa.DataType) -> pa.DataType:
    return kind.storage_type if isinstance(kind, pa.BaseExtensionType) else kind


def is_list(kind: pa.DataType) -> bool:
    return kind.id in (pa.lib.Type_LIST, pa.lib.Type_LARGE_LIST, pa.lib.Type_FIXED_SIZE_LIST)


def innermost(kind: pa.DataType) -> tuple[pa.DataType, int]:
    """The type of the items under all of a type's lists, and how many lists those are."""
    depth = 0
    while is_list(kind):
        kind, depth = kind.value_type, depth + 1
    return kind, depth


def item_feature(feature: Any) -> Any:
    """What is under all the lists of one of Hugging Face's features."""
    match feature:
        case {"_type": str(), "feature": inner} | [inner]:
            return item_feature(inner)
    return feature


def map_leaves(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """``kind`` with no extension or dictionary, and ``change`` applied to what is not nested."""
    kind = unwrapped(kind)
    if pa.types.is_dictionary(kind):
        return map_leaves(kind.value_type, change)
    if pa.types.is_map(kind):
        return pa.map_(map_leaves(kind.key_type, change), map_leaves(kind.item_type, change))
    if pa.types.is_struct(kind):
        return pa.struct([(member.name, map_leaves(member.type, change)) for member in kind])
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(map_leaves(kind.value_type, change), kind.list_size)
    return pa.large_list(map_leaves(kind.value_type, change)) if is_list(kind) else change(kind)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """A type of only numbers, text and bytes that casts to and from ``kind`` with no loss.

    Raises ``TypeError`` if there is none.
    """
    return map_leaves(kind, _plain_leaf)


def _plain_leaf(kind: pa.DataType) -> pa.DataType:
    types = pa.types
    if types.is_integer(kind) or types.is_boolean(kind) or types.is_null(kind):
        return kind
    if types.is_floating(kind):
        return pa.float64() if kind.bit_width == 64 else pa.float32()
    if types.is_temporal(kind) and not types.is_interval(kind):
        return pa.int64() if kind.bit_width == 64 else pa.int32()
    if types.is_decimal(kind) or kind in (pa.string(), pa.large_string(), pa.string_view()):
        return pa.large_string()
    if types.is_fixed_size_binary(kind) or kind in (
        pa.binary(),
        pa.large_binary(),
        pa.binary_view(),
    ):
        return pa.large_binary()
    raise TypeError(kind)


def as_base64(value: bytes) -> str:
    """How JSON holds bytes."""
    return b64encode(value).decode()


def from_json(value: Any, kind: pa.DataType) -> Any:
    """A decoded JSON value in the form that ``pa.array`` takes for a plain type.

    Raises ``ValueError`` where ``pa.array`` would change it to make it fit.
    """
    types, given = pa.types, type(value)
    if value is None:
        return None
    if types.is_map(kind):
        if given is list and all(type(pair) is list for pair in value):
            return [(from_json(k, kind.key_type), from_json(v, kind.item_type)) for k, v in value]
    elif types.is_struct(kind):
        if given is dict and value.keys() == {member.name for member in kind}:
            return {member.name: from_json(value[member.name], member.type) for member in kind}
    elif is_list(kind):
        if given is list:
            item_type = kind.value_type
            return [from_json(item, item_type) for item in value]
    elif given is str:
        if types.is_large_binary(kind):
            return b64decode(value, validate=True)
        if types.is_large_string(kind):
            return value
    elif given is bool:
        if types.is_boolean(kind):
            return value
    elif types.is_integer(kind):
        if given is int or (given is float and value.is_integer()):
            return int(value)
    elif types.is_floating(kind) and given in (int, float):
        is_exact = kind.bit_width == 64 or array("f", [value])[0] == value
        if is_exact or value != value:
            return value
    raise ValueError(f"{reprlib.repr(value)} is no {kind}")
