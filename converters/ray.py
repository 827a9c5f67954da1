"""Datasets to and from Ray Data. Needs the extra ``ray``."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mindrecord.converters.ray_tasks import check_shared, own_errors, ray, run_on_ray
from mindrecord.converters.writing import work_folder, write_datasets
from mindrecord.storage.opening import open_shards
from mindrecord.storage.shards.discovery import Location, PathLike

__all__ = ["read_mindrecord", "write_mindrecord"]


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
        split: Which dataset of a folder. It is not needed if the folder has only one.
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
        shard_size: The most bytes of records in a shard, if ``shards`` is not given.
        overwrite: Whether to replace an existing dataset.
    """
    from mindrecord.converters.ray_data import BlocksAsSource

    folder, name = Path(path).parent, Path(path).name
    check_shared(work_folder(folder))
    blocks = dataset.to_arrow_refs()
    with own_errors():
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
