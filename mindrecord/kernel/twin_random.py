"""The kernel's routines for random operators, in NumPy: their specification, and their stand-in."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Reals = NDArray[np.float64]


def scramble(numbers: Ints, key: int | Ints) -> Ints:
    """For each number 63 random bits, from SplitMix64's finaliser."""
    bits = numbers.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.asarray(key, np.uint64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray((bits ^ bits >> np.uint64(31)) >> np.uint64(1), np.int64)


def uniform(positions: Ints, key: int | Ints) -> Reals:
    """For each position a draw from (0, 1), both ends excluded."""
    return ((scramble(positions, key) >> 11) + 0.5) / 2**52


def draw(places: Ints, key: int, draws: Reals) -> None:
    """Fill a row of ``draws`` for each place."""
    draws[:] = uniform(np.arange(draws.shape[1]), scramble(places, key)[:, None])


def draw_boxes(
    draws: Reals,
    sizes: Ints,
    scale: tuple[float, float],
    ratio: tuple[float, float],
    attempts: int,
    boxes: Ints,
) -> None:
    """For each image's height and width, note the top, left, height and width of a random box.

    Its share of the area is uniform in ``scale``, and its width over its height log-uniform in
    ``ratio``. Of its three draws, the first seeds the attempts, and the others place the box.
    """
    (least, most), (narrowest, widest) = scale, ratio
    # Where no attempt fits, the largest box of an allowed ratio is taken from the middle.
    boxes[:, 2:] = np.minimum(sizes, _round(sizes[:, ::-1] * [1 / narrowest, widest])).clip(1)
    boxes[:, :2] = (sizes - boxes[:, 2:] + 1) // 2
    keys, pending = scramble((draws[:, :1] * 2**52).astype(np.int64), 0), np.arange(len(sizes))
    for attempt in range(attempts):
        shares, turns = uniform(np.arange(2) + 2 * attempt, keys[pending]).T
        areas = sizes[pending].prod(axis=1, dtype=float) * (least + (most - least) * shares)
        ratios = narrowest * np.exp(math.log(widest / narrowest) * turns)
        widths = _round(np.sqrt(areas * ratios))
        sides = np.stack([_round(widths / ratios), widths], axis=1)
        fits: Any = ((sides > 0) & (sides <= sizes[pending])).all(axis=1)
        rows, pending = pending[fits], pending[~fits]
        boxes[rows, 2:] = sides[fits]
        boxes[rows, :2] = draws[rows, 1:] * (sizes[rows] - sides[fits] + 1)
        if not len(pending):
            return


def _round(values: Any) -> Ints:
    return np.asarray(np.fmin(values + 0.5, 2**62), np.int64)
