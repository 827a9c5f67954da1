"""PNG files from a batch of small images. For these, Pillow's cost is nearly all set-up."""

import struct
import zlib

import numpy as np

from mindrecord.format.batch import Array

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # By the number of channels.
_SUB = 1  # The filter that stores each pixel's difference from the one to its left.


def encode_png(images: Array) -> list[bytes]:
    """``images`` is uint8, of shape (n, height, width) or (n, height, width, channels).

    It may also be an object array of images that differ in size.
    """
    if images.dtype == object:
        return [encode_png(image[np.newaxis])[0] for image in images]
    count, height, width, channels = (*images.shape, 1)[:4]
    pixels = images.reshape(count, height, width * channels)
    lines = np.empty((count, height, 1 + width * channels), np.uint8)
    lines[..., 0] = _SUB
    lines[..., 1:] = pixels
    lines[..., 1 + channels :] -= pixels[..., :-channels]

    header = struct.pack(">IIBBBBB", width, height, 8, _COLOUR_TYPES[channels], 0, 0, 0)
    start, end = _SIGNATURE + _chunk(b"IHDR", header), _chunk(b"IEND", b"")
    return [start + _chunk(b"IDAT", _deflate(image)) + end for image in lines]


def _deflate(data: Array) -> bytes:
    # Filtered pixels have few long matches, so looking only for runs packs as well, and faster.
    # A small window is less to set up.
    packer = zlib.compressobj(wbits=12, memLevel=6, strategy=zlib.Z_RLE)
    return packer.compress(data.data) + packer.flush()


def _chunk(kind: bytes, data: bytes) -> bytes:
    body = kind + data
    return len(data).to_bytes(4, "big") + body + zlib.crc32(body).to_bytes(4, "big")
