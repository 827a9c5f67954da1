"""What we know about a dataset beyond its schema.

It is kept as JSON in the header's ``desc``, the one free text that survives an append by MindSpore.
"""

from collections.abc import Container, Iterable, Sequence
from typing import Any

import msgspec

from mindrecord.format.schema import TYPES, Field

#: A dataset gets the lowest version that can describe it. Version 2 adds ``types``.
VERSION = 2
#: In ``Metadata.origin``, the names of the class numbers and colours of the field ``mask``.
MASK_CLASSES = "mask_classes"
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
    #: How many tokens each row has besides its text's: the template's, and that one.
    added: int = 0


def common_tokenizer(records: Sequence[TokenizerRecord | None]) -> TokenizerRecord | None:
    """What can be said of rows that are joined, given the record of each part."""
    known = [record for record in records if record]
    if len(known) < len(records) or len({(r.field, r.digest) for r in known}) != 1:
        return None
    eos = known[0].eos if len({record.eos for record in known}) == 1 else None
    return msgspec.structs.replace(known[0], eos=eos, added=min(record.added for record in known))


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

    @classmethod
    def from_desc(cls, desc: str) -> "Metadata":
        return parse_desc(desc)[0]

    def of_fields(self, names: Container[str]) -> "Metadata":
        """Without what it says of other fields."""
        by_field = {
            part: {name: value for name, value in getattr(self, part).items() if name in names}
            for part in ("classes", "original_names", "pixels")
        }
        kept = self.tokenizer if self.tokenizer and self.tokenizer.field in names else None
        return msgspec.structs.replace(self, tokenizer=kept, **by_field)

    def to_desc(self, declared: Iterable[Field] = ()) -> str:
        """``declared`` are the fields whose definitions the header's schema cannot hold."""
        types = {field.name: _Type(field.type, field.shape, field.nullable) for field in declared}
        is_plain = not types and self == Metadata(description=self.description)
        if is_plain and not self.description.startswith(_MARK):
            return self.description
        pixels = dict(self.pixels)
        for name, shape in self.pixels.items():
            if shape.count(-1) > 1 and name not in types:  # Version 1 has no hidden fields.
                types[name] = _Type("uint8", pixels.pop(name))
        document = msgspec.to_builtins(msgspec.structs.replace(self, pixels=pixels))
        if types:
            return msgspec.json.encode({"mindrecord": 2, **document, "types": types}).decode()
        return msgspec.json.encode({"mindrecord": 1, **document}).decode()


class _Type(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """What a field holds, where MindSpore's types cannot say it."""

    type: str
    shape: tuple[int, ...] | None = None
    #: A schema's definition always states it. Plain pixels, which a schema calls bytes, do not.
    nullable: bool | None = None

    def __post_init__(self) -> None:
        if self.type not in (("uint8",) if self.nullable is None else TYPES):
            raise ValueError(self.type)


def parse_desc(desc: str) -> tuple[Metadata, list[Field]]:
    """The reverse of ``Metadata.to_desc``. The fields are not checked yet."""
    if not desc.startswith(_MARK):
        return Metadata(description=desc), []
    try:
        document = msgspec.json.decode(desc)
        version = document["mindrecord"]
        metadata = msgspec.convert(document, Metadata) if version in (1, VERSION) else None
    except (msgspec.DecodeError, RecursionError):
        return Metadata(description=desc), []
    if metadata is None:
        raise ValueError(f"its metadata has version {version}; upgrade mindrecord to read it")
    try:
        types = msgspec.convert(document.get("types", {}) if version > 1 else {}, dict[str, _Type])
    except msgspec.ValidationError:
        raise ValueError("it has a type that is unknown here; upgrade mindrecord") from None
    pixels = {name: kind.shape or () for name, kind in types.items() if kind.nullable is None}
    declared = [
        Field(name, kind.type, kind.shape, kind.nullable)
        for name, kind in types.items()
        if kind.nullable is not None
    ]
    return msgspec.structs.replace(metadata, pixels=metadata.pixels | pixels), declared
