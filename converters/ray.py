"""Conversion as Ray tasks, and datasets to and from Ray Data. Needs the extra ``ray``."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from mindrecord._extras import require
from mindrecord.converters.writing import write_datasets
from mindrecord.storage.discovery import Location, PathLike, open_shards

__all__ = ["read_mindrecord", "write_mindrecord"]

ray = require("ray", "ray")

T = TypeVar("T")
R = TypeVar("R")

_RETRIES = 3
_CANCEL_SECONDS = 10


def read_mindrecord(
    path: Location,
    split: str | None = None,
    *,
    columns: Iterable[str] | None = None,
    **options: Any,
) -> Any:
    """A dataset as a ``ray.data.Dataset``, with the columns that ``Reader.to_arrow`` gives.

    Args:
        path: As for ``mindrecord.open``. Every node must be able to read it.
        split: Which dataset of a folder. A sole one needs no name.
        columns: The columns to read; by default all.
        options: For ``ray.data.read_datasource``, such as ``override_num_blocks``.
    """
    from mindrecord.converters.ray_data import ShardsAsBlocks

    return ray.data.read_datasource(ShardsAsBlocks(open_shards(path, split), columns), **options)


def write_mindrecord(
    dataset: Any,
    path: PathLike,
    *,
    shards: int | None = None,
    shard_size: int | None = None,
    overwrite: bool = False,
) -> int:
    """Write a ``ray.data.Dataset`` whole or not at all, and return its number of rows.

    Args:
        dataset: It runs once, and is held in Ray's object store while the shards are written.
        path: The dataset's name, such as ``out/train.mindrecord``. Every node must see its folder.
        shards: Exactly this many shards.
        shard_size: Or as many as it takes, with at most this many bytes of records in each.
        overwrite: Whether to replace an existing dataset.
    """
    from mindrecord.converters.ray_data import BlocksAsSource

    folder, name = Path(path).parent, Path(path).name
    blocks = dataset.to_arrow_refs()
    with _own_errors():
        source = BlocksAsSource(blocks)
    outcomes = write_datasets(
        folder,
        {name: source},
        shards=shards,
        shard_size=shard_size,
        overwrite=overwrite,
        workers=1,
        runner=run_on_ray,
    )
    return outcomes[name].rows


def run_on_ray(function: Callable[[T], R], items: Iterable[T]) -> Generator[R, None, None]:
    """Yield ``function(item)`` for each item, as they finish. Ray runs a lost one again."""
    call, shared = ray.remote(max_retries=_RETRIES)(_call), ray.put(function)
    pending = [call.remote(shared, item) for item in items]
    try:
        while pending:
            (finished,), pending = ray.wait(pending)
            with _own_errors():
                result = ray.get(finished)
            yield result
    finally:
        for task in pending:
            ray.cancel(task, force=True)
        if pending:  # The caller is about to clear the folder that they write to.
            ray.wait(pending, num_returns=len(pending), timeout=_CANCEL_SECONDS)


@contextmanager
def _own_errors() -> Iterator[None]:
    """A task's error as it would be without Ray, and Ray's own as one that may pass."""
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        raise error.cause from error
    except ray.exceptions.RayError as error:
        raise OSError(f"Ray could not finish a task: {error}") from error


def _call(function: Callable[[T], R], item: T) -> R:
    return function(item)
