"""Local stand-ins for a conversion's source and destination, when those are in a store."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from mindrecord._parallel import map_on_threads
from mindrecord.errors import DamageError, DataError, MindRecordException
from mindrecord.format.header import digest, is_plain_name
from mindrecord.storage.discovery import PathLike, is_shard_of
from mindrecord.storage.naming import split_name
from mindrecord.storage.remote import is_url, settings, store
from mindrecord.storage.remote.cache import Cache
from mindrecord.storage.remote.finding import Folder, marker_name, may_belong
from mindrecord.storage.transaction import Transaction, finish_interrupted

T = TypeVar("T")

_MARKER_TEXT = b'{"version":1}'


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

    with tempfile.TemporaryDirectory(dir=_staging_folder()) as folder:

        def fetch(key: str) -> None:
            path = Path(folder, key)
            path.parent.mkdir(parents=True, exist_ok=True)
            store.download(url.parent / key, path)
            # A source's fingerprint, by which a conversion resumes, includes the times.
            os.utime(path, ns=(objects[key].modified_ns,) * 2)

        _for_each(fetch, objects)
        with _speaking_of(url, Path(folder, url.name)):
            yield Path(folder, url.name)


@contextmanager
def local_dest(location: PathLike, names: Collection[str], overwrite: bool) -> Iterator[Path]:
    """The folder itself, or one whose datasets ``names`` are uploaded if the block succeeds.

    A URL always gets the same folder, so that an interrupted conversion finds its work again.
    """
    if not is_url(location):
        yield Path(location)
        return
    check_dest(location, names, overwrite)
    url = store.parse_url(location)
    folder = _staging_folder() / digest(repr((settings.endpoint(), url, sorted(names))).encode())
    with _speaking_of(url, folder), Transaction(folder.parent, [folder.name]):  # For its lock.
        _clear(folder)
        try:
            yield folder
            upload_datasets(folder, url, names, overwrite)
        finally:
            _clear(folder)


def check_dest(location: PathLike, names: Collection[str], overwrite: bool) -> None:
    """Refuse now what the upload would refuse later."""
    _files_to_replace(Folder(store.parse_url(location), Cache()), names, overwrite)


def upload_datasets(local: Path, url: store.Url, names: Collection[str], overwrite: bool) -> None:
    """Copy the datasets ``names``, which are all that ``local`` holds, to ``url``.

    Readers refuse a dataset while its marker is there. For those who copy the objects without it,
    all the old files go before any new one comes, and an index is never there without its data.
    """
    files = [path.name for path in _files(local)]
    old = _files_to_replace(Folder(url, Cache()), names, overwrite, files)
    markers = [url / marker_name(name) for name in names]
    with tempfile.NamedTemporaryFile(buffering=0) as text:
        text.write(_MARKER_TEXT)
        _for_each(lambda marker: store.upload(Path(text.name), marker), markers)
    try:
        for some in reversed(_data_and_indexes(old)):
            _for_each(lambda name: store.delete(url / name), some)
        for some in _data_and_indexes(files):
            _for_each(lambda name: store.upload(local / name, url / name), some)
        _for_each(store.delete, markers)
    except DataError as error:
        raise DataError(f"{error} {url} will not open until this is run again.") from None


def _files_to_replace(
    folder: Folder, names: Collection[str], overwrite: bool, new_files: Collection[str] = ()
) -> set[str]:
    """What an interrupted upload left and, with ``overwrite``, the datasets that are there."""
    old = set()
    for name in names:
        interrupted = marker_name(name) in folder.objects
        found = {
            file
            for file in folder.objects
            if may_belong(file, name)
            and (file in new_files or _belongs(folder, file.removesuffix(".db"), name, interrupted))
        }
        if found and not (overwrite or interrupted):
            raise DataError(
                f"{folder.url / min(found)} already exists. To replace it, ask for that: "
                "--overwrite on the command line, overwrite=True in Python."
            )
        # The list of the items that a conversion left out goes with its dataset.
        old |= found | ({f"{split_name(name)}.skipped.txt"} & folder.objects.keys())
    return old


def _belongs(folder: Folder, file: str, name: str, interrupted: bool) -> bool:
    """``data1`` may be a dataset of its own, and not a shard of ``data``."""
    try:
        return file == name or is_shard_of(name, folder.shard(file))
    except (DamageError, store.Missing):
        return interrupted


def _data_and_indexes(files: Collection[str]) -> list[list[str]]:
    indexes = {file for file in files if file.endswith(".db")}
    return [sorted(set(files) - indexes), sorted(indexes)]


def _for_each(action: Callable[[T], object], items: Iterable[T]) -> None:
    for _ in map_on_threads(action, items, store.CONNECTIONS):
        pass


def _staging_folder() -> Path:
    folder = settings.cache_folder() / "staging"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.glob("[!.]*") if path.is_file()]


def _clear(folder: Path) -> None:
    """Remove finished datasets, and leave any hidden work in progress."""
    finish_interrupted(folder)
    for path in _files(folder):
        path.unlink()
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _speaking_of(url: store.Url, path: Path) -> Iterator[None]:
    """Have messages name the URL that the user knows, and not its stand-in."""
    try:
        yield
    except MindRecordException as error:
        error.args = (str(error).replace(str(path), str(url)),)
        raise
