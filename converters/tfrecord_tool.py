"""``TFRecordToMR``, with MindSpore's arguments and schema."""

import math
import re
import string
from collections.abc import Mapping
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from mindrecord.converters.tool_arguments import checked_path
from mindrecord.converters.writing import write_datasets
from mindrecord.format.schema import Field
from mindrecord.sources.names import legal_names
from mindrecord.sources.tfrecord.finding import find_files
from mindrecord.sources.tfrecord.framing import RecordFiles
from mindrecord.sources.tfrecord.layout import Column, FeatureLayout, Packing
from mindrecord.sources.tfrecord.messages import BYTES, FLOATS, INTS, Key
from mindrecord.sources.tfrecord.source import source_of
from mindrecord.storage.shards.discovery import PathLike

# The only types that TensorFlow parses.
_KINDS = {"string": BYTES, "float32": FLOATS, "int64": INTS}
_PUNCTUATION = re.compile(f"[ {re.escape(string.punctuation)}]")


class TFRecordToMR:
    """Converts TFRecord files, plain or compressed, to one shard. TensorFlow is not needed.

    Args:
        source: A file, a folder or a glob pattern.
        destination: The file to write.
        feature_dict: For each feature to keep, a ``tf.io.FixedLenFeature`` or a
            ``tf.io.VarLenFeature``, or any object with the same attributes.
        bytes_fields: The string features to store as bytes. The others must be UTF-8 text.
    """

    def __init__(
        self,
        source: PathLike,
        destination: PathLike,
        feature_dict: Mapping[str, Any],
        bytes_fields: list[str] | None = None,
    ) -> None:
        checked_path("source", source)
        checked_path("destination", destination)
        if not isinstance(feature_dict, Mapping) or not feature_dict:
            raise ValueError(
                f"feature_dict is a dict of feature descriptions, not {feature_dict!r}."
            )
        if not isinstance(bytes_fields, list | tuple | None):
            raise ValueError(f"bytes_fields is a list of names, not {bytes_fields!r}.")
        self.source, self.destination, self.feature_dict = source, destination, feature_dict
        self._layout = _layout(feature_dict, bytes_fields or [])

    def transform(self) -> None:
        """Convert the TFRecord files, and publish the dataset."""
        files = RecordFiles.open(find_files(Path(self.source)))
        dest = Path(self.destination)
        write_datasets(dest.parent, {dest.name: source_of(files, self._layout)}, shards=1)

    run = transform


def _layout(features: Mapping[str, Any], bytes_fields: list[str]) -> FeatureLayout:
    types = {key: _type(key, feature) for key, feature in features.items()}
    for key in bytes_fields:
        if not isinstance(key, str) or types.get(key) != "string":
            raise ValueError(f"bytes_fields names {key!r}, which is no string in feature_dict.")
    stems = [_PUNCTUATION.sub("_", key) for key in features]
    names = legal_names([*stems, *(f"{stem}_lengths" for stem in stems)])

    columns = []
    for (key, feature), name, lengths in zip(
        features.items(), names, names[len(stems) :], strict=False
    ):
        shape, stored = _shape(key, feature), "bytes" if key in bytes_fields else types[key]
        packing = Packing(
            json=bool(shape) and stored == "string",
            lengths=lengths if shape and stored == "bytes" else None,
        )
        field = Field(name, stored, shape or None if types[key] != "string" else None)
        default = _default(key, feature, types[key], shape)
        columns.append(Column(Key(key), _KINDS[types[key]], field, packing, None, default, shape))
    return FeatureLayout(columns, list(features), description="TFRecord to MindRecord")


def _type(key: str, feature: Any) -> str:
    if not isinstance(key, str) or not hasattr(feature, "dtype") or hasattr(feature, "value_key"):
        raise ValueError(f"feature_dict[{key!r}] is not a FixedLenFeature or a VarLenFeature.")
    dtype = feature.dtype
    name = str(getattr(dtype, "name", None) or getattr(dtype, "__name__", dtype))
    name = "string" if name in ("str", "bytes") else name
    if name not in _KINDS:
        raise ValueError(f"feature_dict[{key!r}] is {name}, but the types are {', '.join(_KINDS)}.")
    return name


def _shape(key: str, feature: Any) -> tuple[int, ...]:
    if not hasattr(feature, "shape"):
        return (-1,)
    given = feature.shape
    sizes = [given] if isinstance(given, int) else [] if given is None else list(given)
    if not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
        raise ValueError(f"feature_dict[{key!r}] has the shape {given}; sizes are positive.")
    # A FixedLenSequenceFeature is any number of items of its shape.
    return (*([-1] if hasattr(feature, "allow_missing") else []), *map(int, sizes))


def _default(key: str, feature: Any, kind: str, shape: tuple[int, ...]) -> list[Any] | None:
    if -1 in shape:
        return []
    if (given := getattr(feature, "default_value", None)) is None:
        return None
    items = np.array(given.numpy() if hasattr(given, "numpy") else given, object).ravel().tolist()
    items = [item.encode() if isinstance(item, str) else item for item in items]
    allowed: Any = {"string": bytes, "float32": Real, "int64": Integral}[kind]
    if len(items) != math.prod(shape) or not all(isinstance(item, allowed) for item in items):
        raise ValueError(f"The default of feature_dict[{key!r}] is no {kind}{list(shape)}.")
    return items
