"""PASCAL VOC: the devkit, and the folders that labelling tools export."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mindrecord.errors import DataError, UsageError
from mindrecord.format.metadata import Metadata
from mindrecord.sources.archives import ambiguous
from mindrecord.sources.base import Format
from mindrecord.sources.detection import (
    NO_ANNOTATION,
    Annotation,
    class_names,
    detection_columns,
    read_annotation,
    report_parts,
    with_size,
)
from mindrecord.sources.folders import (
    by_split_name,
    child,
    entries,
    files_below,
    glance,
    is_image,
    read_lines,
    report_left_out,
    split_word,
)
from mindrecord.sources.image_files import ImageFiles, Paths

#: For each task, the folder of its lists in ImageSets.
LIST_FOLDERS = {"detection": "Main", "segmentation": "Segmentation"}
_IMAGE_FOLDERS = ("JPEGImages", "images", "image", "imgs", "img")
_XML_FOLDERS = ("Annotations", "annotation", "xmls", "xml", "labels")
_MASK_FOLDER = "SegmentationClass"


class _Files:
    """Some of the files below a folder, by id: the relative path without its suffix."""

    def __init__(self, folder: Path, wanted: Callable[[str], bool]) -> None:
        self.folder = folder
        self.names: dict[str, list[str]] = {}
        for name in filter(wanted, files_below(folder) if folder.is_dir() else ()):
            self.names.setdefault(os.path.splitext(name)[0], []).append(name)

    def find(self, id: str, hint: str = "") -> str | None:
        """``hint`` is the file's name by another account. It counts only where the id fails."""
        names = self.names.get(id, [])
        if len(names) == 1:
            return names[0]
        stem = os.path.splitext(hint)[0]
        names = names or self.names.get(os.path.join(os.path.dirname(id), stem), [])
        hinted = [name for name in names if os.path.basename(name) == hint] or names
        if len(hinted) > 1:
            raise DataError(f"{self.folder} has both {hinted[0]} and {hinted[1]}. Remove one.")
        return hinted[0] if hinted else None


@dataclass(frozen=True)
class Item:
    """One row. With a ``fault``, the rest may be empty."""

    id: str
    image: str = ""
    mask: str = ""
    annotation: Annotation = NO_ANNOTATION
    fault: str | None = None


