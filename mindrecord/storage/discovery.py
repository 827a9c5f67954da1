"""From what a user names (a shard, a list or a folder) to the shards that it means."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mindrecord.errors import DamageError, DataError, UsageError, warn
from mindrecord.format.index import index_fault, index_path, was_ours
from mindrecord.storage.naming import SUFFIX, common_start, dataset_name, split_name
from mindrecord.storage.shard import Shard
from mindrecord.storage.shardset import ShardSet
from mindrecord.storage.transaction import check_settled

PathLike = str | os.PathLike[str]
Location = PathLike | Sequence[PathLike]

_SHARD_NAME = re.compile(rf"{re.escape(SUFFIX)}\d*$")


def open_shards(location: Location, split: str | None = None, verify: bool = True) -> ShardSet:
    """One shard finds the rest, a list means just those, and a folder means one of its splits."""
    if isinstance(location, str | os.PathLike) and Path(location).is_dir():
        splits = find_splits(Path(location))
        return _checked(splits[choose_split(location, splits, split)], verify)
    if split is not None:
        raise UsageError(f"A split can be chosen in a folder only, and {location} is not one.")
    if isinstance(location, str | os.PathLike):
        path = Path(location).absolute()
        check_settled(path.parent, [path.name])
        return _checked(linked_shards(Shard(_first_shard(path))), verify)
    paths = [Path(path).absolute() for path in location]
    if not paths:
        raise UsageError("The list of files is empty.")
    for folder in {path.parent for path in paths}:
        check_settled(folder, [path.name for path in paths])
    return _checked([Shard(path) for path in paths], verify)


def open_splits(location: PathLike, split: str | None = None) -> dict[str, ShardSet]:
    """Every split of a folder, or just ``split``; or the one dataset of a shard."""
    path = Path(location)
    if not path.is_dir():
        shards = open_shards(path, split)
        return {split_name(dataset_name([shard.path.name for shard in shards.shards])): shards}
    splits = find_splits(path)
    names = list(splits) if splits and split is None else [choose_split(path, splits, split)]
    return {name: _checked(splits[name], verify=True) for name in names}


def is_dataset(location: PathLike) -> bool:
    """Whether ``location`` means MindRecord data, sound or not, and not a raw source."""
    path = Path(location)
    if path.is_dir():
        check_settled(path)
        return any(_candidates(path))
    if _SHARD_NAME.search(path.name) or index_path(path).exists() or path.suffix == ".db":
        return True
    try:
        Shard(_first_shard(path))
    except DataError:
        return False
    return True


def find_splits(folder: Path) -> dict[str, list[Shard]]:
    folder = folder.absolute()
    check_settled(folder)
    by_split: dict[str, list[list[Shard]]] = defaultdict(list)
    seen: set[Path] = set()
    for path in sorted(_candidates(folder), key=lambda path: (len(path.name), path.name)):
        if path not in seen:
            shards = linked_shards(Shard(path))
            seen.update(shard.path for shard in shards)
            by_split[split_name(dataset_name([shard.path.name for shard in shards]))].append(shards)

    splits = {}
    for name, datasets in by_split.items():
        # MindSpore's parallel writer leaves numbered files that are not linked.
        pieces = all(len(shards) == 1 and shards[0].path.name[-1].isdigit() for shards in datasets)
        if pieces or len(datasets) == 1:
            splits[name] = [shard for shards in datasets for shard in shards]
        else:
            splits.update({shards[0].path.name: shards for shards in datasets})
    return dict(sorted(splits.items()))


def choose_split(folder: PathLike, splits: Iterable[str], split: str | None) -> str:
    names = list(splits)
    if not names:
        raise DataError(f"{folder} holds no MindRecord files.")
    if split is None and len(names) == 1:
        return names[0]
    if split is None or split not in names:
        problem = "has several splits" if split is None else f"has no split {split!r}"
        raise UsageError(f"{folder} {problem}. Choose one of: {', '.join(names)}.")
    return split


def linked_shards(member: Shard) -> list[Shard]:
    """All the shards of ``member``'s dataset, in order."""
    header = member.header
    shards = []
    for number, name in enumerate(_present_names(member)):
        path = member.path.with_name(name)
        if not path.exists():
            raise DataError(f"{path} is missing. It is shard {number} of {member.path.name}.")
        shard = member if number == header.shard_id else Shard(path)
        theirs, ours = shard.header.extras, header.extras
        if (shard.header.addresses, shard.header.shard_id) != (header.addresses, number) or (
            theirs and theirs.dataset_id
        ) != (ours and ours.dataset_id):
            raise DamageError(f"{path} and {member.path.name} come from different runs.")
        shards.append(shard)
    return shards


def files_of(folder: Path, name: str) -> list[str]:
    """The data files and indexes of whatever dataset was written as ``name`` in ``folder``."""
    numbered = re.compile(rf"{re.escape(name)}\d+")
    found = [name]
    for entry in filter(numbered.fullmatch, os.listdir(folder)):
        try:
            addresses = Shard(folder / entry).header.addresses
        except DataError:
            continue
        # `data1` may be a dataset of its own, and not a shard of `data`.
        if len(addresses) > 1 and dataset_name(addresses) == name and entry in addresses:
            found.append(entry)
    return [
        file for data in found for file in (data, f"{data}.db") if os.path.lexists(folder / file)
    ]


def _first_shard(path: Path) -> Path:
    """The name given to a writer also opens a dataset that came out in several shards."""
    numbered = (path.with_name(path.name + "0" * width) for width in (1, 2, 3))
    return path if path.exists() else next(filter(Path.is_file, numbered), path)


def _candidates(folder: Path) -> Iterator[Path]:
    names = {entry.name for entry in os.scandir(folder) if entry.is_file()}
    for name in names:
        if not name.startswith(".") and (_SHARD_NAME.search(name) or f"{name}.db" in names):
            yield folder / name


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
    return max(guesses, key=lambda names: sum(member.path.with_name(n).exists() for n in names))


def _checked(shards: list[Shard], verify: bool) -> ShardSet:
    opened = ShardSet(shards, verify)
    if notice := next(filter(None, map(_notice, shards)), None):
        warn(notice)
    return opened


def _notice(shard: Shard) -> str | None:
    """What is amiss with a shard that reads correctly all the same."""
    header, index = shard.header, index_path(shard.path)
    if shard.path.name != header.addresses[header.shard_id]:
        trouble = f"{shard.path} was renamed from {header.addresses[header.shard_id]}"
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
