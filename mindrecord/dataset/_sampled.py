"""The arguments that all random-access datasets share."""

from typing import Any

from mindrecord.dataset import _arguments as check
from mindrecord.dataset._cache import RowCache
from mindrecord.dataset._dataset import MappableDataset
from mindrecord.dataset._order import Shuffle
from mindrecord.dataset._ranks import Dealing as Dealing
from mindrecord.dataset._ranks import DistributedSampler
from mindrecord.dataset._samplers import (
    BuiltinSampler,
    RandomSampler,
    SequentialSampler,
    as_sampler,
    shuffle_mode,
)
from mindrecord.dataset._sources import TableStage
from mindrecord.dataset._table import Table
from mindrecord.errors import UsageError


class TableDataset(MappableDataset):
    """Shuffles by default."""

    def __init__(
        self,
        table: Table,
        *,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: object = None,
        dealing: Dealing = Dealing.STRIDE,
    ) -> None:
        if isinstance(shuffle, Shuffle) and table.file_starts is None:
            raise TypeError(f"shuffle must be True or False for this dataset, not {shuffle}.")
        chosen = choose_sampler(sampler, shuffle, num_samples, num_shards, shard_id, dealing)
        workers = check.workers(num_parallel_workers)
        super().__init__(TableStage(table, chosen, workers, RowCache.of(cache)))


def choose_sampler(
    sampler: Any,
    shuffle: bool | Shuffle | None,
    num_samples: int | None,
    num_shards: int | None,
    shard_id: int | None,
    dealing: Dealing = Dealing.STRIDE,
) -> BuiltinSampler:
    mode = shuffle_mode(True if shuffle is None else shuffle)
    if sampler is not None:
        others = {"shuffle": shuffle, "num_samples": num_samples, "num_shards": num_shards}
        for name, value in {**others, "shard_id": shard_id}.items():
            if value is not None:
                raise UsageError(f"sampler decides which rows come, so {name} cannot be given too.")
        return as_sampler(sampler)
    if num_shards is not None and shard_id is not None:
        dealer = DistributedSampler(num_shards, shard_id, mode, num_samples)
        dealer._dealing = dealing
        return dealer
    if num_shards is not None or shard_id is not None:
        raise UsageError("num_shards and shard_id go together.")
    if mode is Shuffle.FALSE:
        return SequentialSampler(0, num_samples)
    return RandomSampler(False, num_samples, mode)
