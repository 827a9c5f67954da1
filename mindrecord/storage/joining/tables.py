"""One record of the original Arrow columns, for sources that each have their own."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from mindrecord.errors import DataError
from mindrecord.storage.joining.classes import Part
from mindrecord.storage.shards.arrow_types import (
    JSON_TEXT,
    innermost,
    leaves,
    map_leaves,
    origin_of,
    recorded,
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
    longer = {name for name, old in first.classes.items() if classes.get(name, old) != old}
    renamed = {tuple(first.classes[name]): classes[name] for name in longer}
    if not widened and not renamed:
        return {"arrow": first.origin["arrow"]}
    fields = [with_leaves(*pair, widened) for pair in zip(table, columns, strict=True)]
    return origin_of(pa.schema(fields, _with_classes(table.metadata or {}, renamed)), columns)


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


def _with_classes(
    notes: Mapping[bytes, bytes], renamed: Mapping[tuple[str, ...], list[str]]
) -> dict[bytes, bytes]:
    """Hugging Face keeps the class names with a table too."""

    def extend(feature: dict[str, Any]) -> dict[str, Any]:
        if feature.get("_type") == "ClassLabel" and isinstance(feature.get("names"), list):
            feature["names"] = renamed.get(tuple(map(str, feature["names"])), feature["names"])
        return feature

    with suppress(KeyError, ValueError, RecursionError):
        features = json.loads(notes[_FEATURES], object_hook=extend)
        return {**notes, _FEATURES: json.dumps(features).encode()}
    return dict(notes)
