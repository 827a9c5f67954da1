"""Whether annotations fit their image, as far as the image's header tells.

We store a file's bytes and decode them without applying EXIF, while most labelling tools show a
photo upright. Nothing is turned or rescaled to make up for that: the user is told.
"""

import os
import struct
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from mindrecord.errors import DataError, warn
from mindrecord.sources.folders import a_few
from mindrecord.sources.images.image_files import read_file

if TYPE_CHECKING:
    from PIL.Image import Image

_ORIENTATION_TAG, _WIDTH_TAG, _HEIGHT_TAG = 274, 256, 257
_EXIF_START = b"Exif\0\0"
#: JPEG's "start of frame" markers. The three that are left out mean other things.
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_APP1 = 0xE1
#: All that we let Pillow open. It hands some others (EPS) to another program.
_PILLOW_FORMATS = "JPEG PNG BMP GIF PPM TIFF WEBP JPEG2000 AVIF DIB ICO PCX QOI SGI SUN TGA"
_EXAMPLES = 3


class ImageHeader(NamedTuple):
    """The size of the pixels as they are stored, and how a viewer would turn them."""

    width: int
    height: int
    #: As in EXIF: 1 is as stored, 2 to 4 are mirrors and a half turn, and 5 to 8 lie on their side.
    orientation: int = 1

    @property
    def size(self) -> tuple[int, int]:
        return self.width, self.height

    @property
    def upright_size(self) -> tuple[int, int]:
        return (self.height, self.width) if self.orientation >= 5 else self.size


def read_header(path: str | Path) -> ImageHeader | None:
    """None if the file cannot be read, or is no image that we know. No pixel is decoded."""
    try:
        # Opening a pipe would otherwise wait for ever.
        with open(path, "rb", opener=lambda p, flags: os.open(p, flags | os.O_NONBLOCK)) as file:
            header = _common_header(file) or _header_by_pillow(file)
    except (OSError, ValueError):
        return None
    return header if header and 0 < min(header.size) <= max(header.size) < 2**31 else None


@dataclass
class _Tally:
    count: int = 0
    examples: list[str] = field(default_factory=list)

    def add(self, example: str) -> None:
        self.count += 1
        if len(self.examples) < _EXAMPLES:
            self.examples.append(example)

    def __str__(self) -> str:
        return a_few(self.examples, of=self.count)


class FitCheck:
    """Measures the images of one source, and then warns once of those that do not fit."""

    def __init__(self, source: Path) -> None:
        self._source = source
        self._turned, self._resized = _Tally(), _Tally()

    def size(
        self,
        image: str | Path,
        stated: tuple[int, int] = (0, 0),
        *,
        is_annotated: bool = True,
        upright: bool = False,
    ) -> tuple[int, int]:
        """The width and height to store: those stated or, if either is zero, the image's own.

        Args:
            is_annotated: Whether the image has coordinates that a turn would displace.
            upright: Whether the format defines coordinates on the turned picture, as YOLO does.

        Raises:
            DataError: If no size is stated, and the image gives none.
        """
        header = read_header(image)
        if header is None:
            if all(stated):
                return stated  # If the file is bad, reading its row will say why.
            read_file(os.fsencode(image))  # It names the cause, if that is not the content.
            raise DataError(f"{image} is no image, and its annotation gives no size.")
        # Stating the stored size of a photo that lies on its side shows that EXIF was ignored.
        is_as_stored = stated == header.size != header.upright_size
        if all(stated) and stated not in (header.size, header.upright_size):
            sizes = "{}x{}, not {}x{}".format(*header.size, *stated)
            self._resized.add(f"{self._name(image)} ({sizes})")
        elif header.orientation != 1 and is_annotated and not is_as_stored:
            self._turned.add(self._name(image))
        if all(stated):
            return stated
        return header.upright_size if upright else header.size

    def warn(self) -> None:
        causes = [
            f"{cause} ({tally.count:,}): {tally}. {remedy}"
            for tally, cause, remedy in (
                (
                    self._turned,
                    "Images that EXIF turns or mirrors",
                    "Labelling tools show them upright, but Decode does not; save them upright.",
                ),
                (
                    self._resized,
                    "Images of another size than their annotations",
                    "If they were resized after labelling, scale the coordinates too.",
                ),
            )
            if tally.count
        ]
        if causes:
            start = f"{self._source} has annotations that may not fit their images."
            warn(" ".join([start, *causes, "Images and coordinates are stored as they are."]))

    def _name(self, image: str | Path) -> str:
        folder = self._source if self._source.is_dir() else self._source.parent
        return os.path.abspath(image).removeprefix(os.path.join(os.path.abspath(folder), ""))


