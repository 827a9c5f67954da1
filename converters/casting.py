"""A source with the columns and types that a schema file asks for. No value may change."""

import reprlib
from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np

from mindrecord.converters.mapping import Mapped, without_arrow_types
from mindrecord.converters.schema_file import SchemaFile
from mindrecord.errors import UsageError, warn
from mindrecord.format.batch import Array, Batch, objects
from mindrecord.format.schema import NUMERIC_TYPES, Field
from mindrecord.format.values import Misfit, cast_exactly
from mindrecord.sources.missing import flags_of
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
    for name, flag in flags_of(source.schema, source.metadata).items():
        if name in schema and flag not in schema:
            warn(f"The schema leaves out {flag!r}, which marks the missing values of {name!r}.")

    index = source.index_fields if wanted.index is None else wanted.index
    if index is not None:
        index = tuple(name for name in index if name in schema.index_fields())
    mapped = Mapped(source, schema, partial(_cast_batch, pairs), index_fields=index)
    if any(old != new for old, new in pairs):
        mapped.metadata = without_arrow_types(mapped.metadata)
    return mapped


def _can_cast(old: Field, new: Field) -> bool:
    kinds = {"number" if field.type in NUMERIC_TYPES else field.type for field in (old, new)}
    if kinds == {"number", "string"}:
        return old.shape is None and new.shape is None
    return kinds != {"number", "bytes"}


def _cast_batch(pairs: Sequence[tuple[Field, Field]], batch: Batch) -> Batch:
    return {old.name: _cast(batch[old.name], old, new) for old, new in pairs}


def _cast(column: Array, old: Field, new: Field) -> Array:
    if old == new:
        return column
    if old.shape == new.shape and column.dtype != object and new.type in NUMERIC_TYPES:
        whole = cast_exactly(column, new.type)
        if whole is not None:
            return whole
    cells = []
    for position, value in enumerate(column):
        try:
            cells.append(_cast_value(value, new))
        except (ValueError, ArithmeticError):
            shown = reprlib.repr(value if isinstance(value, str | bytes) else value.tolist())
            cause = f"{old.name!r} holds {shown}, which {new} cannot hold exactly"
            raise Misfit(position, cause) from None
    is_dense = new.type in NUMERIC_TYPES and -1 not in (new.shape or ())
    return np.array(cells, new.type) if is_dense else objects(cells)


def _cast_value(value: Any, field: Field) -> Any:
    """Raises ValueError or ArithmeticError if the value would not survive."""
    if field.type == "bytes":
        return value.encode()
    if field.type == "string":
        return value.decode() if isinstance(value, bytes) else str(value)
    cast = cast_exactly(np.asarray(_number(value) if isinstance(value, str) else value), field.type)
    if cast is None:
        raise ValueError
    return cast.reshape(field.shape or ())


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
