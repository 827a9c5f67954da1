"""Which column of a source is tokenized, and how the source looks with ids in its place."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec

from mindrecord.converters.mapping import without_arrow_types
from mindrecord.errors import Message, UsageError, keyword
from mindrecord.format.metadata import Metadata
from mindrecord.format.missing import flags_of
from mindrecord.format.schema import Field, Schema
from mindrecord.sources.formats import mention
from mindrecord.sources.missing import origin_of
from mindrecord.storage.source import Source

IDS = Field("input_ids", "int32", (-1,))
_USUAL_NAME = "text"


def choose_text(source: Source, raw: Metadata, wanted: str | None, split: str) -> str:
    """The field of the column ``wanted``, or else of the only one that can be meant.

    ``raw`` describes the source before any cast, which would hide what its columns once were.
    """
    fields, originals = source.schema.fields, source.metadata.original_names
    if IDS.name in fields:
        refusal = f"The tokens go in {IDS.name!r}, and {split} already has such a column. "
        remedy = Message("Leave it out with ", mention("columns"), " or ", keyword("schema"), ".")
        raise UsageError(Message(refusal, remedy))
    not_text = {name for name, is_spelled_out in _table_fields(raw) if is_spelled_out}
    if wanted is None and _USUAL_NAME not in fields:
        strings = [n for n, field in fields.items() if field.type == "string" and n not in not_text]
        if len(strings) == 1:
            return strings[0]
        refusal = f"{'Several columns' if strings else 'No column'} of {split} may be the text. "
        choice = f"from: {', '.join(strings or fields)}."
        raise UsageError(Message(refusal, "Choose with ", keyword("text_column"), " ", choice))
    wanted = _USUAL_NAME if wanted is None else wanted
    by_name = {originals.get(name, name): name for name in fields} | {name: name for name in fields}
    if (name := by_name.get(wanted)) is None:
        raise UsageError(f"No column {wanted!r} in {split}. There are: {', '.join(fields)}.")
    if name in not_text or fields[name].type not in ("string", "bytes"):
        held = "lists, objects or numbers" if name in not_text else fields[name]
        raise UsageError(f"The column {wanted!r} of {split} holds {held}, and not plain text.")
    return name


def with_ids(source: Source, text: str) -> tuple[Schema, Metadata, dict[str, str]]:
    """The new schema and metadata, and the new name of each field that gets one."""
    metadata, flags = source.metadata, flags_of(source.schema, source.metadata)
    renamed, new_flag = {text: IDS.name}, f"{IDS.name}_missing"
    if flag := flags.pop(text, None):
        if flag not in flags.values() and new_flag not in source.schema:
            renamed[flag] = new_flag
        flags[IDS.name] = renamed.get(flag, flag)
    schema = Schema.of(
        replace(IDS, nullable=field.nullable)
        if name == text
        else replace(field, name=renamed.get(name, name))
        for name, field in source.schema.fields.items()
    )
    # Notes on a column of that name, which a schema has left out, would mislead an export.
    if IDS.name in dict(_table_fields(metadata)):
        metadata = without_arrow_types(metadata)
    origin = {
        format: {key: note for key, note in notes.items() if key != IDS.name}
        for format, notes in metadata.origin.items()
        if format != "missing"
    }
    metadata = msgspec.structs.replace(
        metadata,
        origin=origin | origin_of(flags),
        original_names={n: was for n, was in metadata.original_names.items() if n not in renamed},
    )
    return schema, metadata, renamed


def _table_fields(metadata: Metadata) -> Iterator[tuple[str, bool]]:
    """The fields that come from a table, and whether each only spells out its values as text.

    Lists of messages, decimals and cells of mixed types are stored so.
    """
    if "arrow" not in metadata.origin:
        return
    import pyarrow as pa

    from mindrecord.storage.shards.arrow_types import JSON_TEXT, leaves, recorded, unwrapped

    for field, column in leaves(*recorded(metadata)):
        is_json = field.metadata == JSON_TEXT or pa.types.is_nested(unwrapped(field.type))
        yield column.field, is_json or pa.types.is_decimal(field.type)
