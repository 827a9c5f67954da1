"""A dataset as one Parquet or JSON Lines file."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mindrecord.errors import DataError
from mindrecord.sources.images.signatures import is_surely_an_image
from mindrecord.sources.tables.features import marked, marked_schema
from mindrecord.storage.shards.arrow import ArrowView, fitting_view, to_arrow
from mindrecord.storage.shards.arrow_types import (
    JSON_TEXT,
    as_base64,
    innermost,
    map_leaves,
    plain_type,
    unwrapped,
)
from mindrecord.storage.shards.arrow_values import cast
from mindrecord.storage.shards.labels import Labels
from mindrecord.storage.shards.source import StoredSource

_ROW_GROUP_BYTES = 2**25

Progress = Callable[[int], object]


def write_parquet(source: StoredSource, path: Path, progress: Progress | None = None) -> None:
    view = fitting_view(source)
    batches, schema = view.stream(source), _schema_with_features(source, view)
    # A dictionary of an array's items seldom pays, and takes many times their memory.
    plain = [field.name for field in schema if not pa.types.is_nested(unwrapped(field.type))]
    try:
        with (
            pa.OSFile(bytes(path), "wb") as file,
            pq.ParquetWriter(
                file, schema, use_dictionary=plain, write_page_checksum=True
            ) as writer,
        ):
            for group in _row_groups(marked(batch, schema) for batch in batches):
                writer.write_table(group)
                if progress:
                    progress(len(group))
    except pa.ArrowNotImplementedError as error:
        raise DataError(f"Parquet cannot hold this dataset: {error}. Try JSON Lines.") from None


def write_jsonl(source: StoredSource, path: Path, progress: Progress | None = None) -> None:
    """Bytes become Base64, times and decimals become text, and NaN is written as Python does."""
    with path.open("wb") as file:
        for batch in to_arrow(source):
            file.write(msgspec.json.Encoder().encode_lines(_objects(batch.schema, batch.columns)))
            if progress:
                progress(len(batch))


def _schema_with_features(source: StoredSource, view: ArrowView) -> pa.Schema:
    """With images and class labels marked for Hugging Face."""
    images, classes = [], {}
    for name, field in view.fields.items():
        labels = Labels.of(source.blueprint, field.name)
        if field.type == "bytes":
            if view.schema.field(name).type == pa.binary() and _holds_images(source, field.name):
                images.append(name)
        elif labels.names and labels.field.is_integer and not labels.is_flags:
            distinct = list(map(labels.name, range(len(labels.names))))
            if len(set(distinct)) == len(distinct):
                classes[name] = distinct
    return marked_schema(view.schema, images, classes)


def _holds_images(source: StoredSource, name: str) -> bool:
    """The first value decides."""
    values = (value for rows in source.runs() for value in source.read(rows, [name])[name])
    return is_surely_an_image(next(filter(None, values), b""))


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    group, size = [], 0
    for batch in batches:
        group.append(batch)
        size += batch.nbytes
        if size >= _ROW_GROUP_BYTES:
            yield pa.Table.from_batches(group)
            group, size = [], 0
    if group:
        yield pa.Table.from_batches(group)


def _objects(fields: Iterable[pa.Field], arrays: Iterable[pa.Array]) -> list[dict[str, Any]]:
    columns = {field.name: _values(field, a) for field, a in zip(fields, arrays, strict=True)}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _values(field: pa.Field, array: pa.Array) -> list[Any]:
    if field.metadata == JSON_TEXT:
        return [text and _verbatim(field, text) for text in array.to_pylist()]
    if pa.types.is_struct(field.type) and len(field.type):
        pairs = zip(
            _objects(field.type, array.flatten()), array.is_valid().to_pylist(), strict=True
        )
        return [members if is_valid else None for members, is_valid in pairs]
    array = cast(array, map_leaves(field.type, _json_type))
    if _may_not_be_finite(array):  # msgspec would write null.
        return [msgspec.Raw(_dumps(value)) for value in array.to_pylist()]
    return list(array.to_pylist())


def _verbatim(field: pa.Field, text: str) -> msgspec.Raw:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        raise DataError(
            f"The column {field.name!r} is JSON text, but holds {text[:40]!r}."
        ) from None
    return msgspec.Raw(text.replace("\n", " "))


def _dumps(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=as_base64)


def _json_type(kind: pa.DataType) -> pa.DataType:
    is_time = pa.types.is_temporal(kind) and not pa.types.is_duration(kind)
    return pa.large_string() if is_time else plain_type(kind)


def _may_not_be_finite(array: pa.Array) -> bool:
    item, depth = innermost(array.type)
    for _ in range(depth):
        array = array.flatten()
    return bool(
        pc.is_finite(array).false_count if pa.types.is_floating(item) else pa.types.is_nested(item)
    )
