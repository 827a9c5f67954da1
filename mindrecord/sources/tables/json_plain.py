"""JSON Lines through Arrow's own reader, which is several times as fast and releases the GIL.

It would guess types and round numbers, so it gets only blocks whose types are already known.
"""

import numpy as np
import pyarrow as pa
import pyarrow.json

_OPEN, _CLOSE, _RETURN, _NEWLINE = b"{}\r\n"


def read_known(
    data: bytes, fields: list[pa.Field], most_cells: int, *, others_allowed: bool = False
) -> pa.RecordBatch | None:
    """The rows, if each line is one sound object whose values have the types of ``fields``."""
    if not fields or not all(map(_is_read_exactly, fields)):
        return None
    lines = _count_objects(data)
    if not 0 < lines * len(fields) <= most_cells:
        return None
    reading = pa.json.ReadOptions(use_threads=False, block_size=len(data))
    parsing = pa.json.ParseOptions(
        pa.schema(fields), False, "ignore" if others_allowed else "error"
    )
    try:
        table = pa.json.read_json(pa.BufferReader(data), reading, parsing)
        table.validate(full=True)  # Some versions let half of a surrogate pair through.
    except pa.ArrowException:
        return None
    return table.combine_chunks().to_batches()[0] if len(table) == lines else None


def _is_read_exactly(field: pa.Field) -> bool:
    """Metadata marks a column of JSON text. Floats need a look at their digits."""
    if field.metadata:
        return False
    if pa.types.is_struct(field.type):
        return all(map(_is_read_exactly, field.type))
    if pa.types.is_list(field.type):
        return _is_read_exactly(field.type.value_field)
    return field.type in (pa.string(), pa.int64(), pa.bool_())


def _count_objects(data: bytes) -> int:
    """The number of lines, or 0 unless each is between braces. No object then spans two."""
    if not data.startswith(b"{") or not data.endswith(b"\n") or b"\0" in data:
        return 0
    text = np.frombuffer(data, np.uint8)
    ends = np.flatnonzero(text == _NEWLINE)
    firsts, lasts = text[ends[:-1] + 1], text[ends - 1 - (text[ends - 1] == _RETURN)]
    return len(ends) if (firsts == _OPEN).all() and (lasts == _CLOSE).all() else 0
