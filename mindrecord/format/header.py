"""The header of a data file: what the shard holds, and where."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from mindrecord.errors import MRMInvalidSchemaError, UsageError
from mindrecord.format.metadata import Metadata, parse_desc
from mindrecord.format.schema import Field, Schema, check_columns
from mindrecord.format.stored import StoredField

PREFIX = 8  # The length before the header's JSON, and before every entry.
HEADER_SIZES = range(2**14, 2**27 + 1, 4)
PAGE_SIZES = range(2**15, 2**28 + 1, 4)
MAX_SHARDS = 1000
MAX_ADDRESSES = 10 * MAX_SHARDS  # Other writers may go past the limit; MindSpore reads them.
MAX_ROWS = 2**31 - 1
EXTRAS_VERSION = 1

_DIGEST = re.compile(rb',"digest":"([0-9a-f]{16})"}}')
_DIGEST_LENGTH = len(b',"digest":""}}') + 16

Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class BadHeader(ValueError):
    """Says what is wrong with a header. The caller knows the file."""


@dataclass(frozen=True)
class Blueprint:
    """What all the shards of a dataset have in common."""

    schema: Schema
    index_fields: tuple[str, ...]
    metadata: Metadata = field(default_factory=Metadata)
    header_size: int = 2**24
    page_size: int = 2**25
    version: str = "3.0"
    statistics: Any = None

    @cached_property
    def value_fields(self) -> dict[str, Field]:
        """The fields as users see their values: plain pixels are an array, and not bytes."""
        fields = self.schema.fields
        return fields | {
            name: replace(fields[name], type="uint8", shape=shape)
            for name, shape in self.metadata.pixels.items()
        }

    @cached_property
    def stored_fields(self) -> dict[str, StoredField]:
        """How each field is stored whose values are of no type of MindSpore's."""
        return {n: StoredField(f) for n, f in self.value_fields.items() if not f.is_native}

    @cached_property
    def stored_schema(self) -> Schema:
        """The schema in the header, which MindSpore sees: its types, and the hidden fields."""
        if not self.stored_fields:
            return self.schema
        fields = dict(self.schema.fields)
        for name, stored in self.stored_fields.items():
            fields[name] = stored.values
            for hidden in stored.hidden:
                if fields.setdefault(hidden.name, hidden) is not hidden:
                    raise UsageError(
                        f"The name {hidden.name!r} is needed for storing {name!r}, which is "
                        f"{stored.declared}. Rename one of the two, or leave it out."
                    )
        return Schema.of(fields.values())

    @property
    def visible_index_fields(self) -> tuple[str, ...]:
        """If nothing was indexed, an append by MindSpore indexes all: hidden fields, and JSON."""
        fields = self.schema.fields
        return tuple(n for n in self.index_fields if n in fields and fields[n].type != "json")

    def stored_names(self, columns: Iterable[str]) -> list[str]:
        """Check names that a user gave. A field also goes by the name that it had in its source."""
        return stored_names_among([self], columns)

    @cached_property
    def known_names(self) -> dict[str, str]:
        """For each stored or original name, the stored one."""
        originals = self.metadata.original_names.items()
        own = {name: name for name in self.schema}
        return own | {was: name for name, was in originals if name in own and was not in own}

    @property
    def desc(self) -> str:
        """The header's free text."""
        return self.metadata.to_desc(f for f in self.schema.fields.values() if not f.is_native)

    def page_start(self, page: int) -> int:
        return self.header_size + page * self.page_size


def stored_names_among(blueprints: Iterable[Blueprint], columns: Iterable[str]) -> list[str]:
    """As ``Blueprint.stored_names``, for several splits. One at least must have each column."""
    if isinstance(columns, str):
        raise TypeError(f"Columns are a list of names; write [{columns!r}].")
    known = {name: own for blueprint in blueprints for name, own in blueprint.known_names.items()}
    check_columns(columns := list(columns), known)
    return list(dict.fromkeys(known[column] for column in columns))


class Group(NamedTuple):
    """Consecutive rows. Their blob entries fill one page; their raw entries are part of one."""

    first_row: int
    rows: int
    raw_page: int
    raw_offset: int
    raw_size: int
    blob_page: int
    blob_size: int


class Extras(msgspec.Struct, frozen=True):
    """Our key in the header. An append by MindSpore drops it, and so retires all our extras."""

    version: int
    dataset_id: str
    table_offset: Count
    table_digest: str


