"""One record of the original Arrow columns, for sources that each have their own."""

import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from mindrecord.errors import DataError
from mindrecord.storage.joining.classes import Part
from mindrecord.storage.shards.arrow_types import (
    JSON_TEXT,
    Column,
    innermost,
    item_feature,
    leaves,
    map_leaves,
    origin_of,
    recorded,
    unwrapped,
    with_leaves,
)

_FEATURES = b"huggingface"


def joined_record(parts: Sequence[Part], classes: Mapping[str, list[str]]) -> dict[str, Any]:
    """The first part's, as a part of ``Metadata.origin``.

    A column whose types differ only in width, such as int8 and int16, gets its stored type.
    """
    schema, first = parts[0].source.schema, parts[0].source.metadata
    table, columns = recorded(first)
    ours = {column.field: field for field, column in leaves(table, columns)}
    widened = {}
    for part in parts[1:]:
        for theirs, column in leaves(*recorded(part.source.metadata)):
            name = column.field
            if name not in ours or name not in schema or pa.types.is_null(theirs.type):
                continue
            field = ours[name]
            if _meaning(field) != _meaning(theirs):
                raise DataError(
                    f"{parts[0].name} and {part.name} cannot be joined: the column {name!r} was "
                    f"{_in_words(field)} in one, and {_in_words(theirs)} in the other."
                )
            if field.type != theirs.type and _meaning(field) is None:
                widened[name] = schema.fields[name]
    renamed = {name: names for name, names in classes.items() if names != first.classes.get(name)}
    if not widened and not renamed:
        return {"arrow": first.origin["arrow"]}
    fields = [with_leaves(*pair, widened) for pair in zip(table, columns, strict=True)]
    notes = dict(table.metadata or {})
    with suppress(KeyError, TypeError, ValueError, RecursionError):
        document = json.loads(notes[_FEATURES])
        _rename_classes(document["info"]["features"], table, columns, renamed)
        notes[_FEATURES] = json.dumps(document).encode()
    return origin_of(pa.schema(fields, notes), columns)


def _meaning(field: pa.Field) -> object:
    """What it takes to read the stored values. None if they are the values themselves."""
    if field.metadata == JSON_TEXT:
        return "JSON"
    types, whole = pa.types, map_leaves(field.type, lambda kind: kind)
    item, depth = innermost(whole)
    is_number = types.is_integer(item) or types.is_floating(item) or types.is_boolean(item)
    is_plain = not (types.is_temporal(item) or types.is_decimal(item) or types.is_nested(item))
    return None if is_number or (is_plain and not depth) else whole


def _in_words(field: pa.Field) -> str:
    return "of mixed types" if field.metadata == JSON_TEXT else str(field.type)


def _rename_classes(
    features: Any,
    fields: Iterable[pa.Field],
    columns: Iterable[Column],
    renamed: Mapping[str, list[str]],
) -> None:
    """Hugging Face keeps the class names with a table too, in each column's feature."""
    for field, column in zip(fields, columns, strict=True):
        feature = item_feature(features.get(field.name)) if isinstance(features, dict) else None
        if column.members:
            _rename_classes(feature, unwrapped(field.type), column.members, renamed)
        elif column.field in renamed and isinstance(feature, dict) and "names" in feature:
            feature["names"] = renamed[column.field]
