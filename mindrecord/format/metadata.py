"""What we know about a dataset beyond its schema.

It is kept as JSON in the header's ``desc``, the one free text that survives an append by MindSpore.
"""

from typing import Any

import msgspec

VERSION = 1
_MARK = '{"mindrecord":'


class Metadata(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    description: str = ""
    #: For a label field, its class names by number.
    classes: dict[str, list[str]] = {}
    #: For a field that the format made us rename, its name in the source.
    original_names: dict[str, str] = {}
    #: For a bytes field of plain uint8 pixels, their shape. Our readers return it as an array.
    pixels: dict[str, tuple[int, ...]] = {}
    #: By source format, whatever else an exact export needs.
    origin: dict[str, Any] = {}

    @classmethod
    def from_desc(cls, desc: str) -> "Metadata":
        if not desc.startswith(_MARK):
            return cls(description=desc)
        try:
            version = msgspec.json.decode(desc)["mindrecord"]
            metadata = msgspec.json.decode(desc, type=cls) if version == VERSION else None
        except (msgspec.DecodeError, RecursionError):
            return cls(description=desc)
        if metadata is None:
            raise ValueError(f"its metadata has version {version}; upgrade mindrecord to read it")
        return metadata

    def to_desc(self) -> str:
        if self == Metadata(description=self.description) and not self.description.startswith(
            _MARK
        ):
            return self.description
        return msgspec.json.encode({"mindrecord": VERSION, **msgspec.to_builtins(self)}).decode()
