"""Where a COCO dataset has its files: each split's JSON files, and the folder of its images."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

from mindrecord.errors import DataError, Message, keyword
from mindrecord.sources.account import leave_out
from mindrecord.sources.folders import entries, files_below, legible
from mindrecord.sources.images.coco_signature import looks_like_coco
from mindrecord.sources.parts import check_parts
from mindrecord.sources.pointers import refuse_pointers
from mindrecord.sources.splits import IMAGES, split_word

MAX_SPLITS = 1000
#: What a file's name may say that it holds, in the order in which a split's files are read.
_TASKS = ("instances", "", "labels", "keypoints", "panoptic", "stuff", "captions", "image_info")
#: These describe the images anew, with classes of their own, so they are read only when alone.
_ALTERNATIVES = ("labels", "panoptic", "stuff")
_TASK = re.compile(rf"(?<![a-z])(?:person_)?({'|'.join(filter(None, _TASKS))})(?![a-z])")
_FILLER = re.compile(r"(?<![a-z])(?:annotations?|coco)(?![a-z])")
_ANNOTATION_FOLDER = re.compile(r"annot.*|ann?o?s?|labels?|jsons?", re.IGNORECASE)
_MASK_FOLDER = re.compile(r"annot|(?<!un)label(?!l?ed)|mask|panoptic|pixelmap", re.IGNORECASE)
_IMAGE_FOLDER = re.compile(r"(jpeg)?images?|imgs?|data", re.IGNORECASE)
_SEARCH_DEPTH = 3


@dataclass(frozen=True)
class SplitFiles:
    #: What the files' paths have in common besides their task, such as ``train2017``.
    tag: str
    #: Such as ``train`` or ``valid``.
    word: str | None
    files: Sequence[Path]


class ImageFolder(NamedTuple):
    path: Path
    #: How many of the names' first characters stand for a place on another machine.
    skipped: int
    #: How many of the images it has.
    found: int
    #: Whether it is named after another split.
    is_borrowed: bool


def is_json(name: str) -> bool:
    return name.lower().endswith(".json")


def find_splits(source: Path) -> dict[str, SplitFiles]:
    root, files = (source, _coco_files(source)) if source.is_dir() else (source.parent, [source])
    common = Path(os.path.commonpath([file.parent for file in files]))
    groups: dict[tuple[Path, str], list[Path]] = defaultdict(list)
    for file in files:
        groups[file.parent, _tag(file.stem)].append(file)
    if len(groups) > MAX_SPLITS:
        raise DataError(
            f"{source} has COCO files for {len(groups):,} splits, and the limit is {MAX_SPLITS:,}. "
            "Merge them into one file for each split."
        )
    above = [Path(os.path.abspath(root)).name, *common.relative_to(root).parts]
    inherited = [name.lower() for name in above if IMAGES.first_in(name) == name.lower()]

    stems = {own for _, own in groups}
    found = []
    for (folder, own), members in groups.items():
        parts = [p for p in folder.relative_to(common).parts if not _ANNOTATION_FOLDER.fullmatch(p)]
        word = next(filter(None, map(IMAGES.first_in, [own, *parts[::-1], *inherited[::-1]])), None)
        tag = legible("_".join(parts if parts and len(stems) == 1 else [*parts, own]).strip("_"))
        found.append(SplitFiles(tag.lower(), word, _to_read(members)))
    words = Counter(split.word for split in found)
    splits: dict[str, SplitFiles] = {}
    for split in found:
        is_nameless = len(found) == 1 and not _task(split.files[0])
        name = split.word if split.word and words[split.word] == 1 else None
        name = name or ("data" if is_nameless else split.tag or "data")
        if (other := splits.setdefault(name, split)) is not split:
            raise two_of_a_kind(source, other.files[0], split.files[0], "would be the same split")
    return dict(sorted(splits.items()))


def two_of_a_kind(source: Path, one: Path, other: Path, fault: str) -> DataError:
    unwanted = keyword("exclude", [other.relative_to(source).as_posix()])
    return DataError(
        Message(f"{one} and {other} {fault}. Leave one out, for example with ", unwanted, ".")
    )


def _coco_files(folder: Path) -> list[Path]:
    candidates = [folder / name for name in files_below(folder) if is_json(name)]
    refuse_pointers(candidates)
    files = list(filter(looks_like_coco, candidates))
    if not files:
        raise DataError(f'{folder} has no COCO file: JSON with "images" and "annotations".')
    check_parts(folder, files, is_whole=False)
    return files


def _task(file: Path) -> str:
    found = _TASK.search(file.stem.lower())
    return found[1] if found else ""


def _tag(stem: str) -> str:
    return _FILLER.sub("", _TASK.sub("", stem.lower(), count=1)).strip("_-. ")


def _to_read(files: Sequence[Path]) -> list[Path]:
    files = sorted(files, key=lambda file: _TASKS.index(_task(file)))
    others = [file for file in files[1:] if _task(file) in _ALTERNATIVES]
    leave_out(others, "as another file gives the objects of their split; convert each by itself")
    return [file for file in files if file not in others]


def portable(file_name: str) -> str:
    return file_name.replace("\\", "/")


def find_images(
    source: Path, split: SplitFiles, names: Sequence[str], given: Path | None = None
) -> ImageFolder | None:
    """The folder that ``names`` start from, which a COCO file does not say. None if none has any.

    If all names start with a path that is not there, as much of it is passed over as need be.
    """
    first, last = min(names, default=""), max(names, default="")
    ends = (slashes.end() for slashes in re.finditer("/+", first))
    cuts = [0, *(end for end in ends if last.startswith(first[:end]))]
    areas = [given] if given else _areas(source, split.files[0])
    for area, depth in product(areas, [0, _SEARCH_DEPTH] if given else [_SEARCH_DEPTH]):
        for cut in cuts:
            if hits := _hits(area, [name[cut:] for name in names], depth):
                folder = _likeliest(area, hits, split, len(names))
                is_borrowed = _is_foreign(folder.relative_to(area), split)
                return ImageFolder(folder, cut, hits[folder], is_borrowed)
    return None


def leaves_its_folder(name: str) -> bool:
    return name.startswith("/") or "/../" in f"/{name}"


def _areas(source: Path, file: Path) -> list[Path]:
    """Where to look: around the file, and then in the whole source."""
    home = Path(os.path.abspath(file.parent))
    if split_word(home.name) and _ANNOTATION_FOLDER.fullmatch(home.parent.name):
        home = home.parent
    while _ANNOTATION_FOLDER.fullmatch(home.name):
        home = home.parent
    whole = Path(os.path.abspath(source))
    return [home, whole] if source.is_dir() and whole in home.parents else [home]


def _hits(area: Path, names: Sequence[str], depth: int) -> dict[Path, int]:
    """For each folder that has some of the files, how many."""
    plain: set[str] = set()
    nested: dict[str, list[str]] = defaultdict(list)
    for name in names:
        if "/" not in name:
            plain.add(name)
        elif not leaves_its_folder(name):
            nested[name.removeprefix("./").partition("/")[0]].append(name)
    hits = {}
    for folder, folders, files in _listings(area, depth if plain or nested else -1):
        below = (name for first in [*folders, *files] for name in nested.get(first, ()))
        count = sum(os.path.isfile(os.path.join(folder, name)) for name in below)
        if count := count + len(plain.intersection(files)):
            hits[folder] = count
    return hits


def _listings(top: Path, depth: int) -> Iterator[tuple[Path, list[str], list[str]]]:
    """The shallower first, and a folder that links lead to only once."""
    level, seen = [top], set()
    for _ in range(depth + 1):
        level, present = [], level
        for folder in sorted(present, key=Path.is_symlink):
            if (real := folder.resolve()) not in seen:
                seen.add(real)
                with suppress(DataError):  # The account reports a folder that cannot be listed.
                    folders, files = entries(folder)
                    level += (folder / name for name in folders)
                    yield folder, folders, files


def _is_foreign(place: Path, split: SplitFiles) -> bool:
    words = set(filter(None, map(split_word, place.parts)))
    return bool(split.word and words and split_word(split.word) not in words)


def _likeliest(area: Path, hits: dict[Path, int], split: SplitFiles, listed: int) -> Path:
    """Splits may use the same names for their images, and masks those of the images."""
    beside = Path(os.path.abspath(split.files[0].parent))

    def plausibility(folder: Path) -> tuple[bool, bool]:
        place = folder.relative_to(area)
        has_masks = folder != beside and _MASK_FOLDER.search(str(place))
        return not has_masks, not _is_foreign(place, split)

    def rank(folder: Path) -> tuple[int, ...]:
        parts = [part.lower() for part in folder.relative_to(area).parts]
        is_own = bool(split.word) and split_word(split.word or "") in map(split_word, parts)
        odd = [part for part in parts if not (_IMAGE_FOLDER.fullmatch(part) or split_word(part))]
        return split.tag in parts, is_own or folder == beside, hits[folder], not odd

    best = max(map(plausibility, hits))
    folders = [folder for folder in hits if plausibility(folder) == best]
    most = max(hits[folder] for folder in folders)
    folders = [folder for folder in folders if 2 * hits[folder] > most]
    first, *others = sorted(folders, key=rank, reverse=True)
    if others and rank(others[0]) == rank(first):
        if 2 * hits[first] <= listed:
            raise DataError(
                f"{first} and {others[0]} each have only {hits[first]:,} of the {listed:,} images "
                f"of {split.files[0]}. Move them into one folder, or start each file_name with "
                "its folder."
            )
        both = f"{first} and {others[0]} both have the images of {split.files[0]}. "
        flags = keyword("image_dir"), ", or leave one out with ", keyword("exclude")
        raise DataError(Message(both, "Choose one with ", *flags, "."))
    return first
