"""Divides a source into tasks. The result follows from the source and the options alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from mindrecord.errors import Message, UsageError, keyword
from mindrecord.format.batch import Ints, runs
from mindrecord.format.header import MAX_SHARDS
from mindrecord.storage.commit.division import DEFAULT_SHARD_SIZE, check_division, even_shares
from mindrecord.storage.mapped import Mapped
from mindrecord.storage.source import Partition, RandomAccessSource, Source, row_partitions

_FILL = 0.9  # Sizes are estimates. Without slack, most tasks would spill into a tiny extra shard.
_BALANCE = 1.25  # How far the largest of a given number of shards may exceed their mean.
_ROW_BYTES = 24  # About what the format adds to a row, and to each field beside its name.
_FIELD_BYTES = 8


# Its repr is hashed into the journal, so a new name or field stops old conversions resuming.
@dataclass(frozen=True)
class Task:
    """Consecutive partitions of one dataset, which become one shard or, if need be, several."""

    dataset: str
    number: int
    partitions: tuple[Partition, ...]
    #: The bytes of records after which another shard starts, unless ``shard_rows`` is given.
    shard_size: int = 2**62
    #: The rows of each shard.
    shard_rows: tuple[int, ...] = ()


def plan_tasks(name: str, source: Source, shards: int | None, shard_size: int | None) -> list[Task]:
    check_division(shards, shard_size)
    while isinstance(source, Mapped):
        source = source.source

    if isinstance(source, RandomAccessSource):
        fields = sum(len(field) + _FIELD_BYTES for field in source.schema)
        sizes = source.row_sizes() + (_ROW_BYTES + fields)
        if shards:
            cuts = [0, *accumulate(even_shares(len(sizes), shards))]
        else:
            cuts, shard_size = _cuts_by_size(sizes, shard_size)
        groups: list[Sequence[Partition]] = [row_partitions(sizes, *cut) for cut in pairwise(cuts)]
    else:
        partitions = source.partitions()
        sizes = np.array([partition.size for partition in partitions], np.int64)
        if not shards:
            cuts, shard_size = _cuts_by_size(sizes, shard_size)
        elif not (cuts := _balanced_cuts(sizes, shards)):
            # The partitions are too coarse to share out, so one task cuts them by rows.
            rows = even_shares(int(source.count()), int(shards))
            return [Task(name, 0, tuple(partitions), shard_rows=tuple(rows))]
        groups = [partitions[start:stop] for start, stop in pairwise(cuts)]
    limit = shard_size or Task.shard_size
    return [Task(name, number, tuple(group), limit) for number, group in enumerate(groups)]


def _cuts_by_size(sizes: Ints, shard_size: int | None) -> tuple[list[int], int]:
    total = int(sizes.sum())
    shard_size = shard_size or max(DEFAULT_SHARD_SIZE, 4 * total // MAX_SHARDS)
    ends = [run.stop for run in runs(sizes, int(shard_size * _FILL))] or [0]
    if len(ends) > MAX_SHARDS:
        raise UsageError(
            Message(
                f"About {total:,} bytes need over {MAX_SHARDS:,} shards of {shard_size:,}, "
                "which the format does not allow. Give a larger ",
                keyword("shard_size"),
                ".",
            )
        )
    return [0, *ends], shard_size


def _balanced_cuts(sizes: Ints, shards: int) -> list[int]:
    """Cuts into ``shards`` groups of much the same size, or none if there are no such groups."""
    starts = np.concatenate([[0], sizes.cumsum()])
    mean = starts[-1] / shards
    middles = (starts[:-1] + starts[1:]) / 2
    cuts = [*middles.searchsorted(mean * np.arange(shards)).tolist(), len(sizes)]
    shares = np.diff(starts[cuts])
    return cuts if shards == 1 or 0 < shares.min() <= shares.max() <= _BALANCE * mean else []
