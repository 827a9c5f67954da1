"""The twin of the routine that lays runs of items into packs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Bytes = NDArray[np.uint8]

_OUTSIDE = "a run lies outside its array"


def lay_runs(
    items: Bytes,
    sources: Ints | None,
    counts: Ints,
    per_pack: Ints,
    filler: bytes,
    length: int,
    rows: Ints,
    out: Bytes,
) -> None:
    """Fill the ``rows`` of ``out``, which are ``length`` items each, and as wide as ``filler``.

    Each gets ``per_pack`` runs, back to back, and then the filler. A run is ``count`` of the
    ``items``, from its source on. With no sources, it is its own number in the pack, from 1.
    """
    kind = np.dtype((np.void, len(filler)))
    given, packs = np.frombuffer(items, kind), np.frombuffer(out, kind).reshape(-1, length)
    run = 0
    for row, runs in zip(rows.tolist(), per_pack.tolist(), strict=True):
        if not 0 <= row < len(packs):
            raise ValueError(_OUTSIDE)
        used = 0
        for number, count in enumerate(counts[run : run + runs].tolist(), 1):
            source = 0 if sources is None else int(sources[run + number - 1])
            values: Any = given[source : source + count]
            if sources is None:
                values = np.full(max(count, 0), number, np.int32).view(kind)
            if not 0 <= source <= len(given) or len(values) != count or used + count > length:
                raise ValueError(_OUTSIDE)
            packs[row, used : used + count], used = values, used + count
        packs[row, used:], run = np.frombuffer(filler, kind), run + runs
