"""Whose turn it is at each position, so that every prefix keeps given proportions.

The inputs are the leaves of a Huffman tree. Each fork deals its positions to its two sides as
evenly as can be, by rounding. So any position is found without those before it.

Checkpoints rely on these exact turns, so tests pin them.
"""

import heapq
import math
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mindrecord.format.batch import Ints

#: Up to here, rounding in float64 moves a count by one at most for each position.
MAX_POSITIONS = 2**50


class _Fork(NamedTuple):
    #: That of the lighter side.
    share: float
    #: A fork, or an input's number.
    light: "_Fork | int"
    heavy: "_Fork | int"


class Turns:
    """An input whose weight is 0 has no turn."""

    def __init__(self, weights: Sequence[float]) -> None:
        heap: list[tuple[float, int, _Fork | int]]
        heap = sorted((weight, -n, n) for n, weight in enumerate(weights) if weight)
        #: For each input, the forks on its way from the root: the share, and whether it is light.
        self._ways: dict[int, list[tuple[float, bool]]] = {}
        while len(heap) > 1:
            (less, _, light), (more, tie, heavy) = heapq.heappop(heap), heapq.heappop(heap)
            heapq.heappush(heap, (less + more, tie, _Fork(less / (less + more), light, heavy)))
        self._root = heap[0][2]
        pending: list[tuple[_Fork | int, list[tuple[float, bool]]]] = [(self._root, [])]
        while pending:
            node, way = pending.pop()
            if isinstance(node, int):
                self._ways[node] = way
            else:
                pending.append((node.light, [*way, (node.share, True)]))
                pending.append((node.heavy, [*way, (node.share, False)]))

    def count(self, number: int, positions: int) -> int:
        """How many of the first ``positions`` are that input's."""
        if number not in self._ways:
            return 0
        for share, is_light in self._ways[number]:
            light = math.ceil(positions * share - 0.5)
            positions = light if is_light else positions - light
        return positions

    def reach(self, number: int, rows: int, most: int) -> int:
        """How many positions, up to ``most``, need no more than ``rows`` of that input."""
        return bisect_right(range(most + 1), rows, key=lambda at: self.count(number, at)) - 1

    def locate(self, positions: Ints) -> tuple[Ints, Ints]:
        """For each position, the input, and how many turns that input has had before."""
        numbers, turns = np.empty_like(positions), positions.copy()
        pending = [(self._root, np.arange(len(positions)))]
        while pending:
            node, own = pending.pop()
            if isinstance(node, int):
                numbers[own] = node
            elif len(own):
                at = turns[own]
                before, after = np.ceil(np.add.outer([0, 1], at) * node.share - 0.5).astype(
                    np.int64
                )
                is_light = after > before
                turns[own] = np.where(is_light, before, at - before)
                pending += (node.light, own[is_light]), (node.heavy, own[~is_light])
        return numbers, turns
