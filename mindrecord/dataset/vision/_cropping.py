"""Operators that move pixels without mixing them. A PIL image gives a PIL image."""

from collections.abc import Sequence
from enum import Enum
from typing import Any

import numpy as np

from mindrecord.dataset._operator import Operator, generator
from mindrecord.dataset.transforms import _arguments as check
from mindrecord.dataset.vision._images import (
    Box,
    Image,
    as_image,
    checked_size,
    common_size,
    is_pil,
    opencv,
    outputs,
    region,
    size_of,
)
from mindrecord.errors import DataError

Sides = tuple[int, int, int, int]  # Left, top, right and bottom.


class Border(str, Enum):
    """How padding is filled. Two pixels left of ``1 2 3`` are shown."""

    CONSTANT = "constant"
    EDGE = "edge"  # 1 1
    REFLECT = "reflect"  # 3 2
    SYMMETRIC = "symmetric"  # 2 1


class Pad(Operator):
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
        left, top, right, bottom = _spread("padding", padding, (2, 4), 2**24)
        self.padding = left, top, right, bottom
        self.fill_value = _spread("fill_value", fill_value, (3,), 255)
        self.padding_mode = check.instance("padding_mode", padding_mode, Border)

    def __call__(self, image: Image) -> Image:
        return _pad(as_image(self, image), self.padding, self.fill_value, self.padding_mode)


class CenterCrop(Operator):
    """Cut out the middle. An image that is too small is padded with zeros."""

    def __init__(self, size: int | Sequence[int]) -> None:
        self.size = checked_size(size)

    def __call__(self, image: Image) -> Image:
        image = as_image(self, image)
        (height, width), (rows, columns) = self.size, size_of(image)
        if is_pil(image):
            top, left = round((rows - height) / 2), round((columns - width) / 2)
            return region(image, Box(top, left, height, width))
        if height >= 4 * rows or width >= 4 * columns:
            raise DataError(f"CenterCrop cannot pad {rows, columns} fourfold to {self.size}.")
        top, left = (rows - height) // 2, (columns - width) // 2
        if top < 0 or left < 0:
            above, before = max(-top, 0), max(-left, 0)
            image = _pad(image, (before, above, before, above))
        return region(image, Box(max(top, 0), max(left, 0), height, width)).copy()


class RandomCrop(Operator):
    """Pad as ``Pad`` does, then cut out ``size`` at a random place, the same in every column.

    With ``pad_if_needed``, an image that is too small gets the shortfall on both sides.
    """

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

    def __call__(self, *values: Image) -> Any:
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
            rows, columns = size_of(images[0])
        random = generator()
        box = Box(random.randint(0, rows - height), random.randint(0, columns - width), *self.size)
        return outputs([region(image, box).copy() for image in images])


class RandomHorizontalFlip(Operator):
    """Mirror every column, with probability ``prob``, or none."""

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = check.number("prob", prob, 0, 1)

    def __call__(self, *values: Image) -> Any:
        images = [as_image(self, value) for value in values]
        flip = generator().random() < self.prob
        return outputs([_mirror(image) for image in images] if flip else images)


def _spread(name: str, value: Any, counts: tuple[int, ...], most: int) -> list[int]:
    """One int, or any of ``counts`` of them, repeated up to the last count."""
    values = value if isinstance(value, list | tuple) else [value] * counts[0]
    if len(values) not in counts:
        wanted = " or ".join(map(str, counts))
        raise ValueError(f"{name} must be one int or {wanted} of them, not {value!r}.")
    return [check.integer(name, item, 0, most) for item in values] * (counts[-1] // len(values))


def _mirror(image: Image) -> Image:
    if is_pil(image):
        from PIL.ImageOps import mirror

        return mirror(image)
    if image.shape[2:] == (3,) and image.dtype in (np.uint8, np.float32) and (cv2 := opencv()):
        return cv2.flip(image, 1)  # NumPy would make a call for each pixel.
    return np.flip(image, 1 if image.ndim == 2 else -2).copy()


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
    result[...] = np.full(shape[-2:], fill if len(fill) == channels else fill[0])
    region(result, Box(top, left, height, width))[...] = image
    return result


def _pad_pil(image: Image, sides: Sides, fill: Sequence[int], mode: Border) -> Image:
    from PIL.Image import frombytes

    pixels = _pad(np.asarray(image), sides, fill, mode)
    data = np.packbits(pixels, axis=1) if image.mode == "1" else pixels
    result = frombytes(image.mode, size_of(pixels)[::-1], data.tobytes())
    if image.mode == "P":
        result.putpalette(image.getpalette())
    return result
