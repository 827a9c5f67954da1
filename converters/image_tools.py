"""MindSpore's converters for images, with its file names and schemas. No pixel is changed."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import numpy as np

from mindrecord.converters.png import encode_png
from mindrecord.converters.tool_arguments import checked_partitions, checked_path
from mindrecord.converters.writing import write_datasets
from mindrecord.errors import ParamValueError, PathNotExistsError
from mindrecord.format.batch import Batch, objects
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Field, Schema
from mindrecord.sources.folders import legible, report_left_out
from mindrecord.sources.images.cifar import CIFAR10, CIFAR100, Cifar
from mindrecord.sources.images.image_files import LABEL, ImageFiles
from mindrecord.sources.images.imagefolder.layout import class_folders, list_class_folders
from mindrecord.sources.images.label_files import read_label_map
from mindrecord.sources.images.mnist import open_mnist
from mindrecord.sources.images.pixels import Pixels
from mindrecord.storage.mapped import Mapped
from mindrecord.storage.naming import check_name
from mindrecord.storage.shards.discovery import PathLike
from mindrecord.storage.source import Source

_path = partial(checked_path, refusal=ParamValueError)


class _Tool:
    def __init__(self, destination: PathLike, partition_number: int = 1) -> None:
        self.partition_number = checked_partitions(partition_number)
        self.destination = _path("destination", destination)
        check_name(os.path.basename(self.destination))

    def _write(self, sources: Mapping[str, Source]) -> None:
        """``sources`` are named by what follows the destination in their file names."""
        path = Path(self.destination)
        named = {path.name + ending: source for ending, source in sources.items()}
        write_datasets(path.parent, named, shards=self.partition_number)


class MnistToMR(_Tool):
    """Write ``<destination>_train.mindrecord`` and ``<destination>_test.mindrecord``.

    The fields are ``label`` and ``data``, a PNG file.

    Args:
        source: The folder of the four IDX files, gzipped or not.
        destination: The start of the files' names.
        partition_number: How many shards each split has.
    """

    def __init__(self, source: PathLike, destination: PathLike, partition_number: int = 1) -> None:
        self.source = _path("source", source)
        super().__init__(destination, partition_number)

    def transform(self) -> None:
        """Convert the training and the test images, and publish both datasets."""
        splits = open_mnist(Path(self.source))
        _check_both(self.source, splits)
        self._write(
            {f"_{name}.mindrecord": _stored(rows, "mnist_schema") for name, rows in splits.items()}
        )


class _CifarTool(_Tool):
    _cifar: Cifar

    def __init__(self, source: PathLike, destination: PathLike) -> None:
        self.source = _path("source", source)
        super().__init__(destination)
        os.stat(self.source)
        if not self._cifar.detect(Path(self.source)):
            raise PathNotExistsError(f"{source} has no batches of {self._cifar.title}.")

    def transform(self, fields: list[str] | None = None) -> None:
        """Convert. ``fields`` are the ones to index; by default, all but ``data``."""
        if fields and not isinstance(fields, list):
            raise ValueError(f"fields must be a list of names, not {fields!r}.")
        splits = self._cifar.open(Path(self.source))
        _check_both(self.source, splits)
        train, test = (
            _stored(_with_ids(splits[name]), f"img_{name}", fields) for name in ("train", "test")
        )
        self._write({"": train, "_test": test})


class Cifar10ToMR(_CifarTool):
    """Write ``<destination>`` and ``<destination>_test``.

    The fields are ``id``, ``label`` and ``data``, a PNG file.

    Args:
        source: The folder or the archive of either edition.
        destination: The training set's file.
    """

    _cifar = CIFAR10


class Cifar100ToMR(_CifarTool):
    """Like ``Cifar10ToMR``, with ``fine_label`` and ``coarse_label`` in place of ``label``."""

    _cifar = CIFAR100


class ImageNetToMR(_Tool):
    """Write the images of class folders, with the fields ``label``, ``image`` and ``file_name``.

    Args:
        map_file: Each line has a folder's name and its label. Other folders are left out.
        image_dir: The folder of the class folders. Each ``file_name`` starts with it.
        destination: The dataset's file.
        partition_number: How many shards it has.
    """

    _SCHEMA = Schema.of([LABEL, Field("image", "bytes"), Field("file_name", "string")])

    def __init__(
        self,
        map_file: PathLike,
        image_dir: PathLike,
        destination: PathLike,
        partition_number: int = 1,
    ) -> None:
        self.map_file = _path("map_file", map_file)
        self.image_dir = _path("image_dir", image_dir)
        super().__init__(destination, partition_number)

    def transform(self) -> None:
        """Convert the images, and publish the dataset."""
        images = self._images()
        function = partial(_with_prefix, legible(os.path.join(self.image_dir, "")))
        index = "label", "file_name"
        self._write({"": Mapped(images, self._SCHEMA, function, index_fields=index)})

    def _images(self) -> ImageFiles:
        """In the order of the map."""
        os.stat(self.map_file)
        known, root = read_label_map(Path(self.map_file)), Path(self.image_dir)
        present = {name: label for name, label in known.folders.items() if (root / name).is_dir()}
        if not present:
            raise PathNotExistsError(f"{root} has none of the folders that {self.map_file} names.")
        absent = [name for name in known.folders if name not in present]
        report_left_out(absent, f"as {root} has no such folders")
        unmapped = [name for name in class_folders(root) if name not in present]
        report_left_out(unmapped, f"as {self.map_file} gives them no label")

        paths, counts = list_class_folders(root, present)
        labels = np.repeat(np.array(list(present.values()), np.int32), counts)
        metadata = Metadata(description="imagenet_schema", classes={"label": known.classes})
        images = ImageFiles(root, {"image": paths}, {LABEL: labels}, metadata)
        # MindSpore goes on without an empty file, and scripts count on that.
        empty = np.flatnonzero(images.row_sizes() == 0)
        report_left_out(paths.texts(empty), f"as they are empty, from {root}")
        return images.subset(np.flatnonzero(images.row_sizes())) if len(empty) else images


def _check_both(source: str, splits: Mapping[str, Pixels]) -> None:
    for split in "train", "test":
        if split not in splits:
            raise PathNotExistsError(f"{source} has no {split} files.")


def _with_ids(rows: Pixels) -> Pixels:
    return Pixels(rows.parts, {"id": np.arange(len(rows)), **rows.labels}, rows.metadata.classes)


def _stored(rows: Pixels, description: str, index: list[str] | None = None) -> Source:
    schema = Schema.of([*(Field(name, "int64") for name in rows.labels), Field("data", "bytes")])
    return Mapped(
        rows,
        schema,
        _as_stored,
        metadata=Metadata(description=description, classes=rows.metadata.classes),
        index_fields=schema.index_fields(index or None),
    )


def _as_stored(batch: Batch) -> Batch:
    numbers = {name: batch[name].astype(np.int64) for name in batch if name != "image"}
    return numbers | {"data": objects(encode_png(batch["image"]))}


def _with_prefix(prefix: str, batch: Batch) -> Batch:
    names = objects([prefix + name for name in batch["file_name"]])
    return {"label": batch["label"], "image": batch["image"], "file_name": names}
