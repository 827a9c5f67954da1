"""Whether image files decode to their ends. Pillow judges all that is not plainly sound."""

import re
import struct
import zlib
from collections.abc import Sequence

import numpy as np

from mindrecord import kernel
from mindrecord.kernel.fault import Verdict
from mindrecord.pipeline.images import MAX_PIXELS, jpeg_sizes
from mindrecord.sources.images.signatures import image_suffix, open_with_pillow

#: A height and a width.
Size = tuple[int, int]

#: Pillow may lack their decoders, and we never ask for them. That is no fault of the file.
UNCHECKED_SUFFIXES = (".avif", ".heic")
_ANIMATED = ("GIF", "PNG", "WEBP")
#: A header with 8 bits for each channel and no interlacing, and then the start of the pixels.
_PLAIN_PNG = re.compile(rb"(?s)\x89PNG\r\n\x1a\n\0\0\0\x0d(IHDR.{8}\x08.\0\0\0)(.{8})IDAT")
_PNG_END = b"\0\0\0\0IEND"
_PNG_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}
_PNG_FILTERS = 5
_SMALL_PIXELS = 2**16


def check_images(files: Sequence[bytes]) -> list[Size | str | None]:
    """For each file its size, or what is wrong with it, or None if it cannot be judged."""
    sizes = jpeg_sizes(tuple(files))
    areas, verdicts = sizes.prod(axis=1), np.full(len(files), Verdict.DOUBTFUL.value)
    jpegs = np.flatnonzero((areas > 0) & (areas <= MAX_PIXELS))
    kernel.active.judge_jpegs(tuple(files[at] for at in jpegs.tolist()), found := verdicts[jpegs])
    verdicts[jpegs] = found
    found_sizes = [(height, width) for height, width in sizes.tolist()]
    return [
        size
        if verdict == Verdict.SOUND
        else _small_png_size(file) or _decode(file, verdict == Verdict.CORRUPT)
        for file, size, verdict in zip(files, found_sizes, verdicts.tolist(), strict=True)
    ]


def _small_png_size(file: bytes) -> Size | None:
    """If it is sound, and as plain as CIFAR's. On those Pillow spends its time holding the GIL."""
    if not (start := _PLAIN_PNG.match(file)):
        return None
    width, height, colours = struct.unpack(">4xIIxB3x", start[1])
    checksum, length = struct.unpack(">II", start[2])
    is_whole = zlib.crc32(start[1]) == checksum and file.startswith(
        _PNG_END, start.end() + length + 4
    )
    if not (is_whole and 0 < width * height <= _SMALL_PIXELS and colours in _PNG_CHANNELS):
        return None
    line, inflater = 1 + width * _PNG_CHANNELS[colours], zlib.decompressobj()
    try:
        lines = inflater.decompress(file[start.end() : start.end() + length], line * height + 1)
    except zlib.error:
        return None
    is_sound = inflater.eof and len(lines) == line * height and max(lines[::line]) < _PNG_FILTERS
    return (height, width) if is_sound else None


def _decode(file: bytes, is_corrupt: bool) -> Size | str | None:
    from PIL import Image, ImageSequence, UnidentifiedImageError

    try:
        image = open_with_pillow(file)
        size = image.height, image.width
        if image.height * image.width > MAX_PIXELS:
            raise Image.DecompressionBombError
        is_animated = image.format in _ANIMATED and getattr(image, "is_animated", False)
        for frame in ImageSequence.Iterator(image) if is_animated else [image]:
            frame.load()
    except Image.DecompressionBombError:
        return f"has more than {MAX_PIXELS:,} pixels, which is more than Decode takes"
    except UnidentifiedImageError:
        if image_suffix(file) in UNCHECKED_SUFFIXES:
            return None
        return "is no image, or its header is damaged" if file else "is empty"
    except MemoryError:
        raise
    except Exception as error:  # On damaged files, Pillow's decoders raise all kinds.
        return f"is cut short or damaged ({str(error).rstrip('.')})"
    return "is damaged: part of its picture is missing" if is_corrupt else size
