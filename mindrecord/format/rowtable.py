"""The row table: where each row's two entries lie and, in our files, their checksums."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mindrecord import kernel
from mindrecord.format.batch import Array, Ints
from mindrecord.format.header import Header
from mindrecord.format.schema import Schema
from mindrecord.kernel.fault import BadRecord

#: Offsets are from the start of the file and point at an entry's length prefix; sizes include it.
PLACES = np.dtype(
    [("raw_offset", "<u8"), ("blob_offset", "<u8"), ("raw_size", "<u4"), ("blob_size", "<u4")]
)


def table_dtype(schema: Schema) -> np.dtype[Any]:
    """A stored row: its places, and a CRC32C of the raw payload and of each blob field."""
    parts = 1 + max(1, len(schema.blob_fields))
    return np.dtype([*PLACES.descr, ("checksums", "<u4", (parts,))])


def find_places(header: Header, file: memoryview, blob_sizes: Ints | None = None) -> Array:
    """Build a table without checksums by stepping through the pages.

    ``blob_sizes`` from the index saves the steps through the blob pages. Raises ``BadRecord``.
    """
    table = np.empty(header.rows, PLACES)
    for kind, rows, start, size in page_runs(header):
        if kind == "blob" and blob_sizes is not None:
            sizes = blob_sizes[rows]
        else:
            sizes = _walk(file[start : start + size], rows)
        if sizes.sum() != size:
            raise BadRecord(rows.start, "the records from here on do not fill their page")
        table[f"{kind}_offset"][rows] = start + sizes.cumsum() - sizes
        table[f"{kind}_size"][rows] = sizes
    return table


def page_runs(header: Header) -> Iterator[tuple[str, slice, int, int]]:
    """For each group's raw and blob entries: the kind, the rows, the file offset and the size."""
    page_start = header.blueprint.page_start
    for group in header.groups:
        rows = slice(group.first_row, group.first_row + group.rows)
        yield "raw", rows, page_start(group.raw_page) + group.raw_offset, group.raw_size
        yield "blob", rows, page_start(group.blob_page), group.blob_size


def _walk(page: memoryview, rows: slice) -> Ints:
    sizes = np.empty(rows.stop - rows.start, np.int64)
    whole = kernel.active.walk(page, sizes)
    if whole < len(sizes):
        raise BadRecord(rows.start + whole, "the record does not match its length")
    return sizes


def record_sizes(places: Array, blobs: bool = True) -> Ints:
    """The bytes of each row in a part of a row table."""
    sizes: Ints = places["raw_size"].astype(np.int64)
    return sizes + places["blob_size"] if blobs else sizes
