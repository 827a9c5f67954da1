"""``shuffle(n)``: the order of a sliding buffer of n rows, as arithmetic.

The first n rows fill the buffer's slots. Each step picks a slot, gives its row, and puts the next
row there. At the end the buffer is emptied in a random order.

In each round of 4n steps, a permutation picks every slot four times. Its inverse tells when a slot
was last picked, and so which row it holds, without going through the steps before.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from mindrecord.format.batch import Ints
from mindrecord.format.permutation import derive_key, permute, permute_runs
from mindrecord.pipeline.chunks import Chunk, Row
from mindrecord.pipeline.descriptions import Description, describe
from mindrecord.pipeline.executor.task import Span
from mindrecord.pipeline.order import within_windows
from mindrecord.pipeline.spans import in_groups, join, ready
from mindrecord.pipeline.stage import Pass, Stage

_PICKS = 4


class Shuffled(Stage):
    """Only rows that come from a stream are held."""

    is_traceable = ignores_order = True

    def __init__(self, source: Stage, buffer_size: int) -> None:
        super().__init__(source)
        self._size = buffer_size

    @property
    def shuffled(self) -> bool:
        return True

    @property
    def same_values_each_epoch(self) -> bool:
        return self._inputs_repeat

    def describe(self) -> Description:
        return describe("shuffle", buffer_size=self._size)

    def size(self, current: Pass) -> int:
        return self.inputs[0].size(current)

    def spans(self, current: Pass) -> Iterable[Span]:
        source, key = self.inputs[0], derive_key(current.order_key, "shuffle", len([*self.walk()]))
        if current.order_version == 1:
            return _in_fixed_runs(source.spans(current), self._size, key)
        buffer = _Buffer(self._size, key)
        if source.streams:
            chunks = current.executor.chunks(source.spans(current.in_groups(1)))
            return _holding_rows(chunks, source.names, buffer)
        return _by_arithmetic(source.spans(current), buffer)


@dataclass(frozen=True)
class _Buffer:
    size: int
    key: int

    def picks(self, steps: Ints) -> Ints:
        return permute_runs(steps, _PICKS * self.size, self.key) % self.size

    def last_picks(self, steps: Ints, filled: int) -> Ints:
        """The slots in the order in which they are emptied at the end."""
        return permute(steps, filled, derive_key(self.key, 0))

    def rows_in(self, slots: Ints, steps: Ints | int) -> Ints:
        """The rows that ``slots`` hold after so many steps."""
        length, now = _PICKS * self.size, np.reshape(steps, (-1, 1))
        since = np.maximum(now // length - 1, 0) * length
        turns = since + slots[:, None] + self.size * np.arange(2 * _PICKS)
        picked = permute_runs(turns, length, self.key, inverse=True)
        last = np.where(picked < now, picked, -1).max(axis=1)
        return np.where(last < 0, slots, last + self.size)


def _by_arithmetic(spans: Iterable[Span], buffer: _Buffer) -> Iterator[Span]:
    def sliding(first_row: int, first_step: int, positions: Ints) -> Ints:
        steps = first_step + positions
        return buffer.rows_in(buffer.picks(steps), steps) - first_row

    def emptying(first_row: int, steps: int, filled: int, positions: Ints) -> Ints:
        slots = buffer.last_picks(positions, filled)
        return (buffer.rows_in(slots, steps) if steps else slots) - first_row

    held: deque[Span] = deque()
    first = seen = steps = 0
    for span in in_groups(spans, buffer.size):
        held.append(span)
        seen += span.count
        if (count := seen - buffer.size - steps) > 0:
            yield join(list(held)).select(count, partial(sliding, first, steps))
            steps += count
        # No row stays for longer than two rounds.
        while first + held[0].count < steps - 2 * _PICKS * buffer.size:
            first += held.popleft().count
    if filled := seen - steps:
        yield join(list(held)).select(filled, partial(emptying, first, steps, filled))


def _holding_rows(chunks: Iterable[Chunk], names: Sequence[str], buffer: _Buffer) -> Iterator[Span]:
    """The same order, with the rows in a real buffer. Spans would hold on to whole chunks."""
    slots: list[Row] = []
    steps, most = 0, 1
    for chunk in chunks:
        rows, room = chunk.to_rows(names), buffer.size - len(slots)
        slots += rows[:room]
        if rows := rows[room:]:
            picks = buffer.picks(np.arange(steps, steps := steps + len(rows)))
            for number, slot in enumerate(picks.tolist()):
                rows[number], slots[slot] = slots[slot], rows[number]
            yield ready(Chunk.of_rows(rows, names))
        most = max(most, len(chunk))
    for start in range(0, len(slots), most):
        picks = buffer.last_picks(np.arange(start, min(start + most, len(slots))), len(slots))
        yield ready(Chunk.of_rows([slots[slot] for slot in picks.tolist()], names))


def _in_fixed_runs(spans: Iterable[Span], size: int, key: int) -> Iterator[Span]:
    """Version 1 of the order: each run of ``size`` rows is mixed on its own."""
    start = 0
    for span in in_groups(spans, size):
        yield span.select(span.count, within_windows(span.count, size, key, start).at)
        start += span.count
