"""How many items stored arrays have, found without reading the items."""

import numpy as np

from mindrecord import kernel
from mindrecord.format.batch import Ints
from mindrecord.kernel.fault import BadRecord
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.shards.shardset import ShardSet

_COUNT = np.dtype(">u4")


def array_lengths(shards: ShardSet, name: str, rows: Ints) -> Ints:
    """The number of items in the array field ``name``, for each of ``rows``."""
    lengths, homes = np.empty(len(rows), np.int64), shards.shard_of(rows)
    for number in np.flatnonzero(np.bincount(homes)).tolist():
        shard, own = shards.shards[number], homes == number
        within = rows[own] - shards.starts[number]
        try:
            lengths[own] = _lengths_in(shard, name, within)
        except BadRecord as fault:
            raise shard.damage(int(within[fault.position]), fault.cause) from None
    return lengths


def _lengths_in(shard: Shard, name: str, rows: Ints) -> Ints:
    blueprint = shard.header.blueprint
    fields = blueprint.stored_schema.blob_fields
    part = [field.name for field in fields].index(name)
    files, tables = (shard.file.view,), (shard.table.view(np.uint8).data,)
    spans = np.empty((4, len(rows)), np.int64)
    starts = np.array([0, len(shard)])
    kernel.active.locate(files, tables, starts, rows, 1 + part, len(fields), spans)
    sizes, dtype = spans[2].copy(), np.dtype(fields[part].type)
    if dtype.kind != "i" or blueprint.version == "2.0":
        return sizes // max(dtype.itemsize, 1)
    spans[2] = _COUNT.itemsize
    counts = np.frombuffer(kernel.active.gather(files, spans, False), _COUNT).astype(np.int64)
    # A checksum covers the whole array, so only its size can vouch for the count here.
    if (wrong := counts > sizes - _COUNT.itemsize).any():
        raise BadRecord(int(wrong.argmax()), "a packed array does not match its length")
    return counts
