"""Whether the files of a split are its parts, each once: no copy or second version, and no gap."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from glob import escape
from itertools import count, pairwise
from pathlib import Path
from typing import NamedTuple

from mindrecord.errors import DataError, Message, keyword, warn

_OF_TOTAL = re.compile(r"[-_.]?(\d+)[-_]of[-_](\d+)")
_LAST_NUMBER = re.compile(r"(.*?)(\d{1,9})((?:\.[a-z]\w*)*)")
_PACKING = re.compile(r"\.(?:gz|gzip|bz2|xz|zst|lz4|zlib|z)$", re.IGNORECASE)
# Only the formats' own: `data.part1` and `train.tfrecord_2` are parts.
_SUFFIX = re.compile(
    r"\.(?:csv|tsv|tab|(?:nd)?jsonl?|(?:(?:snappy|zstd|gz|gzip|lz4)\.)?parquet|parq|pq"
    r"|arrows?|feather|ipc|np[yz]|te?xt|tfrecords?|tfrec|tfr|records?|tar|tgz|tbz2|txz)$",
    re.IGNORECASE,
)
_WORDS = re.compile(r"(?:[-_.](?![a-f]{4,}\b)[a-z]+)+")
_START = r"(?:^|[-_. ]+)"
# Three numbers are a version only if they are no date, and no part of an address.
_NUMBER = r"v(?:ersion)?[-_ ]?\d+(?:\.\d+)*|(?<!\d\.)\d\.\d{1,2}\.\d(?!\.\d)"
_WORD = r"old|new|backup|bak|copy(?: \d+)?|副本|orig(?:inal)?|final|latest"
# A word counts at the end of a name, or before one for data: `new_mexico` is no new `mexico`.
_AFTER_WORD = r"$|[-_. ]+(?:(?:data(?:set)?|train|val(?:id)?|dev|test)(?![a-z])|\d+[-_]of[-_])"
_VERSION = re.compile(
    rf"{_START}(?:(?:{_NUMBER})(?![^\W_])|(?:{_WORD})(?={_AFTER_WORD}))|^copy of "
)
_NUMBERED_VERSION = re.compile(rf"{_START}(?:{_NUMBER})(?![^\W_])")
# What browsers and file managers add to the name of a second download.
_REPEAT = re.compile(r" ?\(\d+\)")
_COPY_NUMBER = re.compile(rf"{_REPEAT.pattern}(?=/|$)")


class _NumberedSet(NamedTuple):
    total: int
    first: Path
    files: dict[int, Path]


def check_parts(root: Path, files: Sequence[Path], is_whole: bool = True) -> None:
    """Refuse files below ``root`` that would give rows twice.

    If they are the whole split, and not a pattern's choice, warn of any that are absent.
    """
    refuse_repacked(root, files)
    names = {file: file.relative_to(root).as_posix().lower() for file in files}
    stems = {file: _stem(name) for file, name in names.items()}
    for one, other in _versions(stems):
        raise choose_one(root, one, other, "look like two versions of the same rows")
    sets = _numbered_sets(root, stems)
    for one, other in _alike(files, lambda file: _identity(stems[file], file)):
        if filecmp.cmp(one, other, shallow=False):
            if names[other].endswith(f"/{names[one]}") or one.parent == other.parent:
                raise choose_one(root, one, other, "are copies of one file")
            warn(f"{one} and {other} have the same bytes. Both are converted.")
            break
    if is_whole:
        _report_incomplete(sets)
        _report_gaps(file for file in files if not _OF_TOTAL.search(file.name))


def refuse_repacked(root: Path, files: Sequence[Path]) -> None:
    """Refuse a file beside its compressed copy. `A.txt` and `a.txt` are two files."""
    for one, other in _alike(files, lambda file: _stem(str(file))):
        raise choose_one(root, one, other, "may hold the same rows")


def _stem(name: str) -> str:
    return _SUFFIX.sub("", _PACKING.sub("", name))


def _alike(files: Iterable[Path], key: Callable[[Path], Hashable]) -> Iterator[tuple[Path, Path]]:
    """Each file that has the key of one with a shorter path, after that one."""
    first: dict[Hashable, Path] = {}
    for file in sorted(files, key=lambda file: len(str(file))):
        if (other := first.setdefault(key(file), file)) is not file:
            yield other, file


def are_versions(one: str, other: str) -> bool:
    """Whether two names differ only in a version, as ``pets`` and ``pets_v2`` do."""
    return _apart(_VERSION, one.lower())[0] == _apart(_VERSION, other.lower())[0]


def less_versions(path: str) -> str:
    """In lower case, and without the likes of ``_v2``, `` - Copy`` and `` (1)``."""
    return _apart(_VERSION, _COPY_NUMBER.sub("", path.lower()))[0]


def _versions(stems: Mapping[Path, str]) -> Iterator[tuple[Path, Path]]:
    """Files whose names differ only in a version, or that lie in folders of numbered versions."""
    names = {file: _apart(_VERSION, stem) for file, stem in stems.items()}
    for one, other in _alike(stems, lambda file: _OF_TOTAL.sub("", names[file][0])):
        if names[one][1] != names[other][1]:
            yield one, other
    folders = {f: _apart(_NUMBERED_VERSION, stem.rpartition("/")[0]) for f, stem in stems.items()}
    versioned = [file for file in stems if folders[file][1]]
    for one, other in _alike(versioned, lambda file: folders[file][0]):
        if folders[one][1] != folders[other][1]:
            yield one, other


def _apart(version: re.Pattern[str], path: str) -> tuple[str, list[str]]:
    """A path less its versions, and those. In ``model=v2`` it is a column's value, and stays."""
    rest, found = [], []
    for name in path.split("/"):
        marks = [] if "=" in name else version.findall(name)
        rest.append(version.sub("", name).strip("-_. ") if marks else name)
        found += [mark.strip("-_. ") for mark in marks]
    return "/".join(filter(None, rest)), found


