"""From a local path (a shard, a list or a folder) to the shards that it means."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain, pairwise
from pathlib import Path
from string import digits
from typing import NamedTuple

from mindrecord.errors import DamageError, DataError, UsageError, warn
from mindrecord.format.index import index_fault, index_path, was_ours
from mindrecord.storage.commit_plan import check_settled
from mindrecord.storage.naming import SUFFIX, common_start, dataset_name, split_name
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.shards.shardset import ShardSet
from mindrecord.storage.urls import check_local

PathLike = str | os.PathLike[str]
Location = PathLike | Sequence[PathLike]

_SHARD_NAME = re.compile(rf"{re.escape(SUFFIX)}\d*$")


class Lost(NamedTuple):
    """Holds the place of a shard that is missing, has no sound header, or is of another run."""

    name: str
    error: DataError


Members = list[Shard | Lost]


def open_local(location: Location, split: str | None = None, verify: bool = True) -> ShardSet:
    """One shard finds the rest, a list means just those, and a folder means one of its splits."""
    return _open_with_warning(whole(find_members(location, split)), verify)


def open_local_splits(location: PathLike, split: str | None = None) -> dict[str, ShardSet]:
    """Every split of a folder, or just ``split``; or the one dataset of a shard."""
    splits = members_by_split(location, split)
    return {
        name: _open_with_warning(whole(members), verify=True) for name, members in splits.items()
    }


def is_local_dataset(location: PathLike) -> bool:
    """Whether ``location`` means MindRecord data, sound or not, and not a raw source."""
    path = Path(location)
    if path.is_dir():
        check_settled(path)
        return bool(candidates(_file_names(path)))
    if _SHARD_NAME.search(path.name) or index_path(path).exists() or path.suffix == ".db":
        return True
    return isinstance(_shard_or_lost(_first_shard(path)), Shard)


def find_members(location: Location, split: str | None = None) -> Members:
    """As ``open_local``, but a shard that cannot be opened is no error yet."""
    check_local(location)
    if isinstance(location, str | os.PathLike):
        splits = members_by_split(location, split)
        if len(splits) > 1:
            whole(chain(*splits.values()))  # Without their headers, shards can pass for splits.
        return splits[choose_split(location, splits, split)]
    refuse_split(location, split)
    paths = [Path(path).absolute() for path in location]
    if not paths:
        raise UsageError("The list of files is empty.")
    for folder in {path.parent for path in paths}:
        check_settled(folder, [path.name for path in paths])
    return of_one_run([_shard_or_lost(path) for path in paths])


def members_by_split(
    location: PathLike, split: str | None = None, strict: bool = False
) -> dict[str, Members]:
    """As ``open_local_splits``, but a shard that cannot be opened is no error yet."""
    check_local(location)
    path = Path(location).absolute()
    if not path.is_dir():
        refuse_split(path, split)

    def find() -> dict[str, Members]:
        if not path.is_dir():
            check_settled(path.parent, [path.name])
            members = _dataset_of(_first_shard(path))
            return {_split_of(members): members}
        check_settled(path)
        return splits_among(path, _file_names(path), lambda name: Shard(path / name), split, strict)

    found = find()
    if any(isinstance(member, Lost) for member in chain(*found.values())):
        found = find()  # A commit may have overtaken us.
    return found


def whole(members: Iterable[Shard | Lost]) -> list[Shard]:
    shards = []
    for member in members:
        if isinstance(member, Lost):
            raise member.error
        shards.append(member)
    return shards


def candidates(names: Collection[str]) -> list[str]:
    """Which of a folder's files are meant as data files."""
    present = set(names)
    return [
        name
        for name in sorted(present, key=lambda name: (len(name), name))
        if not name.startswith(".") and (_SHARD_NAME.search(name) or f"{name}.db" in present)
    ]


