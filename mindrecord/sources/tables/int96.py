"""Spark's old timestamps. Arrow reads them as nanoseconds, which wrap outside 1677 to 2262."""

import base64
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from mindrecord.format.batch import Ints
from mindrecord.storage.shards.arrow_types import is_list

_WRAP_MICROSECONDS = 2**64 // 1000 + 1


@dataclass
class TimeFacts:
    """What the int96 values of a column say about the unit that holds them."""

    is_from_arrow: bool
    #: Whether the schema that Arrow stored says that the values had no nanoseconds.
    was_coarse: bool
    wraps: bool = False
    #: Whether microseconds would drop digits.
    is_fine: bool = False
    #: Older Arrow releases gave times before 1970 a negative time of day. Read as nanoseconds it
    #: wraps to the right value, but read as microseconds it comes out 584 years late.
    has_negative_times: bool = False

    def add(self, as_nanoseconds: pa.Array, as_microseconds: pa.Array) -> None:
        for nanos, micros in _times(as_nanoseconds, as_microseconds):
            gap = micros - nanos // 1000
            is_fine = nanos != micros * 1000  # The product wraps as they do.
            # Arrow holds no time with nanoseconds in a coarser unit, or outside their years.
            is_negative = ((gap != 0) | self.was_coarse) & is_fine & self.is_from_arrow
            wraps_right = is_negative & (nanos < 0) & (gap > 0) & (gap <= _WRAP_MICROSECONDS)
            self.wraps |= bool((((gap != 0) | is_negative) & ~wraps_right).any())
            self.is_fine |= bool(is_fine.any())
            self.has_negative_times |= bool(is_negative.any())


def facts_from(footer: pq.FileMetaData, columns: Iterable[int]) -> list[TimeFacts]:
    """What is known of the columns at these positions before a value is read."""
    is_from_arrow = (footer.created_by or "").startswith("parquet-cpp")
    stored = (footer.metadata or {}).get(b"ARROW:schema")
    types = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored))).types if stored else []
    coarse = {position for position, kind in enumerate(types) if "timestamp[ns" not in str(kind)}
    return [TimeFacts(is_from_arrow, position in coarse) for position in columns]


def _times(nanos: pa.Array, micros: pa.Array) -> Iterator[tuple[Ints, Ints]]:
    """The two readings of each int96 leaf of a column, less its nulls."""
    if nanos.type == micros.type:
        return
    if pa.types.is_struct(nanos.type):
        for members in zip(nanos.flatten(), micros.flatten(), strict=True):
            yield from _times(*members)
    elif is_list(nanos.type):
        yield from _times(nanos.flatten(), micros.flatten())
    elif pa.types.is_map(nanos.type):
        yield from _times(nanos.values, micros.values)
    else:
        yield _numbers(nanos), _numbers(micros)


def _numbers(times: pa.Array) -> Ints:
    return np.asarray(times.drop_null().cast(pa.int64()))
