"""The members of a tar file, in one pass.

Python's ``tarfile`` is not used, as it takes longer over a header than a conversion takes over a
whole sample. This knows the same forms: ustar, and the long names and sizes of GNU and pax.
"""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from math import inf
from pathlib import Path
from typing import IO, NamedTuple

from mindrecord.sources.archives import MAX_RATIO, MIN_ALLOWANCE

_BLOCK = 512
_ZEROS = bytes(_BLOCK)
_MAX_EXTENSION_BYTES = 2**20
# Less than a header takes, as sound ones compress a hundredfold. It bounds their number.
_HEADER_COST = 128
_BUFFER_BYTES = 2**15
_ADLER_MODULUS = 65521
_FILE_TYPES, _FOLDER_TYPES, _NO_CONTENT_TYPES = b"0\x007", b"5DV", b"123456"
_PAX_TYPES, _LONG_NAME, _SPARSE = b"xX", ord("L"), ord("S")
_EXTENSION_TYPES = b"xXgLK"
_PAX_KEYWORD = re.compile(rb" (?:path|size|GNU\.sparse\.\w+)=")
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], io.BufferedIOBase]] = {
    rb"\x1f\x8b\x08": lambda file: gzip.GzipFile(fileobj=file),
    rb"BZh[1-9]1AY&SY": bz2.BZ2File,
    rb"\xfd7zXZ\0": lzma.LZMAFile,
}
_IS_SPARSE = "it has a sparse member; pack it again with that file whole"


class Member(NamedTuple):
    name: str
    size: int
    #: False for a link or a device.
    is_file: bool
    #: Empty unless it was asked for.
    content: bytes


class Damage(Exception):
    """The rest of the file cannot be read. The message is the cause."""

    def __init__(self, cause: str, *, spoils_all: bool = False) -> None:
        super().__init__(cause)
        #: Whether the members before it are in doubt too. Compression has its checksum at the end.
        self.spoils_all = spoils_all


def members(path: Path, read_up_to: int = 0, unpack_up_to: int = 0) -> Iterator[Member]:
    """All but the folders, with the content of those that have at most ``read_up_to`` bytes.

    A member that is cut short is still given, without its content, before ``Damage`` is raised.
    ``unpack_up_to`` replaces the usual limit on the bytes of a compressed file's members.
    """
    decompress = None
    try:
        with ExitStack() as stack:
            file = stack.enter_context(io.BufferedReader(io.FileIO(path), _BUFFER_BYTES))
            start, size = file.peek(_BLOCK), path.stat().st_size
            decompress = next((f for s, f in _DECOMPRESSORS.items() if re.match(s, start)), None)
            stream = stack.enter_context(decompress(file)) if decompress else file
            limit = unpack_up_to or max(MIN_ALLOWANCE, MAX_RATIO * size)
            yield from _walk(stream, read_up_to, limit if decompress else inf)
    except EOFError:
        raise Damage("it is cut short" if size else "it is empty") from None
    except (OSError, OverflowError, ValueError, zlib.error, lzma.LZMAError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise Damage(cause, spoils_all=decompress is not None) from None


def _walk(stream: io.BufferedIOBase, read_up_to: int, limit: float) -> Iterator[Member]:
    read, total = stream.read, 0
    extended: dict[bytes, bytes] = {}
    while True:
        header = read(_BLOCK)
        if header == _ZEROS:
            # The end, unless `cat` has put another tar file behind it.
            while header == _ZEROS:
                header = read(_BLOCK)
                if (total := total + _BLOCK) > limit:
                    raise _past(limit)
            if not header.strip(b"\0"):
                return
        if len(header) < _BLOCK:
            raise EOFError
        if not _is_sound(header):
            raise ValueError(f"there is no sound tar header at byte {stream.tell() - _BLOCK:,}")
        kind, size = header[156], _number(header[124:136])
        if kind in _EXTENSION_TYPES:
            if size > _MAX_EXTENSION_BYTES:
                raise ValueError(f"a header has more than {_MAX_EXTENSION_BYTES:,} bytes")
            if (total := total + size + _HEADER_COST) > limit:
                raise _past(limit)
            extension = read(size + -size % _BLOCK)[:size]
            if len(extension) < size:
                raise EOFError
            if kind == _LONG_NAME:
                extended[b"path"] = extension.partition(b"\0")[0]
            elif kind in _PAX_TYPES and _PAX_KEYWORD.search(extension):
                extended.update(_pax_records(extension))
            continue
        if kind == _SPARSE:
            raise ValueError(_IS_SPARSE)

        path = header[:100].partition(b"\0")[0]
        if header[345] and header[257:263] == b"ustar\0":
            path = header[345:500].partition(b"\0")[0] + b"/" + path
        if extended:
            path, size = extended.get(b"path", path), int(extended.get(b"size", size))
            extended = {}
        name = path.decode(errors="surrogateescape")
        if kind in _NO_CONTENT_TYPES:
            size = 0
        if (total := total + size + _HEADER_COST) > limit:
            raise _past(limit)
        is_file = kind in _FILE_TYPES
        try:
            content = _content(stream, size, is_wanted=size <= read_up_to)
        except EOFError:
            yield Member(name, size, is_file, b"")
            raise
        if kind not in _FOLDER_TYPES and not name.endswith("/"):
            yield Member(name, size, is_file, content)


def _past(limit: float) -> ValueError:
    return ValueError(f"it unpacks to more than its limit of {limit:,} bytes; decompress it first")


def _content(stream: io.BufferedIOBase, size: int, is_wanted: bool) -> bytes:
    """Leaves the stream at the next header."""
    content, rest = b"", -size % _BLOCK
    if is_wanted:
        if len(content := stream.read(size)) < size:
            raise EOFError
    elif size > _BUFFER_BYTES:
        stream.seek(size - 1, io.SEEK_CUR)  # Only a read can tell whether the file goes so far.
        rest += 1
    else:
        rest += size
    if len(stream.read(rest)) < rest:
        raise EOFError
    return content


def _is_sound(header: bytes) -> bool:
    """The checksum is the sum of the bytes, with spaces in its own place."""
    field = header[148:156]
    try:
        stated = int(field.partition(b"\0")[0], 8) + sum(field) - 8 * ord(" ")
    except ValueError:
        return False
    # Half of Adler-32 is one more than that sum, and is many times faster than `sum`.
    if zlib.adler32(header) & 0xFFFF == (stated + 1) % _ADLER_MODULUS:
        return True
    return stated == sum(memoryview(header).cast("b"))  # Some old programs add signed bytes.


def _number(field: bytes) -> int:
    if field[0] == 0x80:  # GNU's form for 8 GiB and more.
        return int.from_bytes(field[1:], "big")
    digits = field.partition(b"\0")[0].strip() or b"0"
    if not digits.isdigit():
        raise ValueError("a header has no sound size")
    return int(digits, 8)


def _pax_records(extension: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The path and the size. A record is ``LENGTH KEYWORD=VALUE`` and a newline."""
    start = 0
    while start < len(extension) and extension[start]:
        length = extension[start : start + 20].partition(b" ")[0]
        end = start + int(length) if length.isdigit() else start
        keyword, equals, value = extension[start + len(length) + 1 : end - 1].partition(b"=")
        if end <= start or not equals or (keyword == b"size" and not value.isdigit()):
            raise ValueError("a pax header is not sound")
        if keyword.startswith(b"GNU.sparse."):
            raise ValueError(_IS_SPARSE)
        if keyword in (b"path", b"size"):
            yield keyword, value
        start = end
