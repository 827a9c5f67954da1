"""``MnistDataset``, the CIFAR classes, ``ImageFolderDataset`` and ``CelebADataset``."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset._image_sources import (
    Decrypt,
    FileImages,
    PixelImages,
    chosen_classes,
    suffixes,
)
from mindrecord.dataset._sampled import SourceDataset
from mindrecord.errors import DataError, UsageError
from mindrecord.format.metadata import Metadata
from mindrecord.pipeline.samplers import PKSampler
from mindrecord.sources.folders import legible
from mindrecord.sources.images import mnist
from mindrecord.sources.images.celeba import SPLITS, CelebA
from mindrecord.sources.images.cifar import CIFAR10, CIFAR100
from mindrecord.sources.images.image_files import LABEL, ImageFiles
from mindrecord.sources.images.imagefolder.layout import class_folders, list_class_folders
from mindrecord.sources.images.pixels import Pixels
from mindrecord.storage.shards.discovery import PathLike


class _PixelDataset(SourceDataset):
    _open: Callable[[Path, Collection[str]], Mapping[str, Pixels]]
    #: The splits in the order that ``usage="all"`` gives them.
    _order: ClassVar[tuple[str, str]]
    _labels: ClassVar[tuple[str, ...]] = ("label",)

    def __init__(
        self,
        dataset_dir: PathLike,
        usage: str | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
    ) -> None:
        path = check.existing("dataset_dir", dataset_dir, Path.exists)
        self.dataset_dir = dataset_dir
        self.usage = check.one_of(
            "usage", "all" if usage is None else usage, ("train", "test", "all")
        )
        splits = self._open(path, self._order if self.usage == "all" else [self.usage])
        images = PixelImages(list(splits.values()), self._labels)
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


class MnistDataset(_PixelDataset):
    """MNIST and its look-alikes: ``image`` uint8 (28, 28, 1) and ``label`` uint32.

    Args:
        dataset_dir: The folder of the IDX files, gzipped or not, or their archive.
        usage: ``train``, ``test``, or by default ``all``, in which the test rows come first.
    """

    _open = staticmethod(mnist.open_splits)
    _order = "test", "train"


class Cifar10Dataset(_PixelDataset):
    """CIFAR-10: ``image`` uint8 (32, 32, 3) and ``label`` uint32.

    Args:
        dataset_dir: The folder or the archive of the binary or the Python edition.
        usage: ``train``, ``test``, or by default ``all``, in which the training rows come first.
    """

    _open = staticmethod(CIFAR10.open_splits)
    _order = "train", "test"


class Cifar100Dataset(_PixelDataset):
    """CIFAR-100: ``image`` uint8 (32, 32, 3), ``coarse_label`` and ``fine_label`` uint32.

    Args:
        dataset_dir: The folder or the archive of the binary or the Python edition.
        usage: ``train``, ``test``, or by default ``all``, in which the test rows come first.
    """

    _open = staticmethod(CIFAR100.open_splits)
    _order = "test", "train"
    _labels = "coarse_label", "fine_label"


class ImageFolderDataset(SourceDataset):
    """A folder for each class: ``image`` uint8 and ``label`` int32.

    Classes are numbered in the order of their names. Hidden files and desktop litter are ignored.

    Args:
        dataset_dir: The folder of the class folders.
        extensions: Only files with these suffixes, in this letter case. By default, all.
        class_indexing: Only these folders, with these labels.
        decode: Whether ``image`` is RGB pixels rather than the file's bytes.
        decrypt: Called with each file's path, to give its bytes.
    """

    def __init__(
        self,
        dataset_dir: PathLike,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        extensions: Sequence[str] | None = None,
        class_indexing: Mapping[str, int] | None = None,
        decode: bool = False,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
        decrypt: Decrypt | None = None,
    ) -> None:
        root = check.existing("dataset_dir", dataset_dir)
        self.dataset_dir = dataset_dir
        folders = class_folders(root)
        labels = chosen_classes(class_indexing) or {name: n for n, name in enumerate(folders)}
        if absent := sorted(labels.keys() - folders):
            raise DataError(f"class_indexing names {absent[0]!r}, but {root} has no such folder.")
        folders = [name for name in folders if name in labels]
        paths, counts = list_class_folders(root, folders, suffixes(extensions))
        if not len(paths):
            kind = f" ending in {', '.join(extensions)}" if extensions else ""
            raise DataError(f"{root} has no class folders with files{kind} in them.")
        column = np.repeat(np.array([labels[name] for name in folders], np.int32), counts)
        images = FileImages(
            ImageFiles(root, {"image": paths}, {LABEL: column}, Metadata()),
            {"label": column},
            decode=decode,
            decrypt=decrypt,
            class_indexing={legible(name): label for name, label in labels.items()},
        )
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


class CelebADataset(SourceDataset):
    """CelebA: ``image`` uint8, and ``attr`` uint32 (40,), each 0 or 1.

    Args:
        dataset_dir: The folder of ``list_attr_celeba.txt``, or the whole download.
        usage: ``all``, or by ``list_eval_partition.txt``, ``train``, ``valid`` or ``test``.
        decode: Whether ``image`` is RGB pixels rather than the file's bytes.
        extensions: Only files with these suffixes, in this letter case. By default, all.
        decrypt: Called with each file's path, to give its bytes.
    """

    def __init__(
        self,
        dataset_dir: PathLike,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        usage: str = "all",
        sampler: Any = None,
        decode: bool = False,
        extensions: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: Any = None,
        decrypt: Decrypt | None = None,
    ) -> None:
        root = check.existing("dataset_dir", dataset_dir)
        self.dataset_dir = dataset_dir
        self.usage = check.one_of(
            "usage", "all" if usage is None else usage, ("all", *SPLITS.values())
        )
        if isinstance(sampler, PKSampler):
            raise UsageError("CelebA has no classes for a PKSampler to draw from.")
        wanted, celeba = suffixes(extensions), CelebA(root)
        splits = {"all": range(len(celeba.names))} if self.usage == "all" else celeba.splits()
        if splits is None:
            raise DataError(f"usage={usage!r} needs list_eval_partition.txt, and {root} has none.")
        rows = [row for row in splits[self.usage] if celeba.names[row].endswith(wanted)]
        if not rows:
            raise DataError(f"{root} has no images for usage={usage!r}, extensions={extensions}.")
        source = celeba.source(rows)
        columns = {"attr": source.columns["attr"].astype(np.uint32)}
        super().__init__(
            FileImages(source, columns, decode=decode, decrypt=decrypt),
            num_samples=num_samples,
            num_parallel_workers=num_parallel_workers,
            shuffle=shuffle,
            sampler=sampler,
            num_shards=num_shards,
            shard_id=shard_id,
            cache=cache,
        )
