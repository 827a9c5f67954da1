"""Columns to records: the payloads of rows, before they have a place in a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
import numpy as np

from mindrecord import kernel
from mindrecord.format.batch import Array, Ints, lengths, row_count, runs
from mindrecord.format.header import PREFIX, Blueprint
from mindrecord.format.schema import Field
from mindrecord.format.values import Misfit, check_column

# What MindSpore stores for a row with no field of that kind.
_NO_RAW_FIELD = msgspec.msgpack.encode({"id": 0})
_NO_BLOB_FIELD = bytes(4)
_PACKED_EMPTY = bytes(4)

_PACK_ITEMS = 2**17  # Items packed in one step, so that the scratch memory stays in the cache.

Parts = tuple[bytes, ...]


@dataclass(frozen=True)
class Records:
    """For each row, its raw payload and the bytes of each blob field."""

    raw: Parts
    blobs: tuple[Parts, ...]

    @classmethod
    def of(cls, raw: Sequence[bytes], blobs: Sequence[Sequence[bytes]]) -> "Records":
        return cls(tuple(raw), tuple(map(tuple, blobs)) or ((_NO_BLOB_FIELD,) * len(raw),))

    def __len__(self) -> int:
        return len(self.raw)

    def __getitem__(self, rows: slice) -> "Records":
        if rows.indices(len(self)) == (0, len(self), 1):
            return self
        return Records(self.raw[rows], tuple(parts[rows] for parts in self.blobs))

    @cached_property
    def raw_sizes(self) -> Ints:
        return PREFIX + lengths(self.raw)

    @cached_property
    def blob_sizes(self) -> Ints:
        prefixes = PREFIX * (1 + len(self.blobs) if len(self.blobs) > 1 else 1)
        return sum(map(lengths, self.blobs[1:]), prefixes + lengths(self.blobs[0]))

    @property
    def sizes(self) -> Ints:
        return self.raw_sizes + self.blob_sizes

    @cached_property
    def largest_entry(self) -> int:
        return int(np.maximum(self.raw_sizes, self.blob_sizes).max(initial=0))


class Encoder:
    """Checks and encodes batches for one blueprint. Raises ``Misfit``."""

    def __init__(self, blueprint: Blueprint, page_limit: int) -> None:
        self._blueprint = blueprint
        self._page_limit = page_limit
        in_order = *blueprint.schema.blob_fields, *blueprint.schema.raw_fields
        self._fields = [blueprint.value_fields[field.name] for field in in_order]
        names = [field.name for field in blueprint.stored_schema.raw_fields]
        # A struct encodes as a map, several times faster than a dict. Its attributes are
        # numbered, because a field may be called `1st` or `class`.
        keys = {f"f{number}": name for number, name in enumerate(names)}
        self._raw_row = msgspec.defstruct("Row", list(keys), rename=keys, gc=False)

    def encode(self, columns: Mapping[str, Any]) -> Records:
        return self.checked(Records.of(*self.parts(columns)))

    def parts(self, columns: Mapping[str, Any]) -> tuple[Parts, list[Sequence[bytes]]]:
        """The raw payloads, and each blob field's bytes. They share no memory with the input."""
        blueprint = self._blueprint
        checked: dict[str, Sequence[Any]] = {}
        for field in self._fields:
            values = check_column(field, columns[field.name])
            if stored := blueprint.stored_fields.get(field.name):
                checked |= stored.split(values)
            else:
                checked[field.name] = values
        blobs = [self._blob(f, checked[f.name]) for f in blueprint.stored_schema.blob_fields]
        return self._raw(checked), blobs

    def checked(self, records: Records) -> Records:
        if records.largest_entry > self._page_limit:
            sizes = np.maximum(records.raw_sizes, records.blob_sizes)
            position = int((sizes > self._page_limit).argmax())
            raise Misfit(
                position,
                f"it takes {sizes[position]:,} bytes, more than a page of {self._page_limit:,}",
            )
        return records

    def _raw(self, columns: Mapping[str, Any]) -> Parts:
        fields = self._blueprint.stored_schema.raw_fields
        if not fields:
            return (_NO_RAW_FIELD,) * row_count(columns)
        checked = [columns[field.name] for field in fields]
        try:
            return tuple(map(msgspec.msgpack.encode, map(self._raw_row, *checked)))
        except UnicodeEncodeError as error:
            field, position = next(
                (field, values.index(error.object))
                for field, values in zip(fields, checked, strict=True)
                if error.object in values
            )
            cause = f"field {field.name!r} holds a lone surrogate, which UTF-8 cannot store"
            raise Misfit(position, cause) from None

    def _blob(self, field: Field, checked: Sequence[Any]) -> Sequence[bytes]:
        if field.shape is None:
            return checked
        if _is_packed(field, self._blueprint):
            return _pack(checked)
        return [array.tobytes() for array in checked]


def empty_array_fields(records: Records, blueprint: Blueprint) -> set[str]:
    """The fields that hold an empty array in one of these rows."""
    return {
        field.name
        for field, parts in zip(blueprint.stored_schema.blob_fields, records.blobs, strict=False)
        if -1 in (field.shape or ())
        and (_PACKED_EMPTY if _is_packed(field, blueprint) else b"") in parts
    }


def _is_packed(field: Field, blueprint: Blueprint) -> bool:
    return field.type.startswith("int") and blueprint.version != "2.0"


def _pack(arrays: Sequence[Array]) -> list[bytes]:
    counts = np.array([array.size for array in arrays], np.int64)
    packed = []
    for run in runs(counts, _PACK_ITEMS):
        items = np.concatenate(arrays[run], axis=None)
        packed += kernel.active.pack(items, counts[run], items.itemsize)
    return packed
