"""A dataset that is being written: the write loop behind every writer and converter."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

from mindrecord.errors import DataError, UsageError
from mindrecord.format.encoding import Records
from mindrecord.format.header import MAX_SHARDS, Blueprint
from mindrecord.format.values import Misfit
from mindrecord.storage import encryption
from mindrecord.storage.discovery import PathLike, find_members, open_shards, whole
from mindrecord.storage.naming import check_name, dataset_name
from mindrecord.storage.shard import Shard
from mindrecord.storage.shard_writer import ShardWriter
from mindrecord.storage.transaction import Transaction, check_local, finish_interrupted

DEFAULT_SHARD_SIZE = 2**30


class Draft:
    """Shards in a staging folder. One that continues an old shard starts as a copy of it."""

    def __init__(
        self, new_path: Callable[[], Path], blueprint: Blueprint, old: Sequence[Shard] = ()
    ) -> None:
        self.blueprint = blueprint
        self._new_path = new_path
        self._shards: list[Shard | ShardWriter] = list(old)

    @property
    def shard_count(self) -> int:
        return len(self._shards)

    def start_shard(self) -> None:
        self._shards.append(ShardWriter(self._new_path(), self.blueprint))

    def add_to(self, number: int, records: Records) -> None:
        shard = self._shards[number]
        if isinstance(shard, Shard):
            writer = self._shards[number] = ShardWriter(self._new_path(), self.blueprint)
            writer.copy(shard)
            shard = writer
        shard.add(records)

    def add(self, records: Records, shard_size: int = DEFAULT_SHARD_SIZE) -> None:
        """Fill the last shard up to ``shard_size`` bytes of records, then start another."""
        if not self._shards:
            self.start_shard()
        while len(records):
            last = self._shards[-1]
            used = last.header.stored_bytes if isinstance(last, Shard) else last.stored_bytes
            fitting = int(records.sizes.cumsum().searchsorted(shard_size - used, side="right"))
            if self.shard_count >= MAX_SHARDS:
                fitting = len(records)  # The last shard that the format allows takes the rest.
            elif used and not fitting:
                self.start_shard()
                continue
            self.add_to(-1, records[: max(fitting, 1)])
            records = records[max(fitting, 1) :]

    def finish(self) -> list[Shard]:
        if not self._shards:
            self.start_shard()
        return [shard if isinstance(shard, Shard) else shard.finish() for shard in self._shards]


def check_division(shards: int | None, shard_size: int | None) -> None:
    if shards is not None and shard_size is not None:
        raise UsageError("Give the number of shards or their size, not both.")
    if shards is not None and not 1 <= shards <= MAX_SHARDS:
        raise UsageError(f"A dataset has 1 to {MAX_SHARDS:,} shards, not {shards:,}.")
    if shard_size is not None and shard_size < 1:
        raise UsageError(f"shard_size is a number of bytes, not {shard_size}.")


def destination(path: PathLike) -> Path:
    """The checked path of a dataset that is about to be written."""
    check_local(path)
    if os.path.isdir(path) or os.fspath(path).endswith(os.sep):
        raise UsageError(f"{path} is a folder. Name a file in it, such as train.mindrecord.")
    check_name(Path(path).name)
    return Path(path)


def lock_dataset(path: Path, split: str | None = None) -> tuple[Transaction, list[Shard]]:
    """Take the write lock on an existing dataset, and return its shards as they are under it."""
    transaction = lock(path, split)
    try:
        shards = list(open_shards(path, split).shards)
        check_same_secrecy(shards)
    except BaseException:
        transaction.close()
        raise
    return transaction, shards


def lock(path: Path, split: str | None = None, *other_names: str) -> Transaction:
    """Take the write lock on an existing dataset, and on ``other_names`` in its folder."""
    finish_interrupted(folder := folder_of(path))
    members = find_members(path, split)
    if not folder.is_dir():
        whole(members)
    names = [member.name for member in members]
    transaction = Transaction(folder, [dataset_name(names), *other_names])
    transaction.model = folder / names[0]
    return transaction


def folder_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def check_same_secrecy(shards: Sequence[Shard]) -> None:
    """A change to a dataset must neither encrypt nor decrypt it in passing."""
    has_key = bool(encryption.current().key)
    for shard in shards:
        if has_key and not shard.secrets:
            raise DataError(
                f"{shard.path} is not encrypted, but a key is set. To change it, unset the key; "
                "`mindrecord merge` makes an encrypted copy."
            )
        if shard.secrets and not has_key:
            raise DataError(f"{shard.path} is encrypted. To change it, call set_enc_key.")


def continued_names(old: Sequence[Shard], total: int) -> list[str]:
    """Old shards keep their names, so that lists of them stay valid. New ones count on."""
    names = [shard.path.name for shard in old]
    stem = dataset_name(names)
    width = len(names[0]) - len(stem)
    for number in range(len(old), total):
        names.append(f"{stem}{number:0{width}}")
        if (taken := old[0].path.with_name(names[-1])).exists():
            raise DataError(f"{taken} is in the way of the next shard.")
    return names


def columns_of(rows: Sequence[Mapping[str, Any]], names: Iterable[str]) -> dict[str, list[Any]]:
    """Rows as columns. Raises ``Misfit``."""
    columns = {}
    for name in names:
        try:
            columns[name] = list(map(itemgetter(name), rows))
        except KeyError:
            position = next(position for position, row in enumerate(rows) if name not in row)
            raise Misfit(position, f"field {name!r} is missing") from None
    return columns
