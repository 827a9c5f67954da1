"""How a field says which classes a row has, and whether a row has a value at all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mindrecord.format.batch import Array, Ints
from mindrecord.format.decoding import Form
from mindrecord.format.header import Blueprint
from mindrecord.format.label_names import Use, label_names
from mindrecord.format.missing import flags_of, where_present
from mindrecord.format.schema import Field
from mindrecord.storage.shards.source import StoredSource

#: The label of a row that has none.
NO_LABEL = -1
#: By custom, a border or another part of a mask that has no class.
MASK_VOID = 255


@dataclass(frozen=True)
class Labels:
    """A field read as classes: one value for each row, a list of them, or a flag for each class."""

    field: Field
    names: Sequence[str] = ()

    @classmethod
    def of(cls, blueprint: Blueprint, name: str) -> "Labels":
        return cls(blueprint.schema.fields[name], blueprint.metadata.classes.get(name, ()))

    @property
    def is_flags(self) -> bool:
        return self.field.name == "attr" and self.field.shape == (len(self.names),)

    def pairs(self, column: Array) -> tuple[Ints, Array]:
        """Every label in ``column``: the position of its row, and its value."""
        if self.is_flags:
            positions, values = (column > 0).nonzero()
            return positions, values
        if self.field.shape is None or not len(column):
            return np.arange(len(column)), column.ravel()
        sizes = [cell.size for cell in column]
        return np.arange(len(column)).repeat(sizes), np.concatenate(list(column), axis=None)

    def strays(self, column: Array) -> tuple[Ints, Array]:
        """As ``pairs``, for the labels that are outside the classes. No value may be missing."""
        if not self.names or not self.field.is_integer or self.is_flags:
            return np.empty(0, np.int64), np.empty(0, np.int64)
        positions, values = self.pairs(column)
        is_stray = (values < NO_LABEL) | (values >= len(self.names))
        if len(self.field.shape or ()) > 1:
            is_stray &= values != MASK_VOID
        return positions[is_stray], values[is_stray]

    def stray(self, value: int) -> str:
        """What is wrong with one of the ``strays``."""
        return f"{self.field.name!r} is {value}, but its classes are 0 to {len(self.names) - 1}"

    def name(self, value: Any) -> str:
        """What to call a value. Classes that share a name are told apart by number."""
        if not (isinstance(value, int) and 0 <= value < len(self.names) and self.names[value]):
            return str(value)
        name = self.names[value]
        return f"{name} ({value})" if len(self._numbers[name]) > 1 else name

    def numbers(self, name: str) -> list[int]:
        return self._numbers.get(name, [])

    @cached_property
    def _numbers(self) -> dict[str, list[int]]:
        numbers: dict[str, list[int]] = {}
        for number, name in enumerate(self.names):
            numbers.setdefault(name, []).append(number)
        return numbers


def can_be_classes(field: Field) -> bool:
    return field.is_integer or field.type == "string"


def class_fields(blueprint: Blueprint) -> list[str]:
    """The fields that have class names or, failing those, a name that labels usually have."""
    fields = [field.name for field in blueprint.schema.fields.values() if can_be_classes(field)]
    named = [name for name in fields if name in blueprint.metadata.classes]
    return named or [name for name in fields if name.lower() in label_names(Use.BALANCE)]


def present_values(source: StoredSource, name: str) -> Iterator[tuple[Ints, Array]]:
    """A field in runs: the numbers of the rows that have a value, and those values."""
    flag = flags_of(source.schema, source.metadata).get(name)
    for rows in source.runs([name]):
        batch = source.read(rows, [name, flag] if flag else [name], Form.WIDE)
        column, present = where_present(batch, source.schema.fields[name], flag)
        yield rows[present], column[present]
