"""Opens the shards that a user names, on the local disk or in an object store.

The code for object stores is imported only when a URL is given, to keep start-up quick.
"""

from mindrecord.storage.shards import discovery
from mindrecord.storage.shards.discovery import Location, PathLike
from mindrecord.storage.shards.shardset import ShardSet
from mindrecord.storage.urls import is_url


def open_shards(location: Location, split: str | None = None, verify: bool = True) -> ShardSet:
    """One shard finds the rest, a list means just those, and a folder means one of its splits."""
    if is_url(location):
        from mindrecord.storage.remote import finding

        return finding.open_shards(location, split, verify)
    return discovery.open_local(location, split, verify)


def open_splits(location: PathLike, split: str | None = None) -> dict[str, ShardSet]:
    """Every split of a folder, or just ``split``; or the one dataset of a shard."""
    if is_url(location):
        from mindrecord.storage.remote import finding

        return finding.open_splits(location, split)
    return discovery.open_local_splits(location, split)


def is_dataset(location: PathLike) -> bool:
    """Whether ``location`` means MindRecord data, sound or not, and not a raw source."""
    if is_url(location):
        from mindrecord.storage.remote import finding

        return finding.is_dataset(location)
    return discovery.is_local_dataset(location)
