"""``mindrecord verify``: checks everything that a dataset stores."""

from collections.abc import Iterator
from dataclasses import dataclass

from mindrecord.errors import DataError
from mindrecord.format.index import fault_at_start, index_path, thorough_index_fault
from mindrecord.format.rowtable import find_places
from mindrecord.kernel.fault import BadRecord
from mindrecord.storage.commit.publish import index_chunks
from mindrecord.storage.encryption import DecryptedFile
from mindrecord.storage.shards.discovery import (
    Lost,
    Members,
    PathLike,
    is_in_place,
    members_by_split,
)
from mindrecord.storage.shards.salvage import SalvagedShard, salvaged
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.shards.shardset import check_alike
from mindrecord.storage.source import Progress
from mindrecord.storage.system import MappedFile
from mindrecord.storage.urls import is_url


@dataclass(frozen=True)
class Problem:
    """Something that is wrong with a file."""

    #: The name of the file.
    file: str
    #: What is wrong, in words.
    cause: str
    #: The damaged rows, counted within the file.
    rows: tuple[int, ...] = ()
    #: Whether ``repair`` mends it in place, with no loss.
    repairable: bool = False


@dataclass(frozen=True)
class Report:
    """The state of one dataset."""

    #: The number of rows, without those of shards that are lost.
    rows: int
    #: How many of those rows are damaged.
    damaged_rows: int
    #: The number of shards.
    shards: int
    #: How many shards are missing, or cannot be read at all.
    lost_shards: int
    #: Whether it has checksums. Without them, only damage that breaks a record's form can be seen.
    checksums: bool
    #: Everything that is wrong. It is empty if the dataset is sound.
    problems: tuple[Problem, ...]

    @property
    def has_losses(self) -> bool:
        """Whether any rows are damaged or gone, which ``repair`` cannot undo."""
        return bool(self.damaged_rows or self.lost_shards)


def verify(
    path: PathLike, split: str | None = None, *, progress: Progress | None = None
) -> dict[str, Report]:
    """Read every header, record and index of a dataset, or of each split of a folder.

    Returns:
        A report for each split. One that has no ``problems`` is sound.

    Example:
        >>> mindrecord.verify("out")["train"].problems
        ()
    """
    if is_url(path):
        return _verify_in_store(path, split, progress)
    splits = members_by_split(path, split, strict=True)
    return {name: examine(salvaged(members), progress) for name, members in splits.items()}


def examine(members: Members, progress: Progress | None = None) -> Report:
    """Report on members that have been through ``salvaged``."""
    shards = [member for member in members if isinstance(member, SalvagedShard)]
    problems: list[Problem] = []
    for member in members:
        if isinstance(member, SalvagedShard):
            check_alike(shards[0], member)
            problems += _problems(member, progress)
        elif isinstance(member, Lost):
            problems.append(Problem(member.name, str(member.error).rstrip(".")))
    return Report(
        rows=sum(map(len, shards)),
        damaged_rows=sum(len(problem.rows) for problem in problems),
        shards=len(members),
        lost_shards=len(members) - len(shards),
        checksums=all(shard.header.extras and not shard.is_cut_among_rows for shard in shards),
        problems=tuple(problems),
    )


def layout_fault(shard: SalvagedShard) -> str | None:
    """Damage around intact rows, which a copy of the rows leaves behind."""
    if shard.header.extras and not shard.has_sound_table:
        return "the row table is damaged or cut off"
    try:
        find_places(shard.header, shard.file.view)
    except BadRecord:
        return "a page is damaged between its records"
    return None


def _verify_in_store(
    url: PathLike, split: str | None, progress: Progress | None
) -> dict[str, Report]:
    """A shard at a time, on a fresh copy. The cache's would say nothing of the store."""
    from mindrecord.storage.remote import finding
    from mindrecord.storage.remote.staging import local_shard

    def examine_copy(member: Shard | Lost) -> Report:
        if isinstance(member, Lost):
            return examine([member])
        with local_shard(folder, member.name) as shard:
            return examine(salvaged([shard]), progress)

    folder, splits = finding.members_by_split(url, split, strict=True)
    for members in splits.values():
        shards = [member for member in members if isinstance(member, Shard)]
        for shard in shards:
            check_alike(shards[0], shard)
    return {name: _sum(list(map(examine_copy, members))) for name, members in splits.items()}


def _sum(reports: list[Report]) -> Report:
    return Report(
        rows=sum(report.rows for report in reports),
        damaged_rows=sum(report.damaged_rows for report in reports),
        shards=sum(report.shards for report in reports),
        lost_shards=sum(report.lost_shards for report in reports),
        checksums=all(report.checksums for report in reports),
        problems=tuple(problem for report in reports for problem in report.problems),
    )


def _problems(shard: SalvagedShard, progress: Progress | None) -> Iterator[Problem]:
    damaged = shard.damaged_rows(progress)
    for cause, rows in damaged.items():
        yield Problem(shard.name, cause, tuple(rows.tolist()))
    if damaged:
        return
    if not is_in_place(shard):
        former = shard.header.addresses[shard.header.shard_id]
        yield Problem(shard.name, f"it was renamed from {former}", repairable=True)
    elif fault := layout_fault(shard):
        yield Problem(shard.name, fault, repairable=True)
    elif fault := _index_fault(shard):
        if not shard.is_unchanged():
            raise DataError(f"{shard.path} changed while it was checked. Check it again.")
        yield Problem(index_path(shard.path).name, f"the index {fault}", repairable=True)


def _index_fault(shard: SalvagedShard) -> str | None:
    path, header = index_path(shard.path), shard.header
    if not shard.secrets:
        chunks = index_chunks(shard, header.blueprint.index_fields)
        return thorough_index_fault(path, header, chunks)
    # SQLite would need the plain text on disk. But a file that decrypts is as it was written.
    try:
        plain = DecryptedFile(path, MappedFile(path)).view
    except FileNotFoundError:
        return "is missing"
    except DataError:
        return "is damaged"
    return fault_at_start(plain, len(plain), header, shard.name)
