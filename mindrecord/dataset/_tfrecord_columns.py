"""Features as the columns of ``TFRecordDataset``."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from mindrecord.dataset._schema import SchemaColumn
from mindrecord.format.batch import Array, lengths, objects
from mindrecord.format.values import Misfit, cast_exactly
from mindrecord.pipeline.columns import concatenate
from mindrecord.sources.tfrecord.messages import (
    BYTES,
    INTS,
    Example,
    Key,
    Values,
    collect,
    cut,
    kind_held,
    shaped,
    texts,
    totals,
)
from mindrecord.sources.tfrecord.survey import FeatureTally


@dataclass(frozen=True)
class Inferred:
    """A column with no schema. A record that lacks the feature gives an empty array."""

    key: Key
    kind: str
    #: For byte strings: whether no record has several, so that each can be a uint8 array.
    single: bool = False
    #: For a feature list: the size of its steps, if they have only one.
    step_size: int | None = None

    @classmethod
    def of(cls, key: Key, tally: FeatureTally) -> "Inferred":
        single = tally.kind == BYTES and not key.sequence and max(tally.sizes, default=0) <= 1
        return cls(key, tally.kind, single, tally.size)

    def read(self, examples: Sequence[Example]) -> Array:
        values = collect(examples, self.key, self.kind)
        if self.single:
            values = _as_uint8(values)
        if not self.key.sequence or self.step_size == 1:
            return _column(values, (-1,), self.key)
        if self.step_size:
            return _column(values, (-1, self.step_size), self.key)
        rows = zip(cut(values.items, values.counts), values.steps, strict=True)
        return objects([objects(cut(items, sizes)) for items, sizes in rows])


@dataclass(frozen=True)
class Declared:
    """A column of a schema. Its values are cast and reshaped, but never changed."""

    column: SchemaColumn

    def read(self, examples: Sequence[Example]) -> Array:
        try:
            return self._read_alike(examples)
        except Misfit:
            # Records may differ in kind and all still fit, as the integer 1 and the float 1.0 do.
            # Read singly, a record that does not fit is also known by its position.
            return concatenate(list(self._read_singly(examples)))

    def _read_singly(self, examples: Sequence[Example]) -> Iterator[Array]:
        for position, example in enumerate(examples):
            try:
                yield self._read_alike([example])
            except Misfit as misfit:
                raise Misfit(position, misfit.cause) from None

    def _read_alike(self, examples: Sequence[Example]) -> Array:
        name, wanted, shape, loose = self.column
        key = Key(name, any(name in e.lists and name not in e.features for e in examples))
        is_string = wanted in ("string", "bytes")
        kind = BYTES if is_string else _first_kind(examples, key)
        values = collect(examples, key, kind)
        values.require(key)
        as_array = kind == BYTES and not is_string
        if shape is None or (loose and (as_array or 1 not in values.counts)):
            shape = (-1,)
        if wanted == "string":
            return _text_column(values, shape, key)
        if as_array:
            _check_uint8(values, wanted, shape, key)
            values = _as_uint8(values)
        elif not is_string:
            values.items = _cast(values.items, wanted, key)
        return _column(values, shape, key)


def _first_kind(examples: Sequence[Example], key: Key) -> str:
    features = (feature for example in examples for feature in example.steps(key) or ())
    return next(filter(None, map(kind_held, features)), INTS)


def _column(values: Values, shape: tuple[int, ...], key: Key) -> Array:
    """Dense where it can be, which makes batching cheap."""
    items, counts = values.items, values.counts
    if shape and items.dtype == object:  # In a dense one, each byte string would pass for a cell.
        return objects(list(shaped(items, counts, shape, key)))
    if shape == (-1,) and len(np.unique(counts)) == 1:
        return items.reshape(len(counts), counts[0])
    return shaped(items, counts, shape, key)


def _text_column(values: Values, shape: tuple[int, ...], key: Key) -> Array:
    values.items = texts(values, key)
    column = _column(values, shape, key)
    return objects(list(map(_as_text, column))) if shape else column


def _as_text(cell: Array) -> Array:
    """NumPy's text type would lose a NUL at the end."""
    return cell if any(text.endswith("\0") for text in cell.flat) else cell.astype(str)


def _cast(items: Array, dtype: str, key: Key) -> Array:
    cast = cast_exactly(items, dtype)
    if cast is None:
        lost = next(item for item in items[:, None] if cast_exactly(item, dtype) is None)
        raise Misfit(0, f"{key} holds {lost[0]}, which {dtype} cannot hold exactly")
    return cast


def _check_uint8(values: Values, dtype: str, shape: tuple[int, ...], key: Key) -> None:
    """Several byte strings stay apart only as the rows of a matrix."""
    advice = "read it as 'string' or 'bytes'"
    if dtype != "uint8":
        raise Misfit(0, f"{key} holds byte strings and not {dtype}; {advice}, or as uint8")
    in_lists = np.repeat(values.counts > 1, values.counts)
    row_size = math.prod(shape[1:]) if len(shape) > 1 else -1
    if (lengths(values.items)[in_lists] != row_size).any():
        raise Misfit(0, f"{key} holds several byte strings, which would run together; {advice}")


def _as_uint8(values: Values) -> Values:
    counts = totals(lengths(values.items), values.counts)
    items = np.frombuffer(bytearray().join(values.items), np.uint8)
    return Values(items, counts, values.absent, values.steps)
