"""Randomness as arithmetic: any part of an order can be computed without the rest.

Checkpoints rely on these exact numbers, so tests pin them. NumPy's streams may change.
"""

import hashlib

import numpy as np

from mindrecord import kernel
from mindrecord.format.batch import Ints
from mindrecord.kernel.twin_random import scramble as scramble
from mindrecord.kernel.twin_random import uniform as uniform


def derive_key(*parts: int | str) -> int:
    """A key of 63 bits. Parts are hashed together: were they added, (1, 0) would equal (0, 1)."""
    text = "/".join(map(str, parts)).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little") >> 1


def permute(positions: Ints, count: int, key: int) -> Ints:
    """What stands at ``positions`` in the shuffle of ``range(count)`` that ``key`` chooses."""
    items = np.array(positions, np.int64)
    kernel.active.permute(items, count, derive_key("permute", key))
    return items


def permute_runs(numbers: Ints, count: int, key: int, inverse: bool = False) -> Ints:
    """Shuffle each run of ``count`` whole numbers on its own, or with ``inverse`` undo that."""
    items = np.array(numbers, np.int64, order="C")
    kernel.active.permute_runs(items.reshape(-1), count, derive_key("runs", key), inverse)
    return items
