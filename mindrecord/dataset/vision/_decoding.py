"""Encoded images to RGB pixels. OpenCV makes it faster, but is not needed."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Any

import numpy as np

from mindrecord.dataset._operator import Operator
from mindrecord.dataset.transforms import _arguments as check
from mindrecord.dataset.vision._images import MAX_PIXELS
from mindrecord.dataset.vision._jpeg import ordinary_jpeg
from mindrecord.errors import DataError
from mindrecord.format.batch import Array

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow knows more, but some of those (EPS) hand the file to another program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000")


class ImageError(DataError, ValueError):
    """Bytes are not an image that can be decoded. MindSpore raises either built-in class."""


class Decode(Operator):
    """Decode an image file to uint8 RGB, or to a PIL image. EXIF orientation is ignored."""

    def __init__(self, to_pil: bool = False) -> None:
        self.to_pil = check.instance("to_pil", to_pil, bool)

    def __call__(self, encoded: bytes | Array) -> Any:
        return decode_to_pil(encoded) if self.to_pil else decode(encoded)


def decode(encoded: bytes | Array) -> Array:
    """The pixels of an image file: uint8 (height, width, 3), RGB, and as stored, not turned."""
    data = file_contents(encoded)
    if (jpeg := ordinary_jpeg(data)) and (pixels := jpeg.decode(jpeg.height)) is not None:
        return pixels
    return np.array(decode_to_pil(data))


def decode_to_pil(encoded: bytes | Array) -> Image:
    from PIL import Image, UnidentifiedImageError

    try:
        image: Image.Image = Image.open(io.BytesIO(file_contents(encoded)), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        image.load()
        if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        image.info.pop("transparency", None)
        return image if image.mode == "RGB" else image.convert("RGB")
    except Image.DecompressionBombError:
        raise ImageError(f"The image has more than {MAX_PIXELS:,} pixels, the limit.") from None
    except UnidentifiedImageError:
        raise ImageError(f"Not an image in any of these formats: {', '.join(_FORMATS)}.") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise ImageError(f"The image is damaged: {error}.") from None


def file_contents(encoded: bytes | Array) -> bytes:
    """The bytes of a file, from any of the forms in which datasets give them."""
    if isinstance(encoded, np.ndarray) and encoded.dtype == object and encoded.size == 1:
        encoded = encoded.item()
    if isinstance(encoded, bytes | bytearray | memoryview):
        return bytes(encoded)
    if not isinstance(encoded, np.ndarray):
        raise TypeError(f"An encoded image is bytes or an array, not {type(encoded).__name__}.")
    if encoded.ndim > 1 or not (encoded.dtype == np.uint8 or encoded.dtype.kind == "S"):
        raise TypeError(
            f"An encoded image is bytes or 1-D uint8, not {encoded.dtype} of shape "
            f"{encoded.shape}. Was it decoded already?"
        )
    return encoded.tobytes()
