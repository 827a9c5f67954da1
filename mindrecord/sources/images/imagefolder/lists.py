"""Images labelled by a list, rather than by the folders that they are in."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from mindrecord.errors import DataError, Message, warn
from mindrecord.sources.account import leave_out
from mindrecord.sources.folders import excluded_below, files_below, is_excluded
from mindrecord.sources.images.image_files import Paths
from mindrecord.sources.images.imagefolder.layout import LabelledImages
from mindrecord.sources.images.imagefolder.list_files import (
    LabelList,
    ListLine,
    Precedent,
    are_captions,
    read_label_list,
)
from mindrecord.sources.images.imagefolder.options import LABEL_MAP
from mindrecord.sources.images.media import Medium
from mindrecord.sources.splits import split_word

_MatchedLines = list[tuple[ListLine, str | None]]


class Images:
    """The images of one folder, by the names that a list may give them."""

    def __init__(self, folder: Path, paths: Iterable[str]) -> None:
        self.folder = folder
        self.unlisted = dict.fromkeys(paths)
        # An image in a folder below also goes by its own name, if no other has that.
        counts = Counter(map(os.path.basename, self.unlisted))
        self.names = {own: n for n in self.unlisted if counts[own := os.path.basename(n)] == 1}
        self.names.update((name, name) for name in self.unlisted)
        self._suffixes = sorted({os.path.splitext(name)[1] for name in self.names})

    def find(self, written: str, bare: bool) -> str | None:
        """Lists often start their paths higher up. If ``bare``, they may also lack the suffix."""
        parts = written.replace("\\", "/").split("/")
        for start in range(len(parts)):
            tail = "/".join(parts[start:])
            for suffix in ("", *self._suffixes) if bare else ("",):
                # A path to another folder does not mean the image of that name in this one.
                if (name := self.names.get(tail + suffix)) and (not start or name == tail + suffix):
                    return name
        return None

    def excludes(self, written: str) -> bool:
        """Whether the user has left out the image that a list calls so."""
        return is_excluded(self.folder / written) or bool(self._excluded.find(written, True))

    @cached_property
    def _excluded(self) -> "Images":
        return Images(self.folder, excluded_below(self.folder))


def apply_lists(
    lists: Mapping[Path, Sequence[str]],
    folders: Mapping[str, Path],
    medium: Medium,
    given: bool = False,
) -> dict[str, LabelledImages]:
    """The splits that these files describe. Each is tried on the ``folders`` named beside it.

    A list with a split in its name is about that split's folder or, if there is none, picks that
    split's images from the others.
    """
    images = {
        name: Images(folders[name], filter(medium.has, files_below(folders[name])))
        for name in set().union(*lists.values())
    }
    splits: dict[str, LabelledImages] = {}
    precedent = Precedent()
    for path in sorted(lists, key=_precedence):
        names, word = lists[path], split_word(path.stem)
        own = [name for name in names if word and split_word(name) == word]
        bare = given or path.suffix.lower() != ".txt"
        scope = {name: images[name] for name in own or names}
        if not (found := _read_list(path, scope, bare, precedent)):
            continue
        for name, rows in found[1].items():
            split = word if word and not own and not given else name
            is_labelled = any(row.label for row, _ in rows)
            if not (word or given or is_labelled or (found[0].is_whole and split not in splits)):
                continue
            if split in splits and (other := splits[split].origin) and other.path != path:
                both = f"{other.path} and {path} both list the {medium.plural} of {folders[name]}."
                raise DataError(Message(both, " Choose one with ", LABEL_MAP.keyword(), "."))
            splits[split] = _labelled(found[0], rows, images[name])
    for each in images.values():
        if any(split.folder == each.folder for split in splits.values()):
            leave_out((each.folder / name for name in each.unlisted), "as no list has them")
    return splits


def _precedence(path: Path) -> tuple[bool, bool]:
    """The first list settles whether there are classes, so captions must not come before labels."""
    name = path.stem.lower()
    return "caption" in name or "metadata" in name, split_word(name) != "train"


def _read_list(
    path: Path, images: Mapping[str, Images], bare: bool, precedent: Precedent
) -> tuple[LabelList, dict[str, _MatchedLines]] | None:
    """A list, and its rows by the folder that has their image."""

    def matches(written: str) -> dict[str, str]:
        found = {key: name for key, each in images.items() if (name := each.find(written, bare))}
        if len(found) < 2:
            return found
        parts = written.lower().replace("\\", "/").split("/")[:-1]
        return {key: name for key, name in found.items() if key in parts} or found

    if not (listed := read_label_list(path, lambda cell: bool(matches(cell)), precedent)):
        return None
    dealt: dict[str, _MatchedLines] = defaultdict(list)
    last = next(iter(images))
    for row in listed.lines:
        found = matches(row.image)
        if len(found) > 1:
            raise DataError(
                f"{path}, line {row.line}: {row.image} is in {' and '.join(found)}. "
                "Write its folder before its name."
            )
        last = next(iter(found), last)
        if found or not any(each.excludes(row.image) for each in images.values()):
            dealt[last].append((row, found.get(last)))
    return listed, dealt


def _labelled(listed: LabelList, rows: _MatchedLines, images: Images) -> LabelledImages:
    path, cells = listed.path, [row.label for row, _ in rows[:100] if row.label]
    is_one_to_a_file = listed.has_classes and not are_captions(cells)
    names: list[str] = []
    labels: list[str | None] = []
    faults: dict[int, str] = {}
    first: dict[str, ListLine] = {}
    for row, name in rows:
        where = f"{path}, line {row.line}"
        if name is None:
            faults[len(names)] = f"{where}: there is no {row.image} in {images.folder}."
        elif first.setdefault(name, row).label != row.label and is_one_to_a_file:
            faults[len(names)] = f"{where}: {name} has another label on line {first[name].line}."
        images.unlisted.pop(name or "", None)
        names.append(name or "")
        labels.append(row.label)
    if is_one_to_a_file and (repeats := len(names) - len(first) - len(faults)):
        warn(f"{path} names images more than once. Each line is a row, so {repeats:,} are repeats.")
    return LabelledImages(images.folder, Paths(names), labels, faults=faults, origin=listed)
