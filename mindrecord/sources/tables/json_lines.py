"""JSON Lines.

Arrow's own reader would turn dates into timestamps, round a long integer in a column of floats, and
refuse NaN and mixed types. So the lines are parsed here, and Arrow is given the values.
``json_plain`` is the shortcut for lines that hold nothing of the kind.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from mindrecord._parallel import map_on_threads
from mindrecord.errors import DataError
from mindrecord.sources.tables.arrow_survey import TableSurvey, members_of
from mindrecord.sources.tables.json_plain import read_known
from mindrecord.sources.tables.text_files import NOT_UTF8, Block, TextFile
from mindrecord.sources.tables.text_numbers import MAX_WHOLE_FLOAT, float_holds
from mindrecord.storage.shards.arrow_types import JSON_TEXT, innermost
from mindrecord.storage.source import OnError, Partition
from mindrecord.storage.system import core_count

MAX_KEYS = 2**12
#: An object inside a row with more keys, or deeper down, is kept as JSON text.
MAX_INNER_KEYS = 2**8
MAX_DEPTH = 2**4
_BATCH_CELLS = 2**18
_MOST_THREADS = 4  # The thread that reads the file cannot feed more.


class _NonFinite(float):
    """NaN or an infinity. As a plain float, msgspec would write it as null."""


class _JsonTypes:
    """The types of the values that were found at one place in the rows."""

    def __init__(self, depth: int = 0) -> None:
        self.members: dict[str, _JsonTypes] = {}
        self._items: _JsonTypes | None = None
        self._depth = depth
        self._types: set[type] = set()
        #: Whether the integers do.
        self._fit_float = self._fit_int64 = True
        self._is_mixed = depth > MAX_DEPTH

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _JsonTypes) and vars(self) == vars(other)

    def add(self, values: list[Any]) -> None:
        types = set(map(type, values))
        self._types |= {float if t is _NonFinite else t for t in types - {type(None)}}
        self._is_mixed |= len(self._types) > 1 and self._types != {int, float}
        if self._is_mixed:
            return
        if int in types:
            ints = values if len(types) == 1 else [v for v in values if type(v) is int]
            low, high = min(ints), max(ints)
            self._fit_float &= max(-low, high) <= MAX_WHOLE_FLOAT
            self._fit_int64 &= low >= -(2**63) and high < 2**63
        elif list in types:
            self._items = self._items or _JsonTypes(self._depth + 1)
            self._items.add(list(chain.from_iterable(filter(None, values))))
        elif dict in types:
            self._add_objects(list(filter(None, values)))

    def _add_objects(self, objects: list[dict[str, Any]]) -> None:
        keys = dict.fromkeys(chain.from_iterable(objects))
        self._is_mixed = len(keys.keys() | self.members) > MAX_INNER_KEYS
        for key in () if self._is_mixed else keys:
            member = self.members.setdefault(key, _JsonTypes(self._depth + 1))
            member.add([item.get(key) for item in objects])

    def add_known(self, values: pa.Array) -> None:
        """As ``add``, for values of the type found so far. Only an integer's size can be new."""
        if pa.types.is_struct(values.type):
            for key, member in members_of(values):
                self.members[key].add_known(member)
        elif self._items:
            self._items.add_known(values.flatten())
        elif pa.types.is_integer(values.type):
            self.add(list(pc.min_max(values).as_py().values()))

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
            return pa.float64() if self._fit_float else None
        if int in self._types:
            return pa.int64() if self._fit_int64 else None
        return pa.string() if str in self._types else pa.bool_() if self._types else pa.null()