def orientation_of(image: "Image") -> int:
    """That of an image from ``open_with_pillow``, numbered as in ``ImageHeader``."""
    return int(image.info.get("orientation") or _orientation(image.info.get("exif") or b""))


def _common_header(file: BinaryIO) -> ImageHeader | None:
    """JPEG and PNG are nearly all there is, and Pillow takes several times as long for them."""
    start = file.read(24) or b""
    try:
        if start.startswith(b"\xff\xd8"):
            return _jpeg_header(file)
        if start.startswith(b"\x89PNG") and start[12:16] == b"IHDR":
            width, height = struct.unpack_from(">II", start, 16)
            return ImageHeader(width, height, _orientation(next(_png_exif(file), b"")))
    except struct.error:
        pass
    return None


def _jpeg_header(file: BinaryIO) -> ImageHeader | None:
    exif = b""
    file.seek(2)
    while True:
        lead, marker, length = struct.unpack(">BBH", file.read(4))
        if lead != 0xFF or not 0xC0 <= marker < 0xFF or length < 2:
            return None  # Padding or junk between the segments, which Pillow can pass over.
        if marker in _FRAMES:
            height, width = struct.unpack(">xHH", file.read(5))
            return ImageHeader(width, height, _orientation(exif))
        if marker == _APP1 and not exif:
            segment = file.read(length - 2)
            exif = segment if segment.startswith(_EXIF_START) else b""
        else:
            file.seek(length - 2, os.SEEK_CUR)


def _png_exif(file: BinaryIO) -> Iterator[bytes]:
    """The EXIF chunks that come before the pixels. Viewers ignore later ones."""
    file.seek(8)
    while True:
        length, kind = struct.unpack(">I4s", file.read(8))
        if kind == b"IDAT" or not kind.isalpha():
            return
        following = file.tell() + length + 4
        if kind == b"eXIf":
            yield file.read(min(length, 2**16))
        file.seek(following)


def _orientation(exif: bytes) -> int:
    """From the first directory of EXIF data, which is laid out as a TIFF file is."""
    exif = exif.removeprefix(_EXIF_START)
    order = "<" if exif.startswith(b"II") else ">"
    try:
        (start,) = struct.unpack_from(f"{order}I", exif, 4)
        (count,) = struct.unpack_from(f"{order}H", exif, start)
        for entry in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(f"{order}HH", exif, entry)
            if tag == _ORIENTATION_TAG:
                # It should be of type 3, a short, but some phones write a long.
                (value,) = struct.unpack_from(order + ("H" if kind == 3 else "I"), exif, entry + 8)
                return int(value) if 1 <= value <= 8 else 1
    except struct.error:
        pass
    return 1


def _header_by_pillow(file: BinaryIO) -> ImageHeader | None:
    from PIL import Image, TiffImagePlugin

    Image.init()
    formats = [name for name in _PILLOW_FORMATS.split() if name in Image.OPEN]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They are about decoding.
        try:
            image = Image.open(file, formats=formats)
        except Image.DecompressionBombError:
            return None
        if isinstance(image, TiffImagePlugin.TiffImageFile):  # Its `size` is the upright one.
            tags = image.tag_v2
            turn = tags.get(_ORIENTATION_TAG, 1)
            turn = int(turn) if turn in range(1, 9) else 1
            return ImageHeader(tags[_WIDTH_TAG], tags[_HEIGHT_TAG], turn)
    return ImageHeader(*image.size, orientation_of(image))