class Tree:
    """Images with their annotations or masks, in folders of their own or side by side.

    With ``measure``, an image whose annotation gives no size is opened to find it.
    """

    def __init__(self, root: Path, task: str, measure: bool = True) -> None:
        self.root, self.task, self._measure = root, task, measure
        self.images = _Files(_home(root, _IMAGE_FOLDERS, is_image), is_image)
        if task == "detection":
            self.targets = _Files(_home(root, _XML_FOLDERS, _is_xml), _is_xml)
        else:
            self.targets = _Files(_folder(root, [_MASK_FOLDER]) or root / _MASK_FOLDER, is_image)
        self._items: dict[str, Item] = {}

    @cached_property
    def lists(self) -> dict[str, Path]:
        """The files that list splits, by name. Those about one class are left out."""
        sets = _folder(self.root, ["ImageSets"])
        folder = sets and (_folder(sets, [LIST_FOLDERS[self.task]]) or sets)
        names = [name for name in entries(folder)[1] if _is_list(name)] if folder else []
        found = {name[:-4]: folder / name for name in names if folder}
        return {name: path for name, path in found.items() if not _is_about_a_class(name, path)}

    def listed(self, path: Path) -> list[Item]:
        return [self._item(self._id(line), f"{path}, line {n}: ") for n, line in read_lines(path)]

    def splits(self) -> dict[str, list[Item]]:
        lists = by_split_name(self.lists.items())
        splits = {name: items for name, path in lists.items() if (items := self.listed(path))}
        if not splits:
            ids = sorted(self.targets.names)
            names = [next(filter(split_word, id.lower().split("/")[:-1]), "") for id in ids]
            for id, name in zip(ids, names if all(names) else ["data"] * len(ids), strict=True):
                splits.setdefault(name, []).append(self._item(id, ""))
        return splits

    def report_unused(self) -> None:
        used = {os.path.splitext(item.image)[0] for item in self._items.values()} | set(self._items)
        unused = [names[0] for id, names in self.images.names.items() if id not in used]
        why = f"in no list for {self.task}" if self.lists else "not annotated"
        report_left_out(unused, f"as they are {why}, from {self.images.folder}")

    def source(self, items: Sequence[Item], labels: Mapping[str, int]) -> ImageFiles:
        files = {"image": Paths(item.image for item in items)}
        faults = {row: item.fault for row, item in enumerate(items) if item.fault}
        if self.task == "segmentation":
            masks = self.targets.folder.absolute()
            files["mask"] = Paths(str(masks / item.mask) for item in items)
            return ImageFiles(self.images.folder, files, {}, Metadata(), faults=faults)
        columns = detection_columns([item.annotation for item in items], labels)
        metadata = Metadata(classes={"labels": list(labels)})
        return ImageFiles(self.images.folder, files, columns, metadata, faults=faults)

    def _id(self, line: str) -> str:
        """Lists hold ids, but some tools write the image's path, or follow it with more."""
        for written in line, line.split()[0]:
            parts = written.replace("\\", "/").split("/")
            for start in range(len(parts)):
                tail = "/".join(parts[start:])
                for id in tail, os.path.splitext(tail)[0] if is_image(tail) else tail:
                    if id in self.targets.names or id in self.images.names:
                        return id
        return line

    def _item(self, id: str, where: str) -> Item:
        if id not in self._items:
            try:
                self._items[id] = self._read(id)
            except DataError as error:
                self._items[id] = Item(id, fault=f"{where}{error}")
        return self._items[id]

    def _read(self, id: str) -> Item:
        is_mask = self.task == "segmentation"
        target = self.targets.find(id)
        if target is None:
            raise DataError(f"{self.targets.folder} has no {id}.{'png' if is_mask else 'xml'}.")
        annotation = NO_ANNOTATION if is_mask else read_annotation(self.targets.folder / target)
        image = self.images.find(id, annotation.filename)
        # Annotations are often copies of one another, and still name the first one's image.
        other = os.path.splitext(image or "")[0]
        if image is None or (other != id and other in self.targets.names):
            raise DataError(f"{self.images.folder} has no image for {target}.")
        if is_mask:
            return Item(id, image, target)
        if self._measure:
            annotation = with_size(annotation, self.images.folder / image)
        return Item(id, image, annotation=annotation)


def open_voc(path: Path, *, task: str | None = None) -> dict[str, ImageFiles]:
    """``task`` is ``detection`` or ``segmentation``. By default it is the first that is there."""
    if task is not None and task.lower() not in LIST_FOLDERS:
        raise UsageError(f"--task for VOC is {' or '.join(LIST_FOLDERS)}, not {task!r}.")
    roots = _roots(path)
    task = task.lower() if task else _default_task(next(iter(roots.values())))
    trees = {name: Tree(root, task) for name, root in roots.items()}
    splits: dict[str, tuple[Tree, list[Item]]] = {}
    for name, tree in trees.items():
        own = tree.splits()
        if name != "data":  # The folder is the split, however its own lists divide it.
            own = {name: list({item.id: item for items in own.values() for item in items}.values())}
        splits |= {split: (tree, items) for split, items in own.items() if items}
        tree.report_unused()
    if not splits:
        wanted = "XML annotations" if task == "detection" else f"masks in {_MASK_FOLDER}"
        raise DataError(f"{path} has no {wanted}.")
    annotations = {
        (tree.root, item.id): item.annotation for tree, items in splits.values() for item in items
    }
    report_parts(path, annotations.values())
    labels = {name: label for label, name in enumerate(class_names(annotations.values()))}
    return {name: tree.source(items, labels) for name, (tree, items) in sorted(splits.items())}


