"""``Schema``: which features ``TFRecordDataset`` reads, and as what."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mindrecord.errors import UsageError

NUMBER_TYPES = (
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "float32", "float64",
)  # fmt: skip
TYPES = (*NUMBER_TYPES, "string", "bytes")


class SchemaColumn(NamedTuple):
    name: str
    type: str
    #: None for a flat list of any length.
    shape: tuple[int, ...] | None
    #: Whether it was given only the rank 0: a scalar where there is one value, else a flat list.
    loose: bool = False


class Schema:
    """The names, types and shapes of columns.

    Args:
        schema_file: A JSON file with ``columns`` and, if wanted, ``numRows`` and ``datasetType``.
    """

    def __init__(self, schema_file: str | os.PathLike[str] | None = None) -> None:
        self.schema_file = "" if schema_file is None else os.fspath(schema_file)
        self._columns: list[SchemaColumn] = []
        self._num_rows = 0
        self._dataset_type = ""
        if schema_file is not None:
            try:
                self.from_json(json.loads(Path(schema_file).read_bytes()))
            except (OSError, ValueError, RecursionError) as error:
                raise UsageError(f"Cannot read the schema {schema_file}: {error}") from None

    def __str__(self) -> str:
        return self.to_json()

    def add_column(self, name: str, de_type: Any, shape: Sequence[int] | None = None) -> None:
        """Add a column. ``de_type`` is a member of ``mindrecord.dtype``, its name, or ``"bytes"``.

        ``shape`` is ``[]`` for a scalar and may hold one -1. By default it is ``[-1]``.
        """
        if not isinstance(name, str) or not name:
            raise TypeError(f"A column's name is a string that is not empty, not {name!r}.")
        if shape is not None:
            if not isinstance(shape, list | tuple) or any(type(size) is not int for size in shape):
                raise TypeError(f"The shape of {name!r} is a list of integers, not {shape!r}.")
            if shape.count(-1) > 1 or any(size < 1 and size != -1 for size in shape):
                raise UsageError(
                    f"{name!r} has the shape {shape}: sizes are positive, or one is -1."
                )
        if any(column.name == name for column in self._columns):
            raise UsageError(f"The schema already has a column {name!r}.")
        sizes = None if shape is None else tuple(shape)
        self._columns.append(SchemaColumn(name, _type_name(name, de_type), sizes))

    def parse_columns(self, columns: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        """Replace the columns: by a list of dicts with ``name``, or by a dict, sorted by name.

        Each has ``type``, and may have ``shape`` or ``rank``.
        """
        parsed = Schema()
        try:
            if isinstance(columns, Mapping):
                columns = [{**columns[name], "name": name} for name in sorted(columns)]
            for column in columns:
                parsed.add_column(column["name"], column["type"], column.get("shape"))
                if column.get("shape") is None and column.get("rank") == 0:
                    parsed._columns[-1] = parsed._columns[-1]._replace(shape=(), loose=True)
        except KeyError as error:
            raise UsageError(f"A column of the schema has no {error}.") from None
        except (TypeError, AttributeError) as error:
            raise UsageError(f"The schema's columns are malformed: {error}") from None
        self._columns = parsed._columns

    def from_json(self, json_obj: Mapping[str, Any]) -> None:
        """Replace the schema by the content of a schema file."""
        if not isinstance(json_obj, Mapping) or not json_obj.get("columns"):
            raise UsageError("A schema is an object with 'columns'.")
        if unknown := json_obj.keys() - {"columns", "numRows", "datasetType"}:
            raise UsageError(f"A schema has columns, numRows and datasetType, not {min(unknown)}.")
        rows = json_obj.get("numRows", 0)
        if type(rows) is not int or rows < 0:
            raise UsageError(f"numRows is a whole number from 0, not {rows!r}.")
        self.parse_columns(json_obj["columns"])
        self._num_rows, self._dataset_type = rows, json_obj.get("datasetType", "")

    def to_json(self) -> str:
        """The schema as JSON text, in the form of MindSpore's schema files."""
        columns = [
            {"name": name, "type": kind, "rank": 1}
            | ({} if shape is None else {"rank": len(shape), "shape": shape})
            for name, kind, shape, _ in self._columns
        ]
        extras = {"datasetType": self._dataset_type, "numRows": self._num_rows}
        content = {"columns": columns or None} | {k: v for k, v in extras.items() if v}
        return json.dumps(content, indent=2, sort_keys=True, ensure_ascii=False)

    @staticmethod
    def get_num_rows(schema: "Schema | str | os.PathLike[str]") -> int:
        """The schema's ``numRows``, or 0 if it was not given."""
        return _as_schema(schema)._num_rows


def _as_schema(schema: Schema | str | os.PathLike[str]) -> Schema:
    return schema if isinstance(schema, Schema) else Schema(schema)


def columns_of(schema: Schema | str | os.PathLike[str]) -> list[SchemaColumn]:
    """As in MindSpore, rank 0 is loose only if the schema is given as a file."""
    if not (columns := _as_schema(schema)._columns):
        raise UsageError("The schema has no columns.")
    return [c._replace(loose=False) for c in columns] if isinstance(schema, Schema) else columns


def _type_name(column: str, de_type: Any) -> str:
    # Types from MindSpore itself print as `Int64`.
    name = str(np.dtype(de_type) if isinstance(de_type, type) else de_type).lower()
    name = {"<u0": "string", "|s0": "bytes"}.get(name, name)
    if name not in TYPES:
        raise TypeError(f"{column!r} has the type {de_type!r}. There are: {', '.join(TYPES)}.")
    return name
