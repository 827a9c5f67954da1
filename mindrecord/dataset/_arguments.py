"""Checks of users' arguments, with MindSpore's exception classes."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

from mindrecord.errors import UsageError

MAX_WORKERS = 1024

Names = str | Sequence[str]


def integer(name: str, value: Any, least: int = 0, most: int = 2**63 - 1) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be an int, not {value!r}.")
    if not least <= int(value) <= most:
        bounds = f"at least {least}" if int(value) < least else f"at most {most}"
        raise UsageError(f"{name} must be {bounds}, not {value}.")
    return int(value)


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
