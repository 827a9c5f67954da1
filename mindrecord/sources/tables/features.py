"""Images and class labels in the form that Hugging Face's ``datasets`` knows, and the way back.

It heeds a feature only if the column has that feature's own type: a struct for an image, and int64
for a label. So an export changes those types, and records the schema that it had before.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pyarrow as pa

from mindrecord.storage.shards.arrow_types import is_list

_BEFORE = b"mindrecord.schema"
_IMAGE = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def features_of(schema: pa.Schema) -> dict[str, Any]:
    """Those that Hugging Face keeps with a table, by column."""
    try:
        return dict(json.loads(schema.metadata[b"huggingface"])["info"]["features"])
    except (TypeError, KeyError, ValueError, RecursionError):
        return {}


def marked_schema(
    schema: pa.Schema, images: Collection[str], classes: Mapping[str, Sequence[str]]
) -> pa.Schema:
    """``images`` are binary columns. ``classes`` has distinct names for columns of integers."""
    features, fields = features_of(schema), []
    for field in schema:
        if field.name in images:
            field, features[field.name] = field.with_type(_IMAGE), {"_type": "Image"}
        elif field.name in classes:
            feature = _label_feature(field.type, classes[field.name])
            if field.type != _label_type(field.type) or not _agree(
                feature, features.get(field.name)
            ):
                field, features[field.name] = field.with_type(_label_type(field.type)), feature
        fields.append(field)
    if fields == list(schema) and features == features_of(schema):
        return schema
    marks = {
        b"huggingface": json.dumps({"info": {"features": features}}),
        _BEFORE: b64encode(schema.serialize().to_pybytes()),
    }
    return pa.schema(fields, (schema.metadata or {}) | marks)


def marked(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """``batch`` in the types of its ``marked_schema``."""
    arrays = []
    for array, kind in zip(batch.columns, schema.types, strict=True):
        if kind == _IMAGE and array.type != kind:
            members = [array, pa.nulls(len(array), pa.string())]
            array = pa.StructArray.from_arrays(members, fields=list(kind), mask=array.is_null())
        arrays.append(array if array.type == kind else array.cast(kind))
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def unmarked_schema(schema: pa.Schema) -> pa.Schema:
    """The reverse of ``marked_schema``, for the columns that nothing has changed since."""
    try:
        before = pa.ipc.read_schema(pa.py_buffer(b64decode((schema.metadata or {})[_BEFORE])))
    except (KeyError, ValueError, OSError, pa.ArrowException):
        return schema
    known, fields = {field.name: field.type for field in before}, []
    for field in schema:
        kind = known.get(field.name, field.type)
        was_image = kind == pa.binary() and field.type == _IMAGE
        was_label = field.type == _label_type(kind)
        fields.append(field.with_type(kind) if was_image or was_label else field)
    return pa.schema(fields, before.metadata)


def unmarked(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """With the bytes of each image that is binary in ``schema``. A cast restores the labels."""
    for position, field in enumerate(batch.schema):
        is_wanted = field.type == _IMAGE and field.name in schema.names
        if is_wanted and schema.field(field.name).type == pa.binary():
            content, paths = batch.column(position).flatten()
            if paths.null_count < len(paths):
                raise pa.ArrowInvalid(f"{field.name!r} has paths, but its metadata says otherwise")
            batch = batch.set_column(position, field.name, content)
    return batch


def _agree(ours: Any, theirs: Any) -> bool:
    """Whether a table's own feature says all that ours does. Its lists have several names."""
    if not isinstance(theirs, dict) or theirs.get("length", -1) != ours.get("length", -1):
        return False
    if "feature" in ours:
        return _agree(ours["feature"], theirs.get("feature"))
    return bool(theirs.get("names") == ours["names"])


def _label_type(kind: pa.DataType) -> pa.DataType:
    if is_list(kind):
        return pa.list_(_label_type(kind.value_type), getattr(kind, "list_size", -1))
    return pa.int64() if pa.types.is_integer(kind) else kind


def _label_feature(kind: pa.DataType, names: Sequence[str]) -> dict[str, Any]:
    if not is_list(kind):
        return {"names": list(names), "_type": "ClassLabel"}
    length = {"length": kind.list_size} if pa.types.is_fixed_size_list(kind) else {}
    return {"feature": _label_feature(kind.value_type, names), **length, "_type": "Sequence"}
