"""The loader: sources, samplers and pipelines. docs/loading.md is the guide."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mindrecord.dataset import config, samplers
from mindrecord.dataset._batching import BatchInfo
from mindrecord.dataset._cache import DatasetCache
from mindrecord.dataset._dataset import Dataset
from mindrecord.dataset._dataset import zip_datasets as zip  # noqa: F401
from mindrecord.dataset._mind import MindDataset
from mindrecord.dataset._order import Shuffle
from mindrecord.dataset._python import GeneratorDataset, NumpySlicesDataset, PaddedDataset
from mindrecord.dataset.samplers import (
    DistributedSampler,
    PKSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    SubsetSampler,
    WeightedRandomSampler,
)

if TYPE_CHECKING:
    from mindrecord.dataset import text, transforms, vision
    from mindrecord.dataset._annotated import ManifestDataset, VOCDataset
    from mindrecord.dataset._images import (
        CelebADataset,
        Cifar10Dataset,
        Cifar100Dataset,
        ImageFolderDataset,
        MnistDataset,
    )
    from mindrecord.dataset._schema import Schema
    from mindrecord.dataset._text_files import CSVDataset, TextFileDataset
    from mindrecord.dataset._tfrecord import TFRecordDataset

# Loaded on first use, as some bring pyarrow, protobuf or Pillow along.
_HOMES = {
    "CSVDataset": "_text_files",
    "CelebADataset": "_images",
    "Cifar100Dataset": "_images",
    "Cifar10Dataset": "_images",
    "ImageFolderDataset": "_images",
    "ManifestDataset": "_annotated",
    "MnistDataset": "_images",
    "Schema": "_schema",
    "TFRecordDataset": "_tfrecord",
    "TextFileDataset": "_text_files",
    "VOCDataset": "_annotated",
}
_SUBMODULES = ("text", "transforms", "vision")

# `zip` is public too, but a star import must not hide the built-in.
__all__ = [
    "BatchInfo",
    "CSVDataset",
    "CelebADataset",
    "Cifar10Dataset",
    "Cifar100Dataset",
    "Dataset",
    "DatasetCache",
    "DistributedSampler",
    "GeneratorDataset",
    "ImageFolderDataset",
    "ManifestDataset",
    "MindDataset",
    "MnistDataset",
    "NumpySlicesDataset",
    "PKSampler",
    "PaddedDataset",
    "RandomSampler",
    "Sampler",
    "Schema",
    "SequentialSampler",
    "Shuffle",
    "SubsetRandomSampler",
    "SubsetSampler",
    "TFRecordDataset",
    "TextFileDataset",
    "VOCDataset",
    "WeightedRandomSampler",
    "config",
    "samplers",
    "text",
    "transforms",
    "vision",
]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted([*__all__, "zip"])
