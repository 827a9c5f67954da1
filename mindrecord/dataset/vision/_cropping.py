"""Operators that crop and pad. A PIL image gives a PIL image."""

import math
from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset.transforms._values import is_pil, only_images
from mindrecord.dataset.vision._images import (
    Box,
    Image,
    Size,
    as_image,
    as_pixels,
    checked_size,
    common_size,
    images_of_one_size,
    outputs,
    region,
    size_of,
    spread,
)
from mindrecord.dataset.vision._moves import Cut, Moving
from mindrecord.errors import DataError
from mindrecord.format.batch import Array, Ints
from mindrecord.pipeline.deferred import CannotDefer
from mindrecord.pipeline.draws import Draws, index_below
from mindrecord.pipeline.images import Images
from mindrecord.pipeline.operators import RandomOperator

Sides = tuple[int, int, int, int]  # Left, top, right and bottom.


class Border(str, Enum):
    """How padding is filled: with a constant, the edge's pixel, or the mirrored image.

    Left of the pixels ``1 2 3``, ``EDGE`` adds ``1 1``, ``REFLECT`` adds ``3 2``, and
    ``SYMMETRIC`` adds ``2 1``.
    """

    CONSTANT = "constant"
    EDGE = "edge"  # 1 1
    REFLECT = "reflect"  # 3 2
    SYMMETRIC = "symmetric"  # 2 1


class Pad(Moving):
    """Add a border.

    ``padding`` is one width, (left and right, top and bottom), or (left, top, right, bottom).
    ``fill_value`` is one level or (R, G, B).
    """

    def __init__(
        self,
        padding: int | Sequence[int],
        fill_value: int | Sequence[int] = 0,
        padding_mode: Border = Border.CONSTANT,
    ) -> None:
        left, top, right, bottom = spread("padding", padding, (2, 4), 2**24)
        self.padding = left, top, right, bottom
        self.fill_value = spread("fill_value", fill_value, (3,), 255)
        self.padding_mode = check.instance("padding_mode", padding_mode, Border)

    def __call__(self, image: Image) -> Image:
        return _pad(as_image(self, image), self.padding, self.fill_value, self.padding_mode)

    def _defer(self, draws: Draws, *columns: Any) -> list[Images]:
        return [self._padded(only_images(columns))]

    def _moves(self, draws: Sequence[float], image: Image) -> list[Cut]:
        (left, top, right, bottom), (height, width) = self.padding, size_of(image)
        return [Cut(Box(-top, -left, top + height + bottom, left + width + right))]

    def _padded(self, images: Images) -> Images:
        if not any(self.padding):
            return images
        left, top, right, bottom = self.padding
        before, after = (np.full_like(images.sizes, s) for s in [(top, left), (bottom, right)])
        return _padded(images, before, after, self.fill_value, self.padding_mode)


class CenterCrop(Moving):
    """Cut out the middle. An image that is too small is padded with zeros."""

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = checked_size(size)

    def __call__(self, image: Image) -> Image:
        image = as_image(self, image)
        if is_pil(image):
            return region(image, self._box(image))
        (top, left, height, width), (rows, columns) = self._box(image), size_of(image)
        if height >= 4 * rows or width >= 4 * columns:
            raise DataError(f"CenterCrop cannot pad {rows, columns} fourfold to {self.size}.")
        if top < 0 or left < 0:
            above, before = max(-top, 0), max(-left, 0)
            image = _pad(image, (before, above, before, above))
        return region(image, Box(max(top, 0), max(left, 0), height, width)).copy()

    def _defer(self, draws: Draws, *columns: Any) -> list[Images]:
        images = only_images(columns)
        if (4 * images.sizes <= self.size).any():
            raise CannotDefer
        corners = (images.sizes - self.size) // 2
        if (missing := (-corners).clip(0)).any():
            images = _padded(images, missing, missing)
        return [images.cropped(corners + missing, self.size)]

    def _moves(self, draws: Sequence[float], image: Image) -> list[Cut]:
        return [Cut(self._box(image))]

    def _box(self, image: Image) -> Box:
        whole = round if is_pil(image) else math.floor
        top, left = (whole((a - b) / 2) for a, b in zip(size_of(image), self.size, strict=True))
        return Box(top, left, *self.size)


