"""PASCAL VOC: the devkit, and the folders that labelling tools export."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mindrecord.errors import DataError, Message, keyword
from mindrecord.format.metadata import Metadata
from mindrecord.sources.account import claim, leave_out
from mindrecord.sources.copies import check_copies
from mindrecord.sources.folders import (
    IMAGE_SUFFIXES,
    by_split_name,
    child,
    entries,
    excluded_below,
    files_below,
    is_image,
    read_lines,
    sample_files,
)
from mindrecord.sources.format import Format, Option
from mindrecord.sources.images import mask_classes
from mindrecord.sources.images.annotations import (
    NO_ANNOTATION,
    Annotation,
    class_names,
    detection_columns,
    has_polygons,
    measured,
    read_annotation,
    report_unread,
)
from mindrecord.sources.images.fit import FitCheck, read_header
from mindrecord.sources.images.image_files import ImageFiles, Paths
from mindrecord.sources.images.manifest import points_to_xml
from mindrecord.sources.images.members import ambiguous
from mindrecord.sources.pointers import POINTER_START
from mindrecord.sources.splits import split_word

#: For each task, the folder of its lists in ImageSets.
LIST_FOLDERS = {"detection": "Main", "segmentation": "Segmentation"}
_IMAGE_FOLDERS = ("JPEGImages", "images", "image", "imgs", "img")
_XML_FOLDERS = ("Annotations", "annotation", "xmls", "xml", "labels")
_MASK_FOLDER = "SegmentationClass"
_INSTANCE_FOLDER = "SegmentationObject"
_PARTNER_EXCLUDED = Message("as ", keyword("exclude"), " names their image or annotation")


class _Files:
    """Some of the files below a folder, by id: the relative path without its suffix."""

    def __init__(self, folder: Path, wanted: Callable[[str], bool]) -> None:
        self.folder = folder
        self.names: dict[str, list[str]] = {}
        for name in filter(wanted, files_below(folder) if folder.is_dir() else ()):
            self.names.setdefault(os.path.splitext(name)[0], []).append(name)
        ids = (os.path.splitext(name)[0] for name in filter(wanted, excluded_below(folder)))
        #: The ids whose files the user has left out.
        self.excluded = set(ids) - self.names.keys()

    def paths(self, ids: Iterable[str]) -> list[str]:
        names = (name for id in sorted(ids) for name in self.names.get(id, ()))
        return [os.path.join(self.folder, name) for name in names]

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
class VocItem:
    """One row. With a ``fault``, the rest may be empty."""

    id: str
    image: str = ""
    mask: str = ""
    annotation: Annotation = NO_ANNOTATION
    fault: str | None = None


class VocTree:
    """Images with their annotations or masks, in folders of their own or side by side.

    With ``fit``, the header of each image is read, and its annotation or mask is held against it.
    """

    def __init__(self, root: Path, task: str, fit: FitCheck | None = None) -> None:
        self.root, self.task, self._fit = root, task, fit
        self.images = _Files(_folder_holding(root, _IMAGE_FOLDERS, is_image), is_image)
        self.targets = _targets(root, task)
        self._items: dict[str, VocItem] = {}
        self._excluded = self.images.excluded | self.targets.excluded

    @cached_property
    def lists(self) -> dict[str, Path]:
        """The files that list splits, by name. Those about one class are left out."""
        sets = _folder(self.root, ["ImageSets"])
        folder = sets and (_folder(sets, [LIST_FOLDERS[self.task]]) or sets)
        names = [name for name in entries(folder)[1] if _is_list(name)] if folder else []
        found = {name[:-4]: folder / name for name in names if folder}
        of_classes = {path for name, path in found.items() if _is_about_a_class(name, path)}
        leave_out(of_classes, "as they list the images of one class", harmless=True)
        return {name: path for name, path in found.items() if path not in of_classes}

    def listed(self, path: Path) -> list[VocItem]:
        claim([path])
        ids = ((n, self._id(line)) for n, line in read_lines(path))
        return [self._item(id, f"{path}, line {n}: ") for n, id in ids if id not in self._excluded]

    def splits(self) -> dict[str, list[VocItem]]:
        lists = by_split_name(self.lists.items())
        splits = {name: items for name, path in lists.items() if (items := self.listed(path))}
        if not splits:
            ids = sorted(self.targets.names.keys() - self._excluded)
            names = [next(filter(split_word, id.lower().split("/")[:-1]), "") for id in ids]
            for id, name in zip(ids, names if all(names) else ["data"] * len(ids), strict=True):
                splits.setdefault(name, []).append(self._item(id, ""))
        return splits

    def report_unused(self) -> None:
        """Say why the other files are not read. Those of the other task need no warning."""
        partners = self.images.paths(self._excluded) + self.targets.paths(self._excluded)
        leave_out(partners, _PARTNER_EXCLUDED, harmless=True)
        other = next(task for task in LIST_FOLDERS if task != self.task)
        for_other = Message("as they are for ", _TASK.keyword(other))
        others = _targets(self.root, other)
        used = {os.path.splitext(item.image)[0] for item in self._items.values()} | set(self._items)
        of_other = others.names.keys() - self.targets.names.keys() - used
        leave_out(others.paths(others.names), for_other, harmless=True)
        leave_out(self.images.paths(of_other), for_other, harmless=True)

        why = "as they are " + (f"in no list for {self.task}" if self.lists else "not annotated")
        leave_out(self.images.paths(self.images.names.keys() - used - of_other), why)
        if self.lists:
            leave_out(self.targets.paths(self.targets.names.keys() - self._items.keys()), why)
        if instances := _folder(self.root, [_INSTANCE_FOLDER]):
            leave_out([instances], "as they mark single objects, and not classes", harmless=True)
        if sets := _folder(self.root, ["ImageSets"]):
            lists = (_folder(sets, [name]) for name in (LIST_FOLDERS[other], "Layout", "Action"))
            leave_out(filter(None, lists), "as they list images for other tasks", harmless=True)

    def source(
        self, items: Sequence[VocItem], labels: Mapping[str, int], with_polygons: bool = False
    ) -> ImageFiles:
        files = {"image": Paths(item.image for item in items)}
        faults = {row: item.fault for row, item in enumerate(items) if item.fault}
        if self.task == "segmentation":
            masks = self.targets.folder.absolute()
            files["mask"] = Paths(str(masks / item.mask) for item in items)
            return ImageFiles(self.images.folder, files, {}, self._mask_metadata, faults=faults)
        columns = detection_columns([item.annotation for item in items], labels, with_polygons)
        metadata = Metadata(classes={"labels": list(labels)})
        return ImageFiles(self.images.folder, files, columns, metadata, faults=faults)

    @cached_property
    def _mask_metadata(self) -> Metadata:
        return Metadata(origin=mask_classes.origin_of(self.root, starts_after_background=True))

    def _id(self, line: str) -> str:
        """Lists hold ids, but some tools write the image's path, or follow it with more."""
        for written in line, line.split()[0]:
            parts = written.replace("\\", "/").split("/")
            for start in range(len(parts)):
                tail = "/".join(parts[start:])
                for id in tail, os.path.splitext(tail)[0] if is_image(tail) else tail:
                    if id in self.targets.names or id in self.images.names or id in self._excluded:
                        return id
        return line

    def _item(self, id: str, where: str) -> VocItem:
        if id not in self._items:
            try:
                self._items[id] = self._read(id)
            except DataError as error:
                self._items[id] = VocItem(id, fault=f"{where}{error}")
        return self._items[id]

    def _read(self, id: str) -> VocItem:
        is_mask = self.task == "segmentation"
        target = self.targets.find(id)
        if target is None:
            raise DataError(f"{self.targets.folder} has no {id}.{'png' if is_mask else 'xml'}.")
        claim([self.targets.folder / target])
        annotation = NO_ANNOTATION if is_mask else read_annotation(self.targets.folder / target)
        image = self.images.find(id, annotation.filename)
        # Annotations are often copies of one another, and still name the first one's image.
        other = os.path.splitext(image or "")[0]
        if image is None or (other != id and other in self.targets.names):
            raise DataError(f"{self.images.folder} has no image for {target}.")
        if is_mask:
            if self._fit and (mask := read_header(self.targets.folder / target)):
                self._fit.size(self.images.folder / image, mask.size)
            return VocItem(id, image, target)
        if self._fit:
            annotation = measured(annotation, self.images.folder / image, self._fit)
        return VocItem(id, image, annotation=annotation)


