"""Dealing one order to several ranks."""

from enum import Enum, auto

import numpy as np

from mindrecord import _arguments as check
from mindrecord.errors import UsageError
from mindrecord.pipeline.descriptions import Description
from mindrecord.pipeline.order import Order, Shuffle, of_files, shuffled
from mindrecord.pipeline.samplers import (
    BuiltinSampler,
    Population,
    describe_order,
    shuffle_mode,
)


class Dealing(Enum):
    #: Rank r gets the positions r, r + ranks, and so on. The excess wraps to the start.
    STRIDE = auto()
    #: Equal runs of positions, which wrap in the same way.
    BLOCK = auto()
    #: Whole files in turn, so shares may be unequal.
    FILES = auto()


class DistributedSampler(BuiltinSampler):
    """One rank's share. With ``offset`` from 0 no row is repeated, so shares may be unequal."""

    _dealing = Dealing.STRIDE

    def __init__(
        self,
        num_shards: int,
        shard_id: int,
        shuffle: bool | Shuffle = True,
        num_samples: int | None = None,
        offset: int = -1,
    ) -> None:
        super().__init__(num_samples)
        self._ranks = self.num_shards = check.integer("num_shards", num_shards, 1)
        self.shard_id = check.integer("shard_id", shard_id, 0, self.num_shards - 1)
        self.shuffle = shuffle_mode(shuffle)
        self.set_offset(offset)

    def set_offset(self, offset: int) -> "DistributedSampler":
        """Set ``offset``, from -1 to ``num_shards``, and return this sampler."""
        self.offset = check.integer("offset", offset, -1, self.num_shards)
        return self

    @property
    def _is_elastic(self) -> bool:
        """Whether ranks in step have always read a prefix of one order that ranks do not affect."""
        return self._dealing is Dealing.STRIDE and self.offset < 0 and self.num_samples is None

    def _shuffles(self) -> bool:
        return self.shuffle is not Shuffle.FALSE

    def _whole(self, population: Population, key: int) -> Order:
        """The order that is dealt."""
        starts, resident = population.starts, population.resident_files
        if self._dealing is not Dealing.FILES:
            return shuffled(self.shuffle, starts, key, resident)
        if (files := len(starts) - 1) < self.num_shards:
            raise UsageError(f"{files} files cannot be dealt to {self.num_shards} ranks.")
        own, own_starts = of_files(starts, np.arange(self.shard_id, files, self.num_shards))
        return shuffled(self.shuffle, own_starts, key, resident).of(own)

    def _share(self, size: int, is_mindrecord: bool, done: int = 0) -> Order:
        """This rank's positions in that order, less the first ``done``. They may pass its end."""
        ranks, rank = self.num_shards, self.shard_id
        each = -(-(size - done) // ranks)
        if self._dealing is Dealing.FILES:
            share = Order.counting(size)
        elif self._dealing is Dealing.BLOCK:
            share = Order.counting(each, rank * each)
        elif self.offset < 0:
            share = Order.counting(each, done + rank, ranks)
        else:
            # A stride that is rotated by the offset. MindRecord files get runs of the same lengths.
            strides = [range((r - self.offset) % ranks, size, ranks) for r in range(rank + 1)]
            *before, own = strides
            share = Order.counting(len(own), own.start, ranks)
            if is_mindrecord:
                share = Order.counting(len(own), sum(map(len, before)))
        return share.first(self.num_samples)

    def _choose(self, population: Population, key: int) -> Order:
        whole = self._whole(population, key)
        return self._share(whole.size, population.is_mindrecord).of(whole.wrapping())

    def _describe(self) -> Description:
        return describe_order(
            self.shuffle,
            rows=self.num_samples,
            offset=self.offset >= 0 and str(self.offset),
            dealing=self._dealing is not Dealing.STRIDE and self._dealing.name.lower(),
        )