class RandomCrop(RandomOperator, Moving):
    """Pad as ``Pad`` does, then cut out ``size`` at a random place, the same in every column.

    With ``pad_if_needed``, an image that is too small gets the shortfall on both sides.
    """

    _draws = 2

    def __init__(
        self,
        size: int | Sequence[int],
        padding: int | Sequence[int] | None = None,
        pad_if_needed: bool = False,
        fill_value: int | Sequence[int] = 0,
        padding_mode: Border = Border.CONSTANT,
    ) -> None:
        self.size = checked_size(size)
        self.pad_if_needed = check.instance("pad_if_needed", pad_if_needed, bool)
        self._border = Pad(0 if padding is None else padding, fill_value, padding_mode)

    def _with_draws(self, draws: Sequence[float], *values: Image) -> Any:
        images = [as_image(self, value) for value in values]
        if any(self._border.padding):
            images = [self._border(image) for image in images]
        (height, width), (rows, columns) = self.size, common_size(self, images)
        if rows < height or columns < width:
            if not self.pad_if_needed:
                raise DataError(
                    f"RandomCrop cannot cut {self.size} from {rows, columns}. "
                    "pad_if_needed=True pads such an image."
                )
            fill, mode = self._border.fill_value, self._border.padding_mode
            above, before = max(height - rows, 0), max(width - columns, 0)
            images = [_pad(image, (before, above, before, above), fill, mode) for image in images]
        box = self._box(draws, size_of(images[0]))
        return outputs([region(image, box).copy() for image in images])

    def _moves(self, draws: Sequence[float], image: Image) -> list[Cut]:
        (border,) = self._border._moves((), image)
        rows, columns = border.box[2:]
        above, before = max(self.size[0] - rows, 0), max(self.size[1] - columns, 0)
        larger = Box(-above, -before, rows + 2 * above, columns + 2 * before)
        return [border, Cut(larger), Cut(self._box(draws, larger[2:]))]

    def _box(self, draws: Sequence[float], padded: Size) -> Box:
        (height, width), (rows, columns) = self.size, padded
        top, left = map(index_below, draws, (rows - height + 1, columns - width + 1))
        return Box(top, left, height, width)

    def _defer(self, draws: Draws, *columns: Any) -> list[Images]:
        return [self._cropped(images, draws) for images in images_of_one_size(columns)]

    def _cropped(self, images: Images, draws: Draws) -> Images:
        border = self._border
        images = border._padded(images)
        if (missing := (self.size - images.sizes).clip(0)).any():
            if not self.pad_if_needed:
                raise CannotDefer
            images = _padded(images, missing, missing, border.fill_value, border.padding_mode)
        corners = draws * (images.sizes - self.size + 1)
        return images.cropped(corners.astype(np.int64), self.size)


class Crop(Moving):
    """Cut out ``size`` from ``coordinates``, which are (top, left). It gives an array."""

    def __init__(self, coordinates: Sequence[int], size: int | Sequence[int]) -> None:
        if len(check.sequence("coordinates", coordinates)) != 2:
            raise TypeError(f"coordinates must be (top, left), not {coordinates!r}.")
        top, left = (check.integer("coordinates", each) for each in coordinates)
        self.coordinates, self.size = (top, left), checked_size(size)
        self._box = Box(top, left, *self.size)

    def __call__(self, image: Image) -> Image:
        image = as_pixels(self, image)
        if size_of(part := region(image, self._box)) != self.size:
            raise DataError(
                f"Crop cannot cut {self.size} at {self.coordinates} from {size_of(image)}."
            )
        return part.copy()

    def _defer(self, draws: Draws, *columns: Any) -> list[Images]:
        images = only_images(columns)
        if (images.sizes < np.add(self.coordinates, self.size)).any():
            raise CannotDefer
        return [images.cropped(np.full_like(images.sizes, self.coordinates), self.size)]

    def _moves(self, draws: Sequence[float], image: Image) -> list[Cut]:
        return [Cut(self._box)]


def _pad(
    image: Image, sides: Sides, fill: Sequence[int] = (0,), mode: Border = Border.CONSTANT
) -> Image:
    if is_pil(image):
        return _pad_pil(image, sides, fill, mode)
    if image.ndim == 2:
        return _pad(image[..., np.newaxis], sides, fill, mode)[..., 0]
    left, top, right, bottom = sides
    *leading, height, width, channels = image.shape
    if mode != Border.CONSTANT:
        widths = [(0, 0)] * len(leading) + [(top, bottom), (left, right), (0, 0)]
        return np.pad(image, widths, mode.value)
    shape = (*leading, top + height + bottom, left + width + right, channels)
    result = np.empty(shape, image.dtype)
    result[...] = np.full(shape[-2:], _fill_pixel(fill, channels))
    region(result, Box(top, left, height, width))[...] = image
    return result


def _padded(
    images: Images,
    before: Ints,
    after: Ints,
    fill: Sequence[int] = (0,),
    mode: Border = Border.CONSTANT,
) -> Images:
    pixel = _fill_pixel(fill, images.fill.size).astype(images.fill.dtype)
    return images.padded(before, after, mode.value, pixel.reshape(images.fill.shape))


def _fill_pixel(fill: Sequence[int], channels: int) -> Array:
    return np.full(channels, fill if len(fill) == channels else fill[0])


def _pad_pil(image: Image, sides: Sides, fill: Sequence[int], mode: Border) -> Image:
    from PIL.Image import frombytes

    pixels = _pad(np.asarray(image), sides, fill, mode)
    data = np.packbits(pixels, axis=1) if image.mode == "1" else pixels
    result = frombytes(image.mode, size_of(pixels)[::-1], data.tobytes())
    if image.mode == "P":
        result.putpalette(image.getpalette())
    return result
