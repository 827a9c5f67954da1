"""One row as the page shows it."""

import colorsys
from typing import Any

import numpy as np

from mindrecord.format.batch import Array
from mindrecord.format.header import Blueprint
from mindrecord.format.values import without_bfloat16
from mindrecord.inspection.cells import Describer
from mindrecord.inspection.pictures import Colour, Unreadable, mask_layer, open_image, thumbnail
from mindrecord.storage.shards.labels import Labels, can_be_classes

MAX_TEXT = 4000
MAX_BOXES = 300
_ARRAY_ITEMS = 64
_MASK_VOID = 255  # By custom, a border or a part that has no class.
_PALETTE = ("3b6df0", "e8467c", "0fa573", "e98a0b", "8b5cf6", "0aa2c0", "d9482b", "6b9a13")


class Legend(dict[str, Colour]):
    """A colour for each class name, the same in every split and field."""

    def __missing__(self, name: str) -> Colour:
        if len(self) < len(_PALETTE):
            red, green, blue = bytes.fromhex(_PALETTE[len(self)])
        else:  # Steps of the golden ratio keep neighbours far apart.
            shares = colorsys.hls_to_rgb(len(self) * 0.618 % 1, 0.36 + len(self) % 3 * 0.05, 0.7)
            red, green, blue = (round(255 * share) for share in shares)
        self[name] = red, green, blue
        return self[name]


class CardMaker:
    """Turns rows into the page's cards. ``classes`` is the field that it filters by, if any."""

    def __init__(self, blueprint: Blueprint, classes: Labels | None, legend: Legend) -> None:
        self._blueprint = blueprint
        self._classes = classes
        self._legend = legend
        self._describe = Describer(blueprint, _ARRAY_ITEMS)

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        texts = {name: self._describe(name, value) for name, value in row.items()}
        card: dict[str, Any] = {
            "values": [[name, _cut(text)] for name, text in texts.items()],
            "classes": list(dict.fromkeys(_names(self._classes, row))) if self._classes else [],
        }
        images = {name: image for name, value in row.items() if (image := open_image(value))}
        # Of several images, the mask is drawn over another, and `image` comes first.
        shown = min(images, key=lambda name: (name == "mask", name != "image"), default=None)
        if shown is None:
            return card
        try:
            card["picture"] = thumbnail(images[shown])
            card["boxes"] = self._boxes(row)
            if "mask" in images and shown != "mask":
                self._add_mask(card, images["mask"])
        except Unreadable as cause:
            card["problem"] = f"Cannot show an image: {cause}."
        return card

    def _boxes(self, row: dict[str, Any]) -> list[dict[str, Any]]:
        boxes = row.get("boxes")
        if not isinstance(boxes, np.ndarray) or boxes.shape[1:] != (4,):
            return []
        boxes = without_bfloat16(boxes)
        named = "labels" in row and can_be_classes(self._blueprint.schema.fields["labels"])
        names = _names(Labels.of(self._blueprint, "labels"), row) if named else []
        names = names if len(names) == len(boxes) else [""] * len(boxes)
        return [
            {"corners": box.tolist(), "name": name, "colour": self._legend[name]}
            for box, name in zip(boxes[:MAX_BOXES], names, strict=False)
            if np.isfinite(box).all()
        ]

    def _add_mask(self, card: dict[str, Any], mask: Any) -> None:
        labels = Labels.of(self._blueprint, "mask")

        def is_class(value: int) -> bool:
            return value != 0 and (value != _MASK_VOID or len(labels.names) > _MASK_VOID)

        def colour_of(value: int) -> Colour:
            return self._legend[labels.name(value)] if is_class(value) else (255, 255, 255)

        card["mask"], present = mask_layer(mask, colour_of)
        if not self._classes:
            card["classes"] = [labels.name(value) for value in present if is_class(value)]


def _names(labels: Labels, row: dict[str, Any]) -> list[str]:
    value: Array | int | str | None = row[labels.field.name]
    if isinstance(value, np.ndarray):
        return [labels.name(item) for item in labels.pairs(value[None])[1].tolist()]
    return [] if value is None else [labels.name(value)]


def _cut(text: str) -> str:
    return text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}… ({len(text):,} characters)"
