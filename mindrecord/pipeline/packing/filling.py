"""Copies the items of rows into packs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mindrecord import kernel
from mindrecord.errors import DataError
from mindrecord.format.batch import Array, Flat, Ints
from mindrecord.pipeline.chunks import Chunk
from mindrecord.pipeline.columns import pad
from mindrecord.pipeline.context import running
from mindrecord.pipeline.executor.task import Pieces
from mindrecord.pipeline.packing.layouts import Segments
from mindrecord.pipeline.ragged import common_lengths, flatten, starts_of

ADDED_COLUMNS = "position_ids", "segment_ids"


def fill(
    blank: Chunk, segments: Segments, length: int, pad_values: Mapping[str, Any], pieces: Pieces
) -> Pieces:
    """The packs of ``blank``. The ``rows`` of its segments count the rows of ``pieces``."""
    packs = _Packs(segments, length, pad_values)
    try:
        for piece in pieces:
            packs.add(piece)
    except Exception:
        if whole := packs.count_whole():
            yield blank.having(packs.columns)[:whole]
        raise
    yield blank.having(packs.columns)


class _Packs:
    def __init__(self, segments: Segments, length: int, pad_values: Mapping[str, Any]) -> None:
        self._segments, self._pad_values = segments, pad_values
        per_pack, counts = segments.per_pack, segments.counts
        self._shape = len(per_pack), length
        positions, numbers = self._empty(np.dtype(np.int32)), self._empty(np.dtype(np.int32))
        self._added = dict(zip(ADDED_COLUMNS, (positions, numbers), strict=True))
        filled = np.empty_like(per_pack)
        kernel.active.number_runs(per_pack, counts, positions, numbers, filled)
        self._padding = length - filled
        #: Where each segment starts, among the items of all the packs.
        self._targets = starts_of(counts) + starts_of(self._padding).repeat(per_pack)
        self._packed: dict[str, Array] = {}
        self._rows_done = 0

    @property
    def columns(self) -> dict[str, Array]:
        return self._packed | self._added

    def count_whole(self) -> int:
        """How many of the first packs have all their items."""
        last_rows = self._segments.rows[self._segments.per_pack.cumsum() - 1]
        return int(last_rows.searchsorted(self._rows_done))

    def add(self, piece: Chunk) -> None:
        segments, first = self._segments, self._rows_done
        own = slice(*segments.rows.searchsorted([first, first + len(piece)]))
        rows = segments.rows[own] - first
        flats = {name: self._flattened(piece, name) for name in piece.columns}
        _check_lengths(piece, flats, rows, segments.lengths[own])
        for name, (items, counts) in flats.items():
            sources = starts_of(counts)[rows] + segments.offsets[own]
            _copy(items, sources, segments.counts[own], self._targets[own], self._packed[name])
        self._rows_done += len(piece)

    def _flattened(self, piece: Chunk, name: str) -> Flat:
        if name in self._packed:
            return flatten(piece, name, self._packed[name].dtype)
        flat = flatten(piece, name, None)
        self._packed[name] = self._padded(name, flat.items.dtype)
        return flat

    def _padded(self, name: str, dtype: np.dtype[Any]) -> Array:
        """A column that has only its padding so far."""
        column, counts = self._empty(dtype), self._padding
        if not counts.any() and name not in self._pad_values:
            return column
        try:
            (filler,) = pad([np.empty(0, dtype)], [counts.max()], self._pad_values.get(name))
        except DataError as error:
            raise DataError(f"Column {name!r}: {error}") from None
        ends = self._shape[1] * np.arange(1, len(counts) + 1)
        _copy(filler, np.zeros_like(counts), counts, ends - counts, column)
        return column

    def _empty(self, dtype: np.dtype[Any]) -> Array:
        return running.context.memory.empty(self._shape, dtype)


def _copy(items: Array, sources: Ints, counts: Ints, targets: Ints, column: Array) -> None:
    size, out = items.itemsize, column.reshape(-1).view(np.uint8)
    kernel.active.copy_runs(
        items.view(np.uint8), sources * size, counts * size, targets * size, out
    )


def _check_lengths(piece: Chunk, flats: Mapping[str, Flat], rows: Ints, planned: Ints) -> None:
    lengths = common_lengths(piece, {name: flat.counts for name, flat in flats.items()})
    if len(wrong := np.flatnonzero(lengths[rows] != planned)):
        row = rows[wrong[0]]
        raise DataError(
            f"Cannot pack row {piece.rows[row]}: it has {lengths[row]} items, and had "
            f"{planned[wrong[0]]} when it was counted. A function before pack must give a row the "
            "same length each time."
        )
