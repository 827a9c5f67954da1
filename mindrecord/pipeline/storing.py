"""The loader's values in the types that a dataset stores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from mindrecord.errors import DataError, RowError
from mindrecord.format.batch import Array, Batch, Budget, Ints, is_masked_array
from mindrecord.format.metadata import Metadata, TokenizerRecord
from mindrecord.format.missing import column_of
from mindrecord.format.schema import TYPES, Field, Schema
from mindrecord.format.values import (
    Misfit,
    cast_exactly,
    check_column,
    fits_shape,
    is_missing,
    is_numeric,
)
from mindrecord.pipeline.columns import approximate_bytes, cells
from mindrecord.pipeline.stage import Classes
from mindrecord.sources.images.signatures import SIGNATURE_BYTES, is_surely_an_image
from mindrecord.sources.names import legal_names
from mindrecord.storage.source import RandomAccessSource


class StoredForm:
    """How columns are stored. Their first row decides.

    ``own_types`` asks for types that MindSpore lacks. It has the fields that some columns were read
    from, which tell what one row cannot: that a value may be missing, or that a size may vary.
    """

    def __init__(
        self,
        first: Batch,
        names: Sequence[str],
        classes: Classes = (),
        own_types: Mapping[str, Field] | None = None,
        tokenizer: TokenizerRecord | None = None,
    ) -> None:
        #: The columns' own names, by field.
        self.columns = dict(zip(legal_names(names), names, strict=True))
        self._keeps_types = own_types is not None
        fields = []
        for field, name in self.columns.items():
            (cell,) = cells(first[name][:1])
            if own_types is None:
                fields.append(_field(field, cell))
            else:
                fields.append(_own_field(field, cell, own_types.get(name)))
        self.schema = Schema.of(fields)
        by_number = {number: name for name, number in classes if not isinstance(number, tuple)}
        # Only if the numbers are sure to be a list's: they may have been chosen freely.
        listed = "label" in self.schema and sorted(by_number) == list(range(len(by_number) or 1))
        self.metadata = Metadata(
            classes={"label": [by_number[n] for n in sorted(by_number)]} if listed else {},
            original_names={field: name for field, name in self.columns.items() if field != name},
            tokenizer=tokenizer if tokenizer and tokenizer.field in names else None,
        )

    def convert(self, columns: Batch, fields: Sequence[str]) -> Batch:
        """Some fields, as ``format.batch`` describes them. Raises ``Misfit``."""
        return {f: self._convert(self.schema.fields[f], columns[self.columns[f]]) for f in fields}

    def _convert(self, field: Field, column: Array) -> Array:
        try:
            return _stored(field, column)
        except Misfit as misfit:
            (cell,) = cells(column[misfit.position : misfit.position + 1])
            if self._keeps_types or not is_missing(_value(cell)):
                raise
            raise Misfit(misfit.position, f"{misfit.cause}. Try keep_types=True") from None


class LoadedSource(RandomAccessSource):
    """A source that is written for the loader: it defines ``names`` and ``load``.

    Scans and ``take`` give its rows as ``save`` would store them.
    """

    @cached_property
    def _form(self) -> StoredForm:
        return StoredForm(self._first_row, self.names)

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        return self._form.schema

    @cached_property
    def metadata(self) -> Metadata:  # type: ignore[override]
        return self._form.metadata

    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        columns = [self._form.columns[field] for field in names]
        if len(rows):
            loaded = self.load(rows, columns, Budget.unlimited())
        else:
            loaded = {name: self._first_row[name][:0] for name in columns}
        try:
            return self._form.convert(loaded, names)
        except Misfit as misfit:
            raise RowError(f"Row {rows[misfit.position]}: {misfit.cause}.") from None

    def row_sizes(self) -> Ints:
        return np.full(len(self), approximate_bytes(self._first_row))

    @property
    def _first_row(self) -> Batch:
        return self.load(np.arange(1), self.names, Budget.unlimited())


def _field(name: str, cell: Any) -> Field:
    array = np.asarray(cell)
    kind, width = array.dtype.kind, array.dtype.itemsize
    if kind in "UO" and not array.ndim and isinstance(array.item(), str):
        return Field(name, "string")
    if (kind == "S" and array.shape in ((), (1,))) or _is_image_file(array):
        return Field(name, "bytes")
    if not is_numeric(array.dtype):
        remedy = " Try keep_types=True." if _is_python_value(cell) else ""
        raise DataError(
            f"Cannot save the column {name!r}: no field holds {array.dtype}{list(array.shape)}."
            + remedy
        )
    wide = width == 8 or array.dtype == np.uint32
    stored = ("int" if kind in "biu" else "float") + ("64" if wide else "32")
    return Field(name, stored, (-1, *array.shape[1:]) if array.ndim else None)


def _own_field(name: str, cell: Any, read_from: Field | None) -> Field:
    if read_from and _may_come_from(cell, read_from):
        return replace(read_from, name=name)
    nullable = is_masked_array(cell) or bool(read_from and read_from.nullable)
    if _is_python_value(cell) and not isinstance(_value(cell), str):
        return Field(name, "json", None, nullable)
    field = _field(name, cell)
    kind = np.asarray(cell).dtype.name if field.is_number else field.type
    shape = field.shape
    if shape and is_missing(cell):  # The loader gives it a 1 for each size that varies.
        shape = tuple(-1 if size == 1 else size for size in shape)
    return Field(name, kind if kind in TYPES else field.type, shape, nullable)


def _may_come_from(cell: Any, field: Field) -> bool:
    """Whether it looks as the loader gives it: a ``map`` may have made something else of it."""
    array = np.asarray(cell)
    if field.is_number:
        is_alike = array.ndim == len(field.shape or ()) and array.dtype == field.dtype
        return is_alike and fits_shape(array.shape, field.shape or ())
    if _is_python_value(cell):
        return field.type == "json" or (field.nullable and _value(cell) is None)
    return field.type == {"U": "string", "S": "bytes"}.get(array.dtype.kind)


def _is_python_value(cell: Any) -> bool:
    return isinstance(cell, dict) or (np.ndim(cell) == 0 and np.asarray(cell).dtype == object)


def _value(cell: Any) -> Any:
    """A cell as ``check_column`` takes it."""
    if isinstance(cell, dict) or is_masked_array(cell):
        return cell
    array = np.asarray(cell)
    return array if array.ndim else array.item()


def _is_image_file(array: Array) -> bool:
    return _is_uint8_vector(array) and is_surely_an_image(array[:SIGNATURE_BYTES].tobytes())


def _is_uint8_vector(array: Array) -> bool:
    return bool(array.dtype == np.uint8 and array.ndim == 1)


def _stored(field: Field, column: Array) -> Array:
    is_number = field.is_number and field.shape is None
    is_plain = is_number and column.ndim == 1 and not (field.nullable or is_masked_array(column))
    if is_plain and (cast := cast_exactly(column, field.dtype)) is not None:
        return cast
    checked = check_column(field, _values(field, column))
    if is_number and field.type == "float32":
        # Such a field stores all of a float64's digits, which its own dtype would round.
        wide = column_of(checked, replace(field, type="float64"))
        if cast_exactly(np.asarray(wide), field.dtype) is None:
            return wide
    return column_of(checked, field)


def _values(field: Field, column: Array) -> Any:
    if column.dtype.kind in "biuf" and field.type != "bytes":
        return column
    if field.type == "bytes":
        items = [np.asarray(cell) for cell in cells(column)]
        return [item.tobytes() if _holds_bytes(item) else _value(item) for item in items]
    return list(map(_value, cells(column)))


def _holds_bytes(array: Array) -> bool:
    return (array.dtype.kind == "S" and array.size == 1) or _is_uint8_vector(array)
