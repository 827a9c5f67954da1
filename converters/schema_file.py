"""The schema file, which ``mindrecord schema`` prints and ``convert --schema`` takes back."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mindrecord.errors import MindRecordException, UsageError, warn
from mindrecord.format.schema import Schema
from mindrecord.storage.shards.discovery import PathLike

VERSION = 1


@dataclass(frozen=True)
class SchemaFile:
    schema: Schema
    #: None leaves the choice to the source.
    index: tuple[str, ...] | None

    def __str__(self) -> str:
        """JSON with a line for each field, so that it is easy to edit."""
        fields = ",\n".join(f'    "{name}": {json.dumps(d)}' for name, d in self.schema.items())
        index = json.dumps(self.schema.index_fields(self.index))
        return (
            f'{{\n  "version": {VERSION},\n  "fields": {{\n{fields}\n  }},\n  "index": {index}\n}}'
        )


def load_schema(given: PathLike | Mapping[str, Any]) -> SchemaFile:
    """From a file or a dict. Either may also be just the fields, as in a MindSpore schema."""
    try:
        if isinstance(given, Mapping):
            return _parse(given)
        return _parse(json.loads(Path(given).read_bytes(), object_pairs_hook=_without_repeats))
    except (MindRecordException, ValueError, RecursionError, OSError) as error:
        where = "The schema" if isinstance(given, Mapping) else f"The schema file {given}"
        raise UsageError(f"{where} cannot be used. {str(error).rstrip('.')}.") from None


def _parse(document: Any) -> SchemaFile:
    match document:
        case {"version": int() | float() | str() as version} if version != VERSION:
            raise ValueError(f"It has version {version!r}, and this release reads {VERSION}")
        case {"version": int() | float(), "fields": fields, **rest}:
            schema, index = Schema(fields), rest.pop("index", None)
            if rest:
                raise ValueError(
                    f"Its keys are version, fields and index, not {next(iter(rest))!r}"
                )
            if index is None:
                return SchemaFile(schema, None)
            if not isinstance(index, list | tuple) or not all(isinstance(n, str) for n in index):
                raise ValueError("The index is a list of field names")
            if absent := [name for name in index if name not in schema]:
                warn(f"The schema has no field {absent[0]!r}, so its index goes without.")
            return SchemaFile(schema, schema.index_fields(n for n in index if n in schema))
        case {} if all(isinstance(field, Mapping) for field in document.values()):
            return SchemaFile(Schema(document), None)
    raise ValueError("Start from what `mindrecord schema SOURCE` prints")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"It gives {key!r} twice")
        found[key] = value
    return found
