"""Folders of images or audio that repeat another, so that their rows would come twice."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import combinations
from pathlib import Path

from mindrecord.errors import warn
from mindrecord.sources.parts import choose_one, less_versions

_FILES_TO_COMPARE = 3


def check_copies(source: Path, paths: Iterable[str], root: Path) -> None:
    """Refuse a folder that starts with the files of another. ``paths`` start from ``root``.

    Equal files alone prove little, as two classes may share a placeholder. So the folder's place or
    name must speak of a copy too, and one picture that both have gets only a warning.
    """
    first: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        folder, _, name = path.rpartition("/")
        if len(names := first[folder]) < _FILES_TO_COMPARE:
            names.append(name)
    doubt = ""
    for one, other in _suspects(first):
        names, folders = first[one], (root / one, root / other)
        if names == first[other] == filecmp.cmpfiles(*folders, names, shallow=False)[0]:
            original, copy = (folder / names[0] for folder in folders)
            if not filecmp.cmp(original, original.with_name(names[-1]), shallow=False):
                raise choose_one(source, original, copy, "are copies of one file")
            doubt = doubt or f"{original} and {copy} have the same bytes. Both are converted."
    if doubt:
        warn(doubt)


def _suspects(folders: Collection[str]) -> Iterator[tuple[str, str]]:
    """Such as ``cat`` with ``cat - Copy``, ``backup/cat`` or ``cat/cat``."""
    plainest: dict[str, str] = {}
    for folder in sorted(folders, key=len):
        plain = less_versions(folder)
        if plain and (other := plainest.setdefault(plain, folder)) != folder:
            yield other, folder
        parts = folder.split("/") if folder else []
        for start, end in combinations(range(len(parts) + 1), 2):
            if (outer := "/".join(parts[:start] + parts[end:])) in folders:
                yield outer, folder


def refuse_versions(root: Path, pairs: Iterable[Sequence[str]]) -> None:
    """Refuse a pair that two versions have, as in ``v1/images`` and ``v2/images``.

    Only the folders above both sides count: ``images/v1`` and ``images/v2`` may be two videos.
    """
    tops: dict[str, set[str]] = defaultdict(set)
    for pair in filter(all, pairs):
        top = os.path.commonpath(pair)
        tops[top].add(pair[0].removeprefix(top).lstrip("/"))
    plainest: dict[str, str] = {}
    for top in sorted(tops, key=len):
        other = plainest.setdefault(less_versions(top), top)
        if other != top and (both := tops[top] & tops[other]):
            one, two = (root / each / min(both) for each in (other, top))
            raise choose_one(root, one, two, "look like two versions of the same rows")
