"""The pass over every row: faults that a row has by itself, and a digest of its content."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import numpy as np

from mindrecord._parallel import map_on_threads
from mindrecord.format.batch import Array, Ints, values_of
from mindrecord.format.missing import flags_of, where_present
from mindrecord.format.stored import to_json
from mindrecord.format.values import without_bfloat16
from mindrecord.inspection.audit.images import Size, check_images
from mindrecord.inspection.audit.roles import Roles, are_boxes
from mindrecord.inspection.chats import turns_of
from mindrecord.inspection.media import BOXES, is_padding
from mindrecord.storage.shards.labels import Labels
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.system import core_count

#: Of SHA-256. Two different rows have no real chance of sharing these.
DIGEST_BYTES = 16
#: The digest of a row that has no content.
_NOTHING = bytes(DIGEST_BYTES)
#: In pixels. Tools round their coordinates, and so often pass the edge by a little.
_BOX_TOLERANCE = 0.5


@dataclass
class Scanned:
    """What was found in a run of rows."""

    rows: Ints
    digests: bytes = b""
    #: The kind of finding, the row, and the cause.
    faults: list[tuple[str, int, str]] = field(default_factory=list)
    #: How many images are in a format that we do not decode.
    unchecked: int = 0


def scan(source: StoredSource, roles: Roles) -> Iterator[Scanned]:
    """In order, with a thread on each core."""
    checker = _RowChecker(source, roles)
    runs = source.runs(checker.names)
    with closing(map_on_threads(checker.check, runs, core_count())) as results:
        yield from results


def as_bytes(cell: Any) -> bytes:
    """What stands for a value when rows are compared."""
    if isinstance(cell, bytes):
        return cell
    if isinstance(cell, np.ndarray):
        return repr(cell.shape).encode() + cell.tobytes()
    return (cell if isinstance(cell, str) else to_json(cell)).encode()


class _RowChecker:
    def __init__(self, source: StoredSource, roles: Roles) -> None:
        self._source, fields = source, source.schema.fields
        self._flags = flags_of(source.schema, source.metadata)
        self._content = [name for name in roles.content if name in fields]
        self._texts = [name for name in roles.texts if name in fields]
        self._is_text_required = bool(set(self._texts) & set(self._content))
        self._files = [
            name
            for name in roles.image_files
            if name in fields and source.blueprint.value_fields[name].type == "bytes"
        ]
        self._labels = [
            Labels.of(source.blueprint, name) for name in source.metadata.classes if name in fields
        ]
        self._has_boxes = any(map(are_boxes, fields.values()))
        self._picture = roles.picture if roles.picture in fields else None
        numbers = [field.name for field in source.schema.raw_fields if field.is_number]
        sides = [name for name in ("height", "width") if name in numbers]
        self._sides = sides if len(sides) == 2 and not self._picture else []
        framing = [BOXES, *filter(None, [self._picture]), *self._sides] if self._has_boxes else []
        classes = [labels.field.name for labels in self._labels]
        self.names = list(
            dict.fromkeys(self._content + self._texts + self._files + classes + framing)
        )

    def check(self, rows: Ints) -> Scanned:
        source, found = self._source, Scanned(rows)
        flags = [self._flags[name] for name in self.names if name in self._flags]
        batch = source.read(rows, list(dict.fromkeys(self.names + flags)))
        columns = {
            name: where_present(batch, source.blueprint.value_fields[name], self._flags.get(name))
            for name in self.names
        }
        found.digests = _digests([columns[name] for name in self._content], len(rows))
        sizes = {name: self._check_images(found, name, *columns[name]) for name in self._files}
        self._check_labels(found, columns)
        if self._has_boxes:
            own = sizes[self._picture] if self._picture in sizes else self._stated_sizes(columns)
            _check_boxes(found, *columns[BOXES], own)
        if self._texts:
            self._check_texts(found, columns)
        return found

    def _check_images(
        self, found: Scanned, name: str, files: Array, present: Array
    ) -> dict[int, Size]:
        sizes = {}
        for at, result in zip(_where(present), check_images(files[present].tolist()), strict=True):
            if isinstance(result, tuple):
                sizes[at] = result
            elif result:
                found.faults.append(("unreadable", found.rows[at], f"{name!r} {result}"))
            else:
                found.unchecked += 1
        return sizes

    def _check_labels(self, found: Scanned, columns: dict[str, tuple[Array, Array]]) -> None:
        for labels in self._labels:
            column, present = columns[labels.field.name]
            positions, values = labels.strays(column[present])
            positions, firsts = np.unique(positions, return_index=True)
            for row, value in zip(found.rows[present][positions], values[firsts], strict=True):
                found.faults.append(("label", row, labels.stray(value)))

    def _stated_sizes(self, columns: dict[str, tuple[Array, Array]]) -> dict[int, Size]:
        """Those of plain pixels or, where there is no image, the columns' own."""
        if self._picture:
            pixels, present = columns[self._picture]
            return {at: _size_of(pixels[at]) for at in _where(present)}
        if not self._sides:
            return {}
        (heights, has_height), (widths, has_width) = (columns[name] for name in self._sides)
        return {at: (heights[at], widths[at]) for at in _where(has_height & has_width)}

    def _check_texts(self, found: Scanned, columns: dict[str, tuple[Array, Array]]) -> None:
        tokenizer = self._source.metadata.tokenizer
        added = tokenizer.added if tokenizer else 0
        is_empty, is_missing = np.ones(len(found.rows), bool), np.ones(len(found.rows), bool)
        for name in self._texts:
            cells, present = columns[name]
            if tokenizer and name == tokenizer.field:
                is_empty &= [len(ids) <= added for ids in cells]
            else:
                is_empty &= list(map(_is_blank, cells))
            is_missing &= ~present
        if not self._is_text_required:  # A picture may well come without its caption.
            is_empty &= ~is_missing
        cause = f"there is no text in {', '.join(map(repr, self._texts))}"
        found.faults += [("empty", row, cause) for row in found.rows[is_empty]]


