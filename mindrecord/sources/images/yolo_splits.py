"""The images of each split of a YOLO dataset: as its settings say, or else as its folders do."""

import filecmp
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from mindrecord.errors import DataError, warn
from mindrecord.sources.account import claim
from mindrecord.sources.folders import (
    a_few,
    entries,
    files_below,
    is_excluded,
    is_image,
    read_lines,
)
from mindrecord.sources.images.members import ambiguous
from mindrecord.sources.images.yolo_config import Config
from mindrecord.sources.images.yolo_labels import IMAGE_FOLDERS, LabelFinder
from mindrecord.sources.images.yolo_paths import Locator
from mindrecord.sources.splits import IMAGES, split_word


class Image(NamedTuple):
    #: Absolute, unless there is a fault.
    path: str
    fault: str | None = None


Splits = dict[str, list[Image]]


def configured_splits(config: Config, locator: Locator) -> Splits:
    origin = Path(os.path.abspath(config.file.parent))
    splits: Splits = {}
    empty = []
    for key, paths in config.splits.items():
        for written in dict.fromkeys(paths):
            place = locator.find(written, origin, config.start)
            if place and is_excluded(place):
                continue
            if place and (images := list(_images_of(place, locator))):
                name = _split_name(key, place, locator.home) if len(paths) == 1 else key
                splits.setdefault(name, []).extend(images)
            else:
                empty.append(f"`{key}: {written}`")
    if not splits:
        raise DataError(
            f"{config.file}: there are no images at {a_few(empty) or 'its paths'}. Put them "
            "beside it, or correct the paths. Nothing is downloaded."
        )
    if empty:
        warn(f"{config.file}: there are no images at {a_few(empty)}. The rest is converted.")
    return splits


def listed_splits(locator: Locator) -> Splits:
    """Those of lists such as ``train.txt``, at the top of a dataset that has no settings."""
    splits: Splits = {}
    for name in entries(locator.home)[1]:
        word, path = IMAGES.first_in(name), locator.home / name
        if word and name.lower().endswith(".txt") and _is_list_of_images(path):
            splits.setdefault(word, []).extend(_images_of(path, locator))
    return splits


def folder_splits(home: Path, labels: LabelFinder) -> Splits:
    """The images in folders that have label files, or that are named after images or a split."""
    folders: dict[str, list[str]] = {}
    for name in filter(is_image, files_below(home)):
        folders.setdefault(os.path.dirname(name), []).append(os.path.join(home, name))
    labelled = {folder for folder, images in folders.items() if any(map(labels.find, images))}
    roots = {_root_of(folder) for folder in labelled}
    if len(trees := sorted(filter(None, roots))) > 1:
        raise ambiguous(home, [home / tree for tree in trees])
    chosen = [
        folder
        for folder in folders
        if folder in labelled
        or _root_of(folder) in trees
        or (None in roots and _is_split_word(os.path.basename(folder)))
    ]
    words = {folder: _split_in(PurePath(folder).parts) for folder in chosen}
    if not all(words.values()):  # Beside `cat`, a folder `dev_board` is no split.
        words = {f: _split_in(list(filter(_is_split_word, PurePath(f).parts))) for f in chosen}
    splits: Splits = {}
    for folder, word in words.items():
        splits.setdefault(word or "data", []).extend(map(Image, folders[folder]))
    return splits


def without_repeats(source: Path, splits: Mapping[str, Sequence[Image]]) -> Splits:
    """Each image once in a split. Warn of those that are in two splits, and of copies."""
    unique = {name: list(dict.fromkeys(images)) for name, images in splits.items()}
    homes: dict[Image, str] = {}
    for name, images in unique.items():
        if repeats := len(splits[name]) - len(images):
            warn(f"{source} names images of {name} again ({repeats:,}). Each is stored once.")
        shared = [homes[each] for each in images if homes.setdefault(each, name) != name]
        if shared and "trainval" not in (name, shared[0]):
            warn(f"{source} has images of {name} in {shared[0]} too ({len(shared):,}).")
        if copies := next(_copies(image.path for image in images), None):
            warn("{} and {} have the same bytes. Both are converted.".format(*copies))
    return unique


def _images_of(place: Path, locator: Locator) -> Iterator[Image]:
    if place.is_dir():
        yield from (Image(os.path.join(place, n)) for n in files_below(place) if is_image(n))
    elif is_image(place.name):
        yield Image(str(place))
    elif place.is_file():
        claim([place])
        for number, line in read_lines(place):
            found = locator.find_image(line, place.parent) if is_image(line) else None
            if found is None:
                yield Image("", f"{place}, line {number}: there is no image {line[:200]!r}.")
            elif not is_excluded(found):
                yield Image(str(found))


def _is_list_of_images(path: Path) -> bool:
    with suppress(DataError):
        return path.is_file() and is_image(next(read_lines(path), (0, ""))[1])
    return False


def _split_name(key: str, place: Path, home: Path) -> str:
    """As in other formats, it is spelt as its folder is: Roboflow's ``val`` is in ``valid``."""
    parts = place.relative_to(home).parts if place.is_relative_to(home) else place.parts
    word = _split_in(parts[-2:]) if place.is_dir() else None
    return word if word and split_word(word) == split_word(key) else key


def _split_in(parts: Sequence[str]) -> str | None:
    return next(filter(None, map(IMAGES.first_in, reversed(parts))), None)


def _is_split_word(name: str) -> bool:
    return IMAGES.first_in(name) == name.lower()


def _root_of(folder: str) -> PurePath | None:
    """For a folder at or below ``images``, the folder above that and above its split."""
    parts = PurePath(folder).parts
    for at in reversed(range(len(parts))):
        if parts[at].lower() in IMAGE_FOLDERS:
            is_in_split = at and split_word(parts[at - 1]) and not _split_in(parts[at:])
            return PurePath(*parts[: at - 1 if is_in_split else at])
    return None


def _copies(images: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Files with one name and the same bytes, as a copy of the dataset inside itself has."""
    firsts: dict[str, str] = {}
    for image in images:
        first = firsts.setdefault(os.path.basename(image), image)
        with suppress(OSError):
            if first != image and filecmp.cmp(first, image, shallow=False):
                yield first, image
