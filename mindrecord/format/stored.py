"""How a field whose type MindSpore lacks is kept in fields of types that it has.

The values go to a field of the same name. What that cannot hold goes to hidden fields beside it.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mindrecord.format.batch import Array, objects
from mindrecord.format.missing import FLAG_TYPE, filler
from mindrecord.format.schema import NATIVE_TYPES, Field
from mindrecord.kernel.fault import BadRecord

#: The narrowest of MindSpore's types that holds every value. uint64 keeps its bits.
WIDER_TYPES = {
    **dict.fromkeys(("bool", "int8", "int16", "uint8", "uint16"), "int32"),
    **dict.fromkeys(("uint32", "uint64"), "int64"),
    **dict.fromkeys(("float16", "bfloat16"), "float32"),
    "json": "string",
}

to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


@dataclass(frozen=True)
class StoredField:
    """The fields in the header that stand for the ``declared`` one."""

    declared: Field

    @cached_property
    def values(self) -> Field:
        name, kind, shape = self.declared.name, self.declared.type, self.declared.shape
        if kind == "uint8" and shape is not None:
            return Field(name, "bytes")
        return Field(name, WIDER_TYPES.get(kind, kind), (-1,) if self.shapes else shape)

    @cached_property
    def shapes(self) -> Field | None:
        """Each row's shape, where the number of its items cannot tell."""
        shape = self.declared.shape or ()
        name = f"{self.declared.name}__shape"
        return Field(name, "int32", (len(shape),)) if shape.count(-1) > 1 else None

    @cached_property
    def flags(self) -> Field | None:
        """1 in the rows that have no value. There ``values`` holds a filler."""
        name = f"{self.declared.name}__missing"
        return Field(name, FLAG_TYPE) if self.declared.nullable else None

    @property
    def hidden(self) -> list[Field]:
        return [field for field in (self.shapes, self.flags) if field]

    def split(self, checked: Sequence[Any]) -> dict[str, Sequence[Any]]:
        """What ``check_column`` gave for the declared field, as it would for the stored ones."""
        columns: dict[str, Sequence[Any]] = {}
        if self.flags:
            blank = filler(self.declared)
            columns[self.flags.name] = [int(value is None) for value in checked]
            checked = [blank if value is None else value for value in checked]
        if self.shapes:
            columns[self.shapes.name] = [np.array(array.shape, np.int32) for array in checked]
        return columns | {self.values.name: self._widened(checked)}

    def restore(self, items: Array) -> Array:
        """Stored scalars, or the items of stored arrays, in the declared type.

        Another writer may have appended what that cannot hold, which raises ``BadRecord``.
        """
        kind = self.declared.type
        if kind in NATIVE_TYPES or self.values.type == "bytes":
            return items
        if kind == "json":
            return objects([_from_json(text, position) for position, text in enumerate(items)])
        if kind == "uint64":
            return items.view(np.uint64)
        with np.errstate(all="ignore"):
            narrow = items.astype(self.declared.dtype)
            changed = (narrow.astype(items.dtype) != items) & (items == items)
        if changed.any():
            raise BadRecord(
                int(changed.argmax()), f"a value of {self.declared.name!r} is no {kind}"
            )
        return narrow

    def _widened(self, checked: Sequence[Any]) -> Sequence[Any]:
        kind, wider = self.declared.type, self.values.type
        if kind == "json":
            return list(map(to_json, checked))
        if self.declared.shape is None:
            is_same = kind not in ("bool", "uint64")
            return checked if is_same else np.array(checked, kind).astype(wider).tolist()
        if wider == "bytes":
            return [array.tobytes() for array in checked]
        with np.errstate(invalid="ignore"):  # A signalling NaN
            return [array.astype(wider, copy=False) for array in checked]


def _from_json(text: str, position: int) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise BadRecord(position, "a json field holds other text") from None
