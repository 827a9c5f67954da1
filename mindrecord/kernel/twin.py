"""The kernel in plain Python and NumPy: its specification, and its stand-in.

Index arrays are contiguous int64. ``spans`` has four rows, with a column for each record:
shard, offset, size and checksum. Damaged input raises ``BadRecord``.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import google_crc32c
import msgspec
import numpy as np
from numpy.typing import NDArray

from mindrecord.kernel.fault import BadRecord
from mindrecord.kernel.twin_images import jpeg_sizes as jpeg_sizes
from mindrecord.kernel.twin_images import judge_jpegs as judge_jpegs
from mindrecord.kernel.twin_images import link_jpeg as link_jpeg
from mindrecord.kernel.twin_images import render as render
from mindrecord.kernel.twin_random import draw as draw
from mindrecord.kernel.twin_random import draw_boxes as draw_boxes
from mindrecord.kernel.twin_runs import lay_runs as lay_runs

NAME = "NumPy"

Ints = NDArray[np.int64]
Views = tuple[memoryview | None, ...]

_PREFIX = 8
_PLACES = struct.Struct("<QQII")
_NO_CHECKSUM = -1
_CODE_SHIFTS = np.array([6, 4, 2, 0], np.uint8)

_BAD_LENGTH = "the record does not match its length"
_BAD_PACKING = "a packed array does not match its length"
_TOO_WIDE = "a number does not fit its type"


def locate(
    files: Views, tables: Views, starts: Ints, rows: Ints, part: int, blob_fields: int, spans: Ints
) -> None:
    """Fill ``spans`` for one part of each row: 0 is the raw payload, k the k-th blob field.

    Shard s is ``files[s]``, has the row table ``tables[s]`` and begins at row ``starts[s]``.
    """
    firsts = starts.tolist()
    found = []
    for position, row in enumerate(rows.tolist()):
        if not firsts[0] <= row < firsts[-1]:
            raise BadRecord(position, "there is no such row")
        shard = bisect_right(firsts, row) - 1
        file, table = files[shard], tables[shard]
        assert file is not None and table is not None
        stride = len(table) // (firsts[shard + 1] - firsts[shard])
        place = table[(row - firsts[shard]) * stride :][:stride]
        offset, size = _PLACES.unpack_from(place)[bool(part) :: 2]
        stored = place[_PLACES.size + 4 * part :][:4]
        checksum = int.from_bytes(stored, "little") if stored else _NO_CHECKSUM

        end = offset + size
        if end > len(file):
            raise BadRecord(position, "the record lies outside the file")
        if int.from_bytes(file[offset : offset + _PREFIX], "little") != size - _PREFIX:
            raise BadRecord(position, _BAD_LENGTH)
        offset, size = offset + _PREFIX, size - _PREFIX
        if part and blob_fields > 1:
            size = 0
            for _ in range(part):
                offset += size + _PREFIX
                size = int.from_bytes(file[offset - _PREFIX : offset], "big")
                if offset + size > end:
                    raise BadRecord(position, _BAD_LENGTH)
        found.append((shard, offset, size, checksum))
    spans.T[:] = np.reshape(found, (-1, 4))


def gather_each(files: Views, spans: Ints, verify: bool) -> list[bytes]:
    """Copy out each span, checking its checksum if it has one."""
    parts = []
    for position, (shard, offset, size, checksum) in enumerate(spans.T.tolist()):
        file = files[shard]
        assert file is not None
        part = file[offset : offset + size].tobytes()
        if verify and checksum != _NO_CHECKSUM and google_crc32c.value(part) != checksum:
            raise BadRecord(position, "the checksum does not match")
        parts.append(part)
    return parts


def gather(files: Views, spans: Ints, verify: bool) -> bytearray:
    """As ``gather_each``, but back to back in one buffer."""
    return bytearray().join(gather_each(files, spans, verify))


def walk(page: memoryview, sizes: Ints) -> int:
    """Step through the entries of ``page``, noting their sizes. Return how many were whole."""
    offset = 0
    for position in range(len(sizes)):
        size = _PREFIX + int.from_bytes(page[offset : offset + _PREFIX], "little")
        offset += size
        if offset > len(page):
            return position
        sizes[position] = size
    return len(sizes)


def unpack(data: bytearray, sizes: Ints, item_size: int, counts: Ints) -> bytearray:
    """Unpack int arrays that lie back to back, and note how many items each has."""
    items = bytearray()
    for position, packed in enumerate(_split(data, sizes)):
        count = counts[position] = int.from_bytes(packed[:4], "big")
        start = 4 + (count + 3) // 4
        if start + count > len(packed):
            raise BadRecord(position, _BAD_PACKING)
        codes = np.frombuffer(packed[4:start], np.uint8)[:, None] >> _CODE_SHIFTS & 3
        widths = 1 << codes.ravel()[:count].astype(np.int64)
        ends = start + widths.cumsum()
        if start + widths.sum() != len(packed):
            raise BadRecord(position, _BAD_PACKING)
        # The eight bytes that end with an item hold it at the top; a shift extends its sign.
        windows: Ints = np.ndarray(len(packed) + 1, "<i8", bytes(8) + packed, strides=(1,))
        values = windows[ends] >> 64 - 8 * widths
        narrowed = values.astype(f"<i{item_size}")
        if (narrowed != values).any():
            raise BadRecord(position, _TOO_WIDE)
        items += narrowed.tobytes()
    return items


def decode(data: bytearray, sizes: Ints, names: tuple[str, ...], kinds: str) -> list[Any]:
    """Decode raw payloads to columns: a list for the kind ``s``, a buffer for a struct code.

    ``names`` are sorted.
    """
    columns: list[list[Any]] = [[] for _ in names]
    for position, payload in enumerate(_split(data, sizes)):
        try:
            row = msgspec.msgpack.decode(payload, type=dict[str, msgspec.Raw])
            for name, kind, column in zip(names, kinds, columns, strict=True):
                column.append(_scalar(msgspec.msgpack.decode(row[name]), kind, position))
        except KeyError:
            raise BadRecord(position, "a scalar field is missing") from None
        except UnicodeDecodeError:
            raise BadRecord(position, "a string is not UTF-8") from None
        except (msgspec.DecodeError, RecursionError):
            raise BadRecord(position, "the scalar fields are malformed") from None
    with np.errstate(over="ignore"):
        return [
            column if kind == "s" else bytearray(np.array(column, kind).tobytes())
            for kind, column in zip(kinds, columns, strict=True)
        ]


def pad_texts(items: list[Any]) -> bytearray | None:
    """The items of a NumPy text array. None unless all are strings with no NUL at their end."""
    if not all(type(item) is str and not item.endswith("\0") for item in items):
        return None
    return bytearray(np.array(items, str).tobytes())


def permute(items: Ints, count: int, key: int) -> None:
    """Replace each item by its image under a permutation of ``range(count)``.

    Six Feistel rounds permute the next power of two; a result out of range goes through again.
    """
    if ((items < 0) | (items >= count)).any():
        raise ValueError("a position is out of range")
    _feistel(items, count, np.full(len(items), key, np.uint64), False)


def permute_runs(items: Ints, count: int, key: int, inverse: bool) -> None:
    """Permute each run of ``count`` numbers on its own, or undo that. No item is negative."""
    if count < 1:
        raise ValueError("a run needs an item")
    runs, within = np.divmod(items, count)
    keys = np.uint64(key) + runs.astype(np.uint64) * np.uint64(0xD1342543DE82EF95)
    _feistel(within, count, keys, inverse)
    items[:] = runs * count + within


def pack(items: NDArray[Any], counts: Ints, item_size: int) -> list[bytes]:
    """Pack int arrays that lie back to back in ``items``, each item in its narrowest width."""
    packed = []
    for array in _split(np.frombuffer(items, f"<i{item_size}"), counts):
        values = array.astype("<i8")
        codes = np.searchsorted([2**7, 2**15, 2**31], values ^ values >> 63, side="right")
        quads = np.append(codes, np.zeros(-len(codes) % 4, int)).reshape(-1, 4) << _CODE_SHIFTS
        kept = np.arange(8) < 1 << codes[:, None]
        packed.append(
            len(values).to_bytes(4, "big")
            + quads.sum(axis=1).astype(np.uint8).tobytes()
            + values.view(np.uint8).reshape(-1, 8)[kept].tobytes()
        )
    return packed


def frame(columns: tuple[tuple[bytes, ...], ...], checksums: NDArray[np.uint32]) -> bytearray:
    """Join each row's parts into an entry, and note the checksum of each part."""
    entries = bytearray()
    for row, parts in enumerate(zip(*columns, strict=True)):
        checksums[row] = [google_crc32c.value(part) for part in parts]
        payload = parts[0]
        if len(parts) > 1:
            payload = b"".join(len(part).to_bytes(_PREFIX, "big") + part for part in parts)
        entries += len(payload).to_bytes(_PREFIX, "little") + payload
    return entries


