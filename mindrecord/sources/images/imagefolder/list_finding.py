"""Which files of a source are its lists and maps, and which splits each is about."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from mindrecord.errors import DataError
from mindrecord.sources.account import leave_out
from mindrecord.sources.folders import child, entries, read_lines
from mindrecord.sources.images.imagefolder.layout import LabelledImages, Layout, class_folders
from mindrecord.sources.images.imagefolder.list_files import (
    LIST_SUFFIXES,
    MAP_NAMES,
    META_FOLDERS,
    LabelList,
    Precedent,
    could_be_list,
    read_label_list,
)
from mindrecord.sources.images.imagefolder.lists import Images, apply_lists
from mindrecord.sources.images.label_files import read_label_map
from mindrecord.sources.splits import split_word


def find_maps(layout: Layout) -> list[Path]:
    folders = dict.fromkeys([*layout.homes, *layout.folders.values()])
    return [path for folder in folders if (path := child(folder, *MAP_NAMES))]


def find_lists(layout: Layout) -> list[Path]:
    """Lists are looked for beside the images, and in the folders above them."""
    root = layout.homes[0]
    return [
        up / file
        for up in dict.fromkeys(up for f in layout.folders.values() for up in (f, *f.parents))
        if up.is_relative_to(root) and ".." not in up.relative_to(root).parts
        for file in entries(up)[1]
        if could_be_list(file)
    ]


def find_lists_aside(layout: Layout) -> Iterator[Path]:
    """In a folder beside the images: any table in ``meta``, and lists named after splits."""
    for home, inner in pairwise(layout.homes):
        for folder in (home / name for name in class_folders(home) if name != inner.name):
            is_meta = folder.name.lower() in META_FOLDERS
            for name in entries(folder)[1]:
                is_table = is_meta and name.lower().endswith(LIST_SUFFIXES[1:])
                if is_table or (could_be_list(name) and split_word(name)):
                    yield folder / name


def from_given_list(path: Path, layout: Layout, flat: Sequence[str]) -> dict[str, LabelledImages]:
    """The splits that the user's ``label_map`` lists; none, if it is a map of classes instead."""
    folders, medium = layout.folders, layout.medium
    lines = [line for _, line in islice(read_lines(path), 100)]
    names_images = any(suffix in line.lower() for line in lines for suffix in medium.suffixes)
    classes = {name for split in folders.keys() - flat for name in class_folders(folders[split])}
    with suppress(DataError):  # A map's numbers may be the names of images too.
        if classes and not names_images and classes <= read_label_map(path).folders.keys():
            return {}
    is_list = names_images or not (flat or any(name in line for name in classes for line in lines))
    scope = list(folders if is_list else flat)
    if splits := apply_lists({path: scope}, folders, medium, given=True) if scope else {}:
        return splits
    if all(len(line.split()) == 1 for line in lines):
        # ImageNet's validation labels come one to a line, in the order of the images' names.
        labels: list[str | None] = [line for _, line in read_lines(path)]
        for name in flat:
            split = layout.unlabelled(folders[name])
            is_plausible = "data" in flat or len(set(labels)) < len(labels)
            if len(split.paths) == len(labels) and is_plausible:
                return {name: replace(split, labels=labels, origin=LabelList(path))}
    return {}


def from_found_lists(
    lists: Iterable[Path], layout: Layout, flat: Sequence[str], aside: bool = False
) -> dict[str, LabelledImages]:
    """The lists label the ``flat`` folders. One about another split must not take their images."""
    folders = layout.folders
    settled = {split_word(name) for name in folders} - {None, *map(split_word, flat)}
    scopes = {
        path: scope
        for path in lists
        if split_word(path.stem) not in settled
        and (scope := [n for n in flat if aside or folders[n].is_relative_to(path.parent)])
    }
    splits = apply_lists(scopes, folders, layout.medium)
    return {"data": splits.popitem()[1]} if "data" in flat and len(splits) == 1 else splits


def split_by_lists(
    whole: LabelledImages, lists: Iterable[Path], aside: Iterable[Path]
) -> dict[str, LabelledImages]:
    """Class folders, dealt to splits by lists such as Food-101's. Empty without such lists.

    A list that lies with the images and has labels is left to ``label_map``.
    """
    paths = list(map(os.fsdecode, map(bytes, whole.paths)))
    images, found, aside = Images(whole.folder, paths), {}, list(aside)
    for path in (path for path in [*lists, *aside] if split_word(path.stem)):
        try:
            listed = read_label_list(path, lambda c: bool(images.find(c, True)), Precedent())
        except DataError:  # The folders give the labels, so the list is only reported.
            return {}
        if listed and (path in aside or not listed.has_classes):
            if (word := split_word(path.stem)) in found:
                return {}
            found[word or ""] = listed
    if len(found) < 2:
        return {}

    rows = {path: row for row, path in enumerate(paths)}
    splits = {word: _dealt(whole, listed, images, rows) for word, listed in found.items()}
    rest = [rows[path] for path in images.unlisted]
    if {"train", "trainval"} & found.keys():
        leave_out((whole.folder / paths[row] for row in rest), "as no list has them")
    elif rest:  # Speech Commands lists only what is not for training.
        splits["train"] = _subset(whole, rest)
    return splits


def _dealt(
    whole: LabelledImages, listed: LabelList, images: Images, rows: Mapping[str, int]
) -> LabelledImages:
    picks: list[int] = []
    faults = {}
    for line in listed.lines:
        if name := images.find(line.image, True):
            images.unlisted.pop(name, None)
        elif images.excludes(line.image):
            continue
        else:
            where = f"{listed.path}, line {line.line}"
            faults[len(picks)] = f"{where}: there is no {line.image} in {whole.folder}."
        picks.append(rows[name] if name else 0)  # A row with a fault is never read.
    return replace(_subset(whole, picks), faults=faults, origin=listed)


def _subset(whole: LabelledImages, rows: Sequence[int]) -> LabelledImages:
    paths = whole.paths.subset(np.array(rows, np.int64))
    return replace(whole, paths=paths, labels=[whole.labels[row] for row in rows])
