"""Disjoint parts of a pipeline, and samplers over a whole one."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from numbers import Integral, Real

import numpy as np

from mindrecord.errors import UsageError
from mindrecord.format.batch import Array, Ints
from mindrecord.format.permutation import derive_key, permute
from mindrecord.format.schema import check_columns
from mindrecord.pipeline import settings
from mindrecord.pipeline.chunks import Chunk
from mindrecord.pipeline.columns import concatenate, stack
from mindrecord.pipeline.descriptions import Description, describe
from mindrecord.pipeline.executor.task import Span, Task
from mindrecord.pipeline.samplers import (
    BuiltinSampler,
    Population,
    RandomSampler,
    SequentialSampler,
)
from mindrecord.pipeline.spans import join, labelled_as
from mindrecord.pipeline.stage import START, Pass, Stage
from mindrecord.pipeline.stages.sampling import Sampled, ranks_of


@dataclass(frozen=True)
class Part:
    """Some positions of a pipeline whose order is pinned by ``seed``."""

    start: int
    size: int
    total: int
    seed: int
    randomize: bool

    def at(self, positions: Ints) -> Ints:
        if not self.randomize:
            return self.start + positions
        return permute(self.start + positions, self.total, derive_key(self.seed, "split"))

    def describe(self) -> Description:
        return describe(
            "split", start=self.start, rows=self.size, seed=self.seed, random=self.randomize
        )


def pinned(current: Pass, seed: int) -> Pass:
    """With one order in every epoch and on every rank, a position always means the same row.

    The rules of order stay those of version 1, so that no release moves a row to another part.
    """
    current = replace(current, unshuffled=False, replayed=True, done=START, order_version=1)
    return replace(current, pinned_key=derive_key(seed, 0))


def split_stages(
    stage: Stage, current: Pass, sizes: Sequence[float], randomize: bool
) -> list[Stage]:
    if stage.endless or ranks_of(stage) > 1:
        raise UsageError("Split a dataset first, and then repeat or shard its parts.")
    seed = settings.seed_or_default()
    counts = _part_sizes(sizes, stage.size(pinned(current, seed)))
    starts = zip(accumulate(counts, initial=0), counts, strict=False)
    parts = [Part(start, count, sum(counts), seed, randomize) for start, count in starts]
    if stage.streams:
        return [StreamPart(stage, part) for part in parts]
    order = RandomSampler if stage.shuffled else SequentialSampler
    return [Resampled(stage, order(), seed, part) for part in parts]


def _part_sizes(sizes: Sequence[float], total: int) -> list[int]:
    if not isinstance(sizes, list | tuple) or not all(isinstance(size, Real) for size in sizes):
        raise TypeError(f"sizes must be a list of counts or of fractions, not {sizes!r}.")
    if all(isinstance(size, Integral) for size in sizes):
        counts = [int(size) for size in sizes]
    elif abs(sum(sizes) - 1) < 1e-5:
        counts = [round(size * total) for size in sizes]
        # What rounding leaves over goes to the first part that can bear it.
        spare = total - sum(counts)
        counts[next((n for n, count in enumerate(counts) if count + spare > 0), 0)] += spare
    else:
        raise UsageError(f"The fractions {list(sizes)} do not add up to 1.")
    if sum(counts) != total or min(counts, default=0) < 1:
        raise UsageError(
            f"Cannot split {total} rows into {counts}: each needs one, and all a part."
        )
    return counts


class Resampled(Sampled):
    """Takes a pipeline that needs no reading to be counted, or a part of it, as its source."""

    def __init__(
        self, source: Stage, sampler: BuiltinSampler, seed: int, part: Part | None = None
    ) -> None:
        super().__init__(sampler, source)
        self._seed, self._part = seed, part
        self.ends_early = part is not None

    def describe(self) -> Description:
        part = self._part and self._part.describe()
        return describe(
            "resample", samplers=self.describe_samplers(), columns=self.names, part=part
        )

    def population(self, current: Pass) -> Population:
        size = self._part.size if self._part else self.inputs[0].size(pinned(current, self._seed))
        return Population(np.array([0, size]), partial(self._column, current))

    def reader(self, current: Pass) -> Callable[[Chunk], Task]:
        span = self._span(current)
        return lambda blank: labelled_as(blank, span.plan(blank.rows))

    def _span(self, current: Pass) -> Span:
        whole = join(list(self.inputs[0].spans(pinned(current, self._seed))))
        return whole.select(self._part.size, self._part.at) if self._part else whole

    def _column(self, current: Pass, name: str, rows: Ints) -> Array:
        check_columns([name], self.names)
        current = replace(current, mark=None)
        chosen = self._span(current).pick(rows)
        column = concatenate([chunk.columns[name] for chunk in current.executor.chunks([chosen])])
        return np.asarray(stack(column, name))


class StreamPart(Stage):
    """A part of a pipeline that can only be read in order. It keeps that order."""

    ends_early = True

    def __init__(self, source: Stage, part: Part) -> None:
        super().__init__(source)
        self._part = part

    @property
    def shuffled(self) -> bool:
        return False

    def describe(self) -> Description:
        return self._part.describe()

    def size(self, current: Pass) -> int:
        return self._part.size

    def spans(self, current: Pass) -> Iterable[Span]:
        members, start = np.sort(self._part.at(np.arange(self._part.size))), 0
        for span in self.inputs[0].spans(pinned(current, self._part.seed)):
            own = members[slice(*members.searchsorted([start, start + span.count]))] - start
            yield span.pick(own)
            start += span.count
        if start != self._part.total:
            raise UsageError(f"A dataset had {self._part.total} rows when split, and now {start}.")
