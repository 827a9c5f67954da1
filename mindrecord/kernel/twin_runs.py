"""The twins of the routines that lay runs of items into packs."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


def copy_runs(
    items: NDArray[np.uint8], sources: Ints, counts: Ints, targets: Ints, out: NDArray[np.uint8]
) -> None:
    """For each run, copy ``count`` bytes from ``source`` in ``items`` to ``target`` in ``out``."""
    runs = list(zip(sources.tolist(), counts.tolist(), targets.tolist(), strict=True))
    if not all(0 <= s <= s + n <= len(items) and 0 <= t <= len(out) - n for s, n, t in runs):
        raise ValueError("a run lies outside its array")
    for source, count, target in runs:
        out[target : target + count] = items[source : source + count]


def number_runs(
    numbers: Ints, counts: Ints, positions: NDArray[np.int32], segments: NDArray[np.int32]
) -> None:
    """For runs that lie back to back, give each item its run's number and its position in the run.

    A run with the number 0 is padding, and all its positions are 0.
    """
    segments[:] = numbers.repeat(counts)
    positions[:] = np.arange(len(positions)) - (counts.cumsum() - counts).repeat(counts)
    positions[segments == 0] = 0
