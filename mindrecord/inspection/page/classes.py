"""Which field holds each split's classes, and how often each class occurs."""

from collections.abc import Mapping
from typing import Any

from mindrecord.errors import warn
from mindrecord.format.schema import Field
from mindrecord.inspection import statistics
from mindrecord.inspection.media import MASK_NAME
from mindrecord.inspection.statistics import ClassBalance
from mindrecord.storage.shards.labels import NO_LABEL, Labels, can_be_classes, present_values
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.source import Progress

UNLABELLED = "(unlabelled)"
_NAME_LENGTH = 300


def class_field_by_split(splits: Mapping[str, StoredSource], by: str | None) -> dict[str, str]:
    """The dataset's class field where a split has it, and else the split's own, if it has one.

    A field is guessed from its values only if no split has a known one. Otherwise an unlabelled
    split would add the values of some other field to the classes.
    """
    shards = {name: source.shards for name, source in splits.items()}
    if by is not None:
        return {
            name: statistics.known_class_fields(shards[name], field)[0]
            for name, field in statistics.stored_name_by_split(shards, by).items()
        }
    largest_first = sorted(shards, key=lambda name: -len(shards[name]))
    own = {
        name: field
        for name in largest_first
        for field in reversed(statistics.known_class_fields(shards[name], None))
        if not _is_mask(splits[name].schema.fields[field])
    }
    has_masks = any(_is_mask(f) for s in splits.values() for f in s.schema.fields.values())
    guesses = (
        field
        for name in ([] if has_masks else largest_first)
        for field in statistics.gather_statistics(shards[name]).balances
    )
    main = next(iter(own.values()), None) or next(guesses, "")
    having = [
        name
        for name in largest_first
        if main in splits[name].schema and can_be_classes(splits[name].schema.fields[main])
    ]
    return dict.fromkeys(having, main) | {n: field for n, field in own.items() if n not in having}


def count_classes(
    source: StoredSource, field: str, progress: Progress | None = None
) -> ClassBalance | None:
    """Its examples are numbered as in the files. None if there are too many classes."""
    balance = ClassBalance(Labels.of(source.blueprint, field), statistics.MAX_CLASSES)
    for rows, column in present_values(source, field):
        balance.add(column, source.stored(rows))
        if balance.overflowed:
            warn(f"{field!r} has more than {balance.limit:,} values, so they are not counted.")
            return None
        if progress:
            progress(len(rows))
    return balance


def class_name(labels: Labels, value: Any) -> str:
    if value == NO_LABEL and labels.names:
        return UNLABELLED
    name = labels.name(value)
    return name if len(name) <= _NAME_LENGTH else f"{name[:_NAME_LENGTH]}…"


def _is_mask(field: Field) -> bool:
    is_picture = field.type == "bytes" or len(field.shape or ()) > 1
    return is_picture and bool(MASK_NAME.fullmatch(field.name))
