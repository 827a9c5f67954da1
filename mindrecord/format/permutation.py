"""Randomness as arithmetic: any part of an order can be computed without the rest.

Checkpoints rely on these exact numbers, so tests pin them. NumPy's streams may change.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

from mindrecord.format import kernel
from mindrecord.format.batch import Ints


def derive_key(*parts: int | str) -> int:
    """A key of 63 bits. Parts are hashed together: were they added, (1, 0) would equal (0, 1)."""
    text = "/".join(map(str, parts)).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little") >> 1


def permute(positions: Ints, count: int, key: int) -> Ints:
    """What stands at ``positions`` in the shuffle of ``range(count)`` that ``key`` chooses."""
    items = np.array(positions, np.int64)
    kernel.active.permute(items, count, derive_key("permute", key))
    return items


def scramble(numbers: Ints, key: int) -> Ints:
    """For each number 63 random bits, from SplitMix64's finaliser."""
    bits = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(key)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray((bits ^ bits >> np.uint64(31)) >> np.uint64(1), np.int64)


def uniform(positions: Ints, key: int) -> NDArray[np.float64]:
    """For each position a draw from (0, 1), both ends excluded."""
    return ((scramble(positions, key) >> 11) + 0.5) / 2**52
