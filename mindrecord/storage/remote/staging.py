"""Local stand-ins for a source, a destination or a shard that is in a store."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mindrecord.errors import DataError, Message, keyword, standing_in
from mindrecord.format.header import digest, is_plain_name
from mindrecord.storage.commit.transaction import Transaction
from mindrecord.storage.commit_plan import finish_interrupted
from mindrecord.storage.remote import client, settings, store
from mindrecord.storage.remote.cache import Cache
from mindrecord.storage.remote.folder import Folder
from mindrecord.storage.remote.uploading import files_to_replace, upload_datasets
from mindrecord.storage.scratch import remove_folder, scratch_folder
from mindrecord.storage.shards.discovery import PathLike
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.urls import is_url


@contextmanager
def local_source(location: PathLike) -> Iterator[Path]:
    """The path itself, or a temporary copy of an object or of all that lies under a prefix."""
    if not is_url(location):
        yield Path(location)
        return
    url = store.parse_url(location)
    if listed := store.find_object(url):
        objects = {url.name: listed}
    else:
        inside = store.list_objects(url, recursive=True)
        objects = {f"{url.name}/{key}": listed for key, listed in inside.items()}
    if not objects:
        raise DataError(f"{url}: No such object or folder.")
    for key in objects:
        if not all(map(is_plain_name, key.split("/"))):
            raise DataError(f"{url.parent}/{key} has a name that no local file can have.")

    with scratch_folder(staging_folder()) as scratch:
        folder = scratch / "source"

        def fetch(key: str) -> None:
            path = Path(folder, key)
            path.parent.mkdir(parents=True, exist_ok=True)
            store.download(url.parent / key, path)
            # A source's fingerprint, by which a conversion resumes, includes the times.
            os.utime(path, ns=(objects[key].modified_ns,) * 2)

        store.for_each(fetch, objects)
        with standing_in(Path(folder, url.name), url):
            yield Path(folder, url.name)


@contextmanager
def local_shard(folder: Folder, name: str) -> Iterator[Shard]:
    """A temporary copy of a shard, with its index if it has one."""
    with scratch_folder(staging_folder()) as scratch:
        (local := scratch / "shard").mkdir()
        for file in folder.files.keys() & {name, f"{name}.db"}:
            folder.download(file, local)
        with standing_in(local, folder.url):
            yield Shard(local / name)


@contextmanager
def local_dest(
    location: PathLike, names: Collection[str], overwrite: bool, resume: bool = False
) -> Iterator[Path]:
    """The folder itself, or one whose datasets ``names`` are uploaded if the block succeeds.

    A URL always gets the same folder, and hidden work in it stays until an upload has succeeded.
    So an interrupted conversion finds its work again.
    """
    if not is_url(location):
        yield Path(location)
        return
    check_dest(location, names, overwrite)
    url = store.parse_url(location)
    endpoint = client.address_of(url.scheme).endpoint
    folder = staging_folder() / digest(repr((endpoint, url, sorted(names))).encode())
    with standing_in(folder, url), Transaction(folder.parent, [folder.name]):  # For its lock.
        _clear(folder)
        try:
            yield folder
            try:
                upload_datasets(folder, url, names, overwrite, resume)
            except DataError as error:
                again = " Run this again with ", keyword("resume", True), " to upload the rest."
                raise DataError(Message(error, *again)) from None
            remove_folder(folder)
        finally:
            _clear(folder)


def check_dest(location: PathLike, names: Collection[str], overwrite: bool) -> None:
    """Refuse now what the upload would refuse later."""
    files_to_replace(Folder(store.parse_url(location), Cache()), names, overwrite)


def staging_folder() -> Path:
    folder = settings.cache_folder() / "staging"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _clear(folder: Path) -> None:
    """Remove finished datasets, and leave any hidden work in progress."""
    finish_interrupted(folder)
    for path in filter(Path.is_file, folder.glob("[!.]*")):
        path.unlink()
    with suppress(OSError):
        folder.rmdir()
