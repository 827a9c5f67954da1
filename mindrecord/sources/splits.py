"""Which split the name of a file or a folder speaks of, and whether it says more than that."""

import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath

_STEMS = ("trainval", "train", "val", "dev", "eval", "test")
_WORDS = ("train", "training", "val", "valid", "validation", "dev", "eval", "test", "testing")
# What tells the parts of one table apart: numbers, hashes and `name=value` folders.
_PART_MARK = re.compile(r"[^/]*=[^/]*/|-\d{5}-of-\d{5}.*|[0-9a-f-]{8,}|[\d_. ()-]+")
# Parts may be counted by letter too.
_LETTER = re.compile(r"(?:^|(?<=part)[-_]?)[a-z]$")
# But `class_0`, `2_stars` and a folder named `1` are numbered classes.
_CLASS_NUMBER = re.compile(
    r"(?:class|label|category|rating)[-_ ]?\d+|\d+[-_ ]?stars?|(?:^|(?<=/))\d(?=/)"
)


class SplitWords:
    """Finds a word such as ``train`` or ``Validation`` in a name, where no other letter adjoins it.

    Args:
        more: Words besides the usual ones.
        endings: What may follow a word directly, as ``set`` does in ``trainset``.
    """

    def __init__(self, more: Iterable[str], endings: Iterable[str] = ()) -> None:
        words = "|".join(sorted([*_WORDS, *more], key=len, reverse=True))
        self._pattern = re.compile(rf"(?<![a-z])({words})(?:{'|'.join(endings)})?(?![a-z])")

    def all_in(self, name: str) -> list[str]:
        """In lower case, and without their endings."""
        return self._pattern.findall(name.lower())

    def first_in(self, name: str) -> str | None:
        return next(iter(self.all_in(name)), None)

    def of_path(self, path: PurePath) -> str | None:
        """The last word, but a folder that is called just ``train`` outranks a longer name."""
        whole = [name for name in map(str.lower, path.parent.parts) if self.first_in(name) == name]
        return next(reversed(whole or self.all_in(path.as_posix())), None)

    def removed_from(self, name: str) -> str:
        """The rest of the name, in its own letter case."""
        if found := re.search(self._pattern.pattern, name, re.IGNORECASE):
            before, after = (
                name[: found.start(1)].rstrip("-_ ."),
                name[found.end(1) :].lstrip("-_ ."),
            )
            return "_".join(filter(None, (before, after)))
        return name


# Each family has its own customs. `trainLabels.csv` lists the images of a split, but beside
# `train.csv` it is no part of that table. A word added here renames the splits of users' sources.
IMAGES = SplitWords(
    ["trainval", "trainvalid", "trainvalidation", "evaluation"],
    ["set", "data", "id", "images?", "labels?", "list"],
)
TABLES = SplitWords(["evaluation"], ["set", "data"])
ARRAYS = SplitWords(["evaluation"], ["set", "data", "x", "y", "images?", "labels?"])
_OF_SHARDS = ("trainval", "validate", "testdev", "test-dev", "test_dev")
TFRECORDS = SplitWords(_OF_SHARDS)
TARS = SplitWords(_OF_SHARDS, ["set", "data"])


def split_word(name: str) -> str | None:
    """For images, the split in its short form: ``val`` for ``Validation`` or ``seg_val2017``."""
    word = IMAGES.first_in(name)
    return word and next(filter(word.startswith, _STEMS))


def unlike_parts(stems: Mapping[str, str]) -> list[str]:
    """One file of each kind, if a split's files are more than parts, like ``pos`` and ``neg``.

    ``stems`` has each relative path, and that path without its suffixes.
    """
    kinds = {_kind(stems[name]): name for name in reversed(list(stems))}
    # Beside parts such as a.csv or 1.csv, one file with a word for a name makes no classes.
    if len(kinds.keys() - {("",)}) > 1 or (len(kinds) > 1 and "/" in "".join(kinds.values())):
        return sorted(kinds.values())
    return []


def _kind(stem: str) -> tuple[str, ...]:
    path = _LETTER.sub("", stem).lower()
    return _PART_MARK.sub("", path), *_CLASS_NUMBER.findall(path)
