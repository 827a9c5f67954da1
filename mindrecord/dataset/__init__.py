"""The loader: sources, samplers and pipelines. docs/loading.md is the guide."""

import sys as _sys
from typing import TYPE_CHECKING, Any

import lazy_loader

from mindrecord.dataset import config, samplers
from mindrecord.dataset._cache import DatasetCache
from mindrecord.dataset._dataset import (
    BatchDataset,
    ConcatDataset,
    Dataset,
    MapDataset,
    RepeatDataset,
)
from mindrecord.dataset._dataset import zip_datasets as zip  # noqa: F401
from mindrecord.dataset._mind import MindDataset
from mindrecord.dataset._mix import mix
from mindrecord.dataset._paths import add_aliases as _add_aliases
from mindrecord.dataset._python import GeneratorDataset, NumpySlicesDataset, PaddedDataset
from mindrecord.dataset.samplers import (
    DistributedSampler,
    IterSampler,
    PKSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    SubsetSampler,
    WeightedRandomSampler,
)
from mindrecord.pipeline.order import Shuffle
from mindrecord.pipeline.stages.batching import BatchInfo

if TYPE_CHECKING:
    from mindrecord.dataset import text, transforms, vision
    from mindrecord.dataset._annotated import ManifestDataset, VOCDataset
    from mindrecord.dataset._coco import CocoDataset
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
_load, _, _ = lazy_loader.attach(
    __name__,
    submodules=["text", "transforms", "vision"],
    submod_attrs={
        "_annotated": ["ManifestDataset", "VOCDataset"],
        "_coco": ["CocoDataset"],
        "_images": [
            "CelebADataset",
            "Cifar100Dataset",
            "Cifar10Dataset",
            "ImageFolderDataset",
            "MnistDataset",
        ],
        "_schema": ["Schema"],
        "_text_files": ["CSVDataset", "TextFileDataset"],
        "_tfrecord": ["TFRecordDataset"],
    },
)

# `zip` is public too, but a star import must not hide the built-in.
__all__ = [
    "BatchDataset",
    "BatchInfo",
    "CSVDataset",
    "CelebADataset",
    "Cifar10Dataset",
    "Cifar100Dataset",
    "CocoDataset",
    "ConcatDataset",
    "Dataset",
    "DatasetCache",
    "DistributedSampler",
    "GeneratorDataset",
    "ImageFolderDataset",
    "IterSampler",
    "ManifestDataset",
    "MapDataset",
    "MindDataset",
    "MnistDataset",
    "NumpySlicesDataset",
    "PKSampler",
    "PaddedDataset",
    "RandomSampler",
    "RepeatDataset",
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
    "mix",
    "samplers",
    "text",
    "transforms",
    "vision",
]


_KINDS = "", "_standard_format", "_text", "_user_defined", "_vision"
_add_aliases(__name__, "core", "engine", "engine.cache_client")
_add_aliases(__name__, *(f"engine.datasets{kind}" for kind in _KINDS))
_add_aliases(__name__, "core.config", of=config.__name__)
_add_aliases(__name__, "engine.samplers", of=samplers.__name__)


def __getattr__(name: str) -> Any:
    # Scripts find MindSpore's `context` here, as its own package lets it slip through.
    if name == "context" and "mindspore.context" in _sys.modules:
        return _sys.modules["mindspore.context"]
    return _load(name)


def __dir__() -> list[str]:
    return sorted([*__all__, "zip"])
