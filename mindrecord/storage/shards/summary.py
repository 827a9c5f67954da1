"""What a dataset's headers say about it, and how many tokens it has."""

from typing import Any

from mindrecord.format.decoding import Form
from mindrecord.format.header import Blueprint
from mindrecord.format.metadata import TokenizerRecord
from mindrecord.format.missing import flags_of
from mindrecord.storage.shards.shardset import ShardSet

_CLASSES_SHOWN = 10


def summarise(shards: ShardSet) -> dict[str, Any]:
    blueprint, extras = shards.blueprint, [shard.header.extras for shard in shards.shards]
    return {
        "rows": len(shards),
        "schema": dict(blueprint.schema),
        "index_fields": list(blueprint.index_fields),
        "classes": blueprint.metadata.classes,
        **{name: notes for name, notes in blueprint.metadata.origin.items() if name == "coco"},
        "original_names": blueprint.metadata.original_names,
        "description": blueprint.metadata.description,
        "version": blueprint.version,
        "header_size": blueprint.header_size,
        "page_size": blueprint.page_size,
        "checksums": all(extras),
        "dataset_id": extras[0] and extras[0].dataset_id,
        "shards": [
            {
                "name": shard.path.name,
                "rows": len(shard),
                "pages": shard.header.pages,
                "record_bytes": shard.header.stored_bytes,
                "file_bytes": shard.size,
            }
            for shard in shards.shards
        ],
    }


def tokenizer_of(blueprint: Blueprint) -> TokenizerRecord | None:
    """The dataset's tokenizer, if the field that it made is still there."""
    record = blueprint.metadata.tokenizer
    field = record and blueprint.schema.fields.get(record.field)
    return record if field and field.shape else None


def count_tokens(shards: ShardSet, field: str) -> int:
    """From the data, so that it holds after an append or a merge."""
    return sum(int(shards.read(rows, [field], Form.LENGTHS)[field].sum()) for rows in shards.runs())


def headline(shards: ShardSet) -> str:
    headers = [shard.header for shard in shards.shards]
    facts = [
        plural(len(shards), "row"),
        f"{byte_size(sum(h.stored_bytes for h in headers))} in {plural(len(headers), 'shard')}",
        f"format {shards.blueprint.version}",
        "checksums" if all(header.extras for header in headers) else "no checksums",
    ]
    return ", ".join(facts)


def field_notes(blueprint: Blueprint, name: str) -> str:
    """What is known of a field besides its type."""
    metadata = blueprint.metadata
    notes = ["indexed"] if name in blueprint.index_fields else []
    if original := metadata.original_names.get(name):
        notes.append(f"was {original!r}")
    if flag := flags_of(blueprint.schema, metadata).get(name):
        notes.append(f"missing where {flag} is 1")
    if pixels := metadata.pixels.get(name):
        notes.append(f"uint8 pixels {list(pixels)}")
    if (tokenizer := tokenizer_of(blueprint)) and tokenizer.field == name:
        notes.append(f"tokens of {tokenizer.name}")
    if classes := metadata.classes.get(name):
        shown = classes[:_CLASSES_SHOWN] + ["..."] * (len(classes) > _CLASSES_SHOWN)
        notes.append(f"{plural(len(classes), 'class')}: {', '.join(shown)}")
    return "; ".join(notes)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"


def byte_size(size: float) -> str:
    for unit in "B", "kB", "MB", "GB":
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"
