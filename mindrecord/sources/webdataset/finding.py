"""Which files of a source are shards, and which split each belongs to."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from mindrecord.errors import DataError, Message, keyword, warn
from mindrecord.sources.account import leave_out
from mindrecord.sources.folders import (
    a_few,
    files_below,
    is_archive_name,
    is_companion,
    is_excluded,
    is_litter,
    is_media,
    sample_files,
)
from mindrecord.sources.parts import check_parts
from mindrecord.sources.patterns import matches
from mindrecord.sources.splits import TARS, unlike_parts
from mindrecord.sources.webdataset.probe import Probe

_PROBED_FILES = 8
_MOST_PICTURES = 10  # Those of a README.
_TAR_SUFFIX = re.compile(r"\.(?:tar(?:\.\w+)?|t\w+)$", re.IGNORECASE)
# Not a year, as in `train2017.tar`, nor one of ImageNet's classes, as in `n01440764.tar`.
_COUNTER = re.compile(r"(?<!\d)(?!(?<=n)\d{8})(?:0\d+|\d{1,3})(?:[-_]of[-_]\d+)?$")


def detect(path: Path) -> bool:
    with suppress(OSError, DataError):
        files = _files_at(path, sample_files)
        tars = [file for file in files if _is_tar(file)]
        numbered = list(filter(_is_numbered, tars))
        if not tars or _has_loose_media(path, files):
            return False
        if len(numbered) > 1:
            return not Probe(numbered[0]).holds_containers()
        # An archive beside more data of another kind is a stray.
        others = (f for f in files if not (_is_tar(f) or is_companion(f.name) or is_media(f.name)))
        if numbered or _size(tars) >= _size(others):
            return any(_holds_samples(Probe(tar)) for tar in tars[:_PROBED_FILES])
    return False


def some_tars(path: Path) -> list[Path]:
    """Those that ``detect`` looks at."""
    return list(filter(_is_tar, _files_at(path, sample_files)))


def find_splits(path: Path) -> dict[str, list[Path]]:
    """The shards of each split, in order."""
    if path.is_file():
        if path.suffix.lower() == ".zip":
            raise DataError(
                Message(f"{path} is no tar file. To unpack it, leave out ", keyword("format"), ".")
            )
        return {"data": [path]}
    tars = list(filter(_is_tar, _files_at(path, _all_below)))
    if not tars:
        raise DataError(f"{path} holds no tar files.")
    root = path if path.is_dir() else Path(os.path.commonpath([t.absolute().parent for t in tars]))
    splits = defaultdict(list)
    for tar in _without_strays(tars) if path.is_dir() else map(Path.absolute, tars):
        splits[TARS.of_path(tar.relative_to(root)) or "data"].append(tar)
    for split, shards in splits.items():
        check_parts(root, shards, is_whole=path.is_dir())
        _report_joined(split, [shard.relative_to(root) for shard in shards])
        leave_out(
            (s.with_name(_stem(s) + end) for s in shards for end in (".parquet", "_stats.json")),
            "as they are img2dataset's notes on the shards",
            harmless=True,
        )
    return dict(sorted(splits.items()))


def _files_at(path: Path, below: Callable[[Path], Iterable[Path]]) -> list[Path]:
    if path.exists():
        return list(below(path)) if path.is_dir() else [path]
    found = (match for match in map(Path, matches(path)) if not is_litter(match.name))
    files = (file for match in found for file in (below(match) if match.is_dir() else [match]))
    return [file for file in dict.fromkeys(files) if not is_excluded(file)]


def _all_below(folder: Path) -> Iterable[Path]:
    return (folder / name for name in files_below(folder))


def _is_tar(file: Path) -> bool:
    return is_archive_name(file.name) and file.suffix.lower() != ".zip"


def _stem(tar: Path) -> str:
    return _TAR_SUFFIX.sub("", tar.name)


def _is_numbered(tar: Path) -> bool:
    return _COUNTER.search(_stem(tar)) is not None


def _has_loose_media(path: Path, files: Iterable[Path]) -> bool:
    """Whether images or sounds are the dataset, perhaps beside the archives that they came in."""
    folders = [file.parent for file in files if is_media(file.name)]
    return len(folders) > _MOST_PICTURES or len(set(folders) - {path}) > 1


def _size(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files if file.exists())


def _holds_samples(probe: Probe) -> bool:
    return probe.has_several_members_each() and not probe.is_labelled_folder()


def _without_strays(tars: Sequence[Path]) -> list[Path]:
    """A stray is not named like a shard, and has neither samples nor the members of the shards."""
    named = [tar for tar in tars if _is_numbered(tar) or TARS.first_in(tar.name)]
    known, strays = set[str](), {}
    for tar in sorted(set(tars).difference(named)):
        if _holds_samples(probe := Probe(tar)):
            known.update(probe.suffixes)
        else:
            strays[tar] = set(probe.suffixes)
    if len(strays) in (0, len(tars)):
        return list(tars)
    known.update(suffix for tar in named[:_PROBED_FILES] for suffix in Probe(tar).suffixes)
    strays = {tar: suffixes for tar, suffixes in strays.items() if not suffixes <= known}
    leave_out(strays, "as they are archives of other files, and not shards")
    return [tar for tar in tars if tar not in strays]


def _report_joined(split: str, names: Sequence[Path]) -> None:
    """``en/`` and ``fr/``, or ``test_seen`` and ``test_unseen``, are not mere parts."""
    if kinds := unlike_parts({n.as_posix(): n.with_name(_stem(n)).as_posix() for n in names}):
        warn(f"The split {split} joins {a_few(kinds)}. No column tells their rows apart.")
