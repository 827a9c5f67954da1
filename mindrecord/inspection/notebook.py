"""What a notebook shows for a ``Reader`` and for a pipeline: the size, the columns and a few rows.

The tables have no colours of their own, so that they suit any theme.
"""

from collections.abc import Sequence
from contextlib import suppress
from html import escape
from typing import Any, NamedTuple

import numpy as np

from mindrecord.errors import DataError
from mindrecord.format.values import is_numeric, without_bfloat16
from mindrecord.inspection.cells import (
    Describer,
    describe_array,
    describe_bytes,
    read_rows,
    shown_fields,
)
from mindrecord.inspection.chats import turns_of
from mindrecord.inspection.pictures import Unreadable, open_image, reduced, thumbnail
from mindrecord.inspection.preview import preview
from mindrecord.pipeline.pipeline import Pipeline
from mindrecord.pipeline.stages.batching import Batched
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.shards.summary import field_notes, headline, plural

_ROWS, _BATCHES = 5, 2
_COLUMNS = 50
_CHARACTERS = 200
_ARRAY_ITEMS = 8
_PICTURE_SIDE = 72
_CELL_STYLE = 'style="text-align:left;vertical-align:top;max-width:24em;overflow-wrap:break-word"'


class _Column(NamedTuple):
    name: str
    type: str
    notes: str = ""


def reader_html(source: StoredSource) -> str:
    blueprint, shards = source.blueprint, source.shards
    titles = shown_fields(blueprint)
    names = list(titles)[:_COLUMNS]
    columns = [
        _Column(title, str(blueprint.schema.fields[name]), field_notes(blueprint, name))
        for name, title in titles.items()
    ]
    describe, rows, note = Describer(blueprint, _ARRAY_ITEMS), [], ""
    try:
        for _, row in read_rows(shards, source.stored(np.arange(min(_ROWS, len(source)))), names):
            rows.append([_cell(row[name], describe(name, row[name])) for name in names])
    except (DataError, OSError) as error:
        note = f"Reading it failed: {error}"
    size = headline(shards)
    if source.rows is not None:
        size = f"{plural(len(source), 'row')}, selected from {len(shards):,}"
    rest = f"and {len(source) - len(rows):,} more" if rows and len(source) > len(rows) else ""
    return _html(
        source.path.name, size, blueprint.metadata.description, columns, rows, note or rest
    )


def pipeline_html(pipeline: Pipeline, declared_size: int | None) -> str:
    """The rows are the first of the next pass."""
    stages = list(pipeline.stage.walk())
    is_batched = any(isinstance(stage, Batched) for stage in stages)
    one, many = ("batch", "batches") if is_batched else ("row", "rows")
    found = preview(pipeline, _BATCHES if is_batched else _ROWS)
    count = found.size if declared_size is None else declared_size
    if count is not None and count >= 0:
        size = f"{count:,} {one if count == 1 else many}"
    elif pipeline.stage.endless:
        size = f"{many} without end"
    else:
        size = f"an unknown number of {many}, which len() would count"
    types = list(map(_type_of, found.rows[0])) if found.rows else [""] * len(found.names)
    columns = [_Column(name, kind) for name, kind in zip(found.names, types, strict=True)]
    rows = [[_loaded_cell(value, is_batched) for value in row[:_COLUMNS]] for row in found.rows]
    steps = " → ".join(stage.label for stage in stages)
    return _html("Pipeline", size, steps, columns, rows, found.note)


def _type_of(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return type(value).__name__
    kind = {"U": "string", "S": "bytes"}.get(value.dtype.kind, value.dtype.name)
    return f"{kind}{list(value.shape)}" if value.ndim else kind


def _loaded_cell(value: Any, is_batched: bool) -> str:
    """In a pipeline a file is an array too. Of a batch of pictures, the first is shown."""
    if not isinstance(value, np.ndarray):
        return _cell(value, str(value))
    if np.ma.is_masked(value) and not is_batched:
        return _cell(None, "(missing)")
    if value.dtype == np.uint8 and value.ndim == 1 and open_image(file := value.tobytes()):
        return _cell(file, describe_bytes(file, _CHARACTERS))
    if value.dtype.kind in "SO" and value.size and isinstance(file := value.item(0), bytes):
        rest = f", and {value.size - 1:,} more" * (value.size > 1)
        return _cell(file, describe_bytes(file, 4 * _ARRAY_ITEMS) + rest)
    if np.ma.is_masked(value) or not is_numeric(value.dtype):
        item = value.item() if value.size == 1 and not is_batched else value.tolist()
        return _cell(item, str(item))
    first = value[0] if is_batched and value.ndim > 1 and len(value) else value
    if first.ndim == 3 and first.dtype == np.uint8 and first.shape[2] in (1, 3, 4):
        return _cell(first, f"{'×'.join(map(str, value.shape))} pixels")
    return _cell(None, describe_array(without_bfloat16(np.asarray(value)), _ARRAY_ITEMS))


def _cell(value: Any, text: str) -> str:
    if turns := turns_of(value):
        lines = [f"<b>{_short(speaker)}:</b> {_short(said)}" for speaker, said in turns[:_ROWS]]
        return "<br>".join(lines + ["…"] * (len(turns) > _ROWS))
    if image := open_image(value):
        with suppress(Unreadable):
            url = thumbnail(reduced(image, _PICTURE_SIDE), _PICTURE_SIDE)
            return f'<img src="{url}" alt=""><br><small>{_short(text)}</small>'
    return _short(text)


def _short(text: str) -> str:
    return escape(text if len(text) <= _CHARACTERS else f"{text[:_CHARACTERS]}…")


def _html(
    title: str,
    size: str,
    description: str,
    columns: Sequence[_Column],
    rows: Sequence[Sequence[str]],
    note: str,
) -> str:
    head = "".join(
        f'<th {_CELL_STYLE} title="{escape(notes)}">{escape(name)}<br>'
        f'<small style="font-weight:normal">{escape(kind)}</small></th>'
        for name, kind, notes in columns[:_COLUMNS]
    )
    body = "".join(f"<tr>{''.join(f'<td {_CELL_STYLE}>{c}</td>' for c in r)}</tr>" for r in rows)
    hidden = len(columns[_COLUMNS:])
    notes = [note, f"The table leaves out {plural(hidden, 'column')}." if hidden else ""]
    return (
        # The classes stop MathJax from reading text between dollar signs as a formula.
        '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x:auto">'
        f"<p><b>{escape(title)}</b>: {size}</p>"
        + (f"<p>{escape(description)}</p>" if description else "")
        + f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        + "".join(f"<p>{escape(text)}</p>" for text in notes if text)
        + "</div>"
    )
