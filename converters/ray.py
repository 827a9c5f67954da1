"""Conversion as Ray tasks, and datasets to and from Ray Data. Needs the extra ``ray``."""

from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

from mindrecord._extras import require

ray = require("ray", "ray")

T = TypeVar("T")
R = TypeVar("R")

_RETRIES = 3
_CANCEL_SECONDS = 10


def run_on_ray(function: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
    """Yield ``function(item)`` for each item, as they finish. Ray runs a lost one again."""
    call, shared = ray.remote(max_retries=_RETRIES)(_call), ray.put(function)
    pending = [call.remote(shared, item) for item in items]
    try:
        while pending:
            (finished,), pending = ray.wait(pending)
            yield ray.get(finished)
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:
        raise OSError(f"Ray could not finish a task: {error}") from error
    finally:
        for task in pending:
            ray.cancel(task, force=True)
        if pending:  # The caller is about to clear the folder that they write to.
            ray.wait(pending, num_returns=len(pending), timeout=_CANCEL_SECONDS)


def _call(function: Callable[[T], R], item: T) -> R:
    return function(item)
