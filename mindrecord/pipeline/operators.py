"""What ``map`` knows about operators."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard

from mindrecord._arguments import Recorded
from mindrecord.format.batch import Array
from mindrecord.pipeline.deferred import CannotDefer, Deferred
from mindrecord.pipeline.draws import Draws, draws_for_call

#: An operator, or a user's function.
Operation = Callable[..., Any]


class Operator(Recorded, ABC):
    """Takes one value for each input column. Several outputs come back as a tuple."""

    #: How many leading columns ``map`` passes when ``input_columns`` is not given.
    _default_inputs = 1
    #: How many random numbers it needs for a row.
    _draws = 0
    #: Whether it calls a function that the user gave it.
    _has_users_code = False
    #: Whether MindSpore has it only in Python, which changes what its ``Compose`` returns.
    _is_python_there = False

    def __init__(self) -> None: ...

    @abstractmethod
    def __call__(self, *values: Any) -> Any: ...

    def _with_draws(self, draws: Sequence[float], *values: Any) -> Any:
        """A pure function of a row and of ``_draws`` numbers, each from 0 up to 1."""
        return self(*values)

    def _parts(self) -> Sequence[Operation]:
        """The operations that a ``map`` runs in its place."""
        return [self]

    def _defer(self, draws: Draws, *columns: Any) -> Sequence[Deferred]:
        """Note the work on a chunk's columns, which may be deferred themselves, or lists.

        Computed, the results must equal those of the calls row by row.
        """
        raise CannotDefer

    def _on_batch(self, *columns: Array) -> Array | tuple[Array, ...] | None:
        """Work on many rows at once, or return None to be called for each.

        The columns are dense, with the row as their first axis. The result, stacked, must equal
        that of the calls row by row; so must any error, for which returning None will do.
        """
        return None


class RandomOperator(Operator):
    """Draws, then applies. In a ``map``, the draws of a whole chunk are made at once."""

    def __call__(self, *values: Any) -> Any:
        return self._with_draws(draws_for_call(self._draws), *values)

    @abstractmethod
    def _with_draws(self, draws: Sequence[float], *values: Any) -> Any: ...


def is_ours(operation: Operation) -> TypeGuard[Operator]:
    """A subclass with a ``__call__`` of its own counts as a user's function."""
    is_operator = isinstance(operation, Operator)
    return is_operator and type(operation).__call__.__module__.startswith("mindrecord.")


def has_users_code(operation: Operation) -> bool:
    return not is_ours(operation) or operation._has_users_code


def draws_of(operation: Operation) -> int:
    return operation._draws if is_ours(operation) else 0


def parts_of(operations: Sequence[Operation]) -> list[Operation]:
    return [part for each in operations for part in (each._parts() if is_ours(each) else [each])]


def defers(operation: Operation) -> TypeGuard[Operator]:
    return is_ours(operation) and type(operation)._defer is not Operator._defer


def works_on_batches(operation: Operation) -> TypeGuard[Operator]:
    return is_ours(operation) and type(operation)._on_batch is not Operator._on_batch