def splits_among(
    folder: Path,
    files: Collection[str],
    open_shard: Callable[[str], Shard],
    split: str | None,
    strict: bool,
) -> dict[str, Members]:
    """Every split that the ``files`` of a folder make, or just ``split``.

    A data file of which only the index is left gets a warning, or if ``strict`` counts as lost.
    """
    splits = _splits(_datasets(candidates(files), open_shard))
    members = list(chain(*splits.values()))
    is_sound = all(isinstance(member, Shard) for member in members)
    for lost in _left_only_an_index(folder, set(files), members):
        if strict:
            splits.setdefault(split_name(lost.name), []).append(lost)
        elif is_sound and split in (None, split_name(lost.name)):
            warn(str(lost.error))
    if splits and split is None:
        return splits
    if split not in splits:
        whole(members)
    chosen = choose_split(folder, splits, split)
    return {chosen: splits[chosen]}


def choose_split(folder: PathLike, splits: Iterable[str], split: str | None) -> str:
    names = list(splits)
    if not names:
        raise DataError(
            f"{folder} holds no MindRecord files. In a folder, one is known by {SUFFIX} in its "
            "name or by its .db."
        )
    if split is None and len(names) == 1:
        return names[0]
    if split is None or split not in names:
        problem = "has several splits" if split is None else f"has no split {split!r}"
        raise UsageError(f"{folder} {problem}. Choose one of: {', '.join(names)}.")
    return split


def is_shard_of(name: str, shard: Shard) -> bool:
    """``data1`` may be a dataset of its own, and not a shard of ``data``, whatever it was once."""
    try:
        names = _present_names(shard)
    except DataError:
        return False
    return len(names) > 1 and dataset_name(names) == name


def files_of(folder: Path, name: str) -> list[str]:
    """The data files and indexes of whatever dataset bears the name ``name`` in ``folder``."""
    numbered = re.compile(rf"{re.escape(name)}\d+")
    members = [
        _shard_or_lost(folder / entry) for entry in filter(numbered.fullmatch, os.listdir(folder))
    ]
    sound = [member for member in members if isinstance(member, Shard)]
    found = [shard for shard in sound if is_shard_of(name, shard)]
    listed = set(chain(*{tuple(_present_names(shard)) for shard in found}))
    unreadable = [
        member.name
        for member in members
        if isinstance(member, Lost) and (member.name in listed or name.endswith(SUFFIX))
    ]
    return [
        file
        for data in [name, *(shard.name for shard in found), *unreadable]
        for file in (data, f"{data}.db")
        if os.path.lexists(folder / file)
    ]


def lone_indexes(folder: Path, name: str) -> list[str]:
    """Those of deleted shards. Only the suffix shows that they belong to no other dataset."""
    numbered = re.compile(rf"{re.escape(name)}\d+\.db")
    files = set(os.listdir(folder)) if name.endswith(SUFFIX) else set()
    return [db for db in filter(numbered.fullmatch, files) if db.removesuffix(".db") not in files]


def check_breaks_no_other_dataset(folder: Path, files: Collection[str]) -> None:
    """Refuse to replace ``files`` if that would break a dataset which has other files too."""
    for data, file in {file.removesuffix(".db"): file for file in sorted(files)[::-1]}.items():
        if (folder / file).is_file() and isinstance(shard := _shard_or_lost(folder / data), Shard):
            parts = shard.header.addresses if is_in_place(shard) else [data]
            if kept := [part for part in parts if part not in files and shard.has_sibling(part)]:
                raise DataError(
                    f"{folder / file} belongs with {kept[0]}, and to replace it would break that "
                    "dataset. Choose another name, or delete the dataset first."
                )


def _left_only_an_index(folder: Path, files: set[str], members: Members) -> list[Lost]:
    """Where no header lists a deleted data file, its index is the only trace of it."""
    indexed = candidates([file.removesuffix(".db") for file in files if file.endswith(".db")])
    listed = set(
        chain(*{m.header.addresses if isinstance(m, Shard) else (m.name,) for m in members})
    )
    remedy = "If it is not needed, delete {}.db too."
    return [
        Lost(name, DamageError(f"{folder / name} is missing. {remedy.format(name)}"))
        for name in indexed
        if name not in files and name not in listed
    ]


