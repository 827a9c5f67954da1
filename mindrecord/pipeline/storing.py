"""The loader's values in the types that a dataset stores."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mindrecord.errors import DataError, RowError
from mindrecord.format.batch import Array, Batch, Budget, Ints, objects
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Field, Schema
from mindrecord.format.values import Misfit, cast_exactly, check_column
from mindrecord.pipeline.columns import approximate_bytes, cells
from mindrecord.pipeline.stage import Classes
from mindrecord.sources.images.signatures import SIGNATURE_BYTES, is_surely_an_image
from mindrecord.sources.names import legal_names
from mindrecord.storage.source import RandomAccessSource


class StoredForm:
    """How columns are stored. Their first row decides."""

    def __init__(self, first: Batch, names: Sequence[str], classes: Classes = ()) -> None:
        #: The columns' own names, by field.
        self.columns = dict(zip(legal_names(names), names, strict=True))
        self.schema = Schema.of(
            _field(field, cells(first[name][:1])[0]) for field, name in self.columns.items()
        )
        by_number = {number: name for name, number in classes if not isinstance(number, tuple)}
        # Only if the numbers are sure to be a list's: they may have been chosen freely.
        listed = "label" in self.schema and sorted(by_number) == list(range(len(by_number) or 1))
        self.metadata = Metadata(
            classes={"label": [by_number[n] for n in sorted(by_number)]} if listed else {},
            original_names={field: name for field, name in self.columns.items() if field != name},
        )

    def convert(self, columns: Batch, fields: Sequence[str]) -> Batch:
        """Some fields, as ``format.batch`` describes them. Raises ``Misfit``."""
        return {f: _stored(self.schema.fields[f], columns[self.columns[f]]) for f in fields}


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
    if kind not in "biuf":
        raise DataError(
            f"Cannot save the column {name!r}: no field holds {array.dtype}{list(array.shape)}."
        )
    wide = width == 8 or array.dtype == np.uint32
    stored = ("float" if kind == "f" else "int") + ("64" if wide else "32")
    return Field(name, stored, (-1, *array.shape[1:]) if array.ndim else None)


def _is_image_file(array: Array) -> bool:
    return _is_uint8_vector(array) and is_surely_an_image(array[:SIGNATURE_BYTES].tobytes())


def _is_uint8_vector(array: Array) -> bool:
    return bool(array.dtype == np.uint8 and array.ndim == 1)


def _stored(field: Field, column: Array) -> Array:
    is_number = field.type not in ("string", "bytes") and field.shape is None
    if is_number and column.ndim == 1 and (cast := cast_exactly(column, field.type)) is not None:
        return cast
    checked = check_column(field, _values(field, column))
    return np.array(checked, field.type) if is_number else objects(checked)


def _values(field: Field, column: Array) -> Any:
    if column.dtype.kind in "biuf" and field.type != "bytes":
        return column
    items = [np.asarray(cell) for cell in cells(column)]
    if field.type == "bytes":
        return [item.tobytes() if _holds_bytes(item) else item for item in items]
    return [item if item.ndim else item.item() for item in items]


def _holds_bytes(array: Array) -> bool:
    return (array.dtype.kind == "S" and array.size == 1) or _is_uint8_vector(array)
