"""Missing values, which the format lacks.

A field with any gets a flag beside it: the int32 field ``<name>_missing``, which is 1 in the rows
that have no value. There the field itself holds a filler: NaN for a float, 0 for an integer, and
nothing for text, bytes and arrays of varying length. So no type is widened, no number changes, no
row is dropped, MindSpore reads it all, and an export can put the nulls back.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from mindrecord.format.missing import FLAG_TYPE as FLAG_TYPE
from mindrecord.format.missing import filler as filler
from mindrecord.format.missing import flags_of as flags_of
from mindrecord.format.schema import Field, Schema
from mindrecord.sources.names import legal_names


def with_flags(schema: Schema, incomplete: Iterable[str]) -> tuple[Schema, dict[str, str]]:
    """The schema with a flag after each field in ``incomplete``, and each flag's name."""
    incomplete = list(incomplete)
    names = legal_names([*schema, *(f"{name}_missing" for name in incomplete)])
    flags = dict(zip(incomplete, names[len(schema) :], strict=True))
    fields = []
    for name, field in schema.fields.items():
        fields += [field, Field(flags[name], FLAG_TYPE)] if name in flags else [field]
    return Schema.of(fields), flags


def origin_of(flags: Mapping[str, str]) -> dict[str, Any]:
    """The part of ``Metadata.origin`` that ``flags_of`` reads."""
    return {"missing": dict(flags)} if flags else {}
