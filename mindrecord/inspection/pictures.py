"""Stored images as thumbnails."""

import base64
import io
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from mindrecord.sources.images.signatures import open_with_pillow

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_PIXELS = 2**27


class Unreadable(Exception):
    """An image starts well, but cannot be shown. The message says why."""


def open_image(value: Any) -> "Image | None":
    """The image in encoded bytes or in uint8 pixels, if there is one. Only its header is read."""
    try:
        if isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim > 1:
            return open_with_pillow(value)
        if isinstance(value, bytes):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return open_with_pillow(value)
    except Exception:  # On bytes that are no image, Pillow's parsers raise all kinds.
        pass
    return None


def reduced(image: "Image", side: int) -> "Image":
    """In RGB or RGBA. EXIF is not applied, because boxes and masks refer to the stored pixels."""
    from PIL import Image

    image.draft(None, fitted(image.size, side))
    load(image)
    if image.mode.startswith(("I", "F")):
        levels = np.nan_to_num(np.asarray(image, np.float64), posinf=0, neginf=0)
        levels -= levels.min()
        image = Image.fromarray((levels * (255 / (levels.max() or 1))).astype(np.uint8))
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((side, side))
    return image


def thumbnail(image: "Image", side: int, lossless: bool = False) -> str:
    """A ``reduced`` image as a data URL."""
    small = image.resize(fitted(image.size, side))
    return image_url(small, "png" if lossless or small.mode == "RGBA" else "jpeg")


def fitted(size: tuple[int, int], side: int) -> tuple[int, int]:
    scale = min(1, side / max(*size, 1))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def load(image: "Image") -> None:
    if not 0 < image.width * image.height <= MAX_PIXELS:
        amount = f"more than {MAX_PIXELS:,}" if image.width * image.height else "no"
        raise Unreadable(f"it has {amount} pixels")
    try:
        image.load()
    except Exception as error:
        raise Unreadable(str(error).rstrip(".")) from None


def image_url(image: "Image", kind: str) -> str:
    buffer = io.BytesIO()
    image.info.clear()  # Colour profiles and comments can be larger than the thumbnail.
    image.save(buffer, kind, **({"quality": 82, "optimize": True} if kind == "jpeg" else {}))
    return data_url(f"image/{kind}", buffer.getvalue())


def data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
