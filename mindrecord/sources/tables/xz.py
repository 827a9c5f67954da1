"""Files in the xz format, for which Arrow has no codec."""

import io
import lzma
from typing import Any, BinaryIO

#: The most memory that a file may ask for. The highest preset of `xz` needs 65 MiB.
MAX_MEMORY = 2**31
_READ_BYTES = 2**16


class XzFile(io.RawIOBase):
    """``lzma.open`` would take padding, or a damaged second stream, for the end of the file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._stream: lzma.LZMADecompressor | None = None
        self._pending = b""

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            if self._stream is None:
                if not self._skip_padding():
                    return 0
                self._stream = lzma.LZMADecompressor(memlimit=MAX_MEMORY)
            data = self._decompress(self._stream, len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _skip_padding(self) -> bool:
        """Whether another stream follows."""
        while not (rest := self._pending.lstrip(b"\0")):
            self._pending = self._file.read(_READ_BYTES)
            if not self._pending:
                return False
        self._pending = rest
        return True

    def _decompress(self, stream: lzma.LZMADecompressor, size: int) -> bytes:
        packed, self._pending = self._pending, b""
        if stream.needs_input and not (packed := packed or self._file.read(_READ_BYTES)):
            raise OSError("the xz stream is cut short")
        try:
            data = stream.decompress(packed, size)
        except lzma.LZMAError as error:
            raise OSError(f"it cannot be unpacked as xz: {error}") from None
        if stream.eof:
            self._stream, self._pending = None, stream.unused_data
        return data
