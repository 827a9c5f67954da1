"""Operators on rows of tokens or ids."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset.text._strings import strings
from mindrecord.dataset.transforms._values import vector
from mindrecord.errors import UsageError
from mindrecord.format.batch import Array
from mindrecord.pipeline.operators import Operator


class Ngram(Operator):
    """Join each ``n`` neighbouring words, for each ``n`` in turn. Too few words give ``""``.

    A pad is (word, how many), of which at most ``n - 1`` are used.
    """

    def __init__(
        self,
        n: int | Sequence[int],
        left_pad: tuple[str, int] | None = ("", 0),
        right_pad: tuple[str, int] | None = ("", 0),
        separator: str | None = " ",
    ) -> None:
        self.n = [check.integer("n", size, 1) for size in (n if isinstance(n, Sequence) else [n])]
        if not self.n:
            raise ValueError("n is empty.")
        self.left_pad, self.right_pad = _pad("left_pad", left_pad), _pad("right_pad", right_pad)
        self.separator = " " if separator is None else check.instance("separator", separator, str)

    def __call__(self, value: Any) -> Array:
        words, grams = strings(self, value, (1,)).tolist(), []
        (left, before), (right, after) = self.left_pad, self.right_pad
        for n in self.n:
            padded = [left] * min(before, n - 1) + words + [right] * min(after, n - 1)
            starts = range(len(padded) - n + 1)
            grams += [self.separator.join(padded[start : start + n]) for start in starts] or [""]
        return np.array(grams)


class SlidingWindow(Operator):
    """Give every run of ``width`` neighbours as a row. Too short an input gives shape (0,)."""

    def __init__(self, width: int, axis: int = 0) -> None:
        self.width = check.integer("width", width, 1)
        self.axis = check.integer("axis", axis, -(2**31))
        if axis not in (0, -1):
            raise UsageError(f"axis must be 0 or -1, not {axis}.")

    def __call__(self, value: Any) -> Array:
        array = vector(self, value)
        if len(array) < self.width:
            return array[:0]
        return np.lib.stride_tricks.sliding_window_view(array, self.width).copy()


class TruncateSequencePair(Operator):
    """Shorten the longer of two columns, the second on a tie, to ``max_length`` in all."""

    _default_inputs = 2

    def __init__(self, max_length: int) -> None:
        self.max_length = check.integer("max_length", max_length)

    def __call__(self, first: Any, second: Any) -> tuple[Array, Array]:
        first, second = vector(self, first), vector(self, second)
        first = first[: max(self.max_length - len(second), (self.max_length + 1) // 2)]
        return first.copy(), second[: self.max_length - len(first)].copy()


def _pad(name: str, pad: tuple[str, int] | None) -> tuple[str, int]:
    match pad:
        case None:
            return "", 0
        case (str() as word, int() as width):
            return word, check.integer(f"The width of {name}", width)
    raise ValueError(f"{name} must be (word, width), not {pad!r}.")