def open_voc(path: Path, *, task: str | None = None) -> dict[str, ImageFiles]:
    """``task`` is ``detection`` or ``segmentation``. By default it is the first that is there."""
    roots = _roots(path)
    task = task or _default_task(next(iter(roots.values())))
    fit = FitCheck(path)
    trees = {name: VocTree(root, task, fit) for name, root in roots.items()}
    splits: dict[str, tuple[VocTree, list[VocItem]]] = {}
    for name, tree in trees.items():
        own = tree.splits()
        if name != "data":  # The folder is the split, however its own lists divide it.
            own = {name: list({item.id: item for items in own.values() for item in items}.values())}
        splits |= {split: (tree, items) for split, items in own.items() if items}
        tree.report_unused()
    if not splits:
        wanted = "XML annotations" if task == "detection" else f"masks in {_MASK_FOLDER}"
        raise DataError(f"{path} has no {wanted}.")
    for tree, items in splits.values():
        check_copies(path, (item.image for item in items if item.image), tree.images.folder)
    annotations = {
        (tree.root, item.id): item.annotation for tree, items in splits.values() for item in items
    }
    report_unread(path, annotations.values())
    fit.warn()
    labels = {name: label for label, name in enumerate(class_names(annotations.values()))}
    with_polygons = has_polygons(annotations.values())
    return {
        name: tree.source(items, labels, with_polygons)
        for name, (tree, items) in sorted(splits.items())
    }


