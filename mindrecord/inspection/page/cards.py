"""One row as the page shows it."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mindrecord.format.header import Blueprint
from mindrecord.format.values import without_bfloat16
from mindrecord.inspection.cells import Describer, shown_fields
from mindrecord.inspection.chats import Turn, turns_of
from mindrecord.inspection.media import BOXES, MASK_NAME, is_padding
from mindrecord.inspection.page.classes import class_name
from mindrecord.inspection.page.legend import Legend
from mindrecord.inspection.page.masks import Mask, MaskReader, open_mask
from mindrecord.inspection.page.sounds import is_waveform, sound_of
from mindrecord.inspection.pictures import Unreadable, open_image, reduced, thumbnail
from mindrecord.sources.images.fit import orientation_of
from mindrecord.storage.shards.labels import Labels, can_be_classes
from mindrecord.storage.shards.summary import plural

if TYPE_CHECKING:
    from PIL.Image import Image

Card = dict[str, Any]


class Detail(NamedTuple):
    """How much of a row a card holds."""

    #: Of a picture, in pixels.
    side: int
    #: Of each field.
    characters: int
    boxes: int = 300


#: A card takes the first that fits its share of the page.
DETAILS = (
    Detail(400, 20_000),
    Detail(320, 8000),
    Detail(256, 4000),
    Detail(208, 2000),
    Detail(160, 1000),
    Detail(120, 500, 100),
    Detail(88, 200, 30),
    Detail(56, 60, 10),
)
_ARRAY_ITEMS = 64
_TINY = 96  # Images up to this size are drawn with hard pixels, and kept exact if there is room.
_MOST_REGIONS = 200
#: What a viewer that obeys EXIF would do, by orientation.
_TURNS = {
    2: "mirror it",
    3: "turn it 180°",
    4: "flip it upside down",
    5: "mirror it and turn it 90° left",
    6: "turn it 90° right",
    7: "mirror it and turn it 90° right",
    8: "turn it 90° left",
}


class SplitContext:
    """What the cards of one split share. ``classes`` is the field to filter by, if any."""

    def __init__(self, blueprint: Blueprint, classes: Labels | None, legend: Legend) -> None:
        self.fields = shown_fields(blueprint)
        self.classes = classes
        self.describe = Describer(blueprint, _ARRAY_ITEMS)
        self.masks = {
            name: MaskReader(blueprint, name, legend)
            for name in sorted(self.fields, key=lambda name: name != "mask")
            if MASK_NAME.fullmatch(name)
        }
        has_labels = "labels" in self.fields and can_be_classes(blueprint.schema.fields["labels"])
        self.box_labels = Labels.of(blueprint, "labels") if has_labels else None


class Draft:
    """A row whose images are decoded, from which a card of any detail is quickly made."""

    def __init__(self, split: SplitContext, row: dict[str, Any], side: int) -> None:
        self._split, self._row = split, row
        self._flags: list[str] = []
        self._problems: list[str] = []
        #: By field, the stored size and the reduced picture.
        self._images: dict[str, tuple[tuple[int, int], Image]] = {}
        self._mask: Mask | None = None
        self._mask_field: str | None = None
        self._read_mask()
        self._read_images(side)
        self._shown = min(self._images, key=lambda name: name != "image", default=None)
        self._size = self._images[self._shown][0] if self._shown else self._mask and self._mask.size
        if self._mask and self._mask.size != self._size:
            self._flags.append("The mask is {}×{}, unlike its image.".format(*self._mask.size))
        #: By field, the bytes of its audio. The page adds that last, as room allows.
        self.sounds = {name: len(s.content) for name in row if (s := sound_of(name, row))}
        self._texts = {name: self._text(name) for name in row}

    def card(self, detail: Detail) -> Card:
        card: Card = {"values": [self._value(name, detail) for name in self._row], "classes": []}
        flags, drawn = list(self._flags), [self._shown, self._mask_field]
        if self._size:
            width, height = self._size
            card["picture"] = {"width": width, "height": height, "tiny": max(self._size) <= _TINY}
            if self._shown:
                card["picture"]["src"] = self._thumbnail(self._shown, detail)
            card["boxes"] = self._boxes(detail.boxes, flags)
            drawn += [BOXES, "labels"] if card["boxes"] else []
        if self._mask:
            regions = sorted(self._mask.regions, key=lambda region: -region.share)
            if len(regions) > _MOST_REGIONS:
                flags.append(f"{_MOST_REGIONS} of the mask's {len(regions):,} values are listed.")
                del regions[_MOST_REGIONS:]
            card["mask"] = self._mask.layer(detail.side)
            card["regions"] = [(r.name, r.colour, round(r.share, 4)) for r in regions]
            card["classes"] = [region.name for region in regions if region.is_class]
        if self._split.classes:
            card["classes"] = list(dict.fromkeys(self._names(self._split.classes)))
        notes = {
            "drawn": list(filter(None, drawn)),
            "flags": flags,
            "problem": " ".join(self._problems),
        }
        return card | {key: note for key, note in notes.items() if note}

    def loses_by(self, detail: Detail) -> bool:
        """Whether a card of this detail has smaller pictures or less text than it could have."""
        texts = (
            t if isinstance(t, str) else "".join(map("".join, t or ()))
            for t in self._texts.values()
        )
        return detail != DETAILS[0] and (
            max(self._size or [0]) > detail.side or any(len(t) > detail.characters for t in texts)
        )

    def _read_mask(self) -> None:
        for name, reader in self._split.masks.items():
            if image := open_mask(self._row[name]):
                self._mask_field = name
                try:
                    self._mask = reader(image, str(self._row.get("file_name")))
                except Unreadable as cause:
                    self._problems.append(f"Cannot show {self._split.fields[name]}: {cause}.")
                if self._mask and self._mask.is_blended:
                    self._flags.append("The mask has blended colours. The main ones are drawn.")
                return

    def _read_images(self, side: int) -> None:
        for name, title in self._split.fields.items():
            if name != self._mask_field and (image := open_image(self._row[name])):
                if turn := _TURNS.get(orientation_of(image)):
                    which = "" if name == "image" else f" ({title})"
                    self._flags.append(f"EXIF says to {turn}{which}. Shown as stored.")
                try:
                    self._images[name] = image.size, reduced(image, side)
                except Unreadable as cause:
                    self._problems.append(f"Cannot show {title}: {cause}.")

    def _text(self, name: str) -> str | list[Turn] | None:
        value = self._row[name]
        if isinstance(value, np.ndarray) and name == self._mask_field:
            return f"{'×'.join(map(str, value.shape))} {value.dtype}"
        if name not in self.sounds and is_waveform(name, value):
            self._flags.append("The audio cannot be played, as no field gives its sample rate.")
        text = self._split.describe(name, value)
        return None if value is None and text != "null" else turns_of(value) or text

    def _value(self, name: str, detail: Detail) -> Any:
        """None if it is missing, text, or a dict with a chat's turns or with text and a picture."""
        text = self._texts[name]
        if isinstance(text, list):
            return _cut_chat(text, detail.characters)
        if name in self._images and name != self._shown:
            return {"text": text, "src": self._thumbnail(name, detail)}
        return text and cut(text, detail.characters)

    def _thumbnail(self, name: str, detail: Detail) -> str:
        size, image = self._images[name]
        return thumbnail(image, detail.side, max(size) <= _TINY and detail == DETAILS[0])

    def _boxes(self, most: int, flags: list[str]) -> list[dict[str, Any]]:
        boxes = self._row.get(BOXES)
        if not isinstance(boxes, np.ndarray) or boxes.shape[1:] != (4,):
            return []
        boxes = without_bfloat16(boxes).astype(np.float64)
        names = self._names(self._split.box_labels) if self._split.box_labels else []
        if names and len(names) != len(boxes):
            flags.append(f"It has {plural(len(names), 'label')}, but boxes for {len(boxes):,}.")
        names = names if len(names) == len(boxes) else [""] * len(boxes)
        real = np.flatnonzero(~is_padding(boxes))
        boxes, names = boxes[real], [names[at] for at in real]
        finite = np.flatnonzero(np.isfinite(boxes).all(axis=1)).tolist()
        if len(finite) < len(boxes):
            flags.append(f"Boxes that are not finite are not drawn ({len(boxes) - len(finite):,}).")
        if len(finite) > most:
            flags.append(f"Only {most} of {len(boxes):,} boxes are drawn.")
        return [
            {"corners": [float(f"{edge:.6g}") for edge in boxes[at]], "name": names[at]}
            for at in finite[:most]
        ]

    def _names(self, labels: Labels) -> list[str]:
        value = self._row[labels.field.name]
        if isinstance(value, np.ndarray):
            return [class_name(labels, item) for item in labels.pairs(value[None])[1].tolist()]
        return [] if value is None else [class_name(labels, value)]


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}… ({len(text):,} characters)"


def _cut_chat(turns: list[Turn], characters: int) -> dict[str, Any]:
    """Turns share the characters, so that a long first one does not hide the others."""
    shown = turns[: max(2, characters // 100)]
    is_long = sum(len(turn.text) for turn in shown) > characters
    each = characters // len(shown) if is_long else characters
    return {
        "turns": [(cut(speaker, 60), cut(text, each)) for speaker, text in shown],
        "more": len(turns) - len(shown),
    }
