"""The first stage of a pipeline over a random-access source: choose rows, deal them, read them."""

import secrets
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping

import numpy as np

from mindrecord.dataset import config
from mindrecord.dataset._cache import RowCache
from mindrecord.dataset._order import Order
from mindrecord.dataset._ranks import DistributedSampler
from mindrecord.dataset._run import CHANCE_SEEDS, Pass, Progress
from mindrecord.dataset._samplers import BuiltinSampler, Population, RandomSampler, Sampler
from mindrecord.dataset._spans import Chunk, Span, Task
from mindrecord.dataset._stage import Stage
from mindrecord.dataset._table import Table
from mindrecord.format.batch import Ints
from mindrecord.format.header import digest
from mindrecord.format.permutation import derive_key

_REMEMBERED_LAPS = 256


class Origin(Stage):
    """A stage with no input. It holds what the seed of its pipelines is made from."""

    def __init__(self) -> None:
        super().__init__()
        self.chosen_seed = config._seed
        self.resumed_seed: int | None = None
        self.chance_seed = CHANCE_SEEDS + secrets.randbits(32)

    @abstractmethod
    def fingerprint(self) -> str | None:
        """None if nothing says that it will give the same rows again."""


class Sampled(Stage):
    """Rows in the order of a chain of samplers."""

    #: How many of the population's last rows are padding.
    padding = 0

    def __init__(self, sampler: BuiltinSampler, *inputs: Stage) -> None:
        super().__init__(*inputs)
        self.sampler = sampler
        self._drawn: dict[Hashable, Order] = {}

    @abstractmethod
    def population(self, current: Pass) -> Population: ...

    @abstractmethod
    def reader(self, current: Pass) -> Callable[[Chunk], Task]:
        """Plans the reading of a chunk that has no columns yet."""

    @property
    def ranks(self) -> int:
        return max(sampler._ranks for sampler in self.sampler._chain())

    @property
    def has_users_sampler(self) -> bool:
        return any(isinstance(sampler, Sampler) for sampler in self.sampler._chain())

    @property
    def shuffled(self) -> bool:
        return self.sampler.is_shuffled()

    @property
    def steady(self) -> bool:
        whole = all(
            isinstance(sampler, RandomSampler) and not (sampler.replacement or sampler.num_samples)
            for sampler in self.sampler._chain()
        )
        return (whole or not self.shuffled) and all(stage.steady for stage in self.inputs)

    @property
    def has_one_size(self) -> bool:
        return not self.has_users_sampler

    def use(self, sampler: BuiltinSampler) -> None:
        self.sampler, self._drawn = sampler, {}
        self.revision += 1

    def describe(self) -> str:
        steps = [sampler._describe() for sampler in self.sampler._chain()]
        order = " of ".join(step for step in steps if step != "sequential") or "sequential"
        return f"{order}({', '.join(self.names)})"

    def size(self, current: Pass) -> int:
        return self._order(current).size

    def spans(self, current: Pass) -> Iterable[Span]:
        read, blank = self.reader(current), self._blanks(current)
        return [Span(self.size(current), lambda positions: read(blank(positions)))]

    def progress(self, current: Pass, delivered: int) -> Progress | None:
        top, *below = self.sampler._chain()
        elastic = not isinstance(top, DistributedSampler) or top._is_elastic
        if not elastic or any(sampler._ranks > 1 for sampler in below) or self.has_users_sampler:
            return None
        rows = current.done.rows + delivered * self.ranks
        return Progress(0, min(rows, self._whole(current).size))

    def identify(self, current: Pass, positions: Ints) -> tuple[Ints, Ints | None]:
        blank = self._blanks(current)(positions)
        return 2 * blank.rows + blank.extra, blank.places

    def witness(self, current: Pass) -> str:
        """A digest of the epoch's order."""
        whole = self._whole(current)
        return digest(whole.at(np.arange(whole.size)).data)

    def forget_epoch(self) -> None:
        self._drawn = {}

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "_drawn": {}}

    def _blanks(self, current: Pass) -> Callable[[Ints], Chunk]:
        order, ranks = self._order(current), self.ranks
        rank: int = max(getattr(sampler, "shard_id", 0) for sampler in self.sampler._chain())
        real_rows = self.population(current).size - self.padding

        def blank(positions: Ints) -> Chunk:
            rows, places = order.at(positions), positions * ranks + (current.done.rows + rank)
            return Chunk({}, places, rows, order.extra(positions) | (rows >= real_rows))

        return blank

    def _order(self, current: Pass) -> Order:
        """This rank's rows."""
        top, whole, done = self.sampler, self._whole(current), current.done.rows
        if not isinstance(top, DistributedSampler):
            return Order.counting(whole.size - done, done).of(whole) if done else whole
        is_mindrecord = self.population(current).is_mindrecord
        return top._share(whole.size, is_mindrecord, done).of(whole.wrapping())

    def _whole(self, current: Pass) -> Order:
        """The order before dealing. It is remembered, because it may be costly to draw."""
        occasion = current.order_key, *map(id, self.sampler._chain())
        if occasion not in self._drawn:
            # A user's sampler must run just once for each lap, even if the laps are counted first.
            if len(self._drawn) >= (_REMEMBERED_LAPS if self.has_users_sampler else 1):
                del self._drawn[next(iter(self._drawn))]
            population = self.population(current)
            self._drawn[occasion] = _whole_order(self.sampler, population, current.order_key)
        return self._drawn[occasion]


def _whole_order(top: BuiltinSampler, population: Population, key: int) -> Order:
    """Let each sampler choose among its child's rows. The last one's dealing is left out."""
    chosen: Order | None = None
    for sampler in reversed(list(top._chain())):
        among = population if chosen is None else population.chosen(chosen)
        if sampler is top and isinstance(sampler, DistributedSampler):
            order = sampler._whole(among, key)
        else:
            order = sampler._choose(among, key)
        chosen = order if chosen is None else order.of(chosen)
        if sampler._shuffles():
            key = derive_key(key)
    assert chosen is not None
    return chosen


class TableStage(Sampled, Origin):
    def __init__(
        self,
        table: Table,
        sampler: BuiltinSampler,
        workers: int | None,
        cache: RowCache | None = None,
    ) -> None:
        super().__init__(sampler)
        self.table, self.workers, self._cache = table, workers, cache
        self.padding = table.padding

    @property
    def names(self) -> tuple[str, ...]:
        return self.table.names

    @property
    def class_indexing(self) -> Mapping[str, int]:
        return self.table.class_indexing

    def fingerprint(self) -> str:
        return f"{len(self.table)} rows, {self.table.fingerprint()}"

    def population(self, current: Pass) -> Population:
        table = self.table
        starts = np.array([0, len(table)]) if table.file_starts is None else table.file_starts
        return Population(starts, table.class_column, table.resident_files, table.is_mindrecord)

    def reader(self, current: Pass) -> Callable[[Chunk], Task]:
        names, cache = self.table.names, self._cache

        def read(blank: Chunk) -> Task:
            return lambda: blank.having(self.table.read(blank.rows, names))

        def read_or_recall(blank: Chunk) -> Task:
            assert cache is not None
            task = cache.plan(blank.rows, lambda missing: read(blank[missing]))
            return lambda: blank.having(task().columns)

        return read if cache is None else read_or_recall
