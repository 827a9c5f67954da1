"""Arrays and PIL images, seen alike. An array is (H, W), or (H, W, C) after any leading axes."""

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from mindrecord.dataset.transforms import _arguments as check
from mindrecord.dataset.transforms._values import as_array, is_text, refusal
from mindrecord.errors import DataError

Image = Any  # An array or a PIL image; Pillow is not imported to tell which.
Size = tuple[int, int]  # Height and width.

MAX_PIXELS = 2**27


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int


@cache
def opencv() -> Any:
    """OpenCV if it is installed, else None: for shortcuts that leave the pixels the same."""
    try:
        import cv2
    except ImportError:
        return None
    return cv2


def is_pil(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def as_image(operator: object, value: Any) -> Image:
    if is_pil(value):
        return value
    array = as_array(value)
    if array.ndim < 2 or is_text(array) or not array.size:
        raise refusal(operator, "a decoded image", array)
    return array


def size_of(image: Image) -> Size:
    if is_pil(image):
        return image.height, image.width
    height, width = image.shape if image.ndim == 2 else image.shape[-3:-1]
    return height, width


def common_size(operator: object, images: Sequence[Image]) -> Size:
    first, *others = dict.fromkeys(map(size_of, images))
    if others:
        name = type(operator).__name__
        raise DataError(f"{name} takes images of one size, not {first} and {others[0]}.")
    return first


def region(image: Image, box: Box) -> Image:
    """A part of the image. Of an array it is a view."""
    bottom, right = box.top + box.height, box.left + box.width
    if is_pil(image):
        return image.crop((box.left, box.top, right, bottom))
    rows, columns = slice(box.top, bottom), slice(box.left, right)
    return image[rows, columns] if image.ndim == 2 else image[..., rows, columns, :]


def outputs(images: Sequence[Image]) -> Any:
    return tuple(images) if len(images) > 1 else images[0]


def checked_size(size: int | Sequence[int]) -> Size:
    """A ``size`` argument. One number stands for both sides."""
    sides = size if isinstance(size, list | tuple) else (size, size)
    if len(sides) != 2:
        raise TypeError(f"size must be an int or (height, width), not {size!r}.")
    height, width = (check.integer("size", side, 1, 2**24) for side in sides)
    return height, width
