"""Operators that are made of other operators, or of plain functions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mindrecord.dataset._operator import Operator, generator
from mindrecord.dataset.transforms import _arguments as check
from mindrecord.dataset.transforms._fusing import Step, fused
from mindrecord.errors import DataError
from mindrecord.format.batch import Array


class _Compound(Operator):
    def __init__(self, transforms: Sequence[Step]) -> None:
        self.transforms = check.sequence("transforms", transforms)
        if not self.transforms:
            raise ValueError("transforms is empty.")
        for step in self.transforms:
            if not callable(step):
                raise TypeError(f"transforms must hold operators or functions, not {step!r}.")
        self._default_inputs = getattr(self.transforms[0], "_default_inputs", 1)


class Compose(_Compound):
    """Apply operators and functions in order. Several outputs are the next step's arguments."""

    def __init__(self, transforms: Sequence[Step]) -> None:
        super().__init__(transforms)
        self._steps: list[Any] = [step for _, step in fused(self.transforms)]

    def __call__(self, *values: Any) -> Any:
        return _run(self._steps, values)

    def _on_batch(self, *columns: Array) -> Array | tuple[Array, ...] | None:
        if not all(map(_works_on_batches, self._steps)):
            return None
        for step in self._steps:
            result = step._on_batch(*columns)
            if result is None:
                return None
            columns = result if isinstance(result, tuple) else (result,)
        return columns if len(columns) > 1 else columns[0]


class RandomApply(_Compound):
    """Apply the whole list with probability ``prob``, and otherwise none of it."""

    def __init__(self, transforms: Sequence[Step], prob: float = 0.5) -> None:
        super().__init__(transforms)
        self.prob = check.number("prob", prob, 0, 1)

    def __call__(self, *values: Any) -> Any:
        return _run(self.transforms if generator().random() < self.prob else (), values)


class RandomChoice(_Compound):
    """Apply one entry of the list, each as likely as the others."""

    def __call__(self, *values: Any) -> Any:
        return _run([generator().choice(self.transforms)], values)


def _works_on_batches(step: Step) -> bool:
    return isinstance(step, Operator) and type(step)._on_batch is not Operator._on_batch


def _run(steps: Sequence[Step], values: tuple[Any, ...]) -> Any:
    for step in steps:
        result = step(*values)
        if result is None:
            raise DataError(f"{step!r} returned None, where a value is needed.")
        values = result if isinstance(result, tuple) else (result,)
    # PIL images stay as they are, for the operators that follow. Bytes would lose trailing NULs.
    values = tuple(
        np.asarray(value) if isinstance(value, int | float | str | list | np.generic) else value
        for value in values
    )
    return values if len(values) > 1 else values[0]
