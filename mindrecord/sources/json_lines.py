"""JSON Lines.

Arrow's own reader would turn dates into timestamps, round a long integer in a column of floats, and
refuse NaN and mixed types. So the lines are parsed here, and Arrow is given the values.
"""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from mindrecord.errors import DataError
from mindrecord.sources.arrow_survey import Survey
from mindrecord.sources.base import OnError, Partition
from mindrecord.sources.text_files import Block, TextFile
from mindrecord.sources.text_numbers import MAX_WHOLE_FLOAT, float_holds
from mindrecord.storage.arrow_types import JSON_TEXT

MAX_KEYS = 2**12
#: An object inside a row with more keys, or deeper down, is kept as JSON text.
MAX_INNER_KEYS = 2**8
MAX_DEPTH = 2**4


class _NonFinite(float):
    """NaN or an infinity. As a plain float, msgspec would write it as null."""


class _Found:
    """The types of the values that were found at one place in the rows."""

    def __init__(self, depth: int = 0) -> None:
        self.members: dict[str, _Found] = {}
        self._items: _Found | None = None
        self._depth = depth
        self._types: set[type] = set()
        self._low = self._high = 0
        self._is_mixed = depth > MAX_DEPTH

    def add(self, values: list[Any]) -> None:
        types = set(map(type, values))
        self._types |= {float if t is _NonFinite else t for t in types - {type(None)}}
        self._is_mixed |= len(self._types) > 1 and self._types != {int, float}
        if self._is_mixed:
            return
        if int in types:
            ints = values if len(types) == 1 else [v for v in values if type(v) is int]
            self._low, self._high = min(self._low, min(ints)), max(self._high, max(ints))
        elif list in types:
            self._items = self._items or _Found(self._depth + 1)
            self._items.add(list(chain.from_iterable(filter(None, values))))
        elif dict in types:
            self._add_objects(list(filter(None, values)))

    def _add_objects(self, objects: list[dict[str, Any]]) -> None:
        keys = dict.fromkeys(chain.from_iterable(objects))
        self._is_mixed = len(keys.keys() | self.members) > MAX_INNER_KEYS
        for key in () if self._is_mixed else keys:
            member = self.members.setdefault(key, _Found(self._depth + 1))
            member.add([item.get(key) for item in objects])

    def field(self, name: str) -> pa.Field:
        kind = self._type(is_in_list=False)
        return (
            pa.field(name, pa.string(), metadata=JSON_TEXT)
            if kind is None
            else pa.field(name, kind)
        )

    def _type(self, is_in_list: bool) -> pa.DataType | None:
        """None if only JSON text can hold every value."""
        if self._is_mixed or msgspec.Raw in self._types:
            return None
        if self._items:
            item = self._items._type(is_in_list=True)
            return None if item is None else pa.list_(item)
        if dict in self._types:
            members = [found.field(key) for key, found in self.members.items()]
            is_typed = members and not (is_in_list and any(map(_holds_json, members)))
            return pa.struct(members) if is_typed else None
        if float in self._types:
            return pa.float64() if max(-self._low, self._high) <= MAX_WHOLE_FLOAT else None
        if int in self._types:
            return pa.int64() if self._low >= -(2**63) and self._high < 2**63 else None
        return pa.string() if str in self._types else pa.bool_() if self._types else pa.null()


class JsonLinesFile(TextFile):
    is_sparse = True

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        super().__init__(path, encoding)
        self._keys: dict[str, None] = {}
        self._has_bad_lines = False

    def examine(self, survey: Survey, on_error: OnError) -> None:
        for rows in self._first_pass(on_error):
            keys = dict.fromkeys(chain.from_iterable(rows))
            self._keys |= keys
            if len(self._keys) > MAX_KEYS:
                raise DataError(
                    f"{self.path}: its rows have more than {MAX_KEYS:,} different keys."
                )
            for key in keys:
                survey.kinds.setdefault(key, _Found()).add([row.get(key) for row in rows])
            survey.add(_batch(rows, [survey.kinds[key].field(key) for key in keys]))

    def schema(self, survey: Survey) -> pa.Schema:
        return pa.schema([survey.kinds[key].field(key) for key in self._keys])

    def read(
        self, partition: Partition, schema: pa.Schema, on_error: OnError
    ) -> Iterator[pa.RecordBatch]:
        # The first pass has checked each number and key. If all were plain, none needs it again.
        is_plain = not self._has_bad_lines and not any(map(_holds_json, schema))
        for block in self._blocks(partition, on_error):
            rows = _parse_plain(block.data) if is_plain else None
            yield _batch(rows or self._parse(block, on_error), list(schema))

    def _parse(self, block: Block, on_error: OnError) -> list[dict[str, Any]]:
        rows = []
        lines = block.data.decode().split(self._newline.decode())
        for number, line in enumerate(lines, start=block.line):
            try:
                if line := line.strip():
                    rows.append(_parse_line(line))
            except (ValueError, RecursionError) as error:
                self._has_bad_lines = True
                on_error(self.bad_line(number, _cause(line, error)))
        return rows


def _parse_plain(data: bytes) -> list[dict[str, Any]] | None:
    try:
        return msgspec.json.Decoder(dict[str, Any]).decode_lines(data)
    except msgspec.DecodeError:
        return None


def _parse_line(line: str) -> dict[str, Any]:
    row = _decode(line)
    if type(row) is not dict:
        raise ValueError("it is not a JSON object")
    if "\\ud" in line or "\\uD" in line:
        _encode(row)  # Half of a surrogate pair is legal in JSON, but not in UTF-8.
    return row


def _cause(line: str, error: Exception) -> str:
    if line.startswith("[") or line == "{":
        return "JSON Lines has one whole object on each line; `jq -c '.[]'` makes that of an array"
    if isinstance(error, json.JSONDecodeError):
        return f"it is not JSON ({error.msg}: column {error.colno})"
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        repeated = next(key for key, value in pairs if members.pop(key, members) is members)
        raise ValueError(f"an object has the key {repeated!r} twice")
    return members


def _number(text: str) -> float | msgspec.Raw:
    return float(text) if float_holds(text) else msgspec.Raw(text)


_decode = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=_number, parse_constant=_NonFinite
).decode
_encode = msgspec.json.Encoder(enc_hook=lambda number: msgspec.Raw(json.dumps(number))).encode


def _holds_json(field: pa.Field) -> bool:
    members = field.type if pa.types.is_struct(field.type) else ()
    return field.metadata == JSON_TEXT or any(map(_holds_json, members))


def _batch(rows: list[dict[str, Any]], fields: list[pa.Field]) -> pa.RecordBatch:
    return pa.RecordBatch.from_struct_array(_array(rows, pa.field("", pa.struct(fields))))


def _array(values: list[Any], field: pa.Field) -> pa.Array:
    if field.metadata == JSON_TEXT:
        return pa.array([None if value is None else _encode(value) for value in values], field.type)
    if not _holds_json(field):
        return pa.array(values, field.type)
    members = [_array([(v or {}).get(f.name) for v in values], f) for f in field.type]
    nulls = pa.array([value is None for value in values], pa.bool_())
    return pa.StructArray.from_arrays(members, fields=list(field.type), mask=nulls)
