"""The classes from which MindSpore's users derive operators of their own."""

from abc import ABCMeta
from typing import Any

from mindrecord.pipeline.operators import Operator


class PyTensorOperation:
    """A base for your own operators, which ``map`` treats as functions.

    Define ``__call__`` or ``_execute_py``.
    """

    def __call__(self, *values: Any) -> Any:
        return self._execute_py(*values)

    def _execute_py(self, *values: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__.")


class TensorOperation(metaclass=ABCMeta):  # noqa: B024
    """As ``PyTensorOperation``. All of our operators are instances of it too."""

    __call__, _execute_py = PyTensorOperation.__call__, PyTensorOperation._execute_py


TensorOperation.register(Operator)  # type: ignore[type-abstract]