def _identity(stem: str, file: Path) -> Hashable:
    """What a copy keeps. Folders such as ``year=2024`` are columns, and tell equal files apart."""
    *folders, name = stem.split("/")
    with suppress(OSError):
        if size := file.stat().st_size:
            return _REPEAT.sub("", name), size, tuple(each for each in folders if "=" in each)
    return file


def _numbered_sets(root: Path, stems: Mapping[Path, str]) -> list[_NumberedSet]:
    """Files named like ``train-00001-of-00004`` say what their set is, and it must be one."""
    sets: dict[tuple[Path, str], _NumberedSet] = {}
    for file, stem in stems.items():
        if found := _OF_TOTAL.search(name := stem.rpartition("/")[2]):
            number, total = map(int, found.groups())
            if number > total:
                continue
            # What follows the numbers, such as a language, names the set too. A hash does not.
            start, end = _SUFFIX.sub("", name[: found.start()]), name[found.end() :]
            key = file.parent, start + (end if _WORDS.fullmatch(end) else "")
            known = sets.setdefault(key, _NumberedSet(total, file, {}))
            other = known.files.setdefault(number, file) if total == known.total else known.first
            if other != file:
                raise choose_one(root, other, file, "belong to two sets of shards", _set_pattern)
    for file, stem in stems.items():
        if shards := sets.get((file.parent, stem.rpartition("/")[2])):
            raise choose_one(root, shards.first, file, "may hold the same rows")
    return list(sets.values())


def _report_incomplete(sets: Iterable[_NumberedSet]) -> None:
    for total, first, files in sets:
        if len(files) < total:
            absent = next(n for n in count(1 if total in files else 0) if n not in files)
            warn(
                f"{first} is one of {total:,} files, and the folder has {len(files):,}. "
                f"The rows of the others, such as number {absent}, are absent."
            )


def _set_pattern(name: str) -> str:
    return re.sub(r"\d+(?=[-_]of[-_]\d)", "*", escape(name), flags=re.IGNORECASE)


def _report_gaps(files: Iterable[Path]) -> None:
    """Only counters have gaps: years and ids are not padded with zeros, and start higher."""
    sets: dict[tuple[Path, str, str], dict[int, tuple[str, Path]]] = defaultdict(dict)
    for file in files:
        spark = re.fullmatch(r"(part-)(\d{5})(?:-.*)()", file.name)
        # In a partition, Spark writes no file for a task that has no rows there.
        if "=" not in file.parent.name and (found := spark or _LAST_NUMBER.fullmatch(file.name)):
            sets[file.parent, found[1], found[3]][int(found[2])] = found[2], file
    for parts in sets.values():
        numbers = sorted(parts)
        is_counter = numbers[0] <= 1 or parts[numbers[0]][0].startswith("0")
        if is_counter and numbers[-1] - numbers[0] < 2 * len(numbers):
            for before, after in pairwise(numbers):
                if after > before + 1:
                    warn(
                        f"No file has the number {before + 1}, between {parts[before][1]} and "
                        f"{parts[after][1].name}. Its rows may be absent."
                    )
                    return


def choose_one(
    root: Path, one: Path, other: Path, fault: str, pattern: Callable[[str], str] = escape
) -> DataError:
    """The refusal of two files below ``root``, with a pattern that leaves out the second."""
    lineage = [other, *other.parents]
    branch = lineage[lineage.index(Path(os.path.commonpath([one, other]))) - 1]
    path = branch.relative_to(root).as_posix()
    # A name alone would match at any depth, and so take the other file too.
    start = "./" if path in one.relative_to(root).parts else ""
    unwanted = keyword("exclude", [start + pattern(path)])
    return DataError(
        Message(
            f"{one} and {other} {fault}. Leave one out, for example with ",
            unwanted,
            ", or rename one if both are wanted.",
        )
    )
