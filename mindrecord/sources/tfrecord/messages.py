"""TensorFlow's ``Example`` and ``SequenceExample``, through protobuf alone.

On the wire an Example is a SequenceExample with no feature lists, so one message serves for both.
A map is declared as the list of entries that it is on the wire, which is quicker to walk.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from mindrecord._parallel import computed_once
from mindrecord.errors import DataError
from mindrecord.format.batch import Array, Ints, lengths, objects
from mindrecord.format.values import Misfit
from mindrecord.sources.tfrecord.framing import Record

BYTES, FLOATS, INTS = "bytes_list", "float_list", "int64_list"

# The fields of each message, in the order of their numbers. A star marks a repeated one, and a bar
# a member of the oneof "kind". A key is in one so that it is written even if it is empty.
_MESSAGES = {
    "BytesList": {"value": "*bytes"},
    "FloatList": {"value": "*float"},
    "Int64List": {"value": "*int64"},
    "Feature": {BYTES: "|BytesList", FLOATS: "|FloatList", INTS: "|Int64List"},
    "FeatureEntry": {"key": "|string", "value": "Feature"},
    "Features": {"entries": "*FeatureEntry"},
    "FeatureList": {"steps": "*Feature"},
    "FeatureListEntry": {"key": "|string", "value": "FeatureList"},
    "FeatureLists": {"entries": "*FeatureListEntry"},
    "SequenceExample": {"context": "Features", "feature_lists": "FeatureLists"},
}


class Key(NamedTuple):
    """A feature and a feature list may have the same name."""

    name: str
    sequence: bool = False

    def __str__(self) -> str:
        return f"feature {'list ' if self.sequence else ''}{self.name!r}"


class Example(NamedTuple):
    """By name, a record's features, and the steps of each of its feature lists."""

    features: dict[str, Any]
    lists: dict[str, Sequence[Any]]

    def steps(self, key: Key) -> Sequence[Any] | None:
        """A plain feature counts as one step. As in TensorFlow, one of no kind is absent."""
        if key.sequence:
            return self.lists.get(key.name)
        feature = self.features.get(key.name)
        return None if feature is None or not feature.WhichOneof("kind") else (feature,)


@dataclass
class Values:
    """What some records hold under one key."""

    #: Back to back: int64, float32, or bytes objects.
    items: Array
    #: For each record, how many of the items are its own, and whether it lacks the key.
    counts: Ints
    absent: Array
    #: For each record, how many items are in each of its steps. Only for a feature list.
    steps: list[Ints]

    def require(self, key: Key) -> None:
        if self.absent.any():
            raise Misfit(int(self.absent.argmax()), f"it has no {key}")


def new_message(name: str) -> Any:
    return _protobuf.classes[name]()


def parse(records: Iterable[Record]) -> list[Example]:
    decode = _protobuf.classes["SequenceExample"].FromString
    from google.protobuf.message import DecodeError

    unknown_fields = _protobuf.unknown_fields
    examples = []
    for record in records:
        try:
            message = decode(record.payload)
        except DecodeError:
            message = None
        if message is None or len(unknown_fields(message)) or len(unknown_fields(message.context)):
            raise DataError(f"{record}: it is neither an Example nor a SequenceExample.")
        features = {entry.key: entry.value for entry in message.context.entries[:]}
        lists = {entry.key: entry.value.steps for entry in message.feature_lists.entries[:]}
        examples.append(Example(features, lists))
    return examples


def collect(examples: Sequence[Example], key: Key, kind: str, default: Any = None) -> Values:
    """Raises ``Misfit``. ``default`` is a Feature message, for the records that have none."""
    found = [example.steps(key) for example in examples]
    if default is not None:
        found = [(default,) if steps is None else steps for steps in found]
    features = [feature for steps in found if steps for feature in steps]
    lists = [getattr(feature, kind) for feature in features]
    sizes = lengths([each.value for each in lists])
    step_counts = lengths([steps or () for steps in found])

    # A list of another kind reads as empty. It is harmless if it really is.
    for step in np.flatnonzero(sizes == 0).tolist():
        if other := kind_held(features[step]):
            cause = f"{key} is of the kind {other}, where {kind} was expected"
            raise Misfit(_owner(step, step_counts), cause)

    absent = np.array([steps is None for steps in found], bool)
    steps = cut(sizes, step_counts) if key.sequence else []
    return Values(_joined(lists, kind), totals(sizes, step_counts), absent, steps)


