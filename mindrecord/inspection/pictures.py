"""Stored images and masks as thumbnails."""

import base64
import io
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mindrecord.format.batch import Array
from mindrecord.sources.images.signatures import open_with_pillow

if TYPE_CHECKING:
    from PIL.Image import Image

THUMBNAIL = (400, 400)
MAX_PIXELS = 2**27
_TINY = 96  # Images up to this size are not compressed again, and are drawn with hard pixels.
_MASK_OPACITY, _EDGE_OPACITY = 140, 255
_EDGE_WIDTH = 3

Colour = tuple[int, int, int]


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


def thumbnail(image: "Image") -> dict[str, Any]:
    """EXIF orientation is left alone, because boxes and masks refer to the stored pixels."""
    from PIL import Image

    width, height = image.size
    image.draft(None, THUMBNAIL)
    _load(image)
    if image.mode.startswith(("I", "F")):
        levels = np.nan_to_num(np.asarray(image, np.float64), posinf=0, neginf=0)
        levels -= levels.min()
        image = Image.fromarray((levels * (255 / (levels.max() or 1))).astype(np.uint8))
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail(THUMBNAIL)
    tiny = max(width, height) <= _TINY
    kind = "png" if tiny or image.mode == "RGBA" else "jpeg"
    return {"src": _data_url(image, kind), "width": width, "height": height, "tiny": tiny}


def mask_layer(mask: "Image", colour_of: Callable[[int], Colour]) -> tuple[str, list[int]]:
    """A see-through picture of a mask, and the values in it. 0, the background, stays clear."""
    from PIL import Image

    _load(mask)
    in_colour = len(mask.getbands()) > 2
    present = [] if in_colour else np.unique(np.atleast_3d(np.asarray(mask))[..., 0]).tolist()
    scale = min(1, THUMBNAIL[0] / max(mask.size))
    size = max(1, round(mask.width * scale)), max(1, round(mask.height * scale))
    small = mask.resize(size, Image.Resampling.NEAREST)
    if in_colour:
        colours = np.asarray(small.convert("RGB"))
        values = colours.astype(np.int64) @ np.array([2**16, 2**8, 1])
    else:
        values = np.atleast_3d(np.asarray(small))[..., 0].astype(np.int64)
        distinct = np.unique(values)
        palette = np.array([colour_of(value) for value in distinct.tolist()], np.uint8)
        colours = palette[distinct.searchsorted(values)]
    opacity = np.where(_near_edge(values), _EDGE_OPACITY, _MASK_OPACITY) * (values != 0)
    layer = Image.fromarray(np.dstack([colours, opacity.astype(np.uint8)]))
    return _data_url(layer, "png"), [int(value) for value in present if value]


def _near_edge(values: Array) -> Array:
    side = 2 * _EDGE_WIDTH + 1
    around = sliding_window_view(np.pad(values, _EDGE_WIDTH, mode="edge"), (side, side))
    rim = around[..., [0, -1, _EDGE_WIDTH, _EDGE_WIDTH], [_EDGE_WIDTH, _EDGE_WIDTH, 0, -1]]
    return np.asarray((rim != values[..., None]).any(-1))


def _load(image: "Image") -> None:
    if image.width * image.height > MAX_PIXELS:
        raise Unreadable(f"it has more than {MAX_PIXELS:,} pixels")
    try:
        image.load()
    except Exception as error:
        raise Unreadable(str(error)) from None


def _data_url(image: "Image", kind: str) -> str:
    buffer = io.BytesIO()
    image.info.clear()  # Colour profiles and comments can be larger than the thumbnail.
    image.save(buffer, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