def _feistel(items: Ints, count: int, keys: NDArray[np.uint64], inverse: bool) -> None:
    bits = max(6, (count - 1).bit_length())
    low_bits, shift = np.uint64(bits // 2), np.uint64(32)
    masks = np.uint64(2 ** (bits - bits // 2) - 1), np.uint64(2 ** (bits // 2) - 1)
    pending = np.arange(len(items))
    while len(pending):
        values, own_keys = items[pending].astype(np.uint64), keys[pending]
        halves = [values >> low_bits, values & masks[1]]
        for turn in range(6)[:: -1 if inverse else 1]:
            round_keys = own_keys + np.uint64((turn + 1) * 0x9E3779B97F4A7C15 % 2**64)
            mixed = (halves[1 - turn % 2] + round_keys) * np.uint64(0xBF58476D1CE4E5B9)
            mixed = (mixed ^ mixed >> shift) * np.uint64(0x94D049BB133111EB)
            halves[turn % 2] ^= mixed >> shift & masks[turn % 2]
        items[pending] = halves[0] << low_bits | halves[1]
        pending = pending[items[pending] >= count]


def _split(whole: Any, sizes: Ints) -> Iterator[Any]:
    for start, end in pairwise(accumulate(sizes.tolist(), initial=0)):
        yield whole[start:end]


def _scalar(value: object, kind: str, position: int) -> object:
    if type(value) is int and kind in "iq":
        limit = 2**31 if kind == "i" else 2**63
        if not -limit <= value < limit:
            raise BadRecord(position, _TOO_WIDE)
        return value
    if (type(value) is int or type(value) is float) and kind in "fd":
        return float(value)
    if type(value) is str and kind == "s":
        return value
    raise BadRecord(position, "a scalar field holds another type than the schema says")
