"""Field definitions, and which of them can be indexed."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from operator import index
from typing import Any

import numpy as np

from mindrecord._extras import require
from mindrecord.errors import MRMDefineIndexError, MRMInvalidSchemaError, UsageError

#: The types that MindSpore has.
NATIVE_TYPES = ("int32", "int64", "float32", "float64", "string", "bytes")
INTEGER_TYPES = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
FLOAT_TYPES = ("float16", "bfloat16", "float32", "float64")
NUMERIC_TYPES = ("bool", *INTEGER_TYPES, *FLOAT_TYPES)
TYPES = (*NUMERIC_TYPES, "string", "bytes", "json")
LEGAL_NAME = re.compile(r"[0-9A-Za-z_]+")
MAX_DIMENSIONS = 31  # NumPy 1 allows 32, and a batch adds one.
MAX_ITEMS = 2**28  # Every item takes a byte at least, and this is the largest page.
MAX_INDEX_FIELDS = 996  # Each takes two of SQLite's 2,000 columns.


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    shape: tuple[int, ...] | None = None
    nullable: bool = False

    @property
    def is_blob(self) -> bool:
        return self.type == "bytes" or self.shape is not None

    @property
    def is_number(self) -> bool:
        """Whether it holds a number or an array of them. Booleans count."""
        return self.type in NUMERIC_TYPES

    @property
    def is_integer(self) -> bool:
        return self.type in INTEGER_TYPES

    @property
    def is_float(self) -> bool:
        return self.type in FLOAT_TYPES

    @property
    def is_dense(self) -> bool:
        """Whether its rows always make one array of numbers."""
        return self.is_number and -1 not in (self.shape or ())

    @property
    def is_native(self) -> bool:
        """Whether a schema of MindSpore's can define it."""
        return self.type in NATIVE_TYPES and not self.nullable and (self.shape or ()).count(-1) < 2

    @property
    def dtype(self) -> np.dtype[Any]:
        """That of its numbers."""
        is_extra = self.type == "bfloat16"
        return np.dtype(require("ml_dtypes", "bfloat16").bfloat16 if is_extra else self.type)

    @property
    def definition(self) -> dict[str, Any]:
        definition: dict[str, Any] = {"type": self.type}
        if self.shape is not None:
            definition["shape"] = list(self.shape)
        return definition | {"nullable": True} if self.nullable else definition

    def __str__(self) -> str:
        kind = self.type if self.shape is None else f"{self.type}{list(self.shape)}"
        return f"nullable {kind}" if self.nullable else kind


class Schema(dict[str, dict[str, Any]]):
    """Checked definitions. To users it is the plain dict that MindSpore uses."""

    def __init__(self, definitions: Mapping[str, Any]) -> None:
        if not isinstance(definitions, Mapping) or not definitions:
            raise MRMInvalidSchemaError("A schema is a dict with at least one field.")
        self.fields = {name: _parse(name, value) for name, value in definitions.items()}
        super().__init__({name: field.definition for name, field in self.fields.items()})
        stored = [self.fields[name] for name in sorted(self.fields)]
        self.raw_fields = tuple(field for field in stored if not field.is_blob)
        self.blob_fields = tuple(field for field in stored if field.is_blob)

    @classmethod
    def of(cls, fields: Iterable[Field]) -> "Schema":
        return cls({field.name: field.definition for field in fields})

    @classmethod
    def native(cls, definitions: Mapping[str, Any]) -> "Schema":
        """One that keeps MindSpore's rules."""
        schema = cls(definitions)
        for name, field in schema.fields.items():
            if not field.is_native or "nullable" in definitions[name]:
                raise MRMInvalidSchemaError(
                    f"Field {name!r} is {definitions[name]!r}, but MindSpore's types are "
                    f"{', '.join(NATIVE_TYPES)}, with one -1 at most and no 'nullable'. "
                    "mindrecord.create takes the others."
                )
        return schema

    def select(self, columns: Iterable[str] | None) -> tuple[str, ...]:
        """Check the names that a reader asked for. ``None`` means all."""
        if columns is None:
            return tuple(self.fields)
        if isinstance(columns, str):
            raise TypeError(f"columns is a list of names; write [{columns!r}].")
        names = tuple(columns)
        check_columns(names, self.fields)
        if len(set(names)) < len(names):
            raise UsageError(f"A column is named twice in {list(names)}.")
        return names

    def index_fields(self, names: Iterable[str] | None = None) -> tuple[str, ...]:
        """Check a choice of index fields. ``None`` means every field that can be one."""
        if isinstance(names, str):
            raise TypeError(f"The index is a list of names; write [{names!r}].")
        chosen: dict[str, str] = {}
        for name in [f.name for f in self.raw_fields] if names is None else self.select(names):
            if self.fields[name].is_blob or self.fields[name].type == "json":
                obstacle = "only numbers and strings can be indexed"
            elif name[0].isdigit() or name.lower() == "inc":
                obstacle = "the index allows no name that starts with a digit or is 'inc'"
            elif name.lower() in chosen:
                obstacle = f"the index cannot tell it from {chosen[name.lower()]!r}"
            elif len(chosen) == MAX_INDEX_FIELDS:
                obstacle = f"the index holds {MAX_INDEX_FIELDS} fields at most"
            else:
                chosen[name.lower()] = name
                continue
            if names is not None:
                raise MRMDefineIndexError(f"Cannot index {name!r}: {obstacle}.")
        return tuple(chosen.values())


def check_columns(names: Iterable[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise UsageError(f"No column {name!r}. There are: {', '.join(known)}.")


def _parse(name: str, definition: object) -> Field:
    def invalid(rule: str) -> MRMInvalidSchemaError:
        return MRMInvalidSchemaError(f"Field {name!r} is {definition!r}, but {rule}.")

    if not isinstance(name, str) or not LEGAL_NAME.fullmatch(name):
        raise MRMInvalidSchemaError(
            f"Field name {name!r} may hold only ASCII letters, digits and underscores."
        )
    if not isinstance(definition, Mapping) or definition.keys() - {"type", "shape", "nullable"}:
        raise invalid("a definition is a dict with 'type', and may have 'shape' and 'nullable'")
    kind = definition.get("type")
    if not isinstance(kind, str) or kind not in TYPES:
        raise invalid(f"the types are {', '.join(TYPES)}")
    if not isinstance(nullable := definition.get("nullable", False), bool):
        raise invalid("'nullable' is true or false")
    if "shape" not in definition:
        return Field(name, kind, None, nullable)
    if kind not in NUMERIC_TYPES:
        raise invalid("only numbers take a shape")
    try:
        shape = tuple(map(index, definition["shape"]))
    except TypeError:
        raise invalid("a shape is a list of integers") from None
    if any(size < 1 and size != -1 for size in shape):
        raise invalid("dimensions are positive, or -1 where they vary")
    if len(shape) > MAX_DIMENSIONS or abs(math.prod(shape)) > MAX_ITEMS:
        raise invalid(f"an array has {MAX_DIMENSIONS} dimensions and {MAX_ITEMS:,} items at most")
    return Field(name, kind, shape, nullable)
