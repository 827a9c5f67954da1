"""Encoded images to RGB pixels: ordinary JPEG files by the kernel, and all others by Pillow."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeGuard

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset.vision._images import Box, Size, region, size_of
from mindrecord.dataset.vision._moves import Recolouring
from mindrecord.errors import DataError, warn
from mindrecord.format.batch import Array
from mindrecord.kernel.fault import BadRecord
from mindrecord.pipeline.columns import cells
from mindrecord.pipeline.deferred import CannotDefer, Deferred
from mindrecord.pipeline.draws import Draws
from mindrecord.pipeline.images import (
    DAMAGED_JPEG,
    MAX_PIXELS,
    Decoding,
    Images,
    jpeg_sizes,
    render_one,
)
from mindrecord.pipeline.operators import Operator
from mindrecord.sources.images.signatures import PILLOW_FORMATS, open_with_pillow

if TYPE_CHECKING:
    from PIL.Image import Image


class ImageError(DataError, ValueError):
    """Bytes are not an image that can be decoded. MindSpore raises either built-in class."""


class Decode(Recolouring):
    """Decode an image file to uint8 RGB, or to a PIL image. EXIF orientation is ignored.

    It also takes the pixels that ``convert`` stores with ``encode="raw"``.
    """

    def __init__(self, to_pil: bool = False) -> None:
        self.to_pil = self._is_python_there = check.instance("to_pil", to_pil, bool)

    def __call__(self, encoded: bytes | Array) -> Any:
        return decode_to_pil(encoded) if self.to_pil else decode(encoded)

    def _defer(self, draws: Draws, *columns: Any) -> list[Images]:
        if self.to_pil:
            raise CannotDefer
        return [decoded_later(self, columns)]


class DecodeMask(Operator):
    """Decode a mask to its class numbers, (height, width): a palette's indices, or grey levels."""

    def __call__(self, encoded: bytes | Array) -> Array:
        if isinstance(encoded, np.ndarray) and encoded.ndim == 2 and encoded.dtype.kind in "iu":
            return encoded
        numbers = np.array(_loaded(encoded))
        if numbers.ndim == 3:
            colours = numbers[..., : 1 if numbers.shape[2] == 2 else 3]  # Without alpha.
            if (colours != colours[..., :1]).any():
                raise ImageError(
                    "The mask has colours but no palette, so it does not say their class numbers. "
                    "Decode it, and turn the colours into numbers in a function."
                )
            numbers = numbers[..., 0].copy()
        return numbers.astype(np.uint8) if numbers.dtype == bool else numbers


def decoded_later(operator: object, columns: Sequence[Any]) -> Images:
    if len(columns) != 1 or isinstance(column := columns[0], Deferred):
        raise CannotDefer
    if _is_pixels(column[0]):
        images = Images.of(column)
        if images.fill.shape != (3,):
            raise CannotDefer
        return images
    is_dense = isinstance(column, np.ndarray) and column.dtype != object
    try:
        files = tuple(map(file_contents, cells(column) if is_dense else column))
    except TypeError:
        raise CannotDefer from None
    return Images.of_jpegs(files, Decoding(operator, _decode_with_pillow))


def decode(encoded: bytes | Array, choose: Callable[[Size], Box] | None = None) -> Array:
    """The pixels of an image file: uint8 (height, width, 3), RGB, and as stored, not turned.

    ``choose`` gets the image's size, and says which part is wanted.
    """
    if hasattr(encoded, "asnumpy"):
        encoded = encoded.asnumpy()
    is_refused = False
    if not _is_pixels(encoded):
        encoded = file_contents(encoded)
        height, width = jpeg_sizes((encoded,))[0].tolist()
        if 0 < height * width <= MAX_PIXELS:
            box = choose((height, width)) if choose else Box(0, 0, height, width)
            with suppress(BadRecord):
                return render_one(encoded, (height, width), box, box[2:])
            is_refused = True
    pixels = _decode_with_pillow(encoded)
    if is_refused:
        warn(f"While decoding: {DAMAGED_JPEG}")
    return region(pixels, choose(size_of(pixels))) if choose else pixels


def _decode_with_pillow(encoded: bytes | Array) -> Array:
    return np.array(decode_to_pil(encoded))


def decode_to_pil(encoded: bytes | Array) -> Image:
    from PIL.Image import fromarray

    image = _loaded(encoded)
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        image = fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)
    return image if image.mode == "RGB" else image.convert("RGB")


def _loaded(encoded: bytes | Array) -> Image:
    from PIL import Image, UnidentifiedImageError

    try:
        image = open_with_pillow(encoded if _is_pixels(encoded) else bytes(file_contents(encoded)))
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.load()
        return image
    except Image.DecompressionBombError:
        raise ImageError(f"The image has more than {MAX_PIXELS:,} pixels, the limit.") from None
    except UnidentifiedImageError:
        known = ", ".join(PILLOW_FORMATS)
        raise ImageError(f"Not an image in any of these formats: {known}.") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise ImageError(f"The image is damaged: {error}.") from None


def file_contents(encoded: bytes | Array) -> Any:
    """The bytes of a file as a buffer, from any of the forms in which datasets give them."""
    if type(encoded) is bytes:
        return encoded
    if isinstance(encoded, np.ndarray) and encoded.dtype == object and encoded.size == 1:
        encoded = encoded.item()
    if isinstance(encoded, bytes | bytearray | memoryview):
        return bytes(encoded)
    if hasattr(encoded, "asnumpy"):  # A Tensor of MindSpore's
        encoded = encoded.asnumpy()
    if not isinstance(encoded, np.ndarray):
        raise TypeError(f"An encoded image is bytes or an array, not {type(encoded).__name__}.")
    if encoded.ndim > 1 or encoded.dtype.char not in "BbS":
        raise TypeError(
            f"An encoded image is bytes or 1-D uint8, not {encoded.dtype} of shape "
            f"{encoded.shape}. Stored pixels are uint8, grey or RGB."
        )
    return np.ascontiguousarray(encoded)


def _is_pixels(value: object) -> TypeGuard[Array]:
    if not isinstance(value, np.ndarray) or value.dtype != np.uint8 or not value.size:
        return False
    return value.shape[2:] in ((1,), (3,))
