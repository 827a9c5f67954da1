"""A shortcut for ordinary JPEG files: OpenCV decodes them straight into an array.

It gives Pillow's pixels, as both use libjpeg-turbo, without the copies that hold the GIL.
"""

import struct
from typing import NamedTuple

import numpy as np

from mindrecord.dataset.vision._images import MAX_PIXELS, opencv
from mindrecord.format.batch import Array

_START, _END = b"\xff\xd8", b"\xff\xd9"
_BASELINE_FRAME, _SCAN, _RESTART_INTERVAL = 0xFFC0, 0xFFDA, 0xFFDD
# Huffman and quantization tables, comments, and applications' own segments.
_HARMLESS = frozenset({0xFFC4, 0xFFDB, 0xFFFE, _RESTART_INTERVAL, *range(0xFFE0, 0xFFF0)})
# A row's colour is interpolated from samples that reach this far below it.
_CONTEXT_ROWS = 2


class Jpeg(NamedTuple):
    """A whole baseline file, grey or colour, with one scan, and within the pixel limit."""

    data: bytes
    height: int
    width: int
    height_offset: int
    has_restarts: bool

    def decode(self, rows: int) -> Array | None:
        """At least the first ``rows`` rows, or None if the file is damaged."""
        data, rows = np.frombuffer(self.data, np.uint8), rows + _CONTEXT_ROWS
        if rows < self.height and not self.has_restarts:
            # Told that the image is shorter, the decoder stops early. On reaching the end
            # marker it would complain of unused bytes, so zeros, for its lookahead, replace that.
            data = np.concatenate([data[: -len(_END)], np.zeros(16, np.uint8)])
            data[self.height_offset : self.height_offset + 2] = divmod(rows, 256)
        cv2 = opencv()
        pixels: Array | None = cv2.imdecode(
            data, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
        )
        return pixels


def ordinary_jpeg(data: bytes) -> Jpeg | None:
    """Read the header. None means that the file is Pillow's to decode, or to refuse."""
    if not (data.startswith(_START) and data.endswith(_END)):
        return None
    if not hasattr(opencv(), "IMREAD_COLOR_RGB"):
        return None
    offset, frames, markers = len(_START), [], set()
    try:
        while True:
            marker, length, first_byte = struct.unpack_from(">HHB", data, offset)
            if marker == _BASELINE_FRAME:
                frames.append(offset + 5)
            elif marker not in _HARMLESS:
                break
            markers.add(marker)
            offset += 2 + length
        if marker != _SCAN or len(frames) != 1:
            return None
        height, width, channels = struct.unpack_from(">HHB", data, frames[0])
    except struct.error:
        return None
    if channels not in (1, 3) or first_byte != channels or not 0 < height * width <= MAX_PIXELS:
        return None
    return Jpeg(data, height, width, frames[0], _RESTART_INTERVAL in markers)