@dataclass(frozen=True)
class Header:
    blueprint: Blueprint
    groups: tuple[Group, ...]
    addresses: tuple[str, ...]
    shard_id: int = 0
    extras: Extras | None = None
    compression_size: int = 0

    @property
    def rows(self) -> int:
        return self.groups[-1].first_row + self.groups[-1].rows if self.groups else 0

    @property
    def pages(self) -> int:
        return len(self.groups) + len({group.raw_page for group in self.groups})

    @property
    def stored_bytes(self) -> int:
        """The size of all entries, without the unused space between pages."""
        return sum(group.raw_size + group.blob_size for group in self.groups)

    @cached_property
    def pages_end(self) -> int:
        """The offset just past the last entry; 0 without rows."""
        start = self.blueprint.page_start
        ends = (
            max(start(g.raw_page) + g.raw_offset + g.raw_size, start(g.blob_page) + g.blob_size)
            for g in self.groups
        )
        return max(ends, default=0)

    def encode(self) -> bytes:
        blueprint = self.blueprint
        index = [{"index_field": name, "schema_id": 0} for name in blueprint.index_fields]
        schema = {
            "blob_fields": [field.name for field in blueprint.stored_schema.blob_fields],
            "desc": blueprint.desc,
            "schema": dict(blueprint.stored_schema),
        }
        document = {
            "header_size": blueprint.header_size,
            "index_fields": index or None,
            "page": sorted(self._describe_pages(), key=lambda page: page.page_id) or None,
            "page_size": blueprint.page_size,
            "compression_size": self.compression_size,
            "schema": [schema],
            "shard_addresses": self.addresses,
            "shard_id": self.shard_id,
            "statistics": blueprint.statistics,
            "version": blueprint.version,
        }
        if self.extras:
            signed = msgspec.json.encode({**document, "mindrecord": self.extras})[:-2]
            text = b'%b,"digest":"%b"}}' % (signed, digest(signed).encode())
        else:
            text = msgspec.json.encode(document)
        return len(text).to_bytes(PREFIX, "little") + text

    def _describe_pages(self) -> Iterator["_Page"]:
        raw_pages: dict[int, _Page] = {}
        for number, group in enumerate(self.groups):
            yield _Page(
                end_row_id=group.first_row + group.rows,
                page_id=group.blob_page,
                page_size=group.blob_size,
                page_type="BLOB_DATA",
                page_type_id=number,
                row_group_ids=[_GroupStart(0, 0)],
                shard_id=self.shard_id,
                start_row_id=group.first_row,
            )
            fresh = _Page(0, group.raw_page, 0, "RAW_DATA", len(raw_pages), [], self.shard_id, 0)
            page = raw_pages.setdefault(group.raw_page, fresh)
            page.row_group_ids.append(_GroupStart(number, group.raw_offset))
            page.page_size = group.raw_offset + group.raw_size
        yield from raw_pages.values()


def digest(data: bytes | memoryview) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def json_length(prefix: bytes | memoryview) -> int:
    """How many bytes of JSON follow the first eight bytes of a file."""
    length = int.from_bytes(prefix[:PREFIX], "little")
    if not 0 < length <= HEADER_SIZES[-1] - PREFIX:
        raise BadHeader("it does not start with the length of a header")
    return length


def parse_header(text: bytes) -> Header:
    """Parse and check a header's JSON, so that no later step needs to doubt its numbers."""
    try:
        stored = _DECODER.decode(text)
        extras = _parse_extras(stored.mindrecord, text)
        blueprint = _parse_blueprint(
            bytes(stored.schema),
            tuple(entry.index_field for entry in stored.index_fields or ()),
            stored.header_size,
            stored.page_size,
            stored.version,
            bytes(stored.statistics),
        )
        addresses = _parse_addresses(bytes(stored.shard_addresses))
    except (ValueError, RecursionError, msgspec.DecodeError, MRMInvalidSchemaError) as error:
        raise BadHeader(str(error).rstrip(".")) from None
    if PREFIX + len(text) > blueprint.header_size:
        raise BadHeader("the header is longer than header_size")
    if stored.shard_id >= len(addresses):
        raise BadHeader("shard_id is not a position in shard_addresses")
    groups = tuple(_parse_groups(stored.page or [], blueprint.page_size))
    if sum(group.rows for group in groups) > MAX_ROWS:
        raise BadHeader(f"it counts more than {MAX_ROWS:,} rows")
    return Header(blueprint, groups, addresses, stored.shard_id, extras, stored.compression_size)


def is_plain_name(name: str) -> bool:
    """Whether ``name`` stays inside the folder that it is joined to."""
    return name not in ("", ".", "..") and not re.search(r"[/\\\0]", name)


class _GroupStart(msgspec.Struct):
    id: Count
    offset: Count


class _Page(msgspec.Struct):
    end_row_id: Count
    page_id: Count
    page_size: Count
    page_type: Literal["BLOB_DATA", "RAW_DATA"]
    page_type_id: int
    row_group_ids: list[_GroupStart]
    shard_id: int
    start_row_id: Count


class _IndexField(msgspec.Struct):
    index_field: str


class _SchemaEntry(msgspec.Struct):
    schema: dict[str, Any]
    desc: str = ""


