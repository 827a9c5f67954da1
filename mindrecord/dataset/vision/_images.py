"""Arrays and PIL images, seen alike. An array is (H, W), or (H, W, C) after any leading axes."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mindrecord import _arguments as check
from mindrecord._extras import require
from mindrecord.dataset.transforms._values import as_array, is_pil, is_text, refusal
from mindrecord.errors import DataError
from mindrecord.format.batch import Array
from mindrecord.pipeline.deferred import CannotDefer
from mindrecord.pipeline.images import Images

Image = Any  # An array or a PIL image; Pillow is not imported to tell which.
Size = tuple[int, int]  # Height and width.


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


def require_opencv() -> Any:
    return opencv() or require("cv2", "vision")


def as_image(operator: object, value: Any) -> Image:
    if is_pil(value):
        return value
    array = as_array(value)
    if array.ndim < 2 or is_text(array) or not array.size:
        raise refusal(operator, "a decoded image", array)
    return array


def as_pixels(operator: object, value: Any) -> Array:
    """For an operator that works on arrays alone. As in MindSpore, a PIL image becomes one."""
    return np.asarray(as_image(operator, value))


def as_bytes(operator: object, value: Any, channels: Sequence[int] = (1, 3)) -> Array:
    """One image of uint8, with its channels last."""
    image = as_pixels(operator, value)
    if image.dtype != np.uint8 or image.ndim > 3 or (*image.shape, 1)[2] not in channels:
        counts = " or ".join(map(str, channels))
        raise refusal(operator, f"a uint8 image with {counts} channels last", image)
    return image


def by_opencv(operator: object, image: Array, work: Callable[[Any], Array]) -> Array:
    """``work(cv2)``, with its errors as ours, and with a last axis of size 1 kept."""
    cv2 = require_opencv()
    # OpenCV would narrow 64-bit integers without a word.
    if image.ndim <= 3 and (image.dtype.kind == "f" or image.itemsize < 8):
        with suppress(cv2.error):
            made = work(cv2)
            return made[..., np.newaxis] if made.ndim < image.ndim and image.shape[2] == 1 else made
    raise refusal(operator, "one image of uint8 or float32, with its channels last", image)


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


def images_of_one_size(columns: Sequence[Any]) -> list[Images]:
    first, *others = map(Images.of, columns)
    if any((other.sizes != first.sizes).any() for other in others):
        raise CannotDefer
    return [first, *others]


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


def spread(name: str, value: Any, counts: tuple[int, ...], most: int) -> list[int]:
    """One int, or any of ``counts`` of them, repeated up to the last count."""
    values = value if isinstance(value, list | tuple) else [value] * counts[0]
    if len(values) not in counts:
        wanted = " or ".join(map(str, counts))
        raise ValueError(f"{name} must be one int or {wanted} of them, not {value!r}.")
    return [check.integer(name, item, 0, most) for item in values] * (counts[-1] // len(values))
