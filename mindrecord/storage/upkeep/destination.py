"""Writes the splits of a derived dataset, all in one commit, and never over its source."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

from mindrecord.errors import Message, UsageError, keyword, warn
from mindrecord.format.pages import provisional
from mindrecord.storage.commit.division import check_division, even_shares
from mindrecord.storage.commit.publish import check_absent, publish
from mindrecord.storage.commit.transaction import Transaction
from mindrecord.storage.naming import SUFFIX, check_name, dataset_name, split_name
from mindrecord.storage.reader import Splits
from mindrecord.storage.shards.discovery import PathLike, candidates
from mindrecord.storage.shards.source import SomeFields, StoredSource
from mindrecord.storage.source import Progress, RandomAccessSource
from mindrecord.storage.upkeep.copying import check_stays_secret, copy_rows
from mindrecord.storage.urls import is_url


class Destination:
    """Where the splits ``names`` of a derived dataset go. It is checked before any work is done.

    ``source`` is what the user gave, and ``splits`` is what that opened as.
    """

    def __init__(
        self,
        dest: PathLike,
        source: Splits,
        splits: Mapping[str, StoredSource],
        names: Iterable[str],
        shards: int | None = None,
        shard_size: int | None = None,
        overwrite: bool = False,
    ) -> None:
        check_division(shards, shard_size)
        self._shards, self._shard_size, self._overwrite = shards, shard_size, overwrite
        self._folder, self._files = _files(dest, list(names))
        self._is_folder = self._folder == os.fspath(dest)
        self._had_rows = {name for name, rows in splits.items() if len(rows)}
        if is_url(dest):
            from mindrecord.storage.remote.staging import check_dest

            self._refuse_source(source, splits)
            check_dest(self._folder, list(self._files.values()), overwrite)
        elif os.path.isdir(self._folder):
            self._refuse_source(source, splits)
            self._check_absent(Path(self._folder))
        elif os.path.lexists(self._folder):
            raise UsageError(f"{self._folder} is a file. The destination is a folder.")

    def write(
        self,
        splits: Mapping[str, StoredSource],
        fields: Mapping[str, Sequence[str]],
        progress: Progress | None,
    ) -> dict[str, int]:
        """``fields`` has those to keep, for the splits that do not keep all."""
        for name, stored in splits.items():
            if name in self._had_rows and not len(stored):
                warn(f"No row of {name} is left.")
        files = list(self._files.values())
        with self._local() as folder, Transaction(folder, files) as transaction:
            self._check_absent(folder)
            check_stays_secret(transaction, splits.values())
            for name, stored in splits.items():
                rows: RandomAccessSource = stored
                if name in fields:
                    rows = SomeFields(stored, fields[name])
                blueprint = replace(
                    stored.blueprint,
                    schema=rows.schema,
                    metadata=rows.metadata,
                    index_fields=tuple(rows.index_fields or ()),
                    statistics=None,  # MindSpore's, which count the rows of the source.
                )
                shares = even_shares(len(rows), self._shards) if self._shards else ()
                copies = copy_rows(
                    transaction, rows, provisional(blueprint), shares, self._shard_size, progress
                )
                publish(transaction, self._files[name], copies, self._overwrite)
            transaction.commit()
            if self._overwrite and self._is_folder:
                _warn_of_others(folder, files)
        return {name: len(rows) for name, rows in splits.items()}

    def _refuse_source(self, source: Splits, splits: Mapping[str, StoredSource]) -> None:
        """Even with ``overwrite``. A new split in the source's folder would change it too."""
        given: list[PathLike] = [source] if isinstance(source, str | os.PathLike) else []
        own = given[:]
        for shard in (shard for rows in splits.values() for shard in rows.shards.shards):
            own += [shard.path, shard.path.with_name(dataset_name(shard.header.addresses))]
            if self._is_folder and not given:  # A Reader may have been opened by its folder.
                own.append(shard.path.parent)
        places = set(map(os.path.realpath, own))  # That also gives a URL one spelling.
        files = (os.path.join(self._folder, file) for file in self._files.values())
        for path in self._folder, *files:
            if os.path.realpath(path) in places:
                raise UsageError(f"{path} is the source, which is never changed. Write elsewhere.")

    def _local(self) -> AbstractContextManager[Path]:
        if not is_url(self._folder):
            return nullcontext(Path(self._folder))
        from mindrecord.storage.remote.staging import local_dest

        return local_dest(self._folder, list(self._files.values()), self._overwrite)

    def _check_absent(self, folder: Path) -> None:
        for file in () if self._overwrite else self._files.values():
            check_absent(folder, file)


def _files(dest: PathLike, names: Sequence[str]) -> tuple[str, dict[str, str]]:
    """The folder, and each split's file in it."""
    dest = os.fspath(dest)
    if not dest.endswith(SUFFIX) or os.path.isdir(dest):
        return dest, _distinct({name: check_name(split_name(name) + SUFFIX) for name in names})
    if len(names) > 1:
        raise UsageError(f"{dest} is one file, and there are {', '.join(names)}. Give a folder.")
    folder, file = os.path.split(dest)
    return folder or os.curdir, {names[0]: check_name(file)}


def _distinct(files: dict[str, str]) -> dict[str, str]:
    """A folder may hold ``a.mindrecord`` and also a dataset that starts at ``a.mindrecord0``."""
    owners: dict[str, str] = {}
    for name, file in files.items():
        if (other := owners.setdefault(file, name)) != name:
            fault = f"{other} and {name} are two datasets, and both would be written to {file}. "
            raise UsageError(Message(fault, "Rename one, or choose with ", keyword("split"), "."))
    return files


def _warn_of_others(folder: Path, written: Collection[str]) -> None:
    """A part that an earlier run has left may now share its rows with a new one."""
    others = set(map(split_name, candidates(os.listdir(folder)))) - set(map(split_name, written))
    if others:
        warn(f"{folder} also holds {', '.join(sorted(others))}, which this did not write.")
