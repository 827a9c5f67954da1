"""What the folders of a source mean: wrappers, splits or classes."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from glob import escape
from itertools import combinations, islice
from pathlib import Path

from mindrecord.errors import DataError, Message, keyword, warn
from mindrecord.sources.account import leave_out
from mindrecord.sources.copies import check_copies
from mindrecord.sources.folders import (
    a_few,
    by_split_name,
    entries,
    files_below,
    is_illustrations,
    is_output,
    legible,
)
from mindrecord.sources.images.image_files import Paths
from mindrecord.sources.images.imagefolder.list_files import LabelList, could_be_list
from mindrecord.sources.images.imagefolder.options import LABEL_MAP
from mindrecord.sources.images.label_files import CLASSES_FILE
from mindrecord.sources.images.media import IMAGES, Medium
from mindrecord.sources.parts import are_versions
from mindrecord.sources.splits import IMAGES as SPLIT_WORDS
from mindrecord.sources.splits import split_word

_NOT_A_CLASS = re.compile(
    r"(?:jpeg|all)?[ _-]?(?:images?|imgs?|photos|pictures|data|audios?|wavs?|clips|recordings)",
    re.IGNORECASE,
)
_PART = re.compile(r"(?:.*[ _-])?(?:fold|part|shard|chunk|batch)[ _-]?\d+", re.IGNORECASE)
# Speech Commands' long recordings, to be mixed into its words.
_NOISE = "_background_noise_"
_FILES_TO_COMPARE = 20


@dataclass
class LabelledImages:
    """Images under ``folder``, and the class or number that each was given."""

    folder: Path
    paths: Paths
    labels: list[str | None]
    #: The names of its class folders, empty ones included.
    classes: Sequence[str] = ()
    faults: dict[int, str] = field(default_factory=dict)
    #: The list that gave the rows.
    origin: LabelList | None = None


def class_folders(root: Path) -> list[str]:
    """The folders in ``root``, less converted datasets and links back to or above ``root``."""
    real = root.resolve()
    names = (name for name in entries(root)[0] if not is_output(root / name))
    return [name for name in names if not real.is_relative_to((root / name).resolve())]


def list_class_folders(
    root: Path,
    classes: Iterable[str],
    suffixes: tuple[str, ...] | None = None,
    medium: Medium = IMAGES,
) -> tuple[Paths, list[int]]:
    """The images in these folders, or else the files with ``suffixes``, and how many each has."""
    counts: list[int] = []
    others: list[str] = []

    def images() -> Iterator[str]:
        for name in classes:
            counts.append(0)
            for file in files_below(root / name):
                if file.endswith(suffixes) if suffixes else medium.has(file):
                    counts[-1] += 1
                    yield f"{name}/{file}"
                elif not suffixes:
                    others.append(f"{name}/{file}")

    paths = Paths(images())
    leave_out((root / name for name in others), f"as they are not {medium.plural}")
    return paths, counts


class Layout:
    """A source's wrappers and splits.

    Args:
        has_map: Whether the user numbers the classes, which settles that folders are classes.
    """

    def __init__(self, root: Path, medium: Medium, has_map: bool) -> None:
        self.medium, self._has_map, self._source = medium, has_map, root
        #: The source, and the folders below it that only wrap the data, as archives make them.
        self.homes = self._unwrap(root)
        splits = self._split_folders(self.homes[-1]) or {"data": self.homes[-1]}
        #: The same for each split.
        self.split_homes = {name: self._unwrap(top, is_split=True) for name, top in splits.items()}
        self.folders = {name: homes[-1] for name, homes in self.split_homes.items()}

    def is_flat(self, folder: Path) -> bool:
        return next(self._holders(folder), None) is None

    def is_in_parts(self, folder: Path) -> bool:
        """Whether its folders are named like ``fold1`` or ``images_part_2``."""
        return all(map(_PART.fullmatch, self._holders(folder)))

    def has_classes(self, folder: Path) -> bool:
        return len(list(islice(self._holders(folder), 2))) > 1 and not self.is_in_parts(folder)

    def unlabelled(self, folder: Path) -> LabelledImages:
        paths = Paths(self.medium.loose_in(folder))
        return LabelledImages(folder, paths, [None] * len(paths))

    def classified(self, split: str) -> dict[str, LabelledImages]:
        """A folder of class folders: one split, or those that each class has in it."""
        folder = self.folders[split]
        names = self._subfolders(folder)
        if not (folder / CLASSES_FILE).exists():
            self._refuse_versions(folder, names)
            _report_odd_class(folder, names)
        loose = self.medium.loose_in(folder)
        leave_out((folder / name for name in loose), "as they are in no class")
        below = self._splits_below_classes(folder, names) if split == "data" else {}
        if not (self._has_map or (folder / CLASSES_FILE).exists()):
            self._report_classes_below(folder, max(below.values(), key=len, default=names))
        return {
            name: self._listed(folder, names, tops)
            for name, tops in (below or {split: names}).items()
        }

    def _listed(self, folder: Path, classes: Sequence[str], tops: Sequence[str]) -> LabelledImages:
        paths, counts = list_class_folders(folder, tops, medium=self.medium)
        if not (folder / CLASSES_FILE).exists():
            check_copies(self._source, (os.fsdecode(bytes(path)) for path in paths), folder)
        labels: list[str | None] = []
        for top, count in zip(tops, counts, strict=True):
            labels += [legible(top.partition("/")[0])] * count
        return LabelledImages(folder, paths, labels, list(map(legible, classes)))

    def _subfolders(self, folder: Path) -> list[str]:
        names = class_folders(folder)
        if (folder / CLASSES_FILE).exists():
            return names
        noise = None if self.medium is IMAGES else _NOISE
        return [name for name in names if name != noise and not is_illustrations(folder / name)]

    def _holders(self, folder: Path) -> Iterator[str]:
        return (name for name in self._subfolders(folder) if self.medium.is_below(folder / name))

    def _unwrap(self, root: Path, is_split: bool = False) -> list[Path]:
        files = entries(root)[1]
        if CLASSES_FILE in files:
            return [root]
        _refuse_copy_inside(root, self._source)
        holders = list(islice(self._holders(root), 2))
        if len(holders) != 1:
            return [root]
        inner, loose = root / holders[0], list(filter(self.medium.has, files))
        is_wrapper = inner.name == root.name or bool(_NOT_A_CLASS.fullmatch(inner.name))
        if not (is_wrapper or is_split or split_word(inner.name)):
            is_wrapper = not self.is_flat(inner) or any(map(could_be_list, files))
        # One picture above a folder of many is a preview. More are the data.
        if not is_wrapper or (loose and self.is_flat(inner) and not self._is_preview(loose, inner)):
            return [root]
        leave_out((root / name for name in loose), f"as they are outside {legible(inner.name)}")
        return [root, *self._unwrap(inner, is_split)]

    def _is_preview(self, loose: Sequence[str], inner: Path) -> bool:
        return len(loose) == 1 and len(self.medium.loose_in(inner)) > 1

    def _split_folders(self, root: Path) -> dict[str, Path]:
        """The folders of ``root`` if they are splits. A class too may be called ``train``."""
        if (root / CLASSES_FILE).exists():
            return {}
        names = self._subfolders(root)
        if not any(map(split_word, names)) and not _has_sibling_splits(names):
            return {}
        folders = list(self._holders(root))
        named = [name for name in folders if split_word(name)]
        nested = [name for name in folders if not self.is_flat(root / name)]
        if named != folders and not set(named) & set(nested):
            if self._has_map or not _has_sibling_splits(folders):
                return {}
            others = a_few([name for name in folders if name not in named])
            warn(f"{root} has folders named after splits, so these are splits too: {others}.")
            named = folders
        elif named != folders and len(named) == 1:
            if len(folders) > 2 and nested == folders:
                if self._has_map:
                    return {}
                raise DataError(
                    Message(
                        f"{root / named[0]} could be a split or a class. Convert each split's "
                        "folder by itself, or number the classes with ",
                        LABEL_MAP.keyword(),
                        ".",
                    )
                )
            if len(folders) - len(nested) > 1:
                return {}
        kept = [name for name in folders if name in named or name in nested]
        outside = sorted(set(folders) - set(kept)) + self.medium.loose_in(root)
        leave_out((root / name for name in outside), "as they are in no split")
        return by_split_name((name, root / name) for name in kept)

    def _splits_below_classes(self, root: Path, classes: Sequence[str]) -> dict[str, list[str]]:
        """For each split, its folder in each class, if most classes are laid out so."""
        splits: dict[str, list[str]] = defaultdict(list)
        others: list[Path] = []
        without = 0
        for name in classes:
            folders, files = entries(root / name)
            named = [folder for folder in folders if split_word(folder)]
            without += not named and bool(folders or files)
            if 2 * without >= len(classes):
                return {}
            for folder in named:
                # As in `fox/fox_train`.
                own = re.sub(rf"^{re.escape(name)}[ _-]+|[ _-]+{re.escape(name)}$", "", folder)
                splits[legible(own).lower()].append(f"{name}/{folder}")
            others += [root / name / other for other in [*folders, *files] if other not in named]
        if len(set(map(split_word, splits))) < 2:
            return {}
        leave_out(others, "as they are in no split")
        return splits

    def _refuse_versions(self, root: Path, names: Sequence[str]) -> None:
        """A few folders that each hold a whole dataset would pass for classes."""
        if self._has_map or len(names) > _FILES_TO_COMPARE:
            return
        inner = {
            name: self._innermost(root / name) for name in names if not self.is_flat(root / name)
        }
        for one, other in combinations(inner, 2):
            shared = set(entries(inner[one])[0]) & set(entries(inner[other])[0])
            if len(shared) > 1 and (are_versions(one, other) or _is_copy(inner[one], inner[other])):
                raise DataError(
                    Message(
                        f"{root / one} and {root / other} look like two versions of one dataset. "
                        "Give one of them as the source. If they are classes, number them with ",
                        LABEL_MAP.keyword(),
                        ".",
                    )
                )

    def _report_classes_below(self, root: Path, classes: Sequence[str]) -> None:
        """In ``colour/oak`` and ``grey/oak``, the inner folders may be the classes, if more."""
        inner = [set(self._holders(root / name)) for name in classes[:3]]
        if len(inner) > 1 and len(shared := sorted(set.intersection(*inner))) > len(classes):
            warn(
                f"{root / classes[0]} and {root / classes[1]} are taken as classes, but have the "
                f"same folders in them: {a_few(shared)}. If those are the classes, give one of "
                "the outer folders as the source."
            )

    def _innermost(self, folder: Path) -> Path:
        while len(holders := list(islice(self._holders(folder), 2))) == 1:
            folder /= holders[0]
        return folder


def _has_sibling_splits(names: Iterable[str]) -> bool:
    """Whether two names differ only in their split: ``crops_train``, ``crops_test``."""
    words: dict[str, set[str]] = defaultdict(set)
    for name in names:
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)  # As in `trainA`.
        if word := split_word(name):
            words[SPLIT_WORDS.removed_from(name).lower()].add(word)
    return any(len(found) > 1 for found in words.values())


def _report_odd_class(root: Path, names: Sequence[str]) -> None:
    def is_odd(name: str) -> bool:
        # `train` and `test_tube` are fair classes, and `bullet_train` is among many others.
        word = split_word(name.rpartition("_")[2]) if len(names) < 5 else None
        is_plain = _NOT_A_CLASS.fullmatch(name) or _PART.fullmatch(name)
        return bool(is_plain or (word and name.lower() != "train"))

    if len(names) > 1 and (odd := next(filter(is_odd, names), None)):
        warn(f"{root / odd} is taken as a class, as is each folder beside it.")


def _refuse_copy_inside(root: Path, source: Path) -> None:
    names = class_folders(root)
    for name in names:
        others = list(islice((other for other in names if other != name), 3))
        if name == root.absolute().name:
            is_copy = len(set(class_folders(root / name)) & set(names)) > 1
        else:
            both = [other for other in others if (root / name / other).is_dir()]
            is_copy = bool(both) and all(_is_copy(root / n, root / name / n) for n in both)
        if is_copy:
            # A name alone would match a wrapper of that name too.
            path = (root / name).relative_to(source).as_posix()
            raise DataError(
                Message(
                    f"{root / name} repeats the folders beside it. Give it as the source, or leave "
                    "it out with ",
                    keyword("exclude", [escape(path)]),
                    ".",
                )
            )


def _is_copy(one: Path, other: Path) -> bool:
    """Judged by the first files."""
    names = [list(islice(files_below(folder), _FILES_TO_COMPARE)) for folder in (one, other)]
    try:
        return (
            bool(names[0])
            and names[0] == names[1]
            and all(filecmp.cmp(one / name, other / name, shallow=False) for name in names[0])
        )
    except OSError:
        return False
