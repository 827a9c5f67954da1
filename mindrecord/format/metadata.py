"""What we know about a dataset beyond its schema.

It is kept as JSON in the header's ``desc``, the one free text that survives an append by MindSpore.
"""

from typing import Any, Literal

import msgspec

#: A dataset gets the lowest version that can describe it. Version 2 adds ``types``.
VERSION = 2
_MARK = '{"mindrecord":'


class TokenizerRecord(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """The tokenizer that made a field."""

    field: str
    #: The name of its file, or of its model on the hub.
    name: str
    #: Of its vocabulary. Where two digests are equal, an id means the same token in both.
    digest: str
    vocabulary_size: int
    #: The token that ends each row.
    eos: str | None = None


class Metadata(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    description: str = ""
    #: For a label field, its class names by number.
    classes: dict[str, list[str]] = {}
    #: For a field that the format made us rename, its name in the source.
    original_names: dict[str, str] = {}
    #: For a bytes field of plain uint8 pixels, their shape. Our readers return it as an array.
    #: With several -1, each row's shape is stored beside it.
    pixels: dict[str, tuple[int, ...]] = {}
    #: By source format, whatever else an exact export needs.
    origin: dict[str, Any] = {}
    tokenizer: TokenizerRecord | None = None

    @property
    def shape_fields(self) -> dict[str, str]:
        """For each field that needs one, the hidden field that holds each row's shape."""
        return {
            name: f"{name}__shape" for name, shape in self.pixels.items() if shape.count(-1) > 1
        }

    @classmethod
    def from_desc(cls, desc: str) -> "Metadata":
        if not desc.startswith(_MARK):
            return cls(description=desc)
        try:
            document = msgspec.json.decode(desc)
            version = document["mindrecord"]
            metadata = msgspec.convert(document, cls) if version in (1, VERSION) else None
        except (msgspec.DecodeError, RecursionError):
            return cls(description=desc)
        if metadata is None:
            raise ValueError(f"its metadata has version {version}; upgrade mindrecord to read it")
        try:
            types = msgspec.convert(
                document.get("types", {}) if version > 1 else {}, dict[str, _Type]
            )
        except msgspec.ValidationError:
            raise ValueError("it has a type that is unknown here; upgrade mindrecord") from None
        shapes = {name: kind.shape for name, kind in types.items()}
        return msgspec.structs.replace(metadata, pixels=metadata.pixels | shapes)

    def to_desc(self) -> str:
        is_plain = self == Metadata(description=self.description)
        if is_plain and not self.description.startswith(_MARK):
            return self.description
        types = {name: _Type("uint8", self.pixels[name]) for name in self.shape_fields}
        pixels = {name: shape for name, shape in self.pixels.items() if name not in types}
        document = msgspec.to_builtins(msgspec.structs.replace(self, pixels=pixels))
        if types:
            return msgspec.json.encode({"mindrecord": 2, **document, "types": types}).decode()
        return msgspec.json.encode({"mindrecord": 1, **document}).decode()


class _Type(msgspec.Struct, forbid_unknown_fields=True):
    """What a field holds, where MindSpore's types cannot say it."""

    type: Literal["uint8"]
    shape: tuple[int, ...]