def _roots(path: Path) -> Mapping[str, Path]:
    """The tree of each split, or the one tree as ``data``."""
    folders, files = entries(path)
    if any(map(_is_xml, files)) and any(map(is_image, files)):
        return {"data": path}
    inner = [path / name for name in folders if _detect(path / name)]
    targets = _folder(path, [*_XML_FOLDERS, _MASK_FOLDER])
    if targets and (targets in inner or targets.name.lower() == _MASK_FOLDER.lower()):
        return {"data": path}
    if inner and all(split_word(folder.name) for folder in inner) and len(folders) > 1:
        bare = [name for name in folders if path / name not in inner and split_word(name)]
        report_left_out(bare, f"as they have no annotations, from {path}")
        splits = by_split_name((folder.name, folder) for folder in inner)
        return {name: _only_root(folder) for name, folder in splits.items()}
    if len(inner) == 1 and _holds(inner[0], is_image) and not _folder(path, _IMAGE_FOLDERS):
        roots = _roots(inner[0])
        is_split = "data" in roots and split_word(inner[0].name)
        return {inner[0].name.lower(): roots["data"]} if is_split else roots
    if len(inner) > 1 and any(map(_holds_a_tree, inner)):
        raise ambiguous(path, inner)
    return {"data": path}


def _holds_a_tree(folder: Path) -> bool:
    names = [*_XML_FOLDERS, _MASK_FOLDER]
    parents = {file.parent.parent for file in glance(folder) if file.parent != folder}
    return any(_folder(parent, names) for parent in {folder, *parents})


def _only_root(folder: Path) -> Path:
    roots = list(_roots(folder).values())
    if len(roots) > 1:
        raise ambiguous(folder, roots)
    return roots[0]


def _default_task(root: Path) -> str:
    has_masks = _folder(root, [_MASK_FOLDER])
    return "segmentation" if has_masks and not _holds(root, _is_xml) else "detection"


def _folder(root: Path, names: Sequence[str]) -> Path | None:
    found = child(root, *names)
    return found if found and found.is_dir() else None


def _holds(folder: Path, wanted: Callable[[str], bool]) -> bool:
    return any(map(wanted, files_below(folder)))


def _home(root: Path, names: Sequence[str], wanted: Callable[[str], bool]) -> Path:
    """The folder of one kind of file: one with a usual name, or the only one, or else ``root``."""
    for name in names:
        if (folder := _folder(root, [name])) and _holds(folder, wanted):
            return _home(folder, names, wanted) if _folder(folder, names) else folder
    folders, files = entries(root)
    if any(map(wanted, files)):
        return root
    holders = [root / name for name in folders if _holds(root / name, wanted)]
    return holders[0] if len(holders) == 1 else root


def _is_xml(name: str) -> bool:
    return name.lower().endswith(".xml")


def _is_list(name: str) -> bool:
    return name.lower().endswith(".txt") and not re.match("labels?|classes|readme", name.lower())


def _is_about_a_class(name: str, path: Path) -> bool:
    """Such as ``cat_train.txt``, which follows every id with 1, 0 or -1."""
    _, line = next(read_lines(path), (0, ""))
    return "_" in name and re.search(r"\s(-?1|0)$", line) is not None


def _starts_like_an_annotation(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return re.search(rb"<annotation[\s>]", file.read(1024).replace(b"\0", b"")) is not None
    except OSError:
        return False


def _detect(path: Path) -> bool:
    return any(
        file.parent.name.lower() == _MASK_FOLDER.lower()
        or (_is_xml(file.name) and file.is_file() and _starts_like_an_annotation(file))
        for file in glance(path)
    )


FORMATS = (Format("voc", _detect, open_voc),)
