"""Image folders: a folder for each class or a list of labels, with or without splits above."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from unicodedata import normalize

import numpy as np

from mindrecord.errors import DataError, warn
from mindrecord.format.metadata import Metadata
from mindrecord.sources.base import Format
from mindrecord.sources.folders import (
    IMAGE_SUFFIXES,
    a_few,
    by_split_name,
    child,
    entries,
    files_below,
    glance,
    is_image,
    is_output,
    legible,
    read_lines,
    report_left_out,
    split_word,
)
from mindrecord.sources.image_files import LABEL, NO_LABEL, ImageFiles, Paths, report_unlabelled
from mindrecord.sources.image_lists import Labelled, apply_lists
from mindrecord.sources.label_files import (
    CLASSES_FILE,
    LabelMap,
    is_number,
    read_label_map,
)

_MAP_NAMES = (CLASSES_FILE, "labels_map.txt", "label_map.txt")
_LIST_NAME = re.compile(r"label|annot|class|list|metadata|solution|truth|^gt|^data\.")
_LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".jsonl")
_TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", ".arrow")
_NOT_A_CLASS = re.compile(r"(?:jpeg|all)?[ _-]?(?:images?|imgs?|photos|pictures|data)", re.I)
_LABELS = np.iinfo(np.int32)


def open_image_folder(root: Path, *, label_map: Path | None = None) -> dict[str, ImageFiles]:
    """A source for each split, all with one class numbering.

    ``label_map`` gives each class folder its number, or else each image its label.
    """
    given = Path(label_map) if label_map else None
    homes = _descend(root)
    folders = _split_folders(homes[-1], given) or {"data": homes[-1]}
    folders = {name: _descend(folder, is_split=True)[-1] for name, folder in folders.items()}

    flat = {name: folder for name, folder in folders.items() if _is_flat(folder)}

    splits = _from_given_list(given, folders, flat) if given else {}
    maps = [given] if given and not splits else _find_maps([*homes, *folders.values()])
    lists = [path for path in _find_lists(root, folders.values()) if path not in maps]
    splits |= _from_found_lists(lists, folders, [name for name in flat if name not in splits])
    listed = {split.folder for split in splits.values()}
    for name, folder in folders.items():
        if folder not in listed:
            splits[name] = _unlabelled(folder) if name in flat else _from_class_folders(folder)
    if not any(split.labels for split in splits.values()):
        raise DataError(f"{root} has no images in it.")
    used = {split.origin.resolve() for split in splits.values() if split.origin}
    unused = [path for path in lists if path.resolve() not in used]
    report_left_out(unused, "as the labels do not come from them (see --label-map)")
    if list(splits) == ["data"] and not used:
        why = "so all images form one split (to keep splits apart, give each a folder)"
        report_left_out(list(_split_lists_aside(homes)), why)
    return _numbered(dict(sorted(splits.items())), maps)


def list_class_folders(
    root: Path, classes: Iterable[str], suffixes: tuple[str, ...] | None = None
) -> tuple[Paths, list[int]]:
    """The images in these folders, or else the files with ``suffixes``, and how many each has."""
    counts: list[int] = []
    others: list[str] = []

    def images() -> Iterator[str]:
        for name in classes:
            counts.append(0)
            for file in files_below(root / name):
                if file.endswith(suffixes) if suffixes else is_image(file):
                    counts[-1] += 1
                    yield f"{name}/{file}"
                elif not suffixes:
                    others.append(f"{name}/{file}")

    paths = Paths(images())
    report_left_out(others, f"as they are not images, from {root}")
    return paths, counts


def class_folders(root: Path) -> list[str]:
    """A link back to ``root``, or above it, is no class. Nor is a converted dataset."""
    real = root.resolve()
    names = (name for name in entries(root)[0] if not is_output(root / name))
    return [name for name in names if not real.is_relative_to((root / name).resolve())]


def _loose_images(folder: Path) -> list[str]:
    return [name for name in entries(folder)[1] if is_image(name)]


def _holds_images(folder: Path) -> bool:
    return any(map(is_image, files_below(folder)))


def _image_folders(root: Path) -> list[str]:
    return [name for name in class_folders(root) if _holds_images(root / name)]


def _is_flat(folder: Path) -> bool:
    return not any(_holds_images(folder / name) for name in class_folders(folder))


def _descend(root: Path, is_split: bool = False) -> list[Path]:
    """``root``, and the folders below it that only wrap the data, as archives make them."""
    folders, files = entries(root)
    if CLASSES_FILE in files:
        return [root]
    twin = root / root.absolute().name
    if twin.name in folders and len(set(class_folders(twin)) & set(folders)) > 1:
        raise DataError(f"{twin} repeats the folders beside it. Give it as the source, or move it.")
    holders = list(islice((n for n in class_folders(root) if _holds_images(root / n)), 2))
    if len(holders) != 1:
        return [root]
    inner, loose = root / holders[0], [name for name in files if is_image(name)]
    is_wrapper = inner.name == root.name or bool(_NOT_A_CLASS.fullmatch(inner.name))
    if not (is_wrapper or is_split or split_word(inner.name)):
        is_wrapper = not _is_flat(inner) or any(_could_be_list(name.lower()) for name in files)
    if not is_wrapper or (loose and _is_flat(inner)):
        return [root]
    report_left_out(loose, f"as they are outside {inner}")
    return [root, *_descend(inner, is_split)]


def _split_folders(root: Path, label_map: Path | None) -> dict[str, Path]:
    """The folders of ``root`` if they are splits. A class too may be called ``train``."""
    if not any(map(split_word, class_folders(root))) or (root / CLASSES_FILE).exists():
        return {}
    folders = _image_folders(root)
    named = [name for name in folders if split_word(name)]
    nested = [name for name in folders if not _is_flat(root / name)]
    if named != folders:
        if not set(named) & set(nested):
            return {}
        if len(named) == 1 and len(folders) > 2 and not set(folders) - set(nested):
            if label_map:
                return {}
            raise DataError(
                f"{root / named[0]} could be a split or a class. Convert each split's folder by "
                "itself, or number the classes with --label-map."
            )
        if len(named) == 1 and len(folders) - len(nested) > 1:
            return {}
    kept = [name for name in folders if name in named or name in nested]
    outside = sorted(set(folders) - set(kept)) + _loose_images(root)
    report_left_out(outside, f"as they are in no split, from {root}")
    return by_split_name((name, root / name) for name in kept)


def _from_class_folders(folder: Path) -> Labelled:
    names = class_folders(folder)
    paths, counts = list_class_folders(folder, names)
    report_left_out(_loose_images(folder), f"as no class of {folder} has them")
    odd = next(filter(_NOT_A_CLASS.fullmatch, names), None)
    if odd and len(names) > 1 and not (folder / CLASSES_FILE).exists():
        warn(f"{folder / odd} is taken as a class, as is each folder beside it.")
    classes = list(map(legible, names))
    labels: list[str | None] = [c for c, n in zip(classes, counts, strict=True) for _ in range(n)]
    return Labelled(folder, paths, labels, classes)


def _unlabelled(folder: Path) -> Labelled:
    paths = Paths(_loose_images(folder))
    return Labelled(folder, paths, [None] * len(paths))


def _find_maps(folders: Iterable[Path]) -> list[Path]:
    return [path for folder in dict.fromkeys(folders) if (path := child(folder, *_MAP_NAMES))]


def _read_maps(paths: Sequence[Path]) -> LabelMap:
    known = read_label_map(paths[0])
    for other in paths[1:]:
        if (both := known.merged(read_label_map(other))) is None:
            raise DataError(f"{paths[0]} and {other} differ. Choose one with --label-map.")
        known = both
    return known


def _from_given_list(
    path: Path, folders: Mapping[str, Path], flat: Mapping[str, Path]
) -> dict[str, Labelled]:
    """Nothing, if the file is a map of classes instead."""
    lines = [line for _, line in islice(read_lines(path), 100)]
    names_images = any(suffix in line.lower() for line in lines for suffix in IMAGE_SUFFIXES)
    classes = {name for split in folders.keys() - flat for name in class_folders(folders[split])}
    with suppress(DataError):  # A map's numbers may be the names of images too.
        if classes and not names_images and classes <= read_label_map(path).folders.keys():
            return {}
    is_list = names_images or not (flat or any(name in line for name in classes for line in lines))
    scope = list(folders if is_list else flat)
    if splits := apply_lists({path: scope}, folders, given=True) if scope else {}:
        return splits
    if all(len(line.split()) == 1 for line in lines):
        # ImageNet's validation labels come one to a line, in the order of the images' names.
        labels: list[str | None] = [line for _, line in read_lines(path)]
        for name, folder in flat.items():
            paths = _unlabelled(folder).paths
            if len(paths) == len(labels) and ("data" in flat or len(set(labels)) < len(labels)):
                return {name: Labelled(folder, paths, labels, origin=path)}
    return {}


def _find_lists(root: Path, folders: Iterable[Path]) -> list[Path]:
    """Lists are looked for beside the images, and in the folders above them."""
    return [
        up / file
        for up in dict.fromkeys(up for folder in folders for up in (folder, *folder.parents))
        if up.is_relative_to(root) and ".." not in up.relative_to(root).parts
        for file in entries(up)[1]
        if _could_be_list(file.lower())
    ]


def _split_lists_aside(homes: Sequence[Path]) -> Iterator[Path]:
    """Lists named after splits, in a folder beside the images, such as ``meta/train.txt``."""
    for home, inner in pairwise(homes):
        for folder in (home / name for name in class_folders(home) if name != inner.name):
            names = (name for name in entries(folder)[1] if _could_be_list(name.lower()))
            yield from (folder / name for name in names if split_word(name))


def _from_found_lists(
    lists: Iterable[Path], folders: Mapping[str, Path], flat: Sequence[str]
) -> dict[str, Labelled]:
    """The lists label the ``flat`` folders. One about another split must not take their images."""
    settled = {split_word(name) for name in folders} - {None, *map(split_word, flat)}
    scopes = {
        path: scope
        for path in lists
        if split_word(path.stem) not in settled
        and (scope := [name for name in flat if folders[name].is_relative_to(path.parent)])
    }
    splits = apply_lists(scopes, folders)
    return {"data": splits.popitem()[1]} if "data" in flat and len(splits) == 1 else splits


def _could_be_list(name: str) -> bool:
    is_named_so = bool(_LIST_NAME.search(name) or split_word(name))
    is_another_kind = name in _MAP_NAMES or "submission" in name
    return name.endswith(_LIST_SUFFIXES) and is_named_so and not is_another_kind


def _given_numbers(listed: Sequence[Labelled], folders: set[str]) -> dict[str, int]:
    """Lists of nothing but numbers give the labels themselves, unless those name folders."""
    texts = {label for split in listed for label in set(split.labels) if label is not None}
    words = sorted(text for text in texts if not is_number(text))
    if words and len(words) < len(texts):
        warn(f"The label {words[0]!r} is no number, so the numbers too are taken as class names.")
    return {} if words or texts & folders else {text: int(text) for text in texts}


def _report_spellings(names: Iterable[str]) -> None:
    first: dict[str, str] = {}
    for name in names:
        if (other := first.setdefault(normalize("NFKC", name).casefold(), name)) != name:
            warn(f"{other!r} and {name!r} are two classes. A --label-map can give them one number.")
            return


def _report_new_classes(splits: Mapping[str, Labelled], numbers: Iterable[str]) -> None:
    """They are often a slip, or a stand-in such as ``unknown``, and shift the labels."""
    train = next((name for name in splits if split_word(name) == "train"), None)
    if train and any(splits[train].labels):
        known = {None, *numbers, *splits[train].classes, *splits[train].labels}
        for name, split in splits.items():
            if new := sorted(set(split.labels) - known, key=str):
                warn(f"The split {name} has classes that {train} lacks: {a_few(new)}.")


def _numbered(splits: Mapping[str, Labelled], maps: Sequence[Path]) -> dict[str, ImageFiles]:
    folders = {name for split in splits.values() for name in split.classes}
    used = {label for split in splits.values() for label in set(split.labels) if label is not None}
    numbers = _given_numbers([s for s in splits.values() if not s.classes], folders)
    if maps:
        known = _read_maps(maps)
    else:
        names = sorted(folders | used - numbers.keys())
        _report_spellings(names)
        _report_new_classes(splits, numbers)
        known = LabelMap.of({name: label for label, name in enumerate(names)})
    top = len(known.classes) - 1 if known.classes else _LABELS.max
    for number in numbers.values():
        if not NO_LABEL <= number <= top:
            raise DataError(f"A list gives the label {number}, but labels run from 0 to {top}.")
    labels: dict[str | None, int] = {None: NO_LABEL}
    labels.update(numbers.items())
    labels.update(known.folders.items())
    if unmapped := sorted(used - labels.keys()):
        raise DataError(f"{maps[0]} gives no label to {unmapped[0]!r}.")
    if maps and not used:
        raise DataError(f"{maps[0]} names none of the images, and they are in no class folders.")

    metadata = Metadata(classes={"label": known.classes} if known.classes else {})
    sources = {}
    for name, split in splits.items():
        column = np.fromiter(map(labels.__getitem__, split.labels), np.int32, len(split.labels))
        if used:
            report_unlabelled(split.folder, split.labels.count(None))
        else:
            warn(f"{split.folder} has no class folders and no list of labels (see --label-map).")
        columns = {LABEL: column} if used else {}
        files = {"image": split.paths}
        sources[name] = ImageFiles(split.folder, files, columns, metadata, faults=split.faults)
    return sources


def _detect(path: Path) -> bool:
    """A few plots beside some tables do not make a folder of images."""
    files = list(glance(path))
    images = [file for file in files if is_image(file.name)]
    tables = [file for file in files if file.name.lower().endswith(_TABLE_SUFFIXES)]
    if len(images) > 10 * len(tables) or len({image.parent for image in images}) > 1:
        return True
    stems = {image.stem for image in images}
    lists = [table for table in tables if _could_be_list(table.name.lower())]
    try:
        lines = [line for table in lists for _, line in islice(read_lines(table), 100)]
    except DataError:
        return bool(images)
    cells = (cell for line in lines for cell in re.split(r'[\t;,"/\\]', line))
    return any(Path(cell.strip()).stem in stems for cell in cells)


FORMATS = (Format("imagefolder", _detect, open_image_folder),)
