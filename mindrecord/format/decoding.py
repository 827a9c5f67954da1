"""Stored rows to columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np

from mindrecord import kernel
from mindrecord.format.batch import Array, Batch, Budget, Ints, objects
from mindrecord.format.encoding import Records
from mindrecord.format.header import Blueprint
from mindrecord.kernel.fault import BadRecord

_RAW = 0  # The part of a record that holds its scalars. Blob fields count from 1.
_SIZE = 2  # The row of `spans` that holds sizes.
_KINDS = {"int32": "i", "int64": "q", "float32": "f", "float64": "d", "string": "s"}


class Form(Enum):
    """The forms that a column can take."""

    #: The schema alone decides: the form of ``format.batch``.
    PLAIN = auto()
    #: As PLAIN, but scalars are 64 bits wide, so they keep every digit that was stored.
    WIDE = auto()
    #: As PLAIN, but bytes and arrays that happen to be of one size form one dense array.
    STACKED = auto()


@dataclass(frozen=True)
class Mapped:
    """Shards in memory, as the kernel takes them. Only those that a call needs must be present."""

    files: tuple[memoryview | None, ...]
    tables: tuple[memoryview | None, ...]
    starts: Ints

    @cached_property
    def complete(self) -> bool:
        return not any(table is None for table in self.tables)


class Decoder:
    """Reads rows of one blueprint. Raises ``BadRecord``."""

    def __init__(self, blueprint: Blueprint, verify: bool) -> None:
        self._blueprint = blueprint
        self._verify = verify
        blob_fields = blueprint.stored_schema.blob_fields
        self._shape_fields = blueprint.metadata.shape_fields
        self._parts = {field.name: part for part, field in enumerate(blob_fields, start=1)}

    def columns(
        self,
        mapped: Mapped,
        rows: Ints,
        names: Sequence[str],
        form: Form,
        budget: Budget | None = None,
    ) -> Batch:
        """With a ``budget``, only as many of the first rows as it allows."""
        parts = {self._parts.get(name, _RAW) for name in names}
        spans = {part: self._locate(mapped, rows, part) for part in sorted(parts)}
        if budget and spans and len(rows) > budget.group:
            sizes = reduce(np.add, (each[_SIZE] for each in spans.values()))
            if (count := budget.rows_within(sizes)) < len(rows):
                spans = {part: each[:, :count].copy() for part, each in spans.items()}
        scalars = tuple(sorted(name for name in names if name not in self._parts))
        decoded = self._scalars(mapped, spans[_RAW], scalars, form) if scalars else {}
        for name in names:
            if name in self._shape_fields:
                decoded[name] = self._shaped(mapped, rows, spans[self._parts[name]], name, form)
            elif part := self._parts.get(name):
                decoded[name] = self._blob(mapped, spans[part], name, form)
        return {name: decoded[name] for name in names}

    def records(self, mapped: Mapped, rows: Ints) -> Records:
        """The rows' bytes as they are stored."""
        raw, *blobs = (
            kernel.active.gather_each(mapped.files, self._locate(mapped, rows, part), self._verify)
            for part in range(1 + len(self._parts))
        )
        return Records.of(raw, blobs)

    def _locate(self, mapped: Mapped, rows: Ints, part: int) -> Ints:
        spans = np.empty((4, len(rows)), np.int64)
        kernel.active.locate(
            mapped.files, mapped.tables, mapped.starts, rows, part, len(self._parts), spans
        )
        return spans

    def _scalars(self, mapped: Mapped, spans: Ints, names: tuple[str, ...], form: Form) -> Batch:
        fields = self._blueprint.schema.fields
        kinds = "".join([_KINDS[fields[name].type] for name in names])
        if form is Form.WIDE:
            kinds = kinds.replace("i", "q").replace("f", "d")
        payloads = kernel.active.gather(mapped.files, spans, self._verify)
        columns = kernel.active.decode(payloads, spans[_SIZE], names, kinds)
        return {
            name: objects(cells) if kind == "s" else np.frombuffer(cells, _DTYPES[kind])
            for name, kind, cells in zip(names, kinds, columns, strict=True)
        }

    def _blob(self, mapped: Mapped, spans: Ints, name: str, form: Form) -> Array:
        field = self._blueprint.stored_fields[name]
        sizes = spans[_SIZE]
        if field.shape is None and not (form is Form.STACKED and _all_equal(sizes) and sizes[0]):
            return objects(kernel.active.gather_each(mapped.files, spans, self._verify))

        data = kernel.active.gather(mapped.files, spans, self._verify)
        if field.shape is None:
            return np.ndarray(len(sizes), f"S{sizes[0]}", data)
        dtype = np.dtype(field.type)
        if dtype.kind == "i" and self._blueprint.version != "2.0":
            counts = np.empty_like(sizes)
            data = kernel.active.unpack(data, sizes, dtype.itemsize, counts)
            sizes = counts * dtype.itemsize
        return _shape_rows(data, sizes, dtype, field.shape, form)

    def _shaped(self, mapped: Mapped, rows: Ints, spans: Ints, name: str, form: Form) -> Array:
        """Bytes as arrays, whose shapes are in a hidden field."""
        sizes, hidden = spans[_SIZE], self._shape_fields[name]
        places = self._locate(mapped, rows[: len(sizes)], self._parts[hidden])
        shapes, declared = (
            self._blob(mapped, places, hidden, form),
            self._blueprint.metadata.pixels[name],
        )
        is_allowed = np.where(np.equal(declared, -1), shapes >= 0, shapes == declared).all(axis=1)
        if (wrong := ~is_allowed | (shapes.prod(axis=1, dtype=float) != sizes)).any():
            raise BadRecord(int(wrong.argmax()), "an array does not have its stored shape")
        items = np.frombuffer(kernel.active.gather(mapped.files, spans, self._verify), np.uint8)
        if form is Form.STACKED and _all_equal(shapes):
            return items.reshape(len(sizes), *shapes[0])
        bounds = pairwise([0, *sizes.cumsum().tolist()])
        return objects(
            [items[a:b].reshape(s) for (a, b), s in zip(bounds, shapes.tolist(), strict=True)]
        )


_DTYPES = {kind: np.dtype(name) for name, kind in _KINDS.items() if kind != "s"}


def _all_equal(sizes: Ints) -> bool:
    return len(sizes) > 0 and sizes.tobytes() == sizes[:1].tobytes() * len(sizes)


def _shape_rows(
    data: bytearray, sizes: Ints, dtype: np.dtype[np.generic], shape: tuple[int, ...], form: Form
) -> Array:
    """Give arrays that lie back to back their shapes, working out a -1 from each size."""
    varies = -1 in shape
    unit = abs(math.prod(shape)) * dtype.itemsize
    wrong = sizes % unit if varies else sizes - unit
    if wrong.any():
        cause = f"an array does not have the shape {list(shape)}"
        raise BadRecord(int(wrong.nonzero()[0][0]), cause)
    items = np.frombuffer(data, dtype)
    if not varies or (form is Form.STACKED and _all_equal(sizes)):
        return items.reshape(len(sizes), *shape)
    bounds = [0, *(sizes // dtype.itemsize).cumsum().tolist()]
    return objects([items[start:end].reshape(shape) for start, end in pairwise(bounds)])
