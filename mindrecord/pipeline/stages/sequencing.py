"""``take``, ``skip`` and ``repeat``: stages that choose or repeat rows without looking at them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import count as counting
from math import inf
from weakref import WeakKeyDictionary

from mindrecord.errors import warn
from mindrecord.pipeline import spans
from mindrecord.pipeline.descriptions import Description, describe
from mindrecord.pipeline.executor.task import Span
from mindrecord.pipeline.stage import START, Pass, Progress, RowWise, Stage
from mindrecord.pipeline.stages.batching import Batched
from mindrecord.pipeline.stages.combining import drawing_apart
from mindrecord.pipeline.stages.sharding import Shard


class _Holdout:
    """Notices when ``take`` and ``skip`` are used to split rows whose order changes."""

    def __init__(self) -> None:
        #: Where the earliest ``take`` ends, and where the latest ``skip`` does.
        self._stop: float = inf
        self._start = 0
        self._first_order: int | None = None
        self._has_moved = self._has_warned = False

    @staticmethod
    def joined_by(source: Stage, *, take: int | None = None, skip: int = 0) -> "_Holdout":
        """The one that all stages share which cut the same order."""
        skipped = 0
        while isinstance(source, RowWise | Batched | Skip):
            skipped += source.count if isinstance(source, Skip) else 0
            source = source.inputs[0]
        holdout = _holdouts.setdefault(source, _Holdout())
        if take is None:
            holdout._start = max(holdout._start, skipped + skip)
        else:
            # Whatever a skip leaves out, the first rows are meant to be among it.
            holdout._stop = min(holdout._stop, skipped and skipped + take)
        return holdout

    def check(self, source: Stage, current: Pass) -> None:
        if self._has_warned or not source.shuffled:
            return
        if self._first_order is None:
            self._first_order = current.order_key
        self._has_moved |= current.order_key != self._first_order
        if self._has_moved and self._start and self._stop <= self._start:
            self._has_warned = True
            warn(
                "take and skip cut a dataset that is shuffled anew in each epoch, so their rows "
                "overlap from the second epoch on. For parts that stay disjoint, use split."
            )


_holdouts: WeakKeyDictionary[Stage, _Holdout] = WeakKeyDictionary()


class Take(Stage):
    ends_early = is_traceable = True

    def __init__(self, source: Stage, count: int) -> None:
        super().__init__(source)
        self._count, self._holdout = count, _Holdout.joined_by(source, take=count)

    @property
    def endless(self) -> bool:
        return False

    def describe(self) -> Description:
        return describe("take", rows=self._count)

    def spans(self, current: Pass) -> Iterable[Span]:
        self._holdout.check(self.inputs[0], current)
        return spans.take(self.inputs[0].spans(current), self._count)


class Skip(Stage):
    is_traceable = True

    def __init__(self, source: Stage, count: int) -> None:
        super().__init__(source)
        self.count = count
        self._holdout = _Holdout.joined_by(source, skip=count) if count else _Holdout()

    def describe(self) -> Description:
        return describe("skip", rows=self.count)

    def size(self, current: Pass) -> int:
        return max(self.inputs[0].size(current) - self.count, 0)

    def spans(self, current: Pass) -> Iterable[Span]:
        self._holdout.check(self.inputs[0], current)
        return spans.skip(self.inputs[0].spans(current), self.count)


class Repeat(Stage):
    """Each lap is an epoch of its own to the stages before."""

    is_traceable = ignores_order = True

    def __init__(self, source: Stage, laps: int | None) -> None:
        super().__init__(source)
        self.laps = laps

    @property
    def endless(self) -> bool:
        return self.laps is None or super().endless

    @property
    def same_values_each_epoch(self) -> bool:
        return self._inputs_repeat

    def describe(self) -> Description:
        return describe("repeat", laps=self.laps)

    def size(self, current: Pass) -> int:
        source = self.inputs[0]
        if self.laps and current.done == START:
            first = source.size(self._lap(current, 0))  # Counting may show that sizes vary.
            if source.same_size_each_epoch:
                return self.laps * first
        return sum(source.size(inner) for _, inner in self._laps(current))

    def spans(self, current: Pass) -> Iterable[Span]:
        for lap, inner in self._laps(current):
            empty = not inner.done.rows
            for span in self.inputs[0].spans(inner):
                empty = empty and not span.count
                yield drawing_apart(span, lap)
            if empty and self.laps is None:
                return

    def progress(self, current: Pass, delivered: int) -> Progress | None:
        source, lap = self.inputs[0], current.done.laps
        # The laps of a stream whose size varies could only be counted by reading them all again.
        is_countable = source.same_size_each_epoch or not source.streams
        if not is_countable or _counts_laps(source):
            return None
        if source.progress(self._lap(current, lap), 0) is None:
            return None
        while lap != self.laps and delivered >= (size := source.size(self._lap(current, lap))):
            lap, delivered = lap + 1, delivered - size
            if source.same_size_each_epoch:
                more, delivered = divmod(delivered, source.size(self._lap(current, lap)) or 1)
                lap += more
                break
        if self.laps is not None and lap >= self.laps:
            return Progress(self.laps, 0)
        within = source.progress(self._lap(current, lap), delivered)
        return within and Progress(lap, within.rows)

    def _laps(self, current: Pass) -> Iterator[tuple[int, Pass]]:
        first = current.done.laps
        laps = counting(first) if self.laps is None else range(first, self.laps)
        return ((lap, self._lap(current, lap)) for lap in laps)

    def _lap(self, current: Pass, lap: int) -> Pass:
        done = Progress(0, current.done.rows if lap == current.done.laps else 0)
        epoch, series = current.epoch * (self.laps or 1) + lap, current.series
        # Without an end, epochs have no room for their laps between them.
        if self.laps is None and current.order_version > 1 and (current.epoch or series):
            series = *series, current.epoch
        return replace(current, epoch=epoch, series=series, done=done)


def _counts_laps(stage: Stage) -> bool:
    """Whether its progress has laps of its own. Those before a ``shard`` are just rows to it."""
    if isinstance(stage, Shard):
        return False
    return isinstance(stage, Repeat) or any(map(_counts_laps, stage.inputs))
