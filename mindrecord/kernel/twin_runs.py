"""The twins of the routines that lay runs of items into packs."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Numbers = NDArray[np.int32]

_OUTSIDE = "a run lies outside its array"


def copy_runs(
    items: NDArray[np.uint8], sources: Ints, counts: Ints, targets: Ints, out: NDArray[np.uint8]
) -> None:
    """For each run, copy ``count`` bytes from ``source`` in ``items`` to ``target`` in ``out``."""
    runs = list(zip(sources.tolist(), counts.tolist(), targets.tolist(), strict=True))
    if not all(0 <= s <= s + n <= len(items) and 0 <= t <= len(out) - n for s, n, t in runs):
        raise ValueError(_OUTSIDE)
    for source, count, target in runs:
        out[target : target + count] = items[source : source + count]


def number_runs(
    per_pack: Ints, counts: Ints, positions: Numbers, segments: Numbers, filled: Ints
) -> None:
    """Give each item its position in its run, and that run's number in its pack, from 1.

    A pack is a row of ``positions`` and of ``segments``, whose rest gets zeros. It has ``per_pack``
    runs, back to back. ``filled`` gets how many items they take.
    """
    positions[:] = segments[:] = 0
    for pack, own in enumerate(np.split(counts, per_pack.cumsum()[:-1])):
        used = filled[pack] = own.sum()
        if (own < 0).any() or used > positions.shape[1]:
            raise ValueError(_OUTSIDE)
        positions[pack, :used] = np.arange(used) - (own.cumsum() - own).repeat(own)
        segments[pack, :used] = np.arange(1, len(own) + 1).repeat(own)