def kind_held(feature: Any) -> str | None:
    """The kind of a feature's items, if it has any."""
    kind: str | None = feature.WhichOneof("kind")
    return kind if kind and len(getattr(feature, kind).value) else None


def totals(sizes: Ints, counts: Ints) -> Ints:
    """The sum of each of the parts that ``cut`` would give."""
    ends: Ints = np.append(0, sizes.cumsum())[np.append(0, counts.cumsum())]
    return ends[1:] - ends[:-1]


def cut(items: Array, counts: Ints) -> list[Array]:
    ends = counts.cumsum().tolist()
    return [items[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def check_counts(counts: Ints, shape: tuple[int, ...], key: Key) -> None:
    size = abs(math.prod(shape))
    wrong = counts % size != 0 if -1 in shape else counts != size
    if wrong.any():
        position = int(wrong.argmax())
        cause = f"{key} has {counts[position]:,} values, which do not make the shape {list(shape)}"
        raise Misfit(position, cause)


def shaped(items: Array, counts: Ints, shape: tuple[int, ...], key: Key) -> Array:
    """A column in which each record's items have ``shape``: dense, unless that has a -1."""
    check_counts(counts, shape, key)
    if -1 not in shape:
        return items.reshape(len(counts), *shape)
    cells = cut(items, counts)
    return objects(cells if len(shape) == 1 else [cell.reshape(shape) for cell in cells])


def texts(values: Values, key: Key) -> Array:
    try:
        return objects([item.decode() for item in values.items])
    except UnicodeDecodeError as error:
        item = values.items.tolist().index(error.object)
        cause = f"{key} is not UTF-8 text; read it as bytes"
        raise Misfit(_owner(item, values.counts), cause) from None


def _owner(item: int, counts: Ints) -> int:
    return int(counts.cumsum().searchsorted(item, side="right"))


def _joined(lists: Sequence[Any], kind: str) -> Array:
    if kind == BYTES:
        return objects([item for each in lists for item in each.value[:]])
    # Merged inside protobuf, the numbers never become Python objects.
    merged = new_message(_MESSAGES["Feature"][kind].strip("|"))
    for each in lists:
        merged.MergeFrom(each)
    return np.array(merged.value, np.int64 if kind == INTS else np.float32)


def _build_classes() -> dict[str, Any]:
    """In a pool of their own, so that TensorFlow's can be loaded beside them."""
    from google.protobuf import descriptor_pb2, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (field_name, declared) in enumerate(fields.items(), start=1):
            field = message.field.add(name=field_name, number=number)
            field.label = field.LABEL_REPEATED if declared[0] == "*" else field.LABEL_OPTIONAL
            if (type_name := declared.strip("*|")) in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{type_name}"
            else:
                field.type = getattr(field, f"TYPE_{type_name.upper()}")
            if declared[0] == "|":
                field.oneof_index = 0
        if any(field.HasField("oneof_index") for field in message.field):
            message.oneof_decl.add(name="kind")
    return message_factory.GetMessages([file])


class _Protobuf:
    @computed_once
    def classes(self) -> dict[str, Any]:
        """A process must have one set: a message cannot be merged with one of another set."""
        return _build_classes()

    @computed_once
    def unknown_fields(self) -> Any:
        try:
            from google.protobuf.unknown_fields import UnknownFieldSet
        except ImportError:  # protobuf 3, which the Ascend toolkit pins.
            return methodcaller("UnknownFields")
        return UnknownFieldSet


_protobuf = _Protobuf()
