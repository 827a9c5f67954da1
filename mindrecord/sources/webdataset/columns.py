"""Samples as rows: the key, and a column for each suffix."""

import re
import reprlib
from codecs import BOM_UTF8
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mindrecord.errors import Message, keyword
from mindrecord.format.batch import Batch, objects
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Field, Schema
from mindrecord.format.values import Misfit
from mindrecord.sources import missing
from mindrecord.sources.folders import legible
from mindrecord.sources.names import legal_names
from mindrecord.sources.webdataset.samples import Sample

KEY = "key"
#: Under this name, ``Metadata.origin`` has the suffix of each column.
ORIGIN = "webdataset"
# By the last part of a suffix. Anything else stays bytes, so a pickle is never loaded.
_TYPES = {
    **dict.fromkeys(["cls", "cls2", "id", "index", "inx"], "int64"),
    **dict.fromkeys(["jsn", "json", "text", "transcript", "txt"], "string"),
}
_INTEGER = re.compile(rb"\s*[-+]?\d{1,100}\s*")


def type_of(suffix: str) -> str:
    return _TYPES.get(suffix.rpartition(".")[2], "bytes")


@dataclass(frozen=True)
class _Column:
    suffix: str
    field: Field
    flag: str | None

    def read(self, samples: Sequence[Sample]) -> Batch:
        contents = [sample.members.get(self.suffix) for sample in samples]
        parse, filler = _PARSERS[self.field.type], missing.filler(self.field)
        values: list[Any] = []
        try:
            for content in contents:
                values.append(filler if content is None else parse(content))
        except ValueError:
            raise Misfit(len(values), self._fault(contents[len(values)])) from None
        is_number = self.field.type == "int64"
        batch = {self.field.name: np.array(values, np.int64) if is_number else objects(values)}
        if self.flag:
            batch[self.flag] = np.array([each is None for each in contents], missing.FLAG_TYPE)
        return batch

    def _fault(self, content: bytes | None) -> Message:
        is_text = self.field.type == "string"
        expected, other = ("UTF-8 text", "bytes") if is_text else ("a 64-bit integer", "string")
        return Message(
            f"its {legible(self.suffix)} member holds {reprlib.repr(content)}, which is not "
            f"{expected}. To keep such members, make {self.field.name!r} {other} with ",
            keyword("schema"),
        )


class Columns:
    """One schema for all the shards.

    Args:
        suffixes: Each with whether any sample lacks it.
        wanted: The user's schema. What it wants as text or bytes, or not at all, is not parsed.
    """

    def __init__(self, suffixes: Mapping[str, bool], wanted: Schema | None) -> None:
        names = dict(zip(suffixes, legal_names([KEY, *map(legible, suffixes)])[1:], strict=True))
        fields = {s: Field(name, _chosen_type(s, name, wanted)) for s, name in names.items()}
        self.schema, flags = missing.with_flags(
            Schema.of([Field(KEY, "string"), *fields.values()]),
            (names[suffix] for suffix, is_incomplete in suffixes.items() if is_incomplete),
        )
        origin = {ORIGIN: {name: legible(suffix) for suffix, name in names.items()}}
        self.metadata = Metadata(origin=origin | missing.origin_of(flags))
        # Captions and JSON would double the size of the index, and nobody pages by them.
        short = {KEY, *(field.name for field in fields.values() if field.type == "int64")}
        self.index_fields = tuple(name for name in self.schema.index_fields() if name in short)
        self._columns = [_Column(s, field, flags.get(field.name)) for s, field in fields.items()]
        self._known = frozenset(suffixes)
        self._required = frozenset(suffix for suffix in suffixes if not suffixes[suffix])

    def batch(self, samples: Sequence[Sample]) -> Batch:
        """Raises ``Misfit`` for a sample that cannot be a row."""
        for position, sample in enumerate(samples):
            if sample.fault or not self._required <= sample.members.keys() <= self._known:
                raise Misfit(position, sample.fault or "it has changed since the file was opened")
        batch = {KEY: objects([s.key if s.key.isascii() else legible(s.key) for s in samples])}
        for column in self._columns:
            batch |= column.read(samples)
        return batch


def _chosen_type(suffix: str, name: str, wanted: Schema | None) -> str:
    if wanted is None:
        return type_of(suffix)
    asked = wanted.fields[name].type if name in wanted else "bytes"
    return asked if asked in ("string", "bytes") else type_of(suffix)


def _integer(content: bytes) -> int:
    digits = content.removeprefix(BOM_UTF8)
    if not _INTEGER.fullmatch(digits) or not -(2**63) <= (number := int(digits)) < 2**63:
        raise ValueError
    return number


_PARSERS: dict[str, Callable[[bytes], Any]] = {
    "int64": _integer,
    "string": bytes.decode,
    "bytes": bytes,
}
