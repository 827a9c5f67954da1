"""``mindrecord repair``: mends what can be mended in place, and saves the rest elsewhere."""

from dataclasses import dataclass
from pathlib import Path

from mindrecord.errors import Message, UsageError, keyword
from mindrecord.format.pages import provisional
from mindrecord.storage.commit.destination import check_encryption_stays, folder_of, lock
from mindrecord.storage.commit.publish import check_absent, link, publish, stage_copy
from mindrecord.storage.commit.transaction import Transaction, remove_leftovers
from mindrecord.storage.commit_plan import finish_interrupted
from mindrecord.storage.naming import dataset_name
from mindrecord.storage.shards.discovery import (
    Members,
    PathLike,
    files_of,
    find_members,
    is_local_dataset,
    members_by_split,
    whole,
)
from mindrecord.storage.shards.salvage import SalvagedShard, intact_part, salvaged
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.source import Progress
from mindrecord.storage.upkeep.copying import check_stays_secret, copy_rows
from mindrecord.storage.upkeep.verify import Report, examine, layout_fault
from mindrecord.storage.urls import check_local


@dataclass(frozen=True)
class Repair:
    """What ``repair`` found and did."""

    #: Whether a write that had stopped in its last step was finished.
    finished_write: bool
    #: Whether the files of a write that had stopped earlier were deleted.
    removed_leftovers: bool
    #: Each dataset as it was found. One with losses was left so; any other is now sound,
    #: unless its rows were saved elsewhere.
    found: dict[str, Report]


def repair(
    path: PathLike,
    split: str | None = None,
    *,
    to: PathLike | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Repair:
    """Finish an interrupted write, rebuild indexes, and add checksums.

    No row is dropped in place: a dataset that has lost some is left as it is.

    Args:
        path: A shard or a folder.
        split: Only this split of a folder.
        to: A folder. The files stay as they are, and their intact rows are saved there.
        overwrite: Whether to replace datasets in ``to``.
        progress: Called with each number of rows done.

    Example:
        >>> mindrecord.repair("out").found["train"].has_losses
        False
    """
    if to is not None:
        return _rescue(path, to, split, overwrite, progress)
    if overwrite:
        raise UsageError(Message(keyword("overwrite", True), " goes with ", keyword("to"), "."))
    check_local(path)
    path = Path(path)
    folder = folder_of(path)
    finished, removed = finish_interrupted(folder), remove_leftovers(folder)
    if (finished or removed) and not (
        is_local_dataset(path) if path.is_dir() else files_of(folder, path.name)
    ):
        return Repair(finished, removed, {})
    found = {}
    for name, members in members_by_split(path, split).items():
        if _are_pieces(members):
            for piece in members:
                found[piece.name] = _mend(folder / piece.name, None, progress)
        else:
            found[name] = _mend(path, name if path.is_dir() else None, progress)
    return Repair(finished, removed, found)


def _rescue(
    path: PathLike, dest: PathLike, split: str | None, overwrite: bool, progress: Progress | None
) -> Repair:
    """Save the intact rows under the same names in the folder ``dest``."""
    check_local([path, dest])
    path, dest = Path(path), Path(dest)
    if dest.exists() and dest.samefile(folder_of(path)):
        raise UsageError(f"{dest} holds the damaged files. Save their rows to another folder.")
    finished = finish_interrupted(folder_of(path))
    splits = {name: salvaged(found) for name, found in members_by_split(path, split).items()}
    names = {split: dataset_name([m.name for m in members]) for split, members in splits.items()}
    reports = {}
    with Transaction(dest, names.values()) as transaction:
        for name in () if overwrite else names.values():
            check_absent(dest, name)
        for split, members in splits.items():
            report = reports[split] = examine(members, progress)
            if report.lost_shards < report.shards:
                source = StoredSource(*intact_part(members))
                check_stays_secret(transaction, [source])
                copies = copy_rows(transaction, source, provisional(source.blueprint))
                publish(transaction, names[split], copies, overwrite)
        transaction.commit()
    return Repair(finished, False, reports)


def _are_pieces(members: Members) -> bool:
    """The files of MindSpore's parallel writer each open alone, and must go on doing so."""
    shards = [member for member in members if isinstance(member, Shard)]
    return len(shards) == len(members) > 1 and len(shards[0].header.addresses) == 1


def _mend(path: Path, split: str | None, progress: Progress | None) -> Report:
    with lock(path, split) as transaction:
        members = salvaged(find_members(path, split))
        report = examine(members, progress)
        if not report.has_losses and (report.problems or not report.checksums):
            check_encryption_stays(whole(members))
            shards = [
                stage_copy(transaction, shard, shard.header.blueprint)
                if layout_fault(shard)
                else shard
                for shard in members
                if isinstance(shard, SalvagedShard)
            ]
            link(transaction, shards, [m.name for m in members], fit=False, reindex=True)
            transaction.commit()
    return report