def _targets(root: Path, task: str) -> _Files:
    """A task's annotations or masks."""
    if task == "detection":
        return _Files(_folder_holding(root, _XML_FOLDERS, _is_xml), _is_xml)
    return _Files(_folder(root, [_MASK_FOLDER]) or root / _MASK_FOLDER, is_image)


def _roots(path: Path) -> Mapping[str, Path]:
    """The tree of each split, or the one tree as ``data``."""
    folders, files = entries(path)
    if any(map(_is_xml, files)) and any(map(is_image, files)):
        return {"data": path}
    inner = [path / name for name in folders if _has_annotations(path / name)]
    targets = _folder(path, [*_XML_FOLDERS, _MASK_FOLDER])
    if targets and (targets in inner or targets.name.lower() == _MASK_FOLDER.lower()):
        return {"data": path}
    if inner and all(split_word(folder.name) for folder in inner) and len(folders) > 1:
        bare = [name for name in folders if path / name not in inner and split_word(name)]
        leave_out((path / name for name in bare), "as they have no annotations")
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
    parents = {file.parent.parent for file in sample_files(folder) if file.parent != folder}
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


def _folder_holding(root: Path, names: Sequence[str], wanted: Callable[[str], bool]) -> Path:
    """The folder of one kind of file: one with a usual name, or the only one, or else ``root``."""
    for name in names:
        if (folder := _folder(root, [name])) and _holds(folder, wanted):
            return _folder_holding(folder, names, wanted) if _folder(folder, names) else folder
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
            start = file.read(1024)
    except OSError:
        return False
    if start.startswith(POINTER_START):  # Git LFS has not fetched it, so its place must tell.
        is_paired = any(path.with_suffix(suffix).exists() for suffix in IMAGE_SUFFIXES)
        return is_paired or path.parent.name.lower() in map(str.lower, _XML_FOLDERS)
    return re.search(rb"<annotation[\s>]", start.replace(b"\0", b"")) is not None


def _has_annotations(path: Path) -> bool:
    return any(
        file.parent.name.lower() == _MASK_FOLDER.lower()
        or (_is_xml(file.name) and file.is_file() and _starts_like_an_annotation(file))
        for file in sample_files(path)
    )


def _detect(path: Path) -> bool:
    """XML files that a manifest points to are that manifest's."""
    return _has_annotations(path) and not points_to_xml(path)


_TASK = Option("task", "detection or segmentation.", metavar="NAME", choices=list(LIST_FOLDERS))
FORMATS = (Format("voc", "PASCAL VOC's XML files and their images", _detect, open_voc, [_TASK]),)
