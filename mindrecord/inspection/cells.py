"""Stored values as short text, and as plain data for JSON."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mindrecord.format.batch import Array, Ints, to_rows
from mindrecord.format.decoding import Form
from mindrecord.format.header import Blueprint
from mindrecord.format.missing import flags_of
from mindrecord.format.stored import to_json
from mindrecord.format.values import without_bfloat16
from mindrecord.inspection.media import audio_type
from mindrecord.inspection.pictures import open_image
from mindrecord.storage.shards.labels import Labels, can_be_classes
from mindrecord.storage.shards.shardset import ShardSet
from mindrecord.storage.shards.summary import byte_size

_ROWS_HELD = 16
_BYTES_SHOWN = 32


def read_rows(
    shards: ShardSet, rows: Ints, names: Sequence[str]
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row's number and values, with None for those that are missing."""
    flags = flags_of(shards.blueprint.schema, shards.blueprint.metadata)
    needed = list({*names, *(flags[name] for name in names if name in flags)})
    for start in range(0, len(rows), _ROWS_HELD):
        run = rows[start : start + _ROWS_HELD]
        stored = to_rows(shards.read(run, needed, Form.WIDE), len(run))
        for number, row in zip(run.tolist(), stored, strict=True):
            yield number, {n: None if n in flags and row[flags[n]] else row[n] for n in names}


def shown_fields(blueprint: Blueprint) -> dict[str, str]:
    """By stored name, the name in the source. Flags of missing values are left out."""
    flags = set(flags_of(blueprint.schema, blueprint.metadata).values())
    originals = blueprint.metadata.original_names
    return {name: originals.get(name) or name for name in blueprint.schema if name not in flags}


def as_data(value: Any) -> Any:
    """The whole value, except that bytes are only described."""
    if isinstance(value, np.ndarray):
        return without_bfloat16(value).tolist()
    if not isinstance(value, bytes):
        return value
    if image := open_image(value):
        size = {"width": image.width, "height": image.height}
        return {"bytes": len(value), "format": image.format, **size}
    return {"bytes": len(value), "start": value[:_BYTES_SHOWN].hex()}


class Describer:
    """Puts a field's value into words. Arrays are cut after ``items`` items."""

    def __init__(self, blueprint: Blueprint, items: int = 8) -> None:
        self._labels = {name: Labels.of(blueprint, name) for name in blueprint.schema}
        self._items = items

    def __call__(self, name: str, value: Any) -> str:
        labels = self._labels[name]
        if labels.field.type == "json" and not (value is None and labels.field.nullable):
            return to_json(value)
        if value is None:
            return "(missing)"
        if isinstance(value, bytes):
            return describe_bytes(value, 4 * self._items)
        if isinstance(value, np.ndarray):
            return self._describe_array(labels, without_bfloat16(value))
        if isinstance(value, float):
            return f"{value:.7g}" if labels.field.type == "float32" else repr(value)
        known = labels.name(value)
        return known if known == str(value) else f"{value} ({known})"

    def _describe_array(self, labels: Labels, array: Array) -> str:
        if labels.field.type == "bytes":
            return f"{'×'.join(map(str, array.shape))} pixels"
        if labels.names and can_be_classes(labels.field):
            values = labels.pairs(array[None])[1]
            items = [labels.name(value) for value in values[: self._items].tolist()]
            more = len(values) - len(items)
            return "[" + ", ".join(items + [f"… {more:,} more"] * bool(more)) + "]"
        return describe_array(array, self._items)


def describe_array(array: Array, items: int) -> str:
    """With its shape, if it has more than ``items`` items."""
    text = _nested(array, items)
    return text if array.size <= items else f"{'×'.join(map(str, array.shape))}: {text}"


def _nested(array: Array, items: int) -> str:
    if not array.ndim:
        return f"{array.item():.6g}" if array.dtype.kind == "f" else str(array.item())
    shown = max(1, items // max(1, array[:1].size))
    parts = [_nested(np.asarray(part), items) for part in array[:shown]]
    return "[" + ", ".join(parts + ["…"] * (len(array) > shown)) + "]"


def describe_bytes(data: bytes, shown: int) -> str:
    if image := open_image(data):
        return f"{image.format} {image.width}×{image.height}, {byte_size(len(data))}"
    if kind := audio_type(data):
        return f"{kind}, {byte_size(len(data))}"
    if len(data) <= shown:
        return repr(data)
    return f"{byte_size(len(data))}: {data[:shown]!r}…"
