"""A dataset as a TFRecord file. One that came from TFRecord gets its own features back."""

import gzip
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from mindrecord.errors import DataError, warn
from mindrecord.format.batch import Batch, Ints
from mindrecord.format.decoding import Form
from mindrecord.format.schema import Field
from mindrecord.format.values import Misfit, cast_exactly
from mindrecord.sources.missing import flags_of
from mindrecord.sources.tfrecord.framing import frame
from mindrecord.sources.tfrecord.layout import ORIGIN, PLAIN, Packing
from mindrecord.sources.tfrecord.messages import BYTES, FLOATS, INTS, Key, cut, new_message
from mindrecord.storage.shards.source import StoredSource

_GZIP_LEVEL = 6
_RUN_ITEMS = 2**16
_KINDS = {"int32": INTS, "int64": INTS, "float32": FLOATS, "float64": FLOATS}


def write_tfrecord(
    source: StoredSource, path: Path, progress: Callable[[int], object] | None = None
) -> None:
    """Write an Example or a SequenceExample for each row, with gzip if ``path`` ends in .gz."""
    features = _features(source)
    zipped = path.suffix.lower() == ".gz"
    with gzip.GzipFile(path, "wb", _GZIP_LEVEL, mtime=0) if zipped else path.open("wb") as file:
        for rows in source.runs():
            file.write(b"".join(map(frame, _payloads(source, rows, features))))
            if progress:
                progress(len(rows))


def _payloads(source: StoredSource, rows: Ints, features: Sequence["_Feature"]) -> list[bytes]:
    batch = source.read(rows, tuple(source.blueprint.stored_schema), Form.STORED)
    messages = [new_message("SequenceExample") for _ in rows]
    for feature in features:
        try:
            feature.add_to(messages, batch)
        except Misfit as misfit:
            row = rows[misfit.position]
            raise DataError(f"{source.path}, row {row}: {misfit.cause}.") from None
    del batch  # A row may be large, and serializing it takes room for several more.
    return [message.SerializeToString() for message in messages]


@dataclass(frozen=True)
class _Feature:
    key: Key
    kind: str
    field: Field
    packing: Packing
    flag: str | None

    def add_to(self, messages: Sequence[Any], batch: Batch) -> None:
        cells = batch[self.field.name]
        present = np.flatnonzero(batch[self.flag] == 0) if self.flag else np.arange(len(cells))
        for row in present.tolist():
            try:
                items = self._items(batch, row)
                if self.key.sequence:
                    entry = messages[row].feature_lists.entries.add(key=self.key.name)
                    entry.value.SetInParent()
                    for step in self._steps(items, batch, row):
                        self._fill(entry.value.steps.add(), step)
                else:
                    self._fill(messages[row].context.entries.add(key=self.key.name).value, items)
            except ValueError as error:  # Rows may have been appended that break the packing.
                raise Misfit(row, f"field {self.field.name!r} is malformed: {error}") from None

    def _items(self, batch: Batch, row: int) -> Any:
        cell = batch[self.field.name][row]
        if self.packing.json:
            return [text.encode() for text in msgspec.json.decode(cell, type=list[str])]
        if self.packing.lengths:
            return _split(cell, batch[self.packing.lengths][row])
        if isinstance(cell, str | bytes):
            return [cell.encode() if isinstance(cell, str) else cell]
        return [cell.tobytes()] if self.kind == BYTES else cell.ravel()

    def _steps(self, items: Any, batch: Batch, row: int) -> list[Any]:
        size = self.packing.steps or 1
        sizes = batch[size][row] if isinstance(size, str) else np.full(len(items) // size, size)
        return _split(items, sizes)

    def _fill(self, feature: Any, items: Any) -> None:
        values = getattr(feature, self.kind)
        values.SetInParent()  # An empty list keeps its kind.
        if self.kind == BYTES:
            values.value.extend(items)
        else:
            for start in range(0, len(items), _RUN_ITEMS):  # As objects they take 32 bytes each.
                values.value.extend(items[start : start + _RUN_ITEMS].tolist())


def _features(source: StoredSource) -> list[_Feature]:
    # With the hidden fields, as pixels are of no use without their shapes.
    schema, metadata = source.blueprint.stored_schema, source.blueprint.metadata
    hidden = {
        n: each.flags.name for n, each in source.blueprint.stored_fields.items() if each.flags
    }
    flags, packings = flags_of(schema, metadata) | hidden, _packings(source)
    companions = {*flags.values(), *(n for p in packings.values() for n in (p.lengths, p.steps))}
    features: dict[Key, _Feature] = {}
    for name, field in schema.fields.items():
        if name in companions:
            continue
        packing = packings.get(name, PLAIN)
        key = Key(metadata.original_names.get(name, name))
        if packing.sequence is not None:
            key = Key(packing.sequence, sequence=True)
        if key in features:  # A table may repeat a column name, but a record cannot.
            warn(f"Two columns were named {key.name!r}. The second is exported as {name!r}.")
            key = Key(name, key.sequence)
        features[key] = _Feature(key, _kind(source, field), field, packing, flags.get(name))
    return [features[key] for key in sorted(features)]


def _packings(source: StoredSource) -> dict[str, Packing]:
    """Those that still apply: a schema may have changed a type, or left a companion out."""
    fields, origin = source.blueprint.schema.fields, source.blueprint.metadata.origin
    try:
        stored = msgspec.convert(origin.get(ORIGIN, {}), dict[str, Packing])
    except msgspec.ValidationError as error:
        raise DataError(f"{source.path} has malformed metadata: {error}.") from None
    return {
        name: packing
        for name, packing in stored.items()
        if name in fields
        and (not packing.json or fields[name].type == "string")
        and (not packing.lengths or fields[name].type == "bytes")
        and all(n in fields for n in (packing.lengths, packing.steps) if isinstance(n, str))
    }


def _kind(source: StoredSource, field: Field) -> str:
    if field.type == "float64" and not _fits_float32(source, field.name):
        warn(
            f"TFRecord has no float64, and float32 would round {field.name!r}, so it is exported "
            "as bytes. Read it with tf.io.decode_raw(value, tf.float64)."
        )
        return BYTES
    return _KINDS.get(field.type, BYTES)


def _fits_float32(source: StoredSource, name: str) -> bool:
    columns = (source.read(rows, [name], Form.STORED)[name] for rows in source.runs())
    flat = (np.concatenate(c, axis=None) if c.dtype == object else c for c in columns)
    return all(cast_exactly(values, np.float32) is not None for values in flat)


def _split(whole: Any, sizes: Any) -> list[Any]:
    if sizes.sum() != len(whole) or (sizes < 0).any():
        raise ValueError("its parts do not add up to its length")
    return cut(whole, sizes)
