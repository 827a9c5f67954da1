"""``shards.discovery`` for URLs: the same rules, applied to a listing and to headers."""

import os
from collections.abc import Sequence
from itertools import chain
from typing import cast

from mindrecord.errors import DataError
from mindrecord.storage.naming import dataset_name, split_name
from mindrecord.storage.remote import store
from mindrecord.storage.remote.cache import Cache
from mindrecord.storage.remote.folder import Folder
from mindrecord.storage.remote.shards import RemoteShard, RemoteShardSet
from mindrecord.storage.shards import discovery
from mindrecord.storage.shards.discovery import Location, Members, PathLike
from mindrecord.storage.shards.shardset import ShardSet


def open_shards(location: Location, split: str | None = None, verify: bool = True) -> ShardSet:
    if isinstance(location, str | os.PathLike):
        splits = _whole_splits(location, split)
        return _as_set(splits[discovery.choose_split(location, splits, split)], verify)
    discovery.refuse_split(location, split)
    urls, cache = list(map(store.parse_url, location)), Cache()
    folders = {parent: Folder(parent, cache) for parent in {url.parent for url in urls}}
    for parent, folder in folders.items():
        names = [url.name for url in urls if url.parent == parent]
        folder.check_settled(names)
        folder.read_headers(names)
        folder.check_unchanged()
    members = discovery.of_one_run([folders[url.parent].shard(url.name) for url in urls])
    return _as_set(members, verify)


def open_splits(location: PathLike, split: str | None = None) -> dict[str, ShardSet]:
    splits = _whole_splits(location, split)
    return {name: _as_set(members, verify=True) for name, members in splits.items()}


def members_by_split(
    location: PathLike, split: str | None = None, strict: bool = False
) -> tuple[Folder, dict[str, Members]]:
    """As its local namesake, with the folder that they are in."""
    folder, name = _resolve(location)
    if name is None:
        folder.check_settled()
        folder.read_headers(discovery.candidates(folder.files))
        splits = discovery.splits_among(folder.url, folder.files, folder.shard, split, strict)
    else:
        folder.check_settled([name])
        member = folder.shard(name)
        discovery.refuse_split(location, split)
        folder.read_headers(filter(member.has_sibling, member.header.addresses))
        members = discovery.linked(member)
        splits = {split_name(dataset_name([member.name for member in members])): members}
    folder.check_unchanged()
    return folder, splits


def is_dataset(location: PathLike) -> bool:
    folder, name = _resolve(location)
    folder.check_settled(None if name is None else [name])
    datasets = discovery.candidates(folder.files)
    if name is None:
        return bool(datasets)
    if name in datasets or discovery.candidates([name]) or name.endswith(".db"):
        return True
    try:
        folder.shard(name)
    except DataError:
        return False
    return True


def _resolve(location: PathLike) -> tuple[Folder, str | None]:
    """The folder that ``location`` is or lies in and, in the second case, the file's name."""
    url, cache = store.parse_url(location), Cache()
    if not store.find_object(url):
        folder = Folder(url, cache)
        if folder.objects or "/" not in url.key:
            return folder, None
    folder = Folder(url.parent, cache)
    numbered = (url.name + "0" * width for width in range(4))
    return folder, next((name for name in numbered if name in folder.files), url.name)


def _whole_splits(location: PathLike, split: str | None) -> dict[str, Members]:
    _, splits = members_by_split(location, split)
    discovery.whole(chain(*splits.values()))  # Without their headers, shards can pass for splits.
    return splits


def _as_set(members: Members, verify: bool) -> ShardSet:
    return RemoteShardSet(cast(Sequence[RemoteShard], discovery.whole(members)), verify)