def _dataset_of(path: Path) -> Members:
    member = _shard_or_lost(path)
    if isinstance(member, Shard):
        return linked(member)
    # Its neighbours may still know it.
    stem = path.name.rstrip(digits)
    names = [name for name in _file_names(path.parent) if name.rstrip(digits) == stem]
    for members in _datasets(sorted(names), lambda name: Shard(path.with_name(name))):
        names = [other.name for other in members]
        if len(names) > 1 and (path.name in names or path.name == dataset_name(names)):
            return members
    return [member]


def _datasets(names: Sequence[str], open_shard: Callable[[str], Shard]) -> list[Members]:
    datasets: list[Members] = []
    seen: set[str] = set()
    unreadable = []
    for name in names:
        if name not in seen:
            try:
                datasets.append(linked(open_shard(name)))
                seen.update(member.name for member in datasets[-1])
            except DataError as error:
                unreadable.append(Lost(name, error))
    return datasets + [[lost] for lost in unreadable if lost.name not in seen]


def _splits(datasets: list[Members]) -> dict[str, Members]:
    by_split: dict[str, list[Members]] = defaultdict(list)
    for members in datasets:
        by_split[_split_of(members)].append(members)
    splits = {}
    for name, sets in by_split.items():
        if len(sets) == 1:
            splits[name] = sets[0]
        elif all(len(members) == 1 and members[0].name[-1] in digits for members in sets):
            splits[name] = _in_sequence([piece for (piece,) in sets])
        else:
            for members in sets:
                sound = (member for member in members if isinstance(member, Shard))
                splits[next(sound, members[0]).name] = members
    return dict(sorted(splits.items()))


def _in_sequence(pieces: Members) -> Members:
    """MindSpore's parallel writer leaves files that nothing links but their numbers."""

    def number(piece: Shard | Lost) -> int:
        return int(piece.name.removeprefix(piece.name.rstrip(digits)))

    pieces = sorted(pieces, key=number)
    members = pieces[:1]
    for before, piece in pairwise(pieces):
        if number(piece) > number(before) + 1:
            stem = before.name.rstrip(digits)
            name = f"{stem}{number(before) + 1:0{len(before.name) - len(stem)}}"
            error = DamageError(f"{name} is missing, between {before.name} and {piece.name}.")
            members.append(Lost(name, error))
        members.append(piece)
    return members


def linked(member: Shard, trust_majority: bool = True) -> Members:
    """All the shards of ``member``'s dataset, in order."""
    members: Members = []
    of_other_runs = []
    for number, name in enumerate(_present_names(member)):
        try:
            if not member.has_sibling(name):
                path = member.path.with_name(name)
                raise DamageError(f"{path} is missing. It is shard {number} of {member.name}.")
            shard = member if number == member.header.shard_id else member.sibling(name)
            if (_run_identity(shard), shard.header.shard_id) != (_run_identity(member), number):
                of_other_runs.append(shard)
                raise _different_runs(shard, member)
            members.append(shard)
        except DataError as error:
            members.append(Lost(name, error))
    if trust_majority and len(of_other_runs) > len(members) / 2:
        # Then it is likely `member` that does not belong.
        other = of_other_runs[0]
        if other.header.addresses == member.header.addresses and is_in_place(other):
            return linked(other, trust_majority=False)
    return members


def is_in_place(shard: Shard) -> bool:
    """Whether a shard has the name that its header gives it."""
    return shard.name == shard.header.addresses[shard.header.shard_id]


def of_one_run(members: Members) -> Members:
    """A list may join datasets, but not two versions of one."""
    firsts: dict[tuple[Path, str], Shard] = {}
    for number, shard in enumerate(members):
        if isinstance(shard, Shard) and is_in_place(shard):
            first = firsts.setdefault((shard.path.parent, shard.header.addresses[0]), shard)
            if _run_identity(first) != _run_identity(shard):
                members[number] = Lost(shard.name, _different_runs(shard, first))
    for first in firsts.values():
        _report_unlisted_append(first, members)
    return members


