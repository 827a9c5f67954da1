"""From the rows that were read to the columns of packs."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mindrecord import kernel
from mindrecord.errors import DataError
from mindrecord.format.batch import Array, Flat, Ints
from mindrecord.pipeline.chunks import Chunk
from mindrecord.pipeline.columns import pad
from mindrecord.pipeline.deferred import Allocate, Scattering
from mindrecord.pipeline.executor.task import Pieces
from mindrecord.pipeline.packing.layouts import Segments
from mindrecord.pipeline.ragged import common_lengths, flatten, ranges, starts_of

ADDED_COLUMNS = "position_ids", "segment_ids"


@dataclass(frozen=True)
class Packed(Scattering):
    """A column of packs, as runs of ``items``. Each is copied once, into its batch."""

    items: Array
    #: For each run, where it starts in ``items``. Without these, a run holds its number.
    sources: Ints | None
    counts: Ints
    per_pack: Ints
    length: int
    filler: bytes

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.per_pack), self.length

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.items.dtype

    def __getitem__(self, which: Ints | slice) -> "Packed":
        runs = ranges(starts_of(self.per_pack)[which], per_pack := self.per_pack[which].copy())
        sources = None if self.sources is None else self.sources[runs]
        return replace(self, sources=sources, counts=self.counts[runs], per_pack=per_pack)

    def row_bytes(self) -> Ints:
        return np.full(len(self.per_pack), self.length * self.items.itemsize)

    def compute(self, rows: Ints, empty: Allocate) -> Array:
        self.scatter(column := empty(self.shape, self.dtype), np.arange(len(self.per_pack)))
        return column

    def scatter(self, column: Array, indices: Ints) -> None:
        runs = self.items.view(np.uint8), self.sources, self.counts, self.per_pack
        kernel.active.lay_runs(*runs, self.filler, self.length, indices, column.view(np.uint8))


def fill(
    blank: Chunk, segments: Segments, length: int, pad_values: Mapping[str, Any], pieces: Pieces
) -> Pieces:
    """The packs of ``blank``. The ``rows`` of its segments count the rows of ``pieces``."""
    rows = _Rows(segments)
    try:
        for piece in pieces:
            rows.add(piece)
    except Exception:
        last_rows = segments.rows[segments.per_pack.cumsum() - 1]
        if whole := int(last_rows.searchsorted(rows.count)):
            yield blank[:whole].having(rows.packed(whole, length, pad_values))
        raise
    yield blank.having(rows.packed(len(blank), length, pad_values))


class _Rows:
    """Those that have come so far, and are as the segments expect them."""

    def __init__(self, segments: Segments) -> None:
        self._segments, self.count = segments, 0
        self._pieces: list[dict[str, Flat]] = []

    def add(self, piece: Chunk) -> None:
        dtypes = {n: flat.items.dtype for first in self._pieces[:1] for n, flat in first.items()}
        flats = {name: flatten(piece, name, dtypes.get(name)) for name in piece.columns}
        lengths = common_lengths(piece, {name: flat.counts for name, flat in flats.items()})
        segments = self._segments
        own = slice(*segments.rows.searchsorted([self.count, self.count + len(piece)]))
        rows, planned = segments.rows[own] - self.count, segments.lengths[own]
        if (wrong := lengths[rows] != planned).any():
            row = rows[wrong][0]
            raise DataError(
                f"Cannot pack row {piece.rows[row]}: it has {lengths[row]} items, and had "
                f"{planned[wrong][0]} when it was counted. A function before pack must give a row "
                "the same length each time."
            )
        self._pieces.append(flats)
        self.count += len(piece)

    def packed(self, packs: int, length: int, pad_values: Mapping[str, Any]) -> dict[str, Packed]:
        """The columns of the first ``packs``."""
        segments, names = self._segments, list(self._pieces[0])
        per_pack = segments.per_pack[:packs]
        own = slice(per_pack.sum())
        lengths = _joined([piece[names[0]].counts for piece in self._pieces])
        sources = starts_of(lengths)[segments.rows[own]] + segments.offsets[own]

        def column(items: Array, sources: Ints | None, name: str) -> Packed:
            filler = _filler(name, items.dtype, pad_values.get(name))
            return Packed(items, sources, segments.counts[own], per_pack, length, filler)

        columns = {
            n: column(_joined([p[n].items for p in self._pieces]), sources, n) for n in names
        }
        positions, numbers = ADDED_COLUMNS
        counting = np.arange(length, dtype=np.int32)
        columns[positions] = column(counting, np.zeros_like(sources), positions)
        columns[numbers] = column(counting, None, numbers)
        return columns


def _joined(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _filler(name: str, dtype: np.dtype[Any], value: Any) -> bytes:
    if value is None:
        return bytes(dtype.itemsize)
    try:
        return pad([np.empty(0, dtype)], [1], value)[0].tobytes()
    except DataError as error:
        raise DataError(f"Column {name!r}: {error}") from None
