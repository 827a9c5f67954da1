"""Functions as Ray tasks, with their errors and warnings as they would be without Ray."""

import os
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from mindrecord._extras import require
from mindrecord.errors import DataError, Message, MindRecordWarning, warn
from mindrecord.storage.scratch import scratch_folder

ray: Any = require("ray", "ray")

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
            with own_errors():
                result = ray.get(finished)
            yield result
    finally:
        for task in pending:
            ray.cancel(task, force=True)
        if pending:  # The caller is about to clear the folder that they write to.
            ray.wait(pending, num_returns=len(pending), timeout=_CANCEL_SECONDS)


def map_on_ray(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """As ``map``. A task's warnings are given here, when its result is."""
    call, shared = ray.remote(max_retries=_RETRIES)(_call_with_warnings), ray.put(function)
    pending = deque(call.remote(shared, item) for item in items)
    try:
        while pending:
            with own_errors():
                result, messages = ray.get(pending.popleft())
            for message in messages:
                warn(message)
            yield result
    finally:
        for task in pending:
            ray.cancel(task)


def check_shared(dest: Path, source: Path | None = None) -> None:
    """Refuse unless each node that runs tasks has ``source``, and can write in ``dest``."""
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    probe = ray.remote(num_cpus=0)(_what_is_not_shared)
    expected = ray.put((source, source and _glimpse(source)))  # This also connects to the cluster.
    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    with scratch_folder(dest) as token, own_errors():
        places = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes)
        probes = [probe.options(scheduling_strategy=at).remote(token, expected) for at in places]
        for node, fault in zip(nodes, ray.get(probes), strict=True):
            if fault:
                raise DataError(
                    f"Ray's node {node['NodeManagerAddress']} {fault}. Every node must have the "
                    "source and the destination, or for URLs MINDRECORD_CACHE_DIR, at one path."
                )


def _what_is_not_shared(token: Path, expected: tuple[Path | None, object]) -> str | None:
    source, glimpse = expected
    if source and _glimpse(source) != glimpse:
        return f"does not see the same {source}"
    if not token.is_dir():
        return f"does not see the same {token.parent}"
    return None if os.access(token, os.W_OK) else f"cannot write in {token.parent}"


def _glimpse(path: Path) -> object:
    """Enough to tell a file or a folder from an empty mount point, or from nothing."""
    with suppress(OSError):
        if not path.is_dir():
            return f"{path.stat().st_size} bytes"
        with os.scandir(path) as entries:
            return any(not entry.name.startswith(".") for entry in entries)
    return None


@contextmanager
def own_errors() -> Iterator[None]:
    """A task's error as it would be without Ray, and Ray's own as one that may pass."""
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:
        raise OSError(f"Ray could not finish a task: {error}") from error


def _call(function: Callable[[T], R], item: T) -> R:
    return function(item)


def _call_with_warnings(function: Callable[[T], R], item: T) -> tuple[R, list[str]]:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", MindRecordWarning)
        result = function(item)
    return result, [Message(each.message) for each in caught if each.category is MindRecordWarning]