class _Stored(msgspec.Struct):
    header_size: Count
    index_fields: list[_IndexField] | None
    page: list[_Page] | None
    page_size: Count
    schema: msgspec.Raw
    shard_addresses: msgspec.Raw
    shard_id: Count
    version: Literal["2.0", "3.0"]
    compression_size: int = 0
    statistics: msgspec.Raw = msgspec.Raw(b"null")
    mindrecord: dict[str, Any] | None = None


_DECODER = msgspec.json.Decoder(_Stored)


def _parse_extras(stored: dict[str, Any] | None, text: bytes) -> Extras | None:
    signature = _DIGEST.fullmatch(text[-_DIGEST_LENGTH:])
    if stored is None and not signature:
        return None
    if not stored or not signature or signature[1].decode() != digest(text[:-_DIGEST_LENGTH]):
        raise BadHeader("the header does not match its digest")
    # Extras of a later version are set aside: the file is still plain MindRecord.
    return msgspec.convert(stored, Extras) if stored.get("version") == EXTRAS_VERSION else None


# A thousand shards repeat the next two parts, so each is parsed and held once.
@lru_cache(maxsize=8)
def _parse_blueprint(
    entries: bytes,
    index_fields: tuple[str, ...],
    header_size: int,
    page_size: int,
    version: str,
    statistics: bytes,
) -> Blueprint:
    (entry,) = msgspec.json.decode(entries, type=tuple[_SchemaEntry])
    metadata, declared = parse_desc(entry.desc)
    stored = Schema.native(entry.schema)
    pixels = [Field(name, "uint8", shape) for name, shape in metadata.pixels.items()]
    hidden = {field.name for each in declared + pixels for field in StoredField(each).hidden}
    fields = stored.fields | {field.name: field for field in declared}
    schema = Schema.of(field for name, field in fields.items() if name not in hidden)
    if not 0 < page_size < 2**32:
        raise BadHeader(f"page_size is {page_size}")
    if not set(index_fields) <= {field.name for field in stored.raw_fields}:
        raise BadHeader("an index field is not a scalar field of the schema")
    if len(set(index_fields)) < len(index_fields):
        raise BadHeader("an index field is listed twice")
    if not metadata.classes.keys() <= schema.keys():
        raise BadHeader("there are class names for a field that is not in the schema")
    for each in pixels:
        if schema.get(each.name, {}).get("type") != "bytes" or not each.shape:
            raise BadHeader(f"{each.name!r} cannot hold pixels")
        Schema.of([each])  # Pixels obey the rules of arrays.
    statistics = msgspec.json.decode(statistics)
    found = Blueprint(schema, index_fields, metadata, header_size, page_size, version, statistics)
    if found.stored_schema != stored:
        raise BadHeader("its fields are not those that its types are stored in")
    return found


@lru_cache(maxsize=8)
def _parse_addresses(text: bytes) -> tuple[str, ...]:
    addresses = msgspec.json.decode(text, type=tuple[str, ...])
    if len(addresses) > MAX_ADDRESSES:
        raise BadHeader(f"it lists more than {MAX_ADDRESSES:,} shards")
    for address in addresses:
        if not is_plain_name(address):
            raise BadHeader(f"the shard address {address!r} is not a file name")
    if len(set(addresses)) < len(addresses):
        raise BadHeader("a shard address is listed twice")
    return addresses


def _parse_groups(pages: list[_Page], page_size: int) -> Iterator[Group]:
    raw_runs: dict[int, tuple[int, int, int]] = {}
    for number, page in enumerate(pages):
        if page.page_id != number or page.page_size > page_size:
            raise BadHeader(f"page {number} has a wrong id or size")
        if page.page_type == "RAW_DATA":
            ends = [start.offset for start in page.row_group_ids[1:]] + [page.page_size]
            for start, end in zip(page.row_group_ids, ends, strict=False):
                raw_runs[start.id] = number, start.offset, end - start.offset

    blob_pages = [page for page in pages if page.page_type == "BLOB_DATA"]
    next_row = 0
    for number, page in enumerate(sorted(blob_pages, key=lambda page: page.page_type_id)):
        rows = page.end_row_id - page.start_row_id
        raw_page, raw_offset, raw_size = raw_runs.pop(number, (page.page_id, 0, 0))
        if (
            (page.page_type_id, page.start_row_id) != (number, next_row)
            or not 0 <= rows * PREFIX <= min(raw_size, page.page_size)
            or raw_offset + raw_size > page_size
        ):
            raise BadHeader(f"row group {number} does not agree with its pages")
        yield Group(next_row, rows, raw_page, raw_offset, raw_size, page.page_id, page.page_size)
        next_row += rows
    if raw_runs:
        raise BadHeader(f"row group {min(raw_runs)} has no blob page")
