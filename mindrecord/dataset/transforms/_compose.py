"""Operators that are made of other operators, or of plain functions."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset import _host
from mindrecord.dataset.transforms._values import is_pil
from mindrecord.errors import DataError
from mindrecord.pipeline.draws import generator_from, index_below
from mindrecord.pipeline.operators import (
    Operation,
    RandomOperator,
    draws_of,
    has_users_code,
    is_ours,
    parts_of,
)

#: An operation, and the draws that it is to have.
Drawn = tuple[Operation, Sequence[float]]


class Compound(RandomOperator):
    """Its draws are those of its steps, in turn, after any of its own."""

    def __init__(self, transforms: Sequence[Operation], own_draws: int) -> None:
        self.transforms = check.sequence("transforms", transforms)
        if not self.transforms:
            raise ValueError("transforms is empty.")
        for step in self.transforms:
            check.function("Each of transforms", step)
        self._default_inputs = getattr(self.transforms[0], "_default_inputs", 1)
        self._has_users_code = any(map(has_users_code, self.transforms))
        self._draws = own_draws + sum(map(draws_of, self.transforms))

    @abstractmethod
    def _chosen(self, draws: Sequence[float]) -> Iterable[Drawn]:
        """The steps that this row takes."""

    def _with_draws(self, draws: Sequence[float], *values: Any) -> Any:
        return _run(self._chosen(draws), values)


class Compose(Compound):
    """Apply operators and functions in order. Several outputs are the next step's arguments."""

    def __init__(self, transforms: Sequence[Operation]) -> None:
        super().__init__(transforms, own_draws=0)
        self._is_python_there = any(is_ours(s) and s._is_python_there for s in self.transforms)

    def __call__(self, *values: Any) -> Any:
        result = super().__call__(*values)
        # Where MindSpore runs it in Python it returns a tuple, and scripts take `[0]` of that.
        if _host.host and (self._is_python_there or (len(values) == 1 and is_pil(values[0]))):
            return result if isinstance(result, tuple) else (result,)
        return result

    def _chosen(self, draws: Sequence[float]) -> Iterable[Drawn]:
        return dealt(self.transforms, draws)

    def _parts(self) -> Sequence[Operation]:
        """Users' functions stay in a ``Compose``, which checks what they return."""
        parts: list[Operation] = []
        for is_users, run in groupby(self.transforms, has_users_code):
            steps = list(run)
            parts += [Compose(steps)] if is_users else parts_of(steps)
        return parts


class RandomApply(Compound):
    """Apply the whole list with probability ``prob``, and otherwise none of it."""

    def __init__(self, transforms: Sequence[Operation], prob: float = 0.5) -> None:
        super().__init__(transforms, own_draws=1)
        self.prob = check.number("prob", prob, 0, 1)

    def _chosen(self, draws: Sequence[float]) -> Iterable[Drawn]:
        return dealt(self.transforms if draws[0] < self.prob else (), draws[1:])


class RandomChoice(Compound):
    """Apply one entry of the list, each as likely as the others."""

    def __init__(self, transforms: Sequence[Operation]) -> None:
        super().__init__(transforms, own_draws=1)

    def _chosen(self, draws: Sequence[float]) -> Iterable[Drawn]:
        return dealt([self.transforms[index_below(draws[0], len(self.transforms))]], draws[1:])


class RandomOrder(Compound):
    """Apply all entries of the list, in a random order."""

    _is_python_there = True

    def __init__(self, transforms: Sequence[Operation]) -> None:
        super().__init__(transforms, own_draws=1)

    def _chosen(self, draws: Sequence[float]) -> Iterable[Drawn]:
        steps = list(dealt(self.transforms, draws[1:]))
        generator_from(draws[0]).shuffle(steps)
        return steps


def dealt(steps: Sequence[Operation], draws: Sequence[float]) -> Iterator[Drawn]:
    for step in steps:
        own, draws = draws[: draws_of(step)], draws[draws_of(step) :]
        yield step, own


def _run(steps: Iterable[Drawn], values: tuple[Any, ...]) -> Any:
    for step, draws in steps:
        result = step._with_draws(draws, *values) if is_ours(step) else step(*values)
        if result is None:
            raise DataError(f"{step!r} returned None, where a value is needed.")
        values = result if isinstance(result, tuple) else (result,)
    # PIL images stay as they are, for the operators that follow. Bytes would lose trailing NULs.
    values = tuple(
        np.asarray(value) if isinstance(value, int | float | str | list | np.generic) else value
        for value in values
    )
    return values if len(values) > 1 else values[0]
