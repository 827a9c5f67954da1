"""Copies finished datasets to a store, so that no reader gets a part or a mix. See ``marker``."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from mindrecord._parallel import map_on_threads
from mindrecord.errors import DamageError, DataError, Message, keyword
from mindrecord.storage.commit.publish import already_exists
from mindrecord.storage.naming import report_name
from mindrecord.storage.remote import marker, store
from mindrecord.storage.remote.cache import Cache
from mindrecord.storage.remote.folder import Folder
from mindrecord.storage.remote.shards import read_header
from mindrecord.storage.shards.discovery import is_shard_of
from mindrecord.storage.shards.shard import Shard


def check_writable(url: store.Url) -> None:
    probe = url / f".mindrecord-probe-{os.urandom(8).hex()}"
    try:
        store.write(probe, b"")
        store.delete(probe)
    except DataError as error:
        raise DataError(f"Cannot write and delete objects in {url}. {error}") from None


def check_shard_size(size: int) -> None:
    if size > store.MAX_OBJECT_BYTES:
        raise DataError(
            Message(
                f"A shard would have about {size:,} bytes, and an upload takes at most "
                f"{store.MAX_OBJECT_BYTES:,}. Give more ",
                keyword("shards"),
                ", or a smaller ",
                keyword("shard_size"),
                ".",
            )
        )


def files_to_replace(
    folder: Folder, names: Collection[str], overwrite: bool, new_files: Collection[str] = ()
) -> set[str]:
    """What an interrupted upload left and, with ``overwrite``, the datasets that are there."""
    old = set()
    for name in names:
        interrupted = name in folder.unsettled
        found = {
            file
            for file in folder.files
            if marker.may_belong(file, name)
            and (file in new_files or _belongs(folder, file.removesuffix(".db"), name, interrupted))
        }
        if found and not (overwrite or interrupted):
            raise already_exists(folder.url / min(found))
        old |= found | ({report_name(name)} & folder.files.keys())
    return old


def upload_datasets(
    local: Path, url: store.Url, names: Collection[str], overwrite: bool, resume: bool = False
) -> None:
    """Copy the datasets ``names``, which are all that ``local`` holds, to ``url``.

    With ``resume``, a shard that an earlier upload has brought there is not sent again.
    """
    files = {path.name for path in local.glob("[!.]*") if path.is_file()}
    for file in files:
        check_shard_size((local / file).stat().st_size)
    folder = Folder(url, Cache())
    old = files_to_replace(folder, names, overwrite, files)
    if unfinished := [each for each in folder.replacements if set(each.datasets) & set(names)]:
        for replacement in unfinished:
            _check_whole(folder, replacement)
            _carry_out(url, replacement)
        folder = Folder(url, Cache())
    store.for_each(store.delete, _abandoned(folder, names, old, files))
    spare = tuple(sorted(old - files))

    def missing(name_of: Callable[[str], str]) -> set[str]:
        return files - _already_there(local, files, folder, name_of) if resume else files

    settled = set(names) - folder.unsettled
    if not any(marker.may_belong(file, name) for file in old for name in settled):
        _mark(url, settled, marker.INCOMPLETE)
        _delete(url, spare)
        _send(local, missing(str), folder, str)
        _unmark(url, names)
    elif spare or missing(str):
        _send(local, missing(marker.hidden_name), folder, marker.hidden_name)
        replacement = marker.Replacement(2, tuple(sorted(names)), tuple(sorted(files)), spare)
        _mark(url, names, msgspec.json.encode(replacement))
        _carry_out(url, replacement)
    else:  # Only the last steps of a replacement were left.
        _clear_up(url, names, files)


def _belongs(folder: Folder, file: str, name: str, interrupted: bool) -> bool:
    """``data1`` may be a dataset of its own, and not a shard of ``data``."""
    try:
        return file == name or is_shard_of(name, folder.shard(file))
    except (DamageError, store.Missing):
        return interrupted


def _abandoned(
    folder: Folder, names: Collection[str], old: set[str], new: set[str]
) -> Iterator[store.Url]:
    """The hidden files of an earlier overwrite of ``names``, which this one has no use for."""
    spared = new | (folder.files.keys() - old)
    for name in folder.objects:
        file = marker.hidden_file(name)
        if file and file not in spared and any(marker.goes_with(file, each) for each in names):
            yield folder.url / name


def _already_there(
    local: Path, files: Collection[str], folder: Folder, name_of: Callable[[str], str]
) -> set[str]:
    """A header has a digest of the rows, and ``_send`` leaves no index beside other data."""

    def is_there(file: str) -> bool:
        listed = folder.objects.get(name_of(file))
        if not listed or listed.size != (local / file).stat().st_size:
            return False
        url, data = folder.url / name_of(file), file.removesuffix(".db")
        if f"{data}.db" not in files:
            return store.read(url, 0, listed.size)[0] == (local / file).read_bytes()
        if data != file:
            return is_there(data)
        with suppress(DamageError):
            return read_header(url, file).header == Shard(local / file).header
        return False

    found = map_on_threads(is_there, files, store.CONNECTIONS)
    return {file for file, is_found in zip(files, found, strict=True) if is_found}


def _send(local: Path, files: set[str], folder: Folder, name_of: Callable[[str], str]) -> None:
    data, indexes = _data_and_indexes(files)
    outdated = folder.objects.keys() & map(name_of, indexes)
    store.for_each(lambda name: store.delete(folder.url / name), outdated)
    for some in data, indexes:
        store.for_each(lambda file: store.upload(local / file, folder.url / name_of(file)), some)


def _check_whole(folder: Folder, replacement: marker.Replacement) -> None:
    """If someone has cleared the hidden files away, those in place are the only copy."""
    if gone := set(map(marker.hidden_name, replacement.install)) - folder.objects.keys():
        markers = folder.objects.keys() & map(marker.marker_name, replacement.datasets)
        raise DataError(
            f"{folder.url / min(gone)} is missing, so an interrupted overwrite cannot be finished. "
            f"To give it up, delete {' and '.join(sorted(markers))} there."
        )


def _carry_out(url: store.Url, replacement: marker.Replacement) -> None:
    """For those who do not heed markers, all the old files go before any new one comes."""
    _delete(url, (*replacement.install, *replacement.remove))
    for some in _data_and_indexes(replacement.install):
        store.for_each(lambda file: store.copy(url / marker.hidden_name(file), url / file), some)
    _clear_up(url, replacement.datasets, replacement.install)


def _clear_up(url: store.Url, names: Iterable[str], files: Iterable[str]) -> None:
    """The markers go first, as readers take the hidden files for as long as one is there."""
    _unmark(url, names)
    store.for_each(lambda file: store.delete(url / marker.hidden_name(file)), files)


def _delete(url: store.Url, files: Collection[str]) -> None:
    for some in reversed(_data_and_indexes(files)):
        store.for_each(lambda file: store.delete(url / file), some)


def _mark(url: store.Url, names: Iterable[str], text: bytes) -> None:
    store.for_each(lambda name: store.write(url / marker.marker_name(name), text), names)


def _unmark(url: store.Url, names: Iterable[str]) -> None:
    store.for_each(lambda name: store.delete(url / marker.marker_name(name)), names)


def _data_and_indexes(files: Collection[str]) -> list[list[str]]:
    indexes = {file for file in files if file.endswith(".db")}
    return [sorted(set(files) - indexes), sorted(indexes)]
