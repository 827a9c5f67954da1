"""The first stage of a pipeline over a random-access source: choose rows, deal them, read them."""

import secrets
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from dataclasses import dataclass

import numpy as np

from mindrecord.dataset import config
from mindrecord.dataset._cache import RowCache
from mindrecord.dataset._order import Order
from mindrecord.dataset._ranks import DistributedSampler
from mindrecord.dataset._run import Pass, Progress
from mindrecord.dataset._samplers import BuiltinSampler, Population, RandomSampler, Sampler
from mindrecord.dataset._spans import Chunk, Span, Task
from mindrecord.dataset._stage import Stage
from mindrecord.dataset._table import Table
from mindrecord.errors import UsageError
from mindrecord.format.batch import Ints
from mindrecord.format.header import digest
from mindrecord.format.permutation import derive_key


class Origin(Stage):
    """A stage with no input. It holds what the seed of its pipelines is made from."""

    def __init__(self) -> None:
        super().__init__()
        self.chosen_seed = config._seed
        self.resumed_seed: int | None = None
        self.chance_seed = secrets.randbits(32)

    @abstractmethod
    def fingerprint(self) -> str | None:
        """None if nothing says that it will give the same rows again."""


@dataclass(frozen=True)
class Draw:
    """An epoch's order of rows, and this rank's positions in it."""

    whole: Order
    share: Order

    def rows(self, positions: Ints) -> Ints:
        return self.whole.at(self.share.at(positions) % self.whole.size)


class Sampled(Stage):
    """Rows in the order of a chain of samplers."""

    sampler: BuiltinSampler
    #: The name of a column that marks padded and wrapped rows, if one is wanted.
    mark: str | None = None
    #: How many of the population's last rows are padding.
    padding = 0
    _drawn: tuple[object, Order] | None = None

    @abstractmethod
    def population(self, current: Pass) -> Population: ...

    @abstractmethod
    def reader(self, current: Pass) -> Callable[[Ints], Task]:
        """Plans the reading of rows of the population."""

    @property
    def data_names(self) -> tuple[str, ...]:
        return super().names

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.data_names, self.mark) if self.mark else self.data_names

    @property
    def ranks(self) -> int:
        return max(sampler._ranks for sampler in self.sampler._chain())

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
        return not self._is_users

    def use(self, sampler: BuiltinSampler) -> None:
        self.sampler, self._drawn = sampler, None
        self.revision += 1

    def marking(self, name: str) -> "Sampled":
        if name in self.names:
            raise UsageError(f"There is a column {name!r} already.")
        marked = copy(self)
        marked.mark = name
        return marked

    def describe(self) -> str:
        steps = [sampler._describe() for sampler in self.sampler._chain()]
        order = " of ".join(step for step in steps if step != "sequential") or "sequential"
        return f"{order}({', '.join(self.names)})"

    def size(self, current: Pass) -> int:
        return self._draw(current).share.size

    def spans(self, current: Pass) -> Iterable[Span]:
        draw, read = self._draw(current), self.reader(current)
        real_rows = self.population(current).size - self.padding

        def plan(positions: Ints) -> Task:
            rows = draw.rows(positions)
            task, places = read(rows), self._places(current, positions)

            def placed() -> Chunk:
                chunk = task()
                if not self.mark:
                    return Chunk(chunk.columns, places, chunk.rows)
                extra = (draw.share.at(positions) >= draw.whole.size) | (rows >= real_rows)
                return Chunk({**chunk.columns, self.mark: extra}, places, chunk.rows)

            return placed

        return [Span(draw.share.size, plan)]

    def progress(self, current: Pass, delivered: int) -> Progress | None:
        top, *below = self.sampler._chain()
        elastic = not isinstance(top, DistributedSampler) or top._is_elastic
        if not elastic or any(sampler._ranks > 1 for sampler in below) or self._is_users:
            return None
        rows = current.done.rows + delivered * self.ranks
        return Progress(0, min(rows, self._draw(current).whole.size))

    def identify(self, current: Pass, positions: Ints) -> tuple[Ints, Ints | None]:
        if self.mark:
            raise UsageError("A cache cannot follow mark_padding, whose marks move in each epoch.")
        return self._draw(current).rows(positions), self._places(current, positions)

    def witness(self, current: Pass) -> str | None:
        """A digest of the order, if users' code draws it and so might not draw it again."""
        if not self._is_users:
            return None
        whole = self._draw(current).whole
        return digest(whole.at(np.arange(whole.size)).data)

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_drawn": None}

    @property
    def _is_users(self) -> bool:
        return any(isinstance(sampler, Sampler) for sampler in self.sampler._chain())

    def _places(self, current: Pass, positions: Ints) -> Ints:
        rank: int = max(getattr(sampler, "shard_id", 0) for sampler in self.sampler._chain())
        return positions * self.ranks + (current.done.rows + rank)

    def _draw(self, current: Pass) -> Draw:
        top, population, done = self.sampler, self.population(current), current.done.rows
        # Remembered, as it may be costly, and a user's sampler must run once for size and rows.
        occasion = current.order_key, *map(id, top._chain())
        if self._drawn is None or self._drawn[0] != occasion:
            self._drawn = occasion, _whole_order(top, population, current.order_key)
        whole = self._drawn[1]
        if isinstance(top, DistributedSampler):
            return Draw(whole, top._share(whole.size, population.is_mindrecord, done))
        return Draw(whole, Order.counting(whole.size - done, done))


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
        super().__init__()
        self.table, self.sampler, self.workers, self._cache = table, sampler, workers, cache
        self.padding = table.padding

    @property
    def data_names(self) -> tuple[str, ...]:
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

    def reader(self, current: Pass) -> Callable[[Ints], Task]:
        plan, cache = self._plan(current), self._cache
        return plan if cache is None else lambda rows: cache.plan(rows, rows, plan)

    def _plan(self, current: Pass) -> Callable[[Ints], Task]:
        names = self.table.names
        return lambda rows: lambda: Chunk(self.table.read(rows, names), rows, rows)