class JsonLinesFile(TextFile):
    is_sparse = True

    def __init__(self, path: Path, encoding: str | None = None) -> None:
        super().__init__(path, encoding)
        self._keys: dict[str, None] = {}
        self._has_bad_lines = False

    def examine(self, survey: TableSurvey, on_error: OnError) -> None:
        for rows in self._first_pass(on_error, partial(self._read_known, survey)):
            if isinstance(rows, pa.RecordBatch):
                for key, values in zip(rows.schema.names, rows.columns, strict=True):
                    survey.kinds[key].add_known(values)
                survey.add(rows)
                continue
            keys = dict.fromkeys(chain.from_iterable(rows))
            self._keys |= keys
            if len(self._keys) > MAX_KEYS:
                raise DataError(
                    f"{self.path}: its rows have more than {MAX_KEYS:,} different keys."
                )
            for key in keys:
                survey.kinds.setdefault(key, _JsonTypes()).add([row.get(key) for row in rows])
                if _holds_json(survey.kinds[key].field(key)) and _needs_text(
                    [row.get(key) for row in rows]
                ):
                    survey.not_finite.add(key)
            for some in _runs(rows, len(keys)):
                present = dict.fromkeys(chain.from_iterable(some))
                survey.add(_batch(some, [survey.kinds[key].field(key) for key in present]))

    def _read_known(
        self, survey: TableSurvey, blocks: Iterator[Block]
    ) -> Iterator[tuple[Block, pa.RecordBatch | None]]:
        """Threads read ahead with the types known so far. A block is read again if they change."""

        def read(job: tuple[Block, pa.Schema]) -> tuple[Block, pa.Schema, pa.RecordBatch | None]:
            block, schema = job
            return block, schema, read_known(block.data, list(schema), _BATCH_CELLS)

        jobs = ((block, self.schema(survey)) for block in blocks)
        for block, assumed, batch in map_on_threads(read, jobs, min(core_count(), _MOST_THREADS)):
            if not assumed.equals(schema := self.schema(survey), check_metadata=True):
                *_, batch = read((block, schema))
            yield block, batch

    def schema(self, survey: TableSurvey) -> pa.Schema:
        return pa.schema([survey.kinds[key].field(key) for key in self._keys])

    def with_own_types(self, schema: pa.Schema, survey: TableSurvey) -> pa.Schema:
        """Objects stay as they are written. As structs, each would get the keys of all others."""
        return pa.schema(
            pa.field(field.name, pa.string(), metadata=JSON_TEXT)
            if _would_change(field, survey) and field.name not in survey.not_finite
            else field
            for field in schema
        )

    def read(
        self, partition: Partition, schema: pa.Schema, on_error: OnError
    ) -> Iterator[pa.RecordBatch]:
        # The first pass has checked each number and key. If all were plain, none needs it again.
        is_plain = not self._has_bad_lines and not any(map(_holds_json, schema))
        fields = [field for field in schema if field.name in self._keys]
        for block in self._blocks(partition, on_error):
            if is_plain and (
                batch := read_known(block.data, fields, _BATCH_CELLS, others_allowed=True)
            ):
                yield batch
                continue
            rows = None
            with suppress(msgspec.DecodeError):
                rows = self._parse_plain(block.data) if is_plain else None
            for some in _runs(rows or self._parse(block, on_error), len(schema)):
                yield _batch(some, fields)

    def _parse_plain(self, data: bytes) -> list[dict[str, Any]]:
        return msgspec.json.Decoder(dict[str, Any]).decode_lines(data)

    def _parse(self, block: Block, on_error: OnError) -> list[dict[str, Any]]:
        rows = []
        lines = block.data.decode().split(self._newline.decode())
        for number, line in enumerate(lines, start=block.line):
            try:
                if line := line.strip():
                    rows.append(parse_row(line))
            except (ValueError, RecursionError) as error:
                self._has_bad_lines = True
                on_error(self.bad_line(number, _cause(line, error)))
        return rows


def parse_row(text: str) -> dict[str, Any]:
    """An object, with every digit kept. Raises ``ValueError`` or ``RecursionError``."""
    row: dict[str, Any] = _decode(text)
    if type(row) is not dict:
        raise ValueError("it is not a JSON object")
    _check_surrogates(text, row)
    return row


def parse_rows(text: str) -> list[dict[str, Any]]:
    """An array of what ``parse_row`` takes."""
    rows: list[dict[str, Any]] = _decode(text)
    if set(map(type, rows)) - {dict}:
        raise ValueError("an item is not a JSON object")
    _check_surrogates(text, rows)
    return rows


def cause_of(error: Exception, *, columns: bool = True) -> str:
    """Why ``parse_row`` failed. ``columns`` is whether the text was a whole line."""
    if isinstance(error, json.JSONDecodeError):
        return f"it is not JSON ({error.msg}{f': column {error.colno}' if columns else ''})"
    return "it is nested too deeply" if isinstance(error, RecursionError) else str(error)


def _check_surrogates(text: str, value: Any) -> None:
    if "\\ud" in text or "\\uD" in text:
        _encode(value)  # Half of a surrogate pair is legal in JSON, but not in UTF-8.


def _cause(line: str, error: Exception) -> str:
    if line.startswith("[") or line == "{":
        program = "." if line == "{" else "'.[]'"
        return f"JSON Lines has one whole object on each line; `jq -c {program}` makes that"
    return NOT_UTF8 if "\0" in line[:2] else cause_of(error)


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


def _would_change(field: pa.Field, survey: TableSurvey) -> bool:
    """Whether it has objects, or lists that make no array and whose integers would be floats."""
    item = innermost(field.type)[0]
    is_ragged = (field.name,) in survey.irregular
    return bool(pa.types.is_struct(item) or (is_ragged and pa.types.is_floating(item)))


def _needs_text(values: list[Any]) -> bool:
    """Whether they hold a number that a ``json`` field cannot: NaN, or one of too many digits."""
    while values:
        if not {_NonFinite, msgspec.Raw}.isdisjoint(map(type, values)):
            return True
        nested = (v.values() if type(v) is dict else v for v in values if type(v) in (dict, list))
        values = list(chain.from_iterable(nested))
    return False


def _runs(rows: list[dict[str, Any]], columns: int) -> Iterator[list[dict[str, Any]]]:
    """A row has a cell in every column, however few keys it has."""
    step = max(_BATCH_CELLS // max(columns, 1), 1)
    return (rows[start : start + step] for start in range(0, len(rows), step))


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
