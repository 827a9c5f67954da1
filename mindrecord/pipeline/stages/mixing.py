"""``mix``: the rows of several pipelines, in given proportions."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

from mindrecord.errors import DataError, UsageError
from mindrecord.format.batch import Ints
from mindrecord.format.permutation import derive_key
from mindrecord.pipeline.descriptions import Description, describe
from mindrecord.pipeline.executor.task import Span, Task
from mindrecord.pipeline.proportions import Turns
from mindrecord.pipeline.spans import interleaved, join
from mindrecord.pipeline.stage import Classes, Pass, Stage
from mindrecord.pipeline.stages.combining import (
    check_alike,
    check_classes,
    common_classes,
    drawing_apart,
)
from mindrecord.pipeline.stages.sampling import ranks_of


class Mix(Stage):
    is_traceable = True

    def __init__(self, sources: Sequence[Stage], weights: Sequence[float], rows: int) -> None:
        super().__init__(*sources)
        check_alike("mix", sources)
        check_classes("mix", sources)
        if len(set(map(ranks_of, sources))) > 1:
            raise UsageError(
                "These datasets are dealt to different numbers of ranks, so ranks would repeat "
                "rows. Mix whole datasets, and then call shard(num_shards, shard_id)."
            )
        self._weights, self._rows, self._turns = tuple(weights), rows, Turns(weights)

    @property
    def classes(self) -> Classes:
        return common_classes(self.inputs)

    @property
    def endless(self) -> bool:
        return False

    @property
    def same_size_each_epoch(self) -> bool:
        return True

    def describe(self) -> Description:
        return describe("mix", weights=self._weights, rows=self._rows)

    def size(self, current: Pass) -> int:
        return self._rows

    def laps(self, current: Pass) -> list[float]:
        """For each input, the rows that it gives, as a multiple of those in its first lap."""
        found = []
        for number, source in enumerate(self.inputs):
            rows = 0 if source.endless else self._turns.count(number, self._rows)
            found.append(rows and rows / (source.size(_lap(current, number, 0)) or _refuse(number)))
        return list(map(float, found))

    def spans(self, current: Pass) -> Iterable[Span]:
        """A span ends where an input's does, so an input plans no more than is needed so far."""
        turns, start = self._turns, 0
        wanted = {n: rows for n in range(len(self.inputs)) if (rows := turns.count(n, self._rows))}
        laps = {n: _Laps(self.inputs[n], current, n).spans(rows) for n, rows in wanted.items()}
        #: By input, its present span and the number of that span's first row.
        heads: dict[int, tuple[Span, int]] = {}
        given, reach = dict.fromkeys(laps, 0), {n: turns.reach(n, 0, self._rows) for n in laps}
        while start < self._rows:
            for number in [n for n in laps if reach[n] == start]:
                heads[number] = (span := next(laps[number])), given[number]
                given[number] += span.count
                reach[number] = turns.reach(number, given[number], self._rows)
            stop = min(reach.values())
            yield Span(stop - start, partial(self._plan, dict(heads), start))
            start = stop

    def _plan(self, heads: dict[int, tuple[Span, int]], start: int, positions: Ints) -> Task:
        numbers, rows = self._turns.locate(start + positions)
        return interleaved(numbers, lambda n, own: heads[n][0].plan(rows[own] - heads[n][1]))


class _Laps:
    """One input's rows, lap after lap. Each lap has an order and random draws of its own."""

    def __init__(self, source: Stage, current: Pass, number: int) -> None:
        self._source, self._current, self._number = source, current, number
        self._recent: dict[int, Span] = {}

    def spans(self, wanted: int) -> Iterator[Span]:
        for lap in count():
            size = 0
            for span in self._spans_of(lap):
                size += span.count
                yield span
            if not size:
                _refuse(self._number)
            if self._source.same_size_each_epoch and not self._source.streams:
                yield Span(wanted - size, partial(self._plan_later_laps, size))

    def _spans_of(self, lap: int) -> Iterator[Span]:
        spans = self._source.spans(_lap(self._current, self._number, lap))
        return (drawing_apart(span, derive_key(self._number, lap)) for span in spans if span.count)

    def _plan_later_laps(self, size: int, positions: Ints) -> Task:
        laps, rows = divmod(positions + size, size)
        return interleaved(laps, lambda lap, own: self._whole(lap).plan(rows[own]))

    def _whole(self, lap: int) -> Span:
        if lap not in self._recent:
            # One more is kept, as a shuffle goes back and forth where two laps meet.
            self._recent = dict(list(self._recent.items())[-1:])
            self._recent[lap] = join(list(self._spans_of(lap)))
        return self._recent[lap]


def _lap(current: Pass, number: int, lap: int) -> Pass:
    return replace(current.for_input(number), series=(*current.series, number, lap), group=1)


def _refuse(number: int) -> int:
    raise DataError(f"Cannot mix dataset {number}, as it has no rows. Give it the weight 0.")
