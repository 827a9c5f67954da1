"""What the files of a dataset are called."""

import re
from collections.abc import Sequence

from mindrecord.errors import ParamValueError, UsageError

SUFFIX = ".mindrecord"
#: The split of rows that come with no name for one.
UNNAMED_SPLIT = "data"
_MAX_NAME_BYTES = 200  # A file's name has 255 at most, and ours add suffixes.
_FORBIDDEN = "\\/:*?\"<>|`&';"


def check_name(name: str) -> str:
    """Refuse a file name that MindSpore would refuse to open."""
    if (
        not name.isprintable()
        or name != name.strip()
        or name in ("", "..")
        or set(name) & set(_FORBIDDEN)
    ):
        raise ParamValueError(
            f"{name!r} cannot name a dataset: MindSpore allows none of {_FORBIDDEN} "
            "and no space at either end."
        )
    return name


def check_split_name(key: object) -> str:
    """It becomes the name of a file, which must be visible and lead back to the split."""
    name = key if isinstance(key, str) else ""
    check_name(name + SUFFIX)
    if not 0 < len(name.encode()) <= _MAX_NAME_BYTES or name.startswith(".") or SUFFIX in name:
        raise UsageError(
            f"{key!r} cannot name a split. A name is text of 1 to {_MAX_NAME_BYTES} bytes, without "
            f"a dot at its start or {SUFFIX} in it."
        )
    return name


def shard_names(name: str, count: int) -> tuple[str, ...]:
    if count == 1:
        return (name,)
    width = len(str(count - 1))
    return tuple(f"{name}{number:0{width}}" for number in range(count))


def common_start(names: Sequence[str]) -> str:
    first, last = min(names), max(names)
    return next(first[:end] for end in range(len(first), -1, -1) if last.startswith(first[:end]))


def dataset_name(names: Sequence[str]) -> str:
    """The name that a dataset with these shards was written under."""
    common = common_start(names)
    return common if common and not names[0].removeprefix(common).strip("0") else names[0]


def split_name(name: str) -> str:
    """``train`` for ``train.mindrecord``, with or without a shard number."""
    return re.sub(rf"{re.escape(SUFFIX)}\d*", "", name, count=1) or name


def report_name(dataset: str) -> str:
    """The file that lists the items which a conversion left out of ``dataset``."""
    return f"{split_name(dataset)}.skipped.txt"
