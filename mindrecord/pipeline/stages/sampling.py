"""Stages whose rows a chain of samplers chooses, and deals to ranks."""

from abc import abstractmethod
from collections.abc import Callable, Iterable

import numpy as np

from mindrecord.format.batch import Ints
from mindrecord.format.header import digest
from mindrecord.format.permutation import derive_key
from mindrecord.pipeline.chunks import Chunk
from mindrecord.pipeline.descriptions import Description
from mindrecord.pipeline.executor.task import Span, Task
from mindrecord.pipeline.order import Order
from mindrecord.pipeline.ranks import DistributedSampler
from mindrecord.pipeline.samplers import BuiltinSampler, Population, RandomSampler, Sampler
from mindrecord.pipeline.stage import Pass, Progress, Stage

_REMEMBERED_LAPS = 256


class Sampled(Stage):
    """Rows in the order of a chain of samplers."""

    #: How many of the population's last rows are padding.
    padding = 0
    is_traceable = True

    def __init__(self, sampler: BuiltinSampler, *inputs: Stage) -> None:
        super().__init__(*inputs)
        self.sampler = sampler
        self._drawn: dict[tuple[int, ...], Order] = {}
        self._settings_at_draw: list[object] = []

    @abstractmethod
    def population(self, current: Pass) -> Population: ...

    @abstractmethod
    def reader(self, current: Pass) -> Callable[[Chunk], Task]:
        """Plans the reading of a blank: a chunk that names its rows, but has no columns yet."""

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
    def gives_all_rows(self) -> bool:
        return not self.shuffled or all(
            isinstance(sampler, RandomSampler) and not (sampler.replacement or sampler.num_samples)
            for sampler in self.sampler._chain()
        )

    @property
    def same_values_each_epoch(self) -> bool:
        return self.gives_all_rows and self._inputs_repeat and not self.draws

    @property
    def same_size_each_epoch(self) -> bool:
        return not self.has_users_sampler

    @property
    def samplers(self) -> tuple[object, ...]:
        return *super().samplers, *self.sampler._chain()

    @property
    def identified_by(self) -> tuple[object, ...]:
        return super().samplers

    def use(self, sampler: BuiltinSampler) -> None:
        self.sampler, self._drawn = sampler, {}

    def describe_samplers(self) -> list[Description]:
        return [sampler._describe() for sampler in self.sampler._chain()]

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

    def batch_sizes(self, current: Pass) -> tuple[int, ...]:
        return self._whole(current).batch_sizes

    def order_digest(self, current: Pass) -> str:
        whole = self._whole(current)
        return digest(whole.at(np.arange(whole.size)).data)

    def forget_epoch(self) -> None:
        super().forget_epoch()
        self._drawn = {}

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_drawn": {}}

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
        if current.unshuffled and self.shuffled:
            return Order.counting(self.population(current).size)
        top, whole, done = self.sampler, self._whole(current), current.done.rows
        if not isinstance(top, DistributedSampler):
            return Order.counting(whole.size - done, done).of(whole) if done else whole
        is_mindrecord = self.population(current).is_mindrecord
        return top._share(whole.size, is_mindrecord, done).of(whole.wrapping())

    def _whole(self, current: Pass) -> Order:
        """The order before dealing. It is remembered, because it may be costly to draw."""
        key = current.order_key, *map(id, self.sampler._chain())
        # The pass has its own copy, which serves a checkpoint after the epoch is finished.
        if (own := current.orders.get(self)) and own[0] == key:
            return own[1]
        if self._drawn and self._settings() != self._settings_at_draw:
            self._drawn = {}  # The user has changed a sampler since the rows were counted.
        if (order := self._drawn.get(key)) is None:
            # A user's sampler must run just once for each lap, even if the laps are counted first.
            if len(self._drawn) >= (_REMEMBERED_LAPS if self.has_users_sampler else 1):
                self._drawn.pop(next(iter(self._drawn)), None)
            order = _whole_order(self.sampler, self.population(current), current.order_key)
            self._drawn[key], self._settings_at_draw = order, self._settings()
        current.orders[self] = key, order
        return order

    def _settings(self) -> list[object]:
        return [sampler._settings() for sampler in self.sampler._chain()]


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


def ranks_of(stage: Stage) -> int:
    return max(step.ranks for step in stage.walk())


def with_users_samplers(stage: Stage) -> list[Sampled]:
    return [step for step in stage.walk() if isinstance(step, Sampled) and step.has_users_sampler]
