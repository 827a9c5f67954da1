"""How an image file is known by its first bytes, and which formats Pillow may open."""

import io
import re
from typing import TYPE_CHECKING, NamedTuple

from mindrecord.format.batch import Array
from mindrecord.sources.images.tiff import unturned

if TYPE_CHECKING:
    from PIL.Image import Image


class _Signature(NamedTuple):
    suffix: str
    #: None if we do not decode the format.
    pillow_name: str | None
    start: bytes
    #: A start that is safe to tell the file by, when it could as well be a list of small numbers.
    sure_start: bytes | None = None


_SIGNATURES = (
    _Signature(".jpg", "JPEG", rb"\xff\xd8\xff", rb"\xff\xd8\xff[\xc0-\xfe]"),
    _Signature(".png", "PNG", rb"\x89PNG", rb"\x89PNG"),
    _Signature(".bmp", "BMP", rb"BM", rb"BM....\0\0\0\0"),
    _Signature(".gif", "GIF", rb"GIF8", rb"GIF8[79]a"),
    _Signature(".pnm", "PPM", rb"P[1-6]\s"),
    _Signature(".tif", "TIFF", rb"II[*+]\0|MM\0[*+]", rb"II\*\0|MM\0\*"),
    _Signature(".webp", "WEBP", rb"RIFF....WEBP", rb"RIFF....WEBP"),
    _Signature(".jp2", "JPEG2000", rb"\0\0\0\x0cjP"),
    _Signature(".avif", None, rb"....ftypavi"),
    _Signature(".heic", None, rb"....ftyp(?:hei|mif)"),
)
#: Pillow knows more formats, but hands some of those (EPS) to another program.
PILLOW_FORMATS = tuple(each.pillow_name for each in _SIGNATURES if each.pillow_name)
#: How many bytes ``is_surely_an_image`` looks at.
SIGNATURE_BYTES = 12

_SURE = re.compile(b"|".join(each.sure_start for each in _SIGNATURES if each.sure_start), re.DOTALL)
# Of all images, only those of Netpbm and Radiance start with text.
_TEXT_OR_ZEROS = re.compile(rb"\0+|(?!P[1-7Ff]\s|#\?)(?:\xef\xbb\xbf)?[\t\n\r -~]+")


def image_suffix(content: bytes) -> str | None:
    """The suffix for bytes that are meant to be an image."""
    found = (each.suffix for each in _SIGNATURES if re.match(each.start, content, re.DOTALL))
    return next(found, None)


def is_surely_an_image(content: bytes) -> bool:
    return _SURE.match(content) is not None


def is_surely_no_image(content: bytes) -> bool:
    """Whether it is what failed downloads and copies leave behind."""
    return _TEXT_OR_ZEROS.fullmatch(content, 0, 256) is not None


def open_with_pillow(image: bytes | Array) -> "Image":
    """A file's bytes, of which only the header is read, or uint8 pixels. Raises Pillow's errors.

    The pixels come as they are stored, whatever orientation the file states.
    """
    from PIL import Image

    if isinstance(image, bytes):
        opened = Image.open(io.BytesIO(image), formats=PILLOW_FORMATS)
        return unturned(opened, image) if opened.format == "TIFF" else opened
    return Image.fromarray(image[..., 0] if image.shape[2:] == (1,) else image)
