"""A source with the columns and types that a schema file asks for. No value may change."""

import reprlib
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from mindrecord.converters.mapping import without_arrow_types
from mindrecord.converters.schema_file import SchemaFile
from mindrecord.errors import UsageError, warn
from mindrecord.format.batch import Array, Batch, objects
from mindrecord.format.missing import filler, flags_of, with_missing, without_missing
from mindrecord.format.schema import Field
from mindrecord.format.stored import to_json
from mindrecord.format.values import Misfit, cast_exactly, fits_shape
from mindrecord.sources.tables.text_numbers import parse_json
from mindrecord.storage.mapped import Mapped
from mindrecord.storage.source import Source


def with_schema(source: Source, wanted: SchemaFile, split: str) -> Source:
    have, schema = source.schema.fields, wanted.schema
    for name in schema:
        if name not in have:
            raise UsageError(
                f"The schema names {name!r}, but the columns of {split} are {', '.join(have)}."
            )
    pairs = [(have[name], field) for name, field in schema.fields.items()]
    for old, new in pairs:
        if old != new and (old.name in source.metadata.pixels or not _can_cast(old, new)):
            raise UsageError(f"The column {old.name!r} is {old}, which cannot become {new}.")
    flags = flags_of(source.schema, source.metadata)
    for name, flag in flags.items():
        if name in schema and flag not in schema and not schema.fields[name].nullable:
            warn(f"The schema leaves out {flag!r}, which marks the missing values of {name!r}.")

    index = source.index_fields if wanted.index is None else wanted.index
    if index is not None:
        index = tuple(name for name in index if name in schema.index_fields())
    mapped = Mapped(source, schema, partial(_cast_batch, pairs, flags), index_fields=index)
    if any(old != new for old, new in pairs):
        mapped.metadata = without_arrow_types(mapped.metadata)
    return mapped


def _can_cast(old: Field, new: Field) -> bool:
    kinds = {"number" if field.is_number else field.type for field in (old, new)}
    if kinds == {"number", "string"}:
        return old.shape is None and new.shape is None
    return kinds not in ({"number", "bytes"}, {"number", "json"}, {"bytes", "json"})


def _cast_batch(
    pairs: Sequence[tuple[Field, Field]], flags: Mapping[str, str], batch: Batch
) -> Batch:
    columns = {}
    for old, new in pairs:
        column, missing = without_missing(batch[old.name], old)
        if new.nullable and old.name in flags:
            missing = batch[flags[old.name]] != 0
        if missing.any() and not new.nullable:
            raise Misfit(
                int(missing.argmax()), f"{old.name!r} is missing, and {new} is not nullable"
            )
        column = _cast(column, old, new, missing)
        columns[old.name] = with_missing(column, new, missing) if new.nullable else column
    return columns


def _cast(column: Array, old: Field, new: Field, missing: Array) -> Array:
    if (old.type, old.shape) == (new.type, new.shape):
        return column
    if old.shape == new.shape and column.dtype != object and new.is_number:
        whole = cast_exactly(column, new.dtype)
        if whole is not None:
            return whole
    cells = []
    for position, value in enumerate(column):
        try:
            cells.append(filler(new) if missing[position] else _cast_value(value, old, new))
        except (ValueError, ArithmeticError, RecursionError):
            shown = reprlib.repr(value.tolist() if old.is_number else value)
            cause = f"{old.name!r} holds {shown}, which {new} cannot hold exactly"
            raise Misfit(position, cause) from None
    return np.array(cells, new.dtype) if new.is_dense else objects(cells)


def _cast_value(value: Any, old: Field, new: Field) -> Any:
    """Raises ValueError or ArithmeticError if the value would not survive."""
    if old.type == "json":
        return to_json(value)
    if new.type == "json":
        return parse_json(value)
    if new.type == "bytes":
        return value.encode()
    if new.type == "string":
        return value.decode() if isinstance(value, bytes) else str(value)
    cast = cast_exactly(np.asarray(_number(value) if isinstance(value, str) else value), new.dtype)
    if cast is None:
        raise ValueError
    shape = new.shape or ()
    if shape.count(-1) < 2:
        return cast.reshape(shape)
    if not fits_shape(cast.shape, shape):
        raise ValueError
    return cast


def _number(text: str) -> int | float:
    """Refuses text that says more than its number does, such as ``007``."""
    exact = Decimal(text)
    if str(exact) != text and repr(float(text)) != text:
        raise ValueError
    if text.lstrip("-").isdigit():
        return int(text)
    if exact.is_finite() and Decimal(repr(float(text))) != exact:
        raise ValueError
    return float(text)
