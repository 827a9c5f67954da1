"""``storage.discovery`` for URLs: the same rules, applied to a listing and to headers."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from typing import cast

from mindrecord._parallel import map_on_threads
from mindrecord.errors import DataError
from mindrecord.storage import discovery
from mindrecord.storage.discovery import Location, PathLike
from mindrecord.storage.naming import dataset_name, split_name
from mindrecord.storage.remote import store
from mindrecord.storage.remote.cache import Cache, Original
from mindrecord.storage.remote.shards import RemoteShard, RemoteShardSet, read_header
from mindrecord.storage.shard import Shard
from mindrecord.storage.shardset import ShardSet

_MARKER = re.compile(r"\.(.+)\.uploading")


def marker_name(dataset: str) -> str:
    """The object that is there while ``dataset``'s files may be incomplete."""
    return f".{dataset}.uploading"


def open_shards(location: Location, split: str | None = None, verify: bool = True) -> ShardSet:
    if isinstance(location, str | os.PathLike):
        splits = _find(location, split)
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
    return _as_set(discovery.whole(members), verify)


def open_splits(location: PathLike, split: str | None = None) -> dict[str, ShardSet]:
    splits = _find(location, split)
    whole = splits and split is None
    names = list(splits) if whole else [discovery.choose_split(location, splits, split)]
    return {name: _as_set(splits[name], verify=True) for name in names}


def is_dataset(location: PathLike) -> bool:
    folder, name = _resolve(location)
    folder.check_settled(None if name is None else [name])
    datasets = discovery.candidates(folder.objects)
    if name is None:
        return bool(datasets)
    if name in datasets or discovery.candidates([name]) or name.endswith(".db"):
        return True
    try:
        folder.shard(name)
    except DataError:
        return False
    return True


class Folder:
    """The objects under a prefix, as one listing gave them."""

    def __init__(self, url: store.Url, cache: Cache) -> None:
        self.url, self.cache = url, cache
        self.objects = store.list_objects(url)
        self._headers: dict[str, Original] = {}

    def shard(self, name: str) -> Shard:
        self.read_headers([name])
        return _ListedShard(self._headers[name], self)

    def read_headers(self, names: Iterable[str]) -> None:
        """Fetch many side by side, so that ``shard`` finds them here."""
        urls = [self.url / name for name in names if name not in self._headers]
        for original in map_on_threads(read_header, urls, store.CONNECTIONS):
            self._headers[original.url.name] = original

    def check_settled(self, names: Collection[str] | None = None) -> None:
        """Refuse to read files, or any in the folder, that an upload has not finished with."""
        for marker in filter(None, map(_MARKER.fullmatch, self.objects)):
            if names is None or any(may_belong(name, marker[1]) for name in names):
                raise DataError(
                    f"The upload of {self.url / marker[1]} is under way, or was interrupted. "
                    "Wait for it, or run it again."
                )

    def check_unchanged(self) -> None:
        """Headers that were read around an upload could come from two datasets."""
        now = store.list_objects(self.url)
        for name in self._headers:
            if now.get(name) != self.objects.get(name):
                raise DataError(f"{self.url / name} changed while it was opened. Open it again.")


def may_belong(file: str, dataset: str) -> bool:
    return bool(re.fullmatch(rf"{re.escape(dataset)}\d*(\.db)?", file))


class _ListedShard(RemoteShard):
    def __init__(self, original: Original, folder: Folder) -> None:
        super().__init__(original, folder.cache)
        self._folder = folder

    def sibling(self, name: str) -> Shard:
        return self._folder.shard(name)

    def has_sibling(self, name: str) -> bool:
        return name in self._folder.objects


def _resolve(location: PathLike) -> tuple[Folder, str | None]:
    """The folder that ``location`` is or lies in and, in the second case, the file's name."""
    url, cache = store.parse_url(location), Cache()
    if not store.find_object(url):
        folder = Folder(url, cache)
        if folder.objects or "/" not in url.key:
            return folder, None
    folder = Folder(url.parent, cache)
    numbered = (url.name + "0" * width for width in range(4))
    return folder, next((name for name in numbered if name in folder.objects), url.name)


def _find(location: PathLike, split: str | None) -> dict[str, list[Shard]]:
    folder, name = _resolve(location)
    if name is None:
        folder.check_settled()
        folder.read_headers(discovery.candidates(folder.objects))
        splits = discovery.group_splits(folder.objects, folder.shard)
    else:
        folder.check_settled([name])
        member = folder.shard(name)
        discovery.refuse_split(location, split)
        folder.read_headers(filter(member.has_sibling, member.header.addresses))
        shards = discovery.linked_shards(member)
        splits = {split_name(dataset_name([shard.name for shard in shards])): shards}
    folder.check_unchanged()
    return splits


def _as_set(shards: Sequence[Shard], verify: bool) -> ShardSet:
    return RemoteShardSet(cast(Sequence[RemoteShard], shards), verify)
