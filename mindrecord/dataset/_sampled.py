"""The arguments that all random-access datasets share."""

from collections.abc import Iterator
from typing import Any

from mindrecord import _arguments as check
from mindrecord.dataset import _host
from mindrecord.dataset._cache import cache_for
from mindrecord.dataset._dataset import MappableDataset
from mindrecord.errors import UsageError, warn
from mindrecord.pipeline.order import Shuffle
from mindrecord.pipeline.pipeline import Pipeline
from mindrecord.pipeline.ranks import Dealing, DistributedSampler
from mindrecord.pipeline.samplers import (
    BuiltinSampler,
    IterSampler,
    RandomSampler,
    SequentialSampler,
    as_sampler,
    shuffle_mode,
)
from mindrecord.pipeline.stages.reading import Read
from mindrecord.storage.source import RandomAccessSource


class SourceDataset(MappableDataset):
    """Shuffles by default. ``reading`` has the keywords of ``Read``."""

    def __init__(
        self,
        source: RandomAccessSource,
        *,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: object = None,
        dealing: Dealing = Dealing.STRIDE,
        **reading: Any,
    ) -> None:
        if isinstance(shuffle, Shuffle) and source.file_starts is None:
            raise TypeError(f"shuffle must be True or False for this dataset, not {shuffle}.")
        chosen = choose_sampler(sampler, shuffle, num_samples, num_shards, shard_id, dealing)
        workers = check.workers(num_parallel_workers)
        super().__init__()
        self._pipeline = Pipeline(Read(source, chosen, workers, cache_for(cache), **reading))
        self._show_sampling(chosen, num_samples, workers, num_shards, shard_id)


def choose_sampler(
    sampler: Any,
    shuffle: bool | Shuffle | None,
    num_samples: int | None,
    num_shards: int | None,
    shard_id: int | None,
    dealing: Dealing = Dealing.STRIDE,
) -> BuiltinSampler:
    mode = shuffle_mode(True if shuffle is None else shuffle)
    if sampler is not None and _host.host and not isinstance(sampler, BuiltinSampler):
        return _as_mindspore_does(sampler, num_samples, shuffle=shuffle, num_shards=num_shards)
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


def _as_mindspore_does(sampler: Any, num_samples: int | None, **others: Any) -> BuiltinSampler:
    """With a list or an iterable, it lets scripts give the arguments that a sampler replaces."""
    for name, value in others.items():
        if value and (name, value) != ("num_shards", 1):
            warn(f"sampler decides which rows come, so {name}={value} has no effect.")
    chosen = as_sampler(list(sampler) if isinstance(sampler, Iterator) else sampler)
    if isinstance(chosen, IterSampler):
        return IterSampler(sampler, num_samples)
    chosen.num_samples = check.count_or_all("num_samples", num_samples)
    return chosen
