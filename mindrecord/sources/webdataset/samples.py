"""The samples of a tar file, grouped as the ``webdataset`` package groups them."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from mindrecord.errors import DataError
from mindrecord.format.header import PAGE_SIZES
from mindrecord.sources.folders import is_litter, legible
from mindrecord.sources.webdataset.tar import members

MAX_SUFFIXES = 1000
MAX_SAMPLE_BYTES = PAGE_SIZES[-1]
_RESERVED = re.compile(r"__[^/]*__(?:/|$)")
# Not every hidden folder: a whole dataset may have been packed as `.cache/data`.
_LITTER_FOLDER = re.compile(r"(?:^|/)(?:__MACOSX|\.AppleDouble|\.ipynb_checkpoints|\.git|@eaDir)/")

#: Told the name of a member that is in no sample, and a reason that goes on from "Left out, ".
OnSkip = Callable[[str, str], object]


@dataclass(slots=True)
class Sample:
    key: str
    #: By suffix, each member's content, if that was asked for.
    members: dict[str, bytes]
    size: int = 0
    #: Why it cannot be a row.
    fault: str = ""


def samples(
    path: Path, read_up_to: int = 0, unpack_up_to: int = 0, on_skip: OnSkip = lambda name, why: None
) -> Iterator[Sample]:
    """``Damage`` is raised in place of the sample that was under way, which may lack members.

    The two sizes are those of ``members``.
    """
    sample = None
    for name, size, is_file, content in members(path, read_up_to, unpack_up_to):
        folder, slash, base = name.rpartition("/")
        stem, dot, suffix = base.partition(".")
        if is_litter(base) or (folder and _LITTER_FOLDER.search(name)):
            continue
        if not is_file:
            on_skip(name, "as they are links or devices")
        elif name.startswith("__") and _RESERVED.match(name):
            on_skip(name, "as names like __meta__ belong to no sample")
        elif not dot:
            on_skip(name, "as their names have no suffix")
        else:
            key, suffix = folder + slash + stem, suffix.lower()
            if sample is None or key != sample.key:
                if sample:
                    yield sample
                sample = Sample(key, {})
            sample.size += size
            if suffix in sample.members:
                sample.fault = f"it has two members with the suffix {legible(suffix)!r}"
            elif sample.size > MAX_SAMPLE_BYTES:
                sample.fault = f"it is larger than the limit of {MAX_SAMPLE_BYTES:,} bytes"
            if len(sample.members) > MAX_SUFFIXES:
                raise too_many_suffixes(path, name)
            sample.members[suffix] = b"" if sample.fault else content
    if sample:
        yield sample


def is_readable(key: str) -> bool:
    """Whether members that are named after ``key`` are read as a sample with that key."""
    stem = key.rpartition("/")[2]
    is_skipped = _RESERVED.match(f"{key}.x") or _LITTER_FOLDER.search(key)
    return bool(stem) and "." not in stem and not is_skipped


def too_many_suffixes(path: Path, example: str) -> DataError:
    return DataError(
        f"{path}: the members have more than {MAX_SUFFIXES:,} different suffixes, as in "
        f"{legible(example)}. A suffix starts at the first dot of a name, and each is a column. "
        "If this is an archive of a folder, unpack it and convert the folder."
    )
