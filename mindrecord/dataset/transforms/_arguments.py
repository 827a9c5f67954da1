"""Checks of operators' arguments. Each returns the value, or raises what MindSpore does."""

from collections.abc import Sequence
from numbers import Real
from typing import Any, TypeVar

import numpy as np

from mindrecord.dataset._arguments import integer as integer

T = TypeVar("T")


def instance(name: str, value: T, *kinds: type) -> T:
    if not isinstance(value, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"{name} must be of type {wanted}, not {value!r}.")
    return value


def number(name: str, value: Any, least: float = -(2**24), most: float = 2**24) -> float:
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not least <= float(value) <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {value}.")
    return float(value)


def sequence(name: str, value: Any) -> Sequence[Any]:
    """A list, a tuple or an array, as a list."""
    return list(instance(name, value, list, tuple, np.ndarray))


def element_type(name: str, value: Any, kinds: str = "biufU") -> np.dtype[Any]:
    """One of ``mindrecord.dtype``, a NumPy type or its name, of one of NumPy's ``kinds``."""
    found = np.dtype(str if isinstance(value, str) and value == "string" else value)
    if value is None or found.kind not in kinds:
        raise TypeError(f"{name} cannot be {value!r} here.")
    return found
