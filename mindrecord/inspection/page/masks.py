"""Masks as see-through layers with named classes, whether they hold class numbers or colours."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mindrecord.format.batch import Array
from mindrecord.format.header import Blueprint
from mindrecord.inspection.page.known_masks import recognise
from mindrecord.inspection.page.legend import Colour, Legend
from mindrecord.inspection.pictures import Unreadable, fitted, image_url, load, open_image
from mindrecord.sources.images.mask_classes import BACKGROUND, Names, colour_key, stored_names
from mindrecord.storage.shards.labels import MASK_VOID, Labels

if TYPE_CHECKING:
    from PIL.Image import Image

_OPACITY, _EDGE_OPACITY = 140, 255
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_GREY = 0x010101
#: The channels of a grey may be so far apart after compression.
_GREY_SPREAD = 8
#: More values than this, without names, come from smoothing and are not classes.
_MOST_VALUES = 100
#: Among blended colours, a class covers this share at least, and lies this far from the others.
_LEAST_SHARE, _LEAST_DISTANCE = 0.002, 64


class Region(NamedTuple):
    name: str
    #: None if it is left clear.
    colour: Colour | None
    #: Of the mask's pixels.
    share: float
    #: False for the background and the void.
    is_class: bool


@dataclass(frozen=True)
class Mask:
    #: For each pixel, the position of its region.
    places: Array
    regions: list[Region]
    is_blended: bool

    @property
    def size(self) -> tuple[int, int]:
        return self.places.shape[1], self.places.shape[0]

    def layer(self, side: int) -> str:
        """A data URL. Edges are opaque, so that regions show on a picture of any colour."""
        from PIL import Image

        columns, rows = (
            ((np.arange(small) + 0.5) * (whole / small)).astype(int)
            for whole, small in zip(self.size, fitted(self.size, side), strict=True)
        )
        places = self.places[np.ix_(rows, columns)]
        table = [(*r.colour, _OPACITY) if r.colour else (0, 0, 0, 0) for r in self.regions]
        pixels = np.array(table, np.uint8)[places]
        pixels[_near_edge(places, max(places.shape) // 130) & (pixels[..., 3] > 0), 3] = (
            _EDGE_OPACITY
        )
        return image_url(Image.fromarray(pixels), "png")


def open_mask(value: Any) -> "Image | None":
    """As ``open_image``, but it also takes class numbers in an array of any type."""
    from PIL import Image

    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.size:
        plane = value[..., 0] if value.shape[2:] == (1,) else value
        is_whole = plane.dtype.kind != "f" or (np.isfinite(plane) & (plane == plane.round())).all()
        if plane.ndim == 2 and is_whole:
            return Image.fromarray(plane.astype(np.int32))
    return open_image(value)


class MaskReader:
    """Reads the masks of one field."""

    def __init__(self, blueprint: Blueprint, field: str, legend: Legend) -> None:
        labels = Labels.of(blueprint, field)
        self._legend = legend
        self.names: Names = {str(n): labels.name(n) for n, name in enumerate(labels.names) if name}
        if not self.names and field == "mask":
            self.names = stored_names(blueprint.metadata)
        #: The public dataset, such as PASCAL VOC, whose names stand in for stored ones.
        self.recognised: str | None = None
        self._greys_are_colours = False

    def survey(self, values: Iterable[Any]) -> None:
        """Greys in an RGB mask are class numbers, unless most masks of the field have colours."""
        images = [image for image in map(open_mask, values) if image]
        coloured = sum(map(_has_hue, images))
        has_numbers = any(key.isdecimal() for key in self.names)
        self._greys_are_colours = not has_numbers and 0 < len(images) <= 2 * coloured

    def __call__(self, image: "Image", file_name: str) -> Mask:
        load(image)
        palette = (image.getpalette() or []) if image.mode in ("P", "PA") else []
        values, is_colour = _values(image)
        distinct, counts = np.unique(values, return_counts=True)
        is_blended = image.format == "JPEG" or (
            len(distinct) > max(_MOST_VALUES, 2 * len(self.names))
            and image.mode in ("L", "RGB", "RGBA")
        )
        if is_blended:
            colours = distinct if is_colour else distinct * _GREY
            values = self._unblended(colours, counts)[distinct.searchsorted(values)]
            (distinct, counts), is_colour = np.unique(values, return_counts=True), True
        found, places = distinct.tolist(), distinct.searchsorted(values)
        keys = [f"#{value:06x}" for value in found] if is_colour else []
        is_grey = all(map(_is_grey, found)) and not self._greys_are_colours
        if is_colour and (self._names_all(keys) or not is_grey):
            regions = [self._of_colour(key) for key in keys]
        else:
            regions = self._of_numbers(
                [v & 255 for v in found] if is_colour else found, palette, file_name
            )
        shares = (counts / values.size).tolist()
        regions = [r._replace(share=share) for r, share in zip(regions, shares, strict=True)]
        return Mask(places, regions, is_blended)

    def _names_all(self, keys: list[str]) -> bool:
        return all(key in self.names for key in keys)

    def _of_colour(self, key: str) -> Region:
        red, green, blue = bytes.fromhex(key[1:])
        name = self.names.get(key)
        if BACKGROUND.fullmatch(name) if name else (red, green, blue) == _BLACK:
            return Region(name or "background", None, 0, False)
        self._legend[name or key] = red, green, blue
        return Region(name or key, (red, green, blue), 0, True)

    def _of_numbers(self, numbers: list[int], palette: list[int], file_name: str) -> list[Region]:
        keys = [colour_key((palette[3 * n : 3 * n + 3] + [0] * 3)[:3]) for n in numbers]
        if not palette:
            keys = [colour_key([n] * 3) if 0 <= n < 256 else "" for n in numbers]
        if self._names_all(keys):
            return list(map(self._of_colour, keys))
        names = self.names
        if not names and (known := recognise(file_name, numbers, palette)):
            self.recognised, names = known[0], {str(n): name for n, name in enumerate(known[1])}
        is_coloured = bool(palette) and not all(_is_grey(int(key[1:], 16)) for key in keys)
        if is_coloured and not names and 0 in numbers and keys[numbers.index(0)] != "#000000":
            return list(map(self._of_colour, keys))  # Each file may have a palette of its own.
        is_binary = not palette and set(numbers) <= {0, MASK_VOID} and len(names) in (0, 2)
        if is_binary:
            names = {str(MASK_VOID): names.get("1", str(MASK_VOID))} | names
        return [
            self._of_number(number, names.get(str(number)), key if is_coloured else None)
            for number, key in zip(numbers, keys, strict=True)
        ]

    def _of_number(self, number: int, name: str | None, colour: str | None) -> Region:
        if BACKGROUND.fullmatch(name) if name else number == 0:
            return Region(name or "background", None, 0, False)
        if not name and (number == MASK_VOID or number < 0):
            return Region(f"void ({number})", _WHITE, 0, False)
        name = name or str(number)
        if colour:
            red, green, blue = bytes.fromhex(colour[1:])
            self._legend[name] = red, green, blue
        return Region(name, self._legend[name], 0, True)

    def _unblended(self, colours: Array, counts: Array) -> Array:
        """For each colour, the nearest of the named ones, or else of the commonest."""
        channels = _channels(colours)
        centres = [_channels(np.array(int(key[1:], 16))) for key in self.names if key[:1] == "#"]
        if not centres:
            # Rounded, so that one class has one colour in all masks.
            rounded = np.minimum((channels + 16) // 32 * 32, 255)
            groups, group_of = np.unique(rounded, axis=0, return_inverse=True)
            sizes = np.bincount(group_of.ravel(), counts)
            for at in np.argsort(-sizes, kind="stable"):
                is_new = all(np.linalg.norm(groups[at] - c) > _LEAST_DISTANCE for c in centres)
                if not centres or (is_new and sizes[at] >= _LEAST_SHARE * counts.sum()):
                    centres.append(groups[at])
        distances = [((channels - centre) ** 2).sum(1) for centre in centres]
        return np.asarray(np.array(centres)[np.argmin(distances, 0)] @ [2**16, 2**8, 1])


def _values(image: "Image") -> tuple[Array, bool]:
    """An integer for each pixel, and whether it is a colour, as 0xRRGGBB."""
    if len(image.getbands()) < 3:
        plane = np.atleast_3d(np.asarray(image))[..., 0]
        return (plane != 0 if image.mode == "1" else np.nan_to_num(plane)).astype(np.int32), False
    red, green, blue, alpha = np.moveaxis(np.asarray(image.convert("RGBA"), np.int32), 2, 0)
    return (red << 16 | green << 8 | blue) * (alpha > 0), True


def _has_hue(image: "Image") -> bool:
    """Whether it is in RGB, and has a colour that is not a grey."""
    if image.mode in ("RGB", "RGBA"):
        with suppress(Unreadable):
            load(image)
            pixels = np.asarray(image)[::4, ::4, :3]
            return bool(np.ptp(pixels, axis=2).max() > _GREY_SPREAD)
    return False


def _channels(colours: Array) -> Array:
    return np.asarray(colours[..., None] >> np.array([16, 8, 0]) & 255, np.int32)


def _is_grey(colour: int) -> bool:
    return colour == (colour & 255) * _GREY


def _near_edge(places: Array, width: int) -> Array:
    side = 2 * width + 1
    around = sliding_window_view(np.pad(places, width, mode="edge"), (side, side))
    rim = around[..., [0, -1, width, width], [width, width, 0, -1]]
    return np.asarray((rim != places[..., None]).any(-1))
