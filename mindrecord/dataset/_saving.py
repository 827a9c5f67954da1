"""``Dataset.save``."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from mindrecord.dataset._columns import cells
from mindrecord.dataset._iterators import start_pass, visible_names
from mindrecord.dataset._spans import Chunk
from mindrecord.dataset._stage import Stage
from mindrecord.errors import DataError, RowError, UsageError
from mindrecord.format.batch import Array
from mindrecord.format.encoding import Encoder, Records
from mindrecord.format.header import PAGE_SIZES, Blueprint
from mindrecord.format.metadata import Metadata
from mindrecord.format.pages import provisional
from mindrecord.format.schema import Field, Schema
from mindrecord.format.values import Misfit
from mindrecord.sources.names import legal_names
from mindrecord.storage.discovery import PathLike
from mindrecord.storage.draft import Draft
from mindrecord.storage.naming import check_name
from mindrecord.storage.publish import check_absent, publish
from mindrecord.storage.transaction import Transaction, check_local

# JPEG, PNG, GIF, TIFF in both byte orders, WebP and BMP.
_IMAGE_START = re.compile(
    rb"\xff\xd8\xff[\xc0-\xfe]|\x89PNG|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|BM....\0\0\0\0",
    re.DOTALL,
)


def save(stage: Stage, file_name: PathLike, shards: int) -> None:
    if stage.endless:
        raise UsageError("A dataset that repeats without end cannot be saved.")
    check_local(file_name)
    path, names, current = Path(file_name), visible_names(stage), start_pass(stage)
    with Transaction(path.parent, [check_name(path.name)]) as transaction, current.run as run:
        check_absent(path.parent, path.name)
        total = stage.size(current) if shards > 1 else 0
        chunks = run.chunks(stage.spans(current))
        if (first := next(chunks, None)) is None:
            raise DataError(f"Cannot save {path}: there is no row to take a schema from.")
        blueprint = _blueprint(stage, first, names)
        draft = Draft(transaction.new_path, blueprint)
        for _ in range(shards):
            draft.start_shard()
        starts = [-(-number * total // shards) for number in range(shards)]
        done = 0
        for records in _encoded(chain([first], chunks), names, blueprint, path):
            bounds = np.clip(np.array(starts) - done, 0, len(records)).tolist()
            for number, (start, stop) in enumerate(
                zip(bounds, [*bounds[1:], len(records)], strict=True)
            ):
                if start < stop:
                    draft.add_to(number, records[start:stop])
            done += len(records)
        publish(transaction, path.name, draft.finish(), overwrite=False)
        transaction.commit()


def _blueprint(stage: Stage, first: Chunk, names: Sequence[str]) -> Blueprint:
    originals = dict(zip(legal_names(names), names, strict=True))
    schema = Schema.of(
        _field(legal, cells(first.columns[name][:1])[0]) for legal, name in originals.items()
    )
    by_number = {number: name for name, number in stage.class_indexing.items()}
    # Only if the numbers are sure to be a list's: they may have been chosen freely.
    listed = "label" in schema and sorted(by_number) == list(range(len(by_number) or 1))
    metadata = Metadata(
        classes={"label": [by_number[n] for n in sorted(by_number)]} if listed else {},
        original_names={legal: name for legal, name in originals.items() if legal != name},
    )
    return provisional(Blueprint(schema, schema.index_fields(), metadata))


def _field(name: str, cell: Any) -> Field:
    array = np.asarray(cell)
    kind, width = array.dtype.kind, array.dtype.itemsize
    if kind in "UO" and not array.ndim and isinstance(array.item(), str):
        return Field(name, "string")
    if (kind == "S" and array.shape in ((), (1,))) or _is_image_file(array):
        return Field(name, "bytes")
    if kind not in "biuf":
        raise DataError(
            f"Cannot save the column {name!r}: no field holds {array.dtype}{list(array.shape)}."
        )
    wide = width == 8 or array.dtype == np.uint32
    stored = ("float" if kind == "f" else "int") + ("64" if wide else "32")
    return Field(name, stored, (-1, *array.shape[1:]) if array.ndim else None)


def _is_image_file(array: Array) -> bool:
    return (
        array.dtype == np.uint8
        and array.ndim == 1
        and bool(_IMAGE_START.match(array[:12].tobytes()))
    )


def _encoded(
    chunks: Iterator[Chunk], names: Sequence[str], blueprint: Blueprint, path: Path
) -> Iterator[Records]:
    encoder, done = Encoder(blueprint, PAGE_SIZES[-1]), 0
    for chunk in chunks:
        fields = zip(blueprint.schema.fields.values(), names, strict=True)
        try:
            yield encoder.encode({f.name: _values(f, chunk.columns[name]) for f, name in fields})
        except Misfit as misfit:
            raise RowError(f"{path}, row {done + misfit.position}: {misfit.cause}.") from None
        done += len(chunk)


def _values(field: Field, column: Array) -> Any:
    if column.dtype.kind in "biuf" and field.type != "bytes":
        return column
    items = [np.asarray(cell) for cell in cells(column)]
    if field.type == "bytes":
        return [item.tobytes() if _holds_bytes(item) else item for item in items]
    return [item if item.ndim else item.item() for item in items]


def _holds_bytes(array: Array) -> bool:
    return (array.dtype.kind == "S" and array.size == 1) or (
        array.dtype == np.uint8 and array.ndim == 1
    )
