"""From a location or an object that a user gives to its splits, and the account of its files."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mindrecord.errors import DataError, Message, warn
from mindrecord.sources.account import Account, Ledger
from mindrecord.sources.archives import is_archive, unpacked
from mindrecord.sources.folders import entries, excluding, is_companion, is_litter
from mindrecord.sources.format import Format
from mindrecord.sources.formats import EXCLUDE, detected, find_format, named_format, open_source
from mindrecord.sources.pointers import refuse_pointers_in
from mindrecord.storage.remote.staging import local_source
from mindrecord.storage.shards.discovery import PathLike
from mindrecord.storage.source import Source


@dataclass(frozen=True)
class RawDataset:
    #: The user's file or folder, or the local copy of a URL. An object has only a name here, such
    #: as ``<pandas.DataFrame>``.
    path: Path
    format: Format
    splits: dict[str, Source]
    account: Account


@contextmanager
def open_raw(
    location: PathLike | object,
    format: str | None,
    options: Mapping[str, Any],
    splits: Sequence[str] = (),
    scratch: Path | None = None,
    **offered: Any,
) -> Iterator[RawDataset]:
    """The sources can be read until the block ends. An archive or a stream goes to ``scratch``."""
    if not isinstance(location, str | os.PathLike):
        from mindrecord.sources.objects.splits import open_objects

        with open_objects(location, format, options, splits, scratch, **offered) as opened:
            yield RawDataset(*opened, Account(used=0, litter=0, left_out=()))
        return
    options = dict(options)
    patterns = EXCLUDE.checked(options.pop(EXCLUDE.name, None) or [])
    with ExitStack() as stand_ins:
        root = path = stand_ins.enter_context(local_source(location))
        with _pointers_blamed(path), excluding(path, patterns) as idle_outside:
            archive = _archive_to_unpack(path, format)
            if archive:
                root = stand_ins.enter_context(unpacked(archive, scratch))
        ledger = Ledger()
        with excluding(root, patterns) as idle:
            with _pointers_blamed(root), ledger.listening():
                found = find_format(root, format)
                sources = open_source(root, found, options, splits, **offered)
            account = ledger.settle(root, f"as the format {found.name} does not read them")
        account.warn(root)
        for pattern in idle:
            if pattern in idle_outside and not is_litter(Path(pattern).name):
                warn(Message(EXCLUDE.keyword([pattern]), f" leaves out nothing in {root}."))
        yield RawDataset(path, found, sources, account)


def _archive_to_unpack(path: Path, format: str | None) -> Path | None:
    """The source, or all that a folder holds, if it is an archive that no format reads as it is."""
    archive = path
    if path.is_dir():
        folders, files = entries(path)
        files = [name for name in files if not is_companion(name)]
        archive = path / files[0] if len(files) == 1 and not folders else path
    if not is_archive(archive):
        return None
    readers = [named_format(format)] if format else detected(path)
    return None if any(reader.reads_archives for reader in readers) else archive


@contextmanager
def _pointers_blamed(source: Path) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        try:
            refuse_pointers_in(source)
        except DataError as pointer:
            if "Git LFS" not in str(error):
                raise DataError(Message(pointer, "\n", error)) from None
        raise
