"""TFRecord files built byte by byte, with none of the code that they test."""

import gzip
import struct
import zlib

import google_crc32c

COMPRESSORS = {"plain": bytes, "gzip": gzip.compress, "zlib": zlib.compress}


def ints(*values):
    return _field(3, _packed(b"".join(_varint(value % 2**64) for value in values)))


def floats(*values):
    return _field(2, _packed(struct.pack(f"<{len(values)}f", *values)))


def strings(*values):
    items = (value.encode() if isinstance(value, str) else value for value in values)
    return _field(1, b"".join(_field(1, item) for item in items))


def example(features, lists=None):
    """``features`` maps names to ``ints(...)`` and its kin, and ``lists`` to lists of those."""
    steps = {name: b"".join(_field(1, s) for s in each) for name, each in (lists or {}).items()}
    return _map(1, features) + _map(2, steps)


def framed(payloads):
    parts = (part for payload in payloads for part in (struct.pack("<Q", len(payload)), payload))
    return b"".join(part + masked_crc(part) for part in parts)


def masked_crc(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15) + (crc << 17) + 0xA282EAD8) % 2**32)


def write_records(path, payloads, compression="plain"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(COMPRESSORS[compression](framed(payloads)))
    return path


def numbered(numbers):
    return [example({"n": ints(number)}) for number in numbers]


def _map(number, entries):
    pairs = (_field(1, key.encode()) + _field(2, entries[key]) for key in sorted(entries))
    return _field(number, b"".join(_field(1, pair) for pair in pairs)) if entries else b""


def _packed(content):
    return _field(1, content) if content else b""


def _field(number, content):
    return _varint(number << 3 | 2) + _varint(len(content)) + content


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
