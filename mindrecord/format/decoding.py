"""Stored rows to columns."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np

from mindrecord import kernel
from mindrecord.format.batch import Array, Batch, Budget, Flat, Ints, objects
from mindrecord.format.encoding import Records
from mindrecord.format.header import Blueprint
from mindrecord.format.missing import with_missing
from mindrecord.format.schema import Field
from mindrecord.format.stored import StoredField
from mindrecord.kernel.fault import BadRecord

_RAW = 0  # The part of a record that holds its scalars. Blob fields count from 1.
_SIZE = 2  # The row of `spans` that holds sizes.
_COUNT = np.dtype(">u4")  # What a packed array starts with
_KINDS = {"int32": "i", "int64": "q", "float32": "f", "float64": "d", "string": "s"}

#: By part, where each row has it.
Spans = dict[int, Ints]


class Form(Enum):
    """The forms that a column can take."""

    #: The schema alone decides: the form of ``format.batch``.
    PLAIN = auto()
    #: As PLAIN, but scalars are 64 bits wide, so they keep every digit that was stored.
    WIDE = auto()
    #: As PLAIN, but bytes and arrays that happen to be of one size form one dense array,
    #: unless their field is nullable.
    STACKED = auto()
    #: As WIDE, for the fields of the stored schema: what MindSpore sees.
    STORED = auto()
    #: For arrays, only how many items each has. The items are not read.
    LENGTHS = auto()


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
        self._fields = blueprint.stored_schema.fields
        blob_fields = blueprint.stored_schema.blob_fields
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
        if form is Form.LENGTHS:
            return {name: self._lengths(mapped, rows, self._fields[name]) for name in names}
        typed = {} if form is Form.STORED else self._blueprint.stored_fields
        needed = _with_hidden(names, typed) if typed else names
        spans = self._spans(mapped, rows, needed, budget)
        scalars = tuple(sorted(name for name in needed if name not in self._parts))
        decoded = self._scalars(mapped, spans[_RAW], scalars, form) if scalars else {}
        for name in names:
            if name in typed:
                decoded[name] = self._declared(mapped, spans, decoded, typed[name], form)
            elif name in self._parts:
                decoded[name] = self._blob(mapped, spans, self._fields[name], form)
        return {name: decoded[name] for name in names}

    def flat_columns(
        self, mapped: Mapped, rows: Ints, names: Sequence[str], budget: Budget
    ) -> dict[str, Flat]:
        """As ``columns``, for arrays of one dimension that are not nullable."""
        spans = self._spans(mapped, rows, names, budget)
        return {name: self._flat(mapped, spans, name) for name in names}

    def records(self, mapped: Mapped, rows: Ints) -> Records:
        """The rows' bytes as they are stored."""
        raw, *blobs = (
            kernel.active.gather_each(mapped.files, self._locate(mapped, rows, part), self._verify)
            for part in range(1 + len(self._parts))
        )
        return Records.of(raw, blobs)

    def _spans(
        self, mapped: Mapped, rows: Ints, names: Sequence[str], budget: Budget | None
    ) -> Spans:
        parts = {self._parts.get(name, _RAW) for name in names}
        spans = {part: self._locate(mapped, rows, part) for part in sorted(parts)}
        if budget and spans and len(rows) > budget.group:
            sizes = reduce(np.add, (each[_SIZE] for each in spans.values()))
            if (count := budget.rows_within(sizes)) < len(rows):
                return {part: each[:, :count].copy() for part, each in spans.items()}
        return spans

    def _locate(self, mapped: Mapped, rows: Ints, part: int) -> Ints:
        spans = np.empty((4, len(rows)), np.int64)
        kernel.active.locate(
            mapped.files, mapped.tables, mapped.starts, rows, part, len(self._parts), spans
        )
        return spans

    def _scalars(self, mapped: Mapped, spans: Ints, names: tuple[str, ...], form: Form) -> Batch:
        kinds = "".join([_KINDS[self._fields[name].type] for name in names])
        if form is Form.WIDE or form is Form.STORED:
            kinds = kinds.replace("i", "q").replace("f", "d")
        payloads = kernel.active.gather(mapped.files, spans, self._verify)
        columns = kernel.active.decode(payloads, spans[_SIZE], names, kinds)
        return {
            name: objects(cells) if kind == "s" else np.frombuffer(cells, _DTYPES[kind])
            for name, kind, cells in zip(names, kinds, columns, strict=True)
        }

    def _blob(self, mapped: Mapped, spans: Spans, field: Field, form: Form) -> Array:
        own = spans[self._parts[field.name]]
        if field.shape is not None:
            return _shape_rows(*self._items(mapped, own, field), field.shape, form)
        sizes = own[_SIZE]
        if form is Form.STACKED and _all_equal(sizes) and sizes[0]:
            data = kernel.active.gather(mapped.files, own, self._verify)
            return np.ndarray(len(sizes), f"S{sizes[0]}", data)
        return objects(kernel.active.gather_each(mapped.files, own, self._verify))

    def _items(self, mapped: Mapped, spans: Ints, field: Field) -> tuple[Array, Ints]:
        """The items of all rows, back to back, and how many each row has."""
        data, sizes = kernel.active.gather(mapped.files, spans, self._verify), spans[_SIZE]
        if field.shape is None:
            return np.frombuffer(data, np.uint8), sizes
        dtype = np.dtype(field.type)
        if self._is_packed(field):
            counts = np.empty_like(sizes)
            data = kernel.active.unpack(data, sizes, dtype.itemsize, counts)
        else:
            counts, rest = np.divmod(sizes, dtype.itemsize)
            _check_shape(rest, field.shape)
        return np.frombuffer(data, dtype), counts

    def _flat(self, mapped: Mapped, spans: Spans, name: str) -> Flat:
        """As ``_items``, in the declared type."""
        items, counts = self._items(mapped, spans[self._parts[name]], self._fields[name])
        stored = self._blueprint.stored_fields.get(name)
        try:
            return Flat(stored.restore(items) if stored else items, counts)
        except BadRecord as fault:
            row = counts.cumsum().searchsorted(fault.position, side="right")
            raise BadRecord(int(row), fault.cause) from None

    def _lengths(self, mapped: Mapped, rows: Ints, field: Field) -> Ints:
        spans = self._locate(mapped, rows, self._parts[field.name])
        if self._is_packed(field):
            heads = spans.copy()
            heads[_SIZE] = _COUNT.itemsize
            counts = np.frombuffer(kernel.active.gather(mapped.files, heads, False), _COUNT)
        else:
            counts = spans[_SIZE] // (np.dtype(field.type).itemsize if field.shape else 1)
        lengths = counts.astype(np.int64)
        # A checksum covers the whole array. Nobody would come to read one that seems empty, and
        # one that seems longer than its bytes would upset the plans of all.
        if len(doubtful := np.flatnonzero((lengths == 0) | (lengths > spans[_SIZE]))):
            try:
                self._items(mapped, spans.take(doubtful, axis=1), field)
            except BadRecord as fault:
                raise BadRecord(int(doubtful[fault.position]), fault.cause) from None
        return lengths

    def _is_packed(self, field: Field) -> bool:
        return field.type.startswith("int") and self._blueprint.version != "2.0"

    def _declared(
        self, mapped: Mapped, spans: Spans, scalars: Batch, stored: StoredField, form: Form
    ) -> Array:
        """A column of a field that MindSpore lacks, from those that stand for it."""
        field = stored.declared
        form = Form.PLAIN if stored.flags else form
        if field.shape is not None:
            column = self._declared_arrays(mapped, spans, stored, field.shape, form)
        elif field.is_blob:
            column = self._blob(mapped, spans, stored.values, form)
        else:
            column = stored.restore(scalars[field.name])
        if stored.flags:
            return with_missing(column, field, scalars[stored.flags.name] != 0)
        return column

    def _declared_arrays(
        self, mapped: Mapped, spans: Spans, stored: StoredField, shape: tuple[int, ...], form: Form
    ) -> Array:
        items, counts = self._flat(mapped, spans, stored.values.name)
        if not stored.shapes:
            return _shape_rows(items, counts, shape, form)
        shapes = self._blob(mapped, spans, stored.shapes, form)
        is_allowed = np.where(np.equal(shape, -1), shapes >= 0, shapes == shape).all(axis=1)
        if (wrong := ~is_allowed | (shapes.prod(axis=1, dtype=float) != counts)).any():
            raise BadRecord(int(wrong.argmax()), "an array does not have its stored shape")
        if form is Form.STACKED and _all_equal(shapes):
            return items.reshape(len(counts), *shapes[0])
        bounds = pairwise([0, *counts.cumsum().tolist()])
        return objects(
            [items[a:b].reshape(s) for (a, b), s in zip(bounds, shapes.tolist(), strict=True)]
        )


_DTYPES = {kind: np.dtype(name) for name, kind in _KINDS.items() if kind != "s"}


def _with_hidden(names: Sequence[str], typed: Mapping[str, StoredField]) -> list[str]:
    return [
        *names,
        *(field.name for name in names if name in typed for field in typed[name].hidden),
    ]


def _all_equal(sizes: Ints) -> bool:
    return len(sizes) > 0 and sizes.tobytes() == sizes[:1].tobytes() * len(sizes)


def _shape_rows(items: Array, counts: Ints, shape: tuple[int, ...], form: Form) -> Array:
    """Give arrays that lie back to back their shapes, working out a -1 from each count."""
    varies, unit = -1 in shape, abs(math.prod(shape))
    _check_shape(counts % unit if varies else counts - unit, shape)
    if not varies or (form is Form.STACKED and _all_equal(counts)):
        return items.reshape(len(counts), *shape)
    bounds = [0, *counts.cumsum().tolist()]
    return objects([items[start:end].reshape(shape) for start, end in pairwise(bounds)])


def _check_shape(excess: Ints, shape: tuple[int, ...]) -> None:
    if excess.any():
        cause = f"an array does not have the shape {list(shape)}"
        raise BadRecord(int(excess.nonzero()[0][0]), cause)
