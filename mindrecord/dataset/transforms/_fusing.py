"""Neighbouring operators that are faster as one."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

from mindrecord.dataset._operator import Operator

Step = Callable[..., Any]


class Fusing(Operator):
    @abstractmethod
    def _after(self, previous: Step) -> Operator | None:
        """One operator with the exact results of ``previous`` and then this, if there is one."""


def fused(steps: Iterable[Step], start: int = 0) -> list[tuple[int, Step]]:
    """Number the steps, and merge pairs. A pair has its second's number, and so its draws."""
    found: list[tuple[int, Step]] = []
    for number, step in enumerate(steps, start):
        if found and isinstance(step, Fusing) and (both := step._after(found[-1][1])):
            found[-1] = number, both
        else:
            found.append((number, step))
    return found