def _report_unlisted_append(shard: Shard, listed: Members) -> None:
    """A shard with no number was alone until an append, so a list may well mean all its rows."""
    addresses = shard.header.addresses
    unlisted = set(addresses) - {member.name for member in listed}
    if unlisted and shard.name == dataset_name(addresses):
        warn(
            f"The list leaves out {min(unlisted)}, which has rows that were appended to "
            f"{shard.path}. Give that path without a list to read them all."
        )


def _run_identity(shard: Shard) -> tuple[tuple[str, ...], str | None]:
    extras = shard.header.extras
    return shard.header.addresses, extras.dataset_id if extras else None


def _different_runs(other: Shard, member: Shard) -> DamageError:
    return DamageError(f"{other.path} and {member.name} come from different runs.")


def _split_of(members: Members) -> str:
    return split_name(dataset_name([member.name for member in members]))


def refuse_split(location: Location, split: str | None) -> None:
    if split is not None:
        raise UsageError(f"A split can be chosen in a folder only, and {location} is not one.")


def _shard_or_lost(path: Path) -> Shard | Lost:
    try:
        return Shard(path)
    except DataError as error:
        return Lost(path.name, error)


def _file_names(folder: Path) -> list[str]:
    if not folder.is_dir():
        return []
    return [entry.name for entry in os.scandir(folder) if entry.is_file()]


def _first_shard(path: Path) -> Path:
    """The name given to a writer also opens a dataset that came out in several shards."""
    numbered = (path.with_name(path.name + "0" * width) for width in (1, 2, 3))
    return path if path.exists() else next(filter(Path.is_file, numbered), path)


def _present_names(member: Shard) -> Sequence[str]:
    """The stored addresses or, after a rename by hand, those with the same change made to each.

    A copy under another name thus finds the other copies, and never the originals.
    """
    addresses, name = member.header.addresses, member.path.name
    own = addresses[member.header.shard_id]
    if name == own:
        return addresses
    if len(addresses) == 1:
        return [name]
    stem = len(common_start(addresses))
    number = own[stem:]
    guesses = [
        [name[:at] + address[stem:] + name[at + len(number) :] for address in addresses]
        for at in range(len(name), -1, -1)
        if name.startswith(number, at)
    ]
    if not guesses:
        raise DataError(
            f"{member.path} was {own}, one of {len(addresses)} shards, and its new name does not "
            "lead to the others. Give the files as a list."
        )
    return max(guesses, key=lambda names: sum(map(member.has_sibling, names)))


def _open_with_warning(shards: list[Shard], verify: bool) -> ShardSet:
    opened = ShardSet(shards, verify)
    for shard in filter(_warning_for, shards):
        # Look again: a commit may have replaced the index since we opened the data file.
        check_settled(shard.path.parent, [shard.name])
        if isinstance(fresh := _shard_or_lost(shard.path), Shard) and (
            notice := _warning_for(fresh)
        ):
            warn(notice)
            break
    return opened


def _warning_for(shard: Shard) -> str | None:
    """What is amiss with a shard that reads correctly all the same."""
    header, index = shard.header, index_path(shard.path)
    if not is_in_place(shard):
        trouble = f"{shard.path} was renamed from {header.addresses[header.shard_id]}"
    elif shard.secrets:
        if index.exists():
            return None  # To see more, we would have to decrypt it.
        trouble = f"{index} is missing"
    elif fault := index_fault(index, header):
        trouble = f"{index} {fault}"
    elif not header.extras and was_ours(index):
        return (
            f"{shard.path} was changed by another program, so its checksums are stale and are "
            "set aside. `mindrecord repair` adds new ones."
        )
    else:
        return None
    return f"{trouble}. The rows are intact, but MindSpore needs `mindrecord repair` to open them."
