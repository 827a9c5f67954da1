"""Field definitions, and which of them can be indexed."""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from operator import index
from typing import Any

from mindrecord.errors import MRMDefineIndexError, MRMInvalidSchemaError, UsageError

NUMERIC_TYPES = ("int32", "int64", "float32", "float64")
TYPES = (*NUMERIC_TYPES, "string", "bytes")
LEGAL_NAME = re.compile(r"[0-9A-Za-z_]+")
MAX_DIMENSIONS = 31  # NumPy 1 allows 32, and a batch adds one.
MAX_ITEMS = 2**28  # Every item takes a byte at least, and this is the largest page.
MAX_INDEX_FIELDS = 996  # Each takes two of SQLite's 2,000 columns.


@dataclass(frozen=True)
class Field:
    name: str
    type: str
    shape: tuple[int, ...] | None = None

    @property
    def is_blob(self) -> bool:
        return self.type == "bytes" or self.shape is not None

    @property
    def definition(self) -> dict[str, Any]:
        if self.shape is None:
            return {"type": self.type}
        return {"type": self.type, "shape": list(self.shape)}

    def __str__(self) -> str:
        return self.type if self.shape is None else f"{self.type}{list(self.shape)}"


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
            if self.fields[name].is_blob:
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
    if not isinstance(definition, Mapping) or not definition.keys() <= {"type", "shape"}:
        raise invalid("a definition is a dict with 'type' and, for an array, 'shape'")
    kind = definition.get("type")
    if not isinstance(kind, str) or kind not in TYPES:
        raise invalid(f"the types are {', '.join(TYPES)}")
    if "shape" not in definition:
        return Field(name, kind)
    if kind not in NUMERIC_TYPES:
        raise invalid("only numbers take a shape")
    try:
        shape = tuple(map(index, definition["shape"]))
    except TypeError:
        raise invalid("a shape is a list of integers") from None
    if shape.count(-1) > 1 or any(size < 1 and size != -1 for size in shape):
        raise invalid("dimensions are positive, except that one may be -1")
    if len(shape) > MAX_DIMENSIONS or abs(math.prod(shape)) > MAX_ITEMS:
        raise invalid(f"an array has {MAX_DIMENSIONS} dimensions and {MAX_ITEMS:,} items at most")
    return Field(name, kind, shape)
