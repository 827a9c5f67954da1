"""Checks of users' arguments. Each returns the value, or raises the class that MindSpore does."""

import os
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mindrecord.errors import Message, UsageError

MAX_WORKERS = 1024

T = TypeVar("T")
Names = str | Sequence[str]


class Recorded:
    """Keeps the arguments that it was made with, so that MindSpore's class can be given them."""

    _given: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *arguments: Any, **keywords: Any) -> Any:
        made = super().__new__(cls)
        made._given = arguments, keywords
        return made


def instance(name: str, value: T, *kinds: type) -> T:
    if not isinstance(value, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise TypeError(f"{name} must be of type {wanted}, not {value!r}.")
    return value


def integer(name: str, value: Any, least: int = 0, most: int = 2**63 - 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an int, not {value!r}.")
    if not least <= int(value) <= most:
        bounds = f"at least {least}" if int(value) < least else f"at most {most}"
        raise UsageError(Message(name, f" must be {bounds}, not {value}."))
    return int(value)


def number(name: str, value: Any, least: float = -(2**24), most: float = 2**24) -> float:
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not least <= float(value) <= most:
        raise UsageError(Message(name, f" must be from {least} to {most}, not {value}."))
    return float(value)


def count_or_all(name: str, value: Any) -> int | None:
    """None and 0 both mean all."""
    return None if value is None else integer(name, value) or None


def count_or_endless(name: str, value: Any) -> int | None:
    """None and -1 both mean no limit."""
    return None if value is None or integer(name, value, -1) == -1 else integer(name, value, 1)


def workers(value: Any) -> int | None:
    return None if value is None else integer("num_parallel_workers", value, 1, MAX_WORKERS)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return value


def function(name: str, value: Any) -> Callable[..., Any]:
    if not callable(value):
        raise TypeError(f"{name} must be callable, not {value!r}.")
    return value  # type: ignore[no-any-return]


def one_of(name: str, value: Any, allowed: Sequence[str]) -> str:
    if instance(name, value, str) not in allowed:
        raise UsageError(Message(name, f" must be one of {', '.join(allowed)}, not {value!r}."))
    return str(value)


def sequence(name: str, value: Any) -> Sequence[Any]:
    """A list, a tuple or an array, as a list."""
    return list(instance(name, value, list, tuple, np.ndarray))


def numpy_type(value: Any) -> np.dtype[Any]:
    """One of ``mindrecord.dtype`` or of MindSpore's dtypes, a NumPy type, or a name."""
    if type(value).__module__.startswith("mindspore."):
        value = str(value).lower()  # They print as "Int32".
    return np.dtype(str if isinstance(value, str) and value == "string" else value)


def element_type(name: str, value: Any, kinds: str = "biufU") -> np.dtype[Any]:
    """A type of one of NumPy's ``kinds``."""
    found = numpy_type(value)
    if value is None or found.kind not in kinds:
        raise TypeError(f"{name} cannot be {value!r} here.")
    return found


def interval(name: str, value: Any, least: float = 0, most: float = 2**24) -> tuple[float, float]:
    if len(sequence(name, value)) != 2:
        raise TypeError(f"{name} must be (least, most), not {value!r}.")
    start, end = (number(name, each, least, most) for each in value)
    if start > end:
        raise ValueError(f"{name} must be (least, most), not {value!r}.")
    return start, end


def path(name: str, value: Any) -> str:
    found = os.fspath(value) if isinstance(value, str | os.PathLike) else None
    if not isinstance(found, str):
        raise TypeError(f"{name} must be a path, not {value!r}.")
    if not found:
        raise UsageError(f"{name} must not be empty.")
    return found


def existing(name: str, value: Any, exists: Callable[[Path], bool] = Path.is_dir) -> Path:
    if not exists(Path(path(name, value))):
        kind = "folder" if exists is Path.is_dir else "file"
        raise UsageError(f"{name} is {os.fspath(value)!r}, and there is no such {kind}.")
    return Path(value)


def paths(name: str, value: Any) -> list[str]:
    """One path or several, as a list."""
    given = value if isinstance(value, list | tuple) else [value]
    if not all(isinstance(item, str | os.PathLike) for item in given):
        raise TypeError(f"{name} must be a path or a list of paths, not {value!r}.")
    if not given or not all(given):
        raise UsageError(f"{name} must not be empty.")
    return list(map(os.fspath, given))


def names(name: str, value: Any) -> tuple[str, ...]:
    given = (value,) if isinstance(value, str) else value
    if not isinstance(given, list | tuple) or not all(isinstance(item, str) for item in given):
        raise TypeError(f"{name} must be a column's name or a list of names, not {value!r}.")
    if not given or not all(given):
        raise UsageError(f"{name} must not be empty.")
    if len(set(given)) < len(given):
        raise UsageError(f"{name} would name a column twice: {list(given)}.")
    return tuple(given)


def optional_names(name: str, value: Any) -> tuple[str, ...] | None:
    return None if value is None else names(name, value)
