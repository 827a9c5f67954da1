"""How a dataset is divided: into a number of shards, or into shards of a size."""

import math
from itertools import pairwise

from mindrecord import _arguments
from mindrecord.errors import DataError, Message, UsageError, keyword
from mindrecord.format.header import MAX_ROWS, MAX_SHARDS

DEFAULT_SHARD_SIZE = 2**30


def check_division(shards: int | None, shard_size: int | None) -> None:
    if shards is not None and shard_size is not None:
        raise UsageError(
            Message("Give ", keyword("shards"), " or ", keyword("shard_size"), ", not both.")
        )
    if shards is not None:
        _arguments.integer(keyword("shards"), shards, 1, MAX_SHARDS)
    if shard_size is not None:
        # Any number will do, as people write 1e9.
        _arguments.number("shard_size", shard_size, 1, math.inf)


def check_row_count(rows: int) -> None:
    if rows > MAX_ROWS:
        raise DataError(
            f"That makes {rows:,} rows or more, and the limit of a dataset is {MAX_ROWS:,}. "
            "Write several datasets, and join them in the loader."
        )


def even_shares(rows: int, shards: int) -> list[int]:
    """The rows of each shard, which differ by one at most."""
    starts = (-(-rows * number // shards) for number in range(shards + 1))
    return [stop - start for start, stop in pairwise(starts)]
