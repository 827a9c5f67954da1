"""Missing values: what stands in for them on disk, and how a batch shows them.

A nullable field has a hidden flag. Without ``keep_types``, a source gets flags that users see:
``sources.missing`` describes those, and writes them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mindrecord.format.batch import Array, Batch, masked, masked_rows, objects
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Field, Schema

FLAG_TYPE = "int32"


def flags_of(schema: Schema, metadata: Metadata) -> dict[str, str]:
    """For each field that may be missing, the name of its flag, if both are still in the schema."""
    recorded = metadata.origin.get("missing")
    return {
        name: flag
        for name, flag in (recorded.items() if isinstance(recorded, dict) else ())
        if name in schema and isinstance(flag, str) and _is_flag(schema.fields.get(flag))
    }


def filler(field: Field) -> Any:
    """What ``field`` holds where its value is missing."""
    if not field.is_number:
        return {"string": "", "bytes": b"", "json": None}[field.type]
    number = np.nan if field.is_float else 0
    if field.shape is None:
        return number
    return np.full([max(size, 0) for size in field.shape], number, field.dtype)


def with_missing(column: Array, field: Field, missing: Array) -> Array:
    """A column of a nullable field, from one with fillers in the rows that are ``missing``."""
    if column.dtype == object:
        column = np.where(missing, np.array(None), column)
    if not field.is_number:
        return column
    return masked(column, missing.reshape(-1, *[1] * (column.ndim - 1)))


def missing_rows(column: Array, field: Field) -> Array:
    """Whether each row has no value."""
    if not field.nullable:
        return np.zeros(len(column), bool)
    if not field.is_number:
        return np.fromiter((cell is None for cell in column), bool, len(column))
    return masked_rows(column)


def without_missing(column: Array, field: Field) -> tuple[Array, Array]:
    """The reverse of ``with_missing``: a plain column with fillers, and the rows that have them."""
    missing, plain = missing_rows(column, field), np.asarray(column)
    if plain.dtype == object and missing.any():
        plain = np.where(missing, objects([filler(field)]), plain)
    return plain, missing


def where_present(batch: Batch, field: Field, flag: str | None) -> tuple[Array, Array]:
    """A field's plain column, and whether each row has a value. ``flag`` is its flag, if any."""
    column, missing = without_missing(batch[field.name], field)
    return column, ~missing & (batch[flag] == 0) if flag else ~missing


def column_of(checked: Sequence[Any], field: Field) -> Array:
    """What ``check_column`` gave, as a column of a batch."""
    missing = np.array([value is None for value in checked], bool)
    if field.is_dense:
        blank = filler(field)
        column = np.array([blank if value is None else value for value in checked], field.dtype)
        column = column.reshape(len(checked), *field.shape or ())
    else:
        column = objects(checked)
    return with_missing(column, field, missing) if field.nullable else column


def _is_flag(field: Field | None) -> bool:
    if field is None or field.shape is not None or field.nullable:
        return False
    return field.is_integer or field.type == "bool"
