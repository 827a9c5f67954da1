"""Files of one split whose names, or whose folders' names, may be their only labels."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from mindrecord.errors import DataError, Message, warn
from mindrecord.sources.folders import a_few, legible
from mindrecord.sources.splits import TABLES, unlike_parts
from mindrecord.sources.tables.options import LABEL_FROM

_SUFFIXES = re.compile(r"(?i)(\.(snappy|zstd|gz|c\d{3}))*\.[^./]*(\.(gz|bz2|zst|lz4|xz))?$")
_SHARD = re.compile(r"[-_.]?\d+-of-\d+.*")
_NUMBERED_TEXT = re.compile(r"(?i)(^|/)\d\.te?xt(\.\w+)?$")
_COUNTER = re.compile(r"[-_. ]*\d+$")


def class_of_each(root: Path, names: Sequence[str], kind: str) -> dict[str, str]:
    """By relative path, the class that its ``kind`` of name gives. Some files may have none."""
    classes = _by_folder(names) if kind == "folder" else _by_file(names)
    if len(set(classes.values())) < 2:
        refusal = f" needs a {kind} for each class, and {root} has no two that differ in name."
        raise DataError(Message(LABEL_FROM.keyword(kind), refusal))
    return {name: legible(label) for name, label in classes.items()}


def report_joined(split: str, names: Sequence[str]) -> None:
    """``negative.txt`` and ``positive.txt``, or ``pos/`` and ``neg/``, are not mere parts."""
    examples = unlike_parts({name: _SUFFIXES.sub("", name) for name in names})
    if examples := examples or _numbered_texts(names):
        by_folder = _by_folder(examples)
        # One of each class says more than the first few of one.
        shown = sorted({by_folder.get(name, name): name for name in reversed(examples)}.values())
        joined = f"The split {split} joins {a_few(shown, most=8)}. "
        remedy = LABEL_FROM.keyword("folder" if by_folder else "file")
        lost = "No column keeps these names. If they are classes, give "
        warn(Message(joined, lost, remedy, " to store them as a label."))


def _numbered_texts(names: Sequence[str]) -> list[str]:
    """Lines of text have no column for a label, so ``0.txt`` and ``1.txt`` may well be classes."""
    are_siblings = len(names) > 1 and len({name.rpartition("/")[0] for name in names}) == 1
    return list(names) if are_siblings and all(map(_NUMBERED_TEXT.search, names)) else []


def _by_folder(names: Iterable[str]) -> dict[str, str]:
    """The outermost folders that differ, other than splits and ``name=value``."""
    routes = {
        name: list(filter(None, (_without_split(f) for f in name.split("/")[:-1] if "=" not in f)))
        for name in names
    }
    for depth in range(max(map(len, routes.values()))):
        classes = {name: route[depth] for name, route in routes.items() if depth < len(route)}
        if len(set(classes.values())) > 1:
            return classes
    return {}


def _by_file(names: Iterable[str]) -> dict[str, str]:
    stems = {name: _SHARD.sub("", _SUFFIXES.sub("", name.rpartition("/")[2])) for name in names}
    classes = {name: label for name, stem in stems.items() if (label := _without_split(stem))}
    # pos_1, pos_2 and neg_1 are parts of two classes; class_1 and class_2 are two classes.
    uncounted = {name: _COUNTER.sub("", label) for name, label in classes.items()}
    are_parts = all(label not in ("", classes[name]) for name, label in uncounted.items())
    return uncounted if are_parts and len(set(uncounted.values())) > 1 else classes


def _without_split(name: str) -> str:
    """``pos`` for ``train_pos``, and nothing for ``train``."""
    if split := TABLES.first_in(name):
        word = rf"(?i)[-_. ]*(?<![a-z]){split}(set|data)?(?![a-z])"
        return re.sub(word, "", name, count=1).strip("-_. ")
    return name
