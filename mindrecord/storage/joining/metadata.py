"""The metadata of joined sources: all that any of them knows about the fields."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mindrecord.errors import DataError, warn
from mindrecord.format.metadata import MASK_CLASSES, Metadata, common_tokenizer
from mindrecord.storage.joining.classes import Part, joined_classes, new_numbers
from mindrecord.storage.shards.shardset import check_same_tokenizer

_COCO_LABELS = "labels"


def joined_metadata(
    parts: Sequence[Part], known: Mapping[str, list[str]] | None = None
) -> Metadata:
    """Refuses parts in which the same stored value would mean different things.

    ``known`` has, by field, class names that come before those of any part.
    """
    classes = joined_classes(parts, known or {})
    every = [part.source.metadata for part in parts]
    origin = _union(
        parts, "origin", lambda own: _without(own.origin, "arrow", "coco", MASK_CLASSES)
    )
    origin |= _mask_classes(every)
    if any("coco" in own.origin for own in every) and _COCO_LABELS in classes:
        origin["coco"] = _coco_notes(every, classes[_COCO_LABELS])
    tables = [part for part in parts if "arrow" in part.source.metadata.origin]
    if tables and tables[0].source.schema == parts[0].source.schema:
        from mindrecord.storage.joining.tables import joined_record

        origin |= joined_record(tables, classes)
    _check_tokenizers(parts)
    return Metadata(
        description="\n".join(filter(None, dict.fromkeys(own.description for own in every))),
        classes=classes,
        original_names=_union(parts, "original names", lambda own: own.original_names),
        pixels=_union(parts, "pixels", lambda own: own.pixels),
        origin=origin,
        tokenizer=common_tokenizer([own.tokenizer for own in every]),
    )


def _union(
    parts: Sequence[Part], what: str, notes: Callable[[Metadata], Mapping[str, Any]]
) -> dict[str, Any]:
    holders: dict[str, tuple[Part, Any]] = {}
    for part in parts:
        for key, value in notes(part.source.metadata).items():
            first, known = holders.setdefault(key, (part, value))
            if known != value:
                raise DataError(f"{first.name} and {part.name} differ in their {what} for {key!r}.")
    return {key: value for key, (_, value) in holders.items()}


def _mask_classes(every: Sequence[Metadata]) -> dict[str, Any]:
    """Masks are not numbered anew, so a value that the parts name differently gets each name."""
    names: dict[str, dict[str, None]] = {}
    for own in every:
        for key, name in own.origin.get(MASK_CLASSES, {}).items():
            names.setdefault(key, {}).update(dict.fromkeys(name.split(" or ")))
    if clash := next((key for key, each in names.items() if len(each) > 1), None):
        warn(f"Masks are not numbered anew, so {clash} in them means {' or '.join(names[clash])}.")
    return {MASK_CLASSES: {key: " or ".join(each) for key, each in names.items()}} if names else {}


def _without(notes: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in notes.items() if key not in keys}


def _check_tokenizers(parts: Sequence[Part]) -> None:
    made = [(part.name, by) for part in parts if (by := part.source.metadata.tokenizer)]
    for name, tokenizer in made:
        check_same_tokenizer(*made[0], name, tokenizer)


def _coco_notes(every: Sequence[Metadata], classes: Sequence[str]) -> dict[str, Any]:
    """A new class keeps its category's id if that is free, and otherwise gets the next."""
    known: dict[int, dict[str, Any]] = {}
    for own in every:
        numbers = new_numbers(own.classes.get(_COCO_LABELS, []), classes).tolist()
        listed = own.origin.get("coco", {}).get("categories", ())
        for number, category in zip(numbers, listed, strict=False):
            known.setdefault(number, category)
    firsts = next(own.origin["coco"] for own in every if "coco" in own.origin)["categories"]
    categories: list[dict[str, Any]] = []
    taken = set()
    for number, name in enumerate(classes):
        category = known.get(number, {"name": name})
        if "id" not in category or (category["id"] in taken and category not in firsts):
            ids = (each["id"] for each in [*known.values(), *categories] if "id" in each)
            category = category | {"id": max((n for n in ids if type(n) is int), default=0) + 1}
        taken.add(category["id"])
        categories.append(category)
    return {"category_ids": [each["id"] for each in categories], "categories": categories}
