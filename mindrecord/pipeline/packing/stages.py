"""A stage for each method of ``pack``."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from mindrecord.errors import DataError, UsageError, warn
from mindrecord.format.batch import Array, Ints
from mindrecord.format.permutation import derive_key
from mindrecord.format.schema import check_columns
from mindrecord.pipeline.chunks import CHUNK_BYTES, Chunk
from mindrecord.pipeline.descriptions import Description, describe
from mindrecord.pipeline.executor.task import Placement, Runs, Span, Task
from mindrecord.pipeline.packing.filling import ADDED_COLUMNS, fill
from mindrecord.pipeline.packing.layouts import Fitted, Groups, Joined, Layout
from mindrecord.pipeline.packing.lengths import RowLengths
from mindrecord.pipeline.packing.long_rows import LongRows
from mindrecord.pipeline.ragged import narrowed, row_lengths
from mindrecord.pipeline.spans import join, picked, ready, skip
from mindrecord.pipeline.stage import Pass, Stage
from mindrecord.pipeline.stages.sharding import is_dealt

MAX_LENGTH = 2**24
#: How many items of a stream are fitted together, and held meanwhile.
_WINDOW = 2**24
#: A row is long if it fills more packs than this.
_LONG = 4


class Pack(Stage):
    def __init__(self, source: Stage, length: int, pad_values: Mapping[str, Any]) -> None:
        super().__init__(source)
        self._length, self._pad_values = length, dict(pad_values)
        self._lengths = RowLengths(source)
        # A task costs much to plan, and two of its columns cost little to make.
        self.placement = Placement(Runs.ANYWHERE, 0, 3 * CHUNK_BYTES)
        check_columns(pad_values, source.names)
        for name, value in pad_values.items():
            if np.ndim(value):
                raise TypeError(f"In pad_values, {name!r} must have one number, not {value!r}.")
        if taken := [name for name in ADDED_COLUMNS if name in source.names]:
            raise UsageError(f"pack adds the column {taken[0]!r}, and there is one already.")
        self._check_not_dealt()

    @property
    def names(self) -> tuple[str, ...]:
        return *super().names, *ADDED_COLUMNS

    @property
    def same_size_each_epoch(self) -> bool:
        return self._inputs_repeat

    @abstractmethod
    def _layouts(self, current: Pass) -> Iterator[tuple[Span, Layout]]:
        """Runs of packs, each with the rows that it is made of."""

    def spans(self, current: Pass) -> Iterable[Span]:
        self._check_not_dealt()  # The source may have got another sampler.
        steps = list(self.inputs[0].walk())
        is_flat = all(step.is_traceable and not step.changes_values for step in steps)
        # Stored rows cost little to read again, and those of a stream are at hand.
        long_rows = None if is_flat or self.streams else LongRows()
        first = 0
        for rows, layout in self._layouts(replace(current, group=1, flat=is_flat)):
            yield Span(layout.size, partial(self._plan, rows, layout, first, long_rows))
            first += layout.size
        self._compare_with_count(current, first)

    def _plan(
        self, rows: Span, layout: Layout, first: int, long_rows: LongRows | None, packs: Ints
    ) -> Task:
        if (packs[1:] <= packs[:-1]).any():  # In order, the packs that share a row are neighbours.
            distinct, indices = np.unique(packs, return_inverse=True)
            in_order = self._plan(rows, layout, first, long_rows, distinct)
            return Task(partial(picked, indices), (in_order,))
        segments = layout.segments(packs)
        # A row that goes on in the next pack is read once.
        is_new = np.append(True, segments.rows[1:] != segments.rows[:-1])
        positions, is_long = segments.rows[is_new], segments.lengths[is_new] > _LONG * self._length
        if long_rows and is_long.any():
            read = long_rows.plan(rows, first, positions, is_long)
        else:
            read = rows.plan(positions)
        blank, segments = Chunk.numbered(first + packs), segments._replace(rows=is_new.cumsum() - 1)
        work = partial(fill, blank, segments, self._length, self._pad_values)
        return Task(work, (read,), self.placement, takes_deferred=True)

    def _compare_with_count(self, current: Pass, packs: int) -> None:
        """The rows of a stream are packed with no plan that a change of length could upset."""
        key, counted = self._counted or (None, packs)
        if counted != packs and key == self._size_follows_from(current):
            warn(
                f"This epoch has {packs:,} packs, and {counted:,} were counted. So len is wrong, "
                "and ranks may differ. A function before pack must give a row the same length "
                "each time, whatever batch it is in."
            )

    def _measured(self, current: Pass) -> Iterator[tuple[Span, Array]]:
        source = self.inputs[0]
        if not source.streams:
            return self._lengths.blocks(current)
        chunks = filter(len, current.executor.chunks(source.spans(current)))
        return ((ready(chunk), row_lengths(chunk)) for chunk in chunks)

    @property
    def _has_all_rows(self) -> bool:
        """Whether the order of a pass has no say in which rows it gets."""
        return all(step.gives_all_rows for step in self.inputs[0].walk())

    def _in_any_order(self, current: Pass) -> Pass:
        """The same rows in one order for every epoch, if that can be. It is the cheapest one.

        A stream stays shuffled, as its rows cannot be mixed afterwards beyond a window.
        """
        if not self._has_all_rows:
            return current
        if self.inputs[0].streams:
            seed = current.pinned_key or current.seed
            return replace(current, pinned_key=derive_key(seed, "pack"))
        return replace(current, pinned_key=derive_key("pack"), unshuffled=True)

    def _check_not_dealt(self) -> None:
        if is_dealt(self):
            raise UsageError(
                "Ranks that each pack their own rows would get different numbers of packs. Pack "
                "first, and then call shard(num_shards, shard_id)."
            )


class PackJoined(Pack):
    """Joins the rows, and cuts at the length. Only the last pack has padding."""

    def describe(self) -> Description:
        return describe("pack", length=self._length, method="concat")

    def size(self, current: Pass) -> int:
        if self._inputs_repeat and not self.streams:
            size = super().size(self._in_any_order(current))
            if self._inputs_repeat:  # Counting may have shown just now that a function draws.
                return size
        return super().size(current)

    def _layouts(self, current: Pass) -> Iterator[tuple[Span, Layout]]:
        #: The rows of earlier blocks that have items left, and how many of the first are used.
        held: list[Span] = []
        lengths: Array
        lengths, used = np.zeros(0, np.uint8), 0
        for block, more in self._measured(current):
            held, lengths = [*held, block], np.append(lengths, more)
            layout = Joined(lengths, self._length, used, at_end=False)
            if layout.size:
                yield join(held), layout
                row, used = layout.remainder()
                held, lengths = list(skip(held, row)), lengths[row:]
        if (layout := Joined(lengths, self._length, used, at_end=True)).size:
            yield join(held), layout


class PackFitted(Pack):
    """Keeps each row whole."""

    #: The groups of all epochs, if they have the same rows; and the samplers that chose those.
    _kept: tuple[object, Groups | None] = None, None

    def __init__(self, source: Stage, length: int, pad_values: Mapping[str, Any]) -> None:
        if source.endless:
            raise UsageError('method="fit" looks at all rows, so it goes before an endless repeat.')
        super().__init__(source, length, pad_values)

    def describe(self) -> Description:
        return describe("pack", length=self._length, method="fit")

    def _layouts(self, current: Pass) -> Iterator[tuple[Span, Layout]]:
        source = self.inputs[0]
        key = derive_key(current.order_key if source.shuffled else 0, "pack")
        current = self._in_any_order(current)
        if source.streams:
            for number, window in enumerate(self._windows(current)):
                rows, lengths = ready(window), row_lengths(window)
                groups = Groups([self._checked(current, rows, lengths)], self._length)
                yield rows, Fitted(groups, derive_key(key, number))
        elif all_groups := self._groups(current):
            yield join(list(source.spans(current))), Fitted(all_groups, key)

    def _size_follows_from(self, current: Pass) -> object:
        return super()._size_follows_from(current), current.seed  # It orders a stream.

    def _groups(self, current: Pass) -> Groups | None:
        samplers, groups = self._kept
        if samplers != self.samplers:
            blocks = [self._checked(current, *block) for block in self._measured(current)]
            groups = Groups(blocks, self._length) if blocks else None
            if self._inputs_repeat and self._has_all_rows:
                self._kept = self.samplers, groups
        return groups

    def _windows(self, current: Pass) -> Iterator[Chunk]:
        source = self.inputs[0]
        held: list[Chunk] = []
        rows = items = 0
        for chunk in filter(len, current.executor.chunks(source.spans(current))):
            # Cut by the rows alone, as the sizes of chunks depend on timing.
            ends = items + row_lengths(chunk).cumsum()
            while len(ends) and ends[-1] >= _WINDOW:
                count = 1 + int(ends.searchsorted(_WINDOW))
                yield Chunk.join([*held, chunk[:count]], rows + count)
                held, rows, chunk, ends = [], 0, chunk[count:], ends[count:] - ends[count - 1]
            held, rows, items = [*held, chunk], rows + len(chunk), ends[-1] if len(ends) else 0
        if rows:
            yield Chunk.join(held, rows)

    def _checked(self, current: Pass, rows: Span, lengths: Array) -> Array:
        if lengths.max() > self._length:
            at = int((lengths > self._length).argmax())
            (row,) = current.executor.chunks([rows.part(at, at + 1)])
            raise DataError(
                f"Row {row.rows[0]} has {lengths[at]:,} items, too many for packs of "
                f'{self._length:,}. Shorten or filter out such rows, or use method="concat".'
            )
        return narrowed(lengths)
