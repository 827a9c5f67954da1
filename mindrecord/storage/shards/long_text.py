"""Text that is not indexed by default, as the index would hold a second copy of it."""

from collections import Counter

from mindrecord.format.decoding import Form
from mindrecord.storage.shards.shardset import ShardSet

MAX_INDEXED_BYTES = 2**8


def long_text_fields(shards: ShardSet) -> list[str]:
    """Those whose values have over ``MAX_INDEXED_BYTES`` on average."""
    names = [field.name for field in shards.blueprint.schema.raw_fields if field.type == "string"]
    limit = MAX_INDEXED_BYTES * len(shards)
    raw_bytes = sum(group.raw_size for shard in shards.shards for group in shard.header.groups)
    if not names or raw_bytes <= limit:
        return []
    sizes: Counter[str] = Counter()
    for rows in shards.runs():
        for name, column in shards.read(rows, names, Form.STORED).items():
            sizes[name] += len("".join(column).encode(errors="replace"))
    return [name for name in names if sizes[name] > limit]
