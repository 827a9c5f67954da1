"""The first stage of a pipeline."""

import secrets
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from mindrecord.errors import DataError
from mindrecord.format.batch import Array, Budget, Ints, row_count
from mindrecord.format.metadata import TokenizerRecord
from mindrecord.format.schema import check_columns
from mindrecord.pipeline import settings
from mindrecord.pipeline.cache import RowCache
from mindrecord.pipeline.chunks import Chunk
from mindrecord.pipeline.descriptions import Description, describe
from mindrecord.pipeline.executor.task import Pieces, Placement, Runs, Task
from mindrecord.pipeline.ragged import Ragged
from mindrecord.pipeline.samplers import BuiltinSampler, Population
from mindrecord.pipeline.spans import labelled_as
from mindrecord.pipeline.stage import CHANCE_SEEDS, Classes, Pass, Stage
from mindrecord.pipeline.stages.sampling import Sampled, ranks_of
from mindrecord.storage.source import RandomAccessSource, around_bad_rows, fail

#: In one read. Small rows take many times their size while they are decoded, and leave the cache.
_MOST_ROWS = 2**14


class Origin(Stage):
    """A stage with no input. It holds what the seed of its pipelines is made from."""

    def __init__(self) -> None:
        super().__init__()
        self.chosen_seed = settings.seed
        self.resumed_seed: int | None = None
        self.chance_seed = CHANCE_SEEDS + secrets.randbits(32)

    @abstractmethod
    def describe_data(self) -> Description | None:
        """For checkpoints. None if nothing says that it will give the same rows again."""


class Read(Sampled, Origin):
    """Reads a random-access source.

    Args:
        columns: By default all of the source's.
        padding: How many of the source's last rows are padding.
        is_mindrecord: Whether samplers follow MindSpore's rules for MindRecord files.
    """

    def __init__(
        self,
        source: RandomAccessSource,
        sampler: BuiltinSampler,
        workers: int | None,
        cache: RowCache | None = None,
        *,
        columns: tuple[str, ...] | None = None,
        classes: Classes = (),
        classes_by_column: Mapping[str, Classes] | None = None,
        tokenizer: TokenizerRecord | None = None,
        padding: int = 0,
        is_mindrecord: bool = False,
    ) -> None:
        super().__init__(sampler)
        self.placement = Placement(Runs.IN_PARENT if source.is_stateful else Runs.ANYWHERE, workers)
        self.source, self._cache, self._columns = source, cache, columns
        self._classes, self.padding, self._is_mindrecord = classes, padding, is_mindrecord
        self._tokenizer = tokenizer
        self._classes_by_column = classes_by_column or ({"label": classes} if classes else {})

    @property
    def names(self) -> tuple[str, ...]:
        return self._columns or self.source.names

    @property
    def classes(self) -> Classes:
        return self._classes

    @property
    def classes_by_column(self) -> Mapping[str, Classes]:
        return self._classes_by_column

    @property
    def tokenizer(self) -> TokenizerRecord | None:
        return self._tokenizer if self._tokenizer and self._tokenizer.field in self.names else None

    def describe(self) -> Description:
        return describe("source", samplers=self.describe_samplers(), columns=self.names)

    def describe_data(self) -> Description:
        return {"rows": len(self.source), "fingerprint": self.source.fingerprint()}

    def population(self, current: Pass) -> Population:
        source = self.source
        starts = np.array([0, len(source)]) if source.file_starts is None else source.file_starts
        return Population(starts, self._column, source.resident_files, self._is_mindrecord)

    def reader(self, current: Pass) -> Callable[[Chunk], Task]:
        if current.mark is None:
            return self._value_reader(current)
        firsts = {name: current.mark(self, name, current.path) for name in self.names}
        return lambda blank: Task(partial(_marks, firsts, blank))

    def _value_reader(self, current: Pass) -> Callable[[Chunk], Task]:
        names, cache, budget = self.names, self._cache, Budget(current.read_bytes, current.group)
        load = self._load_flat if current.flat and cache is None else self._load

        def read(blank: Chunk) -> Task:
            return Task(
                partial(_read, partial(load, names, budget), blank, budget), (), self.placement
            )

        def read_or_recall(blank: Chunk) -> Task:
            assert cache is not None
            numbers = 2 * blank.rows + blank.extra
            return labelled_as(blank, cache.plan(numbers, names, lambda own: read(blank[own])))

        return read if cache is None else read_or_recall

    def _load(self, names: Sequence[str], budget: Budget, blank: Chunk) -> Chunk:
        columns = self.source.load(blank.rows, names, budget)
        return blank[: row_count(columns)].having(columns)

    def _load_flat(self, names: Sequence[str], budget: Budget, blank: Chunk) -> Chunk:
        if (flats := self.source.load_flat(blank.rows, names, budget)) is None:
            return self._load(names, budget, blank)
        columns = {name: Ragged(flat) for name, flat in flats.items()}
        return blank[: len(flats[names[0]].counts)].having(columns)

    def _column(self, name: str, rows: Ints) -> Array:
        check_columns([name], self.source.names)
        return self.source.load(rows, [name], Budget.unlimited())[name]


def _read(load: Callable[[Chunk], Chunk], blank: Chunk, budget: Budget) -> Pieces:
    start, most = 0, Budget(_MOST_ROWS, budget.group).rows_of(1)
    while start < len(blank):
        # Only the first of the halves, as the budget may have cut it short.
        rows = slice(start, min(start + most, len(blank)))
        piece = next(around_bad_rows(lambda part: load(blank[part]), rows, fail, DataError))
        start += len(piece)
        yield piece


def _marks(firsts: Mapping[str, int], blank: Chunk) -> Pieces:
    yield blank.having({name: first + blank.rows for name, first in firsts.items()})


def origins(stage: Stage) -> list[Origin]:
    return [step for step in stage.walk() if isinstance(step, Origin)]


def chosen_seed(stage: Stage) -> int | None:
    seeds = (origin.chosen_seed for origin in origins(stage))
    return next((seed for seed in seeds if seed is not None), settings.seed)


def seed_of(stage: Stage) -> int:
    """Unseeded ranks agree on one seed; a lone reader has one by chance."""
    first = origins(stage)[0]
    by_default = settings.DEFAULT_SEED if ranks_of(stage) > 1 else first.chance_seed
    seeds = chosen_seed(stage), first.resumed_seed, by_default
    return next(seed for seed in seeds if seed is not None)
