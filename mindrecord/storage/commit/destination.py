"""Checks and locks the dataset that is about to be written or changed."""

import os
from collections.abc import Sequence
from pathlib import Path

from mindrecord.errors import DataError, UsageError
from mindrecord.storage import encryption
from mindrecord.storage.commit.transaction import Transaction
from mindrecord.storage.commit_plan import finish_interrupted
from mindrecord.storage.naming import check_name, dataset_name
from mindrecord.storage.shards.discovery import PathLike, find_members, open_local, whole
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.urls import check_local


def checked_destination(path: PathLike) -> Path:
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
        shards = list(open_local(path, split).shards)
        check_encryption_stays(shards)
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
    transaction.permissions_from = folder / names[0]
    return transaction


def folder_of(path: Path) -> Path:
    return path if path.is_dir() else path.parent


def check_encryption_stays(shards: Sequence[Shard]) -> None:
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
