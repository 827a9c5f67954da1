"""Images labelled by a list, rather than by the folders that they are in."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mindrecord.errors import DataError, warn
from mindrecord.sources.folders import files_below, is_image, report_left_out, split_word
from mindrecord.sources.image_files import Paths
from mindrecord.sources.label_files import Listed, read_label_list


@dataclass
class Labelled:
    """Images under ``folder``, and the class or number that each was given."""

    folder: Path
    paths: Paths
    labels: list[str | None]
    #: The names of its class folders, empty ones included.
    classes: Sequence[str] = ()
    faults: dict[int, str] = field(default_factory=dict)
    #: The list that gave the labels.
    origin: Path | None = None


class _Images:
    """The images of one folder, by the names that a list may give them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.unlisted = dict.fromkeys(filter(is_image, files_below(folder)))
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


def apply_lists(
    lists: Mapping[Path, Sequence[str]], folders: Mapping[str, Path], given: bool = False
) -> dict[str, Labelled]:
    """The splits that these files describe. Each is tried on the ``folders`` named beside it.

    A list with a split in its name is about that split's folder or, if there is none, picks that
    split's images from the others.
    """
    images = {name: _Images(folders[name]) for name in set().union(*lists.values())}
    splits: dict[str, Labelled] = {}
    features: set[str] = set()
    for path in sorted(lists, key=lambda path: split_word(path.stem) != "train"):
        names, word = lists[path], split_word(path.stem)
        own = [name for name in names if word and split_word(name) == word]
        bare = given or path.suffix.lower() != ".txt"
        for name, rows in _deal(path, {n: images[n] for n in own or names}, bare, features).items():
            if not (word or given or any(row.label for row, _ in rows)):
                continue
            split = word if word and not own and not given else name
            if split in splits and splits[split].origin != path:
                raise DataError(
                    f"{splits[split].origin} and {path} both list the images of {folders[name]}. "
                    "Choose one with --label-map."
                )
            splits[split] = _labelled(path, rows, images[name])
    for found in images.values():
        if any(split.folder == found.folder for split in splits.values()):
            report_left_out(list(found.unlisted), f"as no list has them, from {found.folder}")
    return splits


_Found = list[tuple[Listed, str | None]]


def _deal(
    path: Path, images: Mapping[str, _Images], bare: bool, features: set[str]
) -> dict[str, _Found]:
    """The rows of a list, by the folder that has their image."""

    def matches(written: str) -> dict[str, str]:
        found = {key: name for key, each in images.items() if (name := each.find(written, bare))}
        if len(found) < 2:
            return found
        parts = written.lower().replace("\\", "/").split("/")[:-1]
        return {key: name for key, name in found.items() if key in parts} or found

    dealt: dict[str, _Found] = defaultdict(list)
    last = next(iter(images))
    for row in read_label_list(path, lambda cell: bool(matches(cell)), features) or ():
        found = matches(row.image)
        if len(found) > 1:
            raise DataError(
                f"{path}, line {row.line}: {row.image} is in {' and '.join(found)}. "
                "Write its folder before its name."
            )
        last = next(iter(found), last)
        dealt[last].append((row, found.get(last)))
    return dealt


def _labelled(path: Path, rows: Iterable[tuple[Listed, str | None]], images: _Images) -> Labelled:
    names: list[str] = []
    labels: list[str | None] = []
    faults: dict[int, str] = {}
    first: dict[str, Listed] = {}
    for row, name in rows:
        where = f"{path}, line {row.line}"
        if name is None:
            faults[len(names)] = f"{where}: there is no {row.image} in {images.folder}."
        elif first.setdefault(name, row).label != row.label:
            faults[len(names)] = f"{where}: {name} has another label on line {first[name].line}."
        images.unlisted.pop(name or "", None)
        names.append(name or "")
        labels.append(row.label)
    if repeats := len(names) - len(first) - len(faults):
        warn(f"{path} names images more than once. Each line is a row, so {repeats:,} are repeats.")
    return Labelled(images.folder, Paths(names), labels, faults=faults, origin=path)
