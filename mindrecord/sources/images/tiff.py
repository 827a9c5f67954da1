"""A TIFF file's orientation. Pillow applies it on loading, as it does for no other format."""

import io
import struct
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from PIL.Image import Image

_ORIENTATION_TAG = 274
_SHORT = 3


def unturned(image: "Image", file: bytes) -> "Image":
    """``image``, just opened from ``file``, such that it loads the pixels as they are stored.

    Any orientation moves to ``info["orientation"]``.
    """
    from PIL import Image

    orientation = image.getexif().get(_ORIENTATION_TAG, 1)
    if orientation not in range(2, 9):
        return image
    # Pillow and libtiff each read the tag for themselves, so it has to change in the file.
    image = Image.open(io.BytesIO(_upright(image, file)), formats=["TIFF"])
    image.getexif()[_ORIENTATION_TAG] = 1  # It may also have come from XMP.
    image.info["orientation"] = int(orientation)
    return image


def orientation_as_exif(orientation: int) -> bytes:
    from PIL.Image import Exif

    exif = Exif()
    exif[_ORIENTATION_TAG] = orientation
    return exif.tobytes()


def _upright(image: Any, file: bytes) -> bytearray:
    """``file`` with an orientation of 1 in its first directory."""
    order, is_big = "<" if file.startswith(b"II") else ">", b"+" in file[2:4]
    count = struct.Struct(order + ("Q" if is_big else "H"))
    entry = struct.Struct(order + ("HHQH6x" if is_big else "HHIH2x"))  # Tag, type, count, value.
    start = image.tag_v2.offset + count.size
    stop = start + entry.size * count.unpack_from(file, image.tag_v2.offset)[0]
    changed = bytearray(file)
    for at in range(start, min(stop, len(file) - entry.size + 1), entry.size):
        if entry.unpack_from(file, at)[0] == _ORIENTATION_TAG:
            entry.pack_into(changed, at, _ORIENTATION_TAG, _SHORT, 1, 1)
    return changed