def _digests(columns: Sequence[tuple[Array, Array]], rows: int) -> bytes:
    if not columns:
        return _NOTHING * rows
    each = [
        [
            sha256(as_bytes(cell)).digest()[:DIGEST_BYTES] if is_present else _NOTHING
            for cell, is_present in zip(values_of(cells), present.tolist(), strict=True)
        ]
        for cells, present in columns
    ]
    if len(each) == 1:
        return b"".join(each[0])
    joined = map(b"".join, zip(*each, strict=True))
    return b"".join(sha256(row).digest()[:DIGEST_BYTES] if any(row) else _NOTHING for row in joined)


def _is_blank(value: Any) -> bool:
    """Of text, of a chat, or of another JSON value."""
    if turns := turns_of(value):
        value = "".join(turn.text for turn in turns)
    if isinstance(value, str):  # Without ``keep_types``, a chat with no turn is stored as "[]".
        return not value or value.isspace() or value == "[]"
    return value in (None, [], {})


def _where(marks: Array) -> list[int]:
    return list(np.flatnonzero(marks).tolist())


def _size_of(pixels: Array) -> Size:
    has_channels_first = pixels.ndim == 3 and pixels.shape[2] > 4 >= pixels.shape[0]
    height, width = pixels.shape[1:] if has_channels_first else pixels.shape[:2]
    return height, width


def _check_boxes(found: Scanned, column: Array, present: Array, sizes: dict[int, Size]) -> None:
    rows = np.array([at for at in sizes if present[at]], np.int64)
    if not len(rows):
        return
    each = [without_bfloat16(column[at]).reshape(-1, 4) for at in rows]
    owners = np.arange(len(rows)).repeat([len(boxes) for boxes in each])
    boxes, limits = np.concatenate(each), np.array([sizes[at][::-1] * 2 for at in rows])[owners]
    is_inside = ((boxes >= -_BOX_TOLERANCE) & (boxes <= limits + _BOX_TOLERANCE)).all(axis=1)
    outside = np.flatnonzero(~is_inside & ~is_padding(boxes))
    for box in outside[np.unique(owners[outside], return_index=True)[1]]:
        corners = ", ".join(f"{corner:g}" for corner in boxes[box].tolist())
        cause = f"the box [{corners}] is outside its image of {limits[box, 0]}×{limits[box, 1]}"
        found.faults.append(("box", found.rows[rows[owners[box]]], cause))
