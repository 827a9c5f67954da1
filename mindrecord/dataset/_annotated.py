"""``VOCDataset`` and ``ManifestDataset``."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset._image_sources import Decrypt, FileImages, chosen_classes
from mindrecord.dataset._sampled import SourceDataset
from mindrecord.errors import DataError, UsageError
from mindrecord.format.batch import Array, Batch, objects
from mindrecord.format.metadata import Metadata
from mindrecord.sources.folders import report_left_out
from mindrecord.sources.images.annotations import class_names
from mindrecord.sources.images.image_files import report_unlabelled
from mindrecord.sources.images.manifest import Entry, Manifest
from mindrecord.sources.images.voc import LIST_FOLDERS, VocItem, VocTree
from mindrecord.storage.shards.discovery import PathLike
from mindrecord.storage.shards.labels import NO_LABEL


class VOCDataset(SourceDataset):
    """PASCAL VOC. Segmentation has the columns ``image`` and ``target``.

    Detection has ``image``; ``bbox`` float32 (n, 4), as x, y, width and height; and ``label``,
    ``difficult`` and ``truncate``, uint32 (n, 1). Classes are numbered by name, over all splits.

    Args:
        dataset_dir: The folder of ``ImageSets``, ``JPEGImages`` and the annotations.
        task: ``Segmentation`` or ``Detection``.
        usage: The name of a list in ``ImageSets/Segmentation`` or ``ImageSets/Main``.
        class_indexing: Only objects of these classes, with these labels, and images that have one.
        decode: Whether ``image`` and ``target`` are RGB pixels rather than the files' bytes.
        extra_metadata: Whether to add each id as ``_meta-filename``, hidden until it is renamed.
        decrypt: Called with each image's path, to give its bytes.
    """

    def __init__(
        self,
        dataset_dir: PathLike,
        task: str = "Segmentation",
        usage: str = "train",
        class_indexing: Mapping[str, int] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        decode: bool = False,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
        extra_metadata: bool = False,
        decrypt: Decrypt | None = None,
    ) -> None:
        root = check.existing("dataset_dir", dataset_dir)
        self.dataset_dir, self.usage = dataset_dir, usage
        self.task = check.one_of("task", task, ("Segmentation", "Detection"))
        if task == "Segmentation" and class_indexing is not None:
            raise UsageError("class_indexing is for Detection only.")
        check.instance("usage", usage, str)
        listing = root / "ImageSets" / LIST_FOLDERS[task.lower()] / f"{usage}.txt"
        if not listing.is_file():
            raise UsageError(f"usage={usage!r} needs {listing}, and there is no such file.")

        tree = VocTree(root, task.lower())
        items, labels = tree.listed(listing), chosen_classes(class_indexing)
        if min(labels.values(), default=0) < 0:
            raise UsageError("The labels in class_indexing must not be negative.")
        if labels:
            items = _with_objects_of(labels, items)
        elif task == "Detection":
            everything = [item for split in (items, *tree.splits().values()) for item in split]
            names = class_names(item.annotation for item in everything)
            labels = {name: label for label, name in enumerate(names)}
        if not items:
            raise DataError(f"{listing} has no images{' of those classes' if labels else ''}.")
        source = tree.source(items, labels)
        columns = _object_columns(source.columns) if task == "Detection" else {}
        if check.flag("extra_metadata", extra_metadata):
            columns["_meta-filename"] = objects([item.id for item in items])
        images = FileImages(source, columns, decode=decode, decrypt=decrypt, class_indexing=labels)
        super().__init__(
            images,
            classes=images.classes,
            num_samples=num_samples,
            num_parallel_workers=num_parallel_workers,
            shuffle=shuffle,
            sampler=sampler,
            num_shards=num_shards,
            shard_id=shard_id,
            cache=cache,
        )

    def get_class_indexing(self) -> dict[str, int]:
        """Class numbers by name."""
        if self.task != "Detection":
            raise NotImplementedError("Only Detection has classes.")
        return super().get_class_indexing()


class ManifestDataset(SourceDataset):
    """A ModelArts manifest: ``image`` uint8 and ``label`` int32.

    ``label`` is a scalar for one annotation, (k,) for several, and -1 for none. Classes are
    numbered by name, over all splits.

    Args:
        dataset_file: The manifest. Paths start from its folder, or else the working directory.
        usage: ``train``, ``eval``, ``test`` or ``inference``.
        class_indexing: Only these classes, with these labels, and images that have one.
        decode: Whether ``image`` is RGB pixels rather than the file's bytes.
    """

    def __init__(
        self,
        dataset_file: PathLike,
        usage: str = "train",
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        class_indexing: Mapping[str, int] | None = None,
        decode: bool = False,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
    ) -> None:
        path = check.existing("dataset_file", dataset_file, Path.is_file)
        self.dataset_file = dataset_file
        usages = "train", "eval", "test", "inference"
        self.usage = check.one_of("usage", "train" if usage is None else usage, usages)
        labels, manifest = (
            chosen_classes(class_indexing),
            Manifest(path, preferred="classification"),
        )
        entries = _of_usage(manifest, self.usage)
        if labels:
            entries = [each for each in entries if labels.keys() & each.names or each.fault]
            if not entries:
                raise DataError(f"{path} has no {self.usage} images of those classes.")
        else:
            labels = {name: label for label, name in enumerate(manifest.classes)}
        if self.usage != "inference":
            report_unlabelled(path, sum(not (each.names or each.fault) for each in entries))
        source = manifest.source(entries, {}, Metadata())
        columns = {"label": _label_column(entries, labels)}
        images = FileImages(source, columns, decode=decode, class_indexing=labels)
        super().__init__(
            images,
            classes=images.classes,
            num_samples=num_samples,
            num_parallel_workers=num_parallel_workers,
            shuffle=shuffle,
            sampler=sampler,
            num_shards=num_shards,
            shard_id=shard_id,
            cache=cache,
        )


def _with_objects_of(labels: Mapping[str, int], items: Sequence[VocItem]) -> list[VocItem]:
    kept = []
    for item in items:
        chosen = [each for each in item.annotation.objects if each.name in labels]
        if chosen or item.fault:
            kept.append(replace(item, annotation=replace(item.annotation, objects=chosen)))
    return kept


def _object_columns(stored: Batch) -> Batch:
    def upright(name: str) -> Array:
        return objects([cell.astype(np.uint32).reshape(-1, 1) for cell in stored[name]])

    boxes = [np.hstack([box[:, :2], box[:, 2:] - box[:, :2]]) for box in stored["boxes"]]
    return {
        "bbox": objects(boxes),
        "label": upright("labels"),
        "difficult": upright("difficult"),
        "truncate": upright("truncated"),
    }


def _of_usage(manifest: Manifest, usage: str) -> list[Entry]:
    """Where no line gives a usage, any usage takes them all."""
    usages = {entry.usage for entry in manifest.entries}
    if usages == {"data"}:
        return manifest.entries
    if usage not in usages:
        found = ", ".join(sorted(usages)) or "none"
        raise DataError(f"{manifest.path} has no {usage} images. Its usages are: {found}.")
    homeless = [entry.source for entry in manifest.entries if entry.usage == "data"]
    report_left_out(homeless, f"as {manifest.path} gives them no usage")
    return [entry for entry in manifest.entries if entry.usage == usage]


def _label_column(entries: Sequence[Entry], labels: Mapping[str, int]) -> Array:
    cells = [[labels[n] for n in each.names if n in labels] or [NO_LABEL] for each in entries]
    if all(len(cell) == 1 for cell in cells):
        return np.array(cells, np.int32).ravel()
    return objects([np.array(cell if cell[1:] else cell[0], np.int32) for cell in cells])
