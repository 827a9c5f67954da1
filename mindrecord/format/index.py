"""The SQLite index beside each data file. MindSpore needs it; it can always be rebuilt."""

import math
import os
import sqlite3
import struct
import zlib
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from mindrecord.format.batch import Array, Batch, Ints
from mindrecord.format.header import PREFIX, Header, digest

_APPLICATION_ID = int.from_bytes(b"MRec", "big")
_SQL_TYPES = {"int": "INTEGER", "flo": "REAL", "str": "TEXT"}
_PLACE_COLUMNS = (
    "PAGE_ID_RAW",
    "PAGE_OFFSET_RAW",
    "PAGE_OFFSET_RAW_END",
    "ROW_GROUP_ID",
    "PAGE_ID_BLOB",
    "PAGE_OFFSET_BLOB",
    "PAGE_OFFSET_BLOB_END",
)
_MAX_VARIABLES = 999  # The least that any SQLite allows in one statement.
# From SQLite's file header: magic, page size, page count, user_version, application_id.
_FILE_HEADER = struct.Struct(">16sH10xI28xI4xI")
# SQLite has no checksums. Ours is the file's "schema cookie", which may be any number.
_COOKIE = slice(40, 44)


class Chunk(NamedTuple):
    """Consecutive rows: their ids, their part of the row table, and their index fields."""

    rows: Ints
    places: Array
    values: Batch


def index_path(data_path: Path) -> Path:
    return data_path.with_name(data_path.name + ".db")


def write_index(path: Path, header: Header, chunks: Iterable[Chunk]) -> None:
    """Write a new index for the shard that ``header`` describes."""
    fields = [header.blueprint.stored_schema.fields[name] for name in header.blueprint.index_fields]
    columns = [
        # Smaller and faster to fill than MindSpore's compound key, and as good to it.
        "ROW_ID INTEGER PRIMARY KEY",
        *(f"{name} INT NOT NULL" for name in _PLACE_COLUMNS),
        *(f'INC_{k} INT, "{f.name}_0" {_SQL_TYPES[f.type[:3]]}' for k, f in enumerate(fields)),
    ]
    row = f"({','.join(['?'] * (1 + len(_PLACE_COLUMNS)) + ['0,?'] * len(fields))})"
    try:
        # The file has no final name yet, so neither a lock nor a journal would protect anything.
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?nolock=1", uri=True)) as db:
            db.executescript(
                f"""PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF;
                PRAGMA application_id={_APPLICATION_ID if header.extras else 0};
                PRAGMA user_version={_stamp(header)};
                BEGIN;
                CREATE TABLE INDEXES({", ".join(columns)});
                CREATE TABLE SHARD_NAME(NAME TEXT NOT NULL);"""
            )
            db.execute("INSERT INTO SHARD_NAME VALUES (?)", [header.addresses[header.shard_id]])
            for chunk in chunks:
                _insert(db, row, _cells(header, chunk))
            db.commit()
    except sqlite3.OperationalError as error:
        raise OSError(f"{path}: {error}") from error
    with path.open("r+b") as file:
        _, checksum = _checksums(file)
        file.seek(_COOKIE.start)
        file.write(checksum)


def index_fault(path: Path, header: Header) -> str | None:
    """Say, at a glance, why the index at ``path`` does not serve its data file."""
    try:
        if fault := fault_at_start(*_start_and_size(path), header, path.name.removesuffix(".db")):
            return fault
        if header.extras:
            return None
        last_row = query(path, header, "SELECT coalesce(max(ROW_ID), -1) FROM INDEXES")
        return None if last_row == [(header.rows - 1,)] else "is stale"
    except FileNotFoundError:
        return "is missing"
    except (OSError, sqlite3.Error):
        return "is damaged"


def fault_at_start(start: bytes | memoryview, size: int, header: Header, name: str) -> str | None:
    """What an index's first bytes and its size say against it, for the data file ``name``."""
    if len(start) < _FILE_HEADER.size:
        return "is damaged"
    magic, page_size, pages, stamp, _ = _FILE_HEADER.unpack_from(start)
    if magic != b"SQLite format 3\0" or size < pages * (2**16 if page_size == 1 else page_size):
        return "is damaged"
    return "is stale" if header.extras and stamp != _stamp(header, name) else None


def checked_index_fault(path: Path, header: Header) -> str | None:
    """As ``index_fault``, but read all of an index of ours, so that its answers can be trusted."""
    fault = index_fault(path, header)
    if fault or not header.extras:
        return fault
    try:
        with path.open("rb") as file:
            stored, actual = _checksums(file)
    except FileNotFoundError:  # A commit has just removed it.
        return "is missing"
    return None if stored == actual else "is damaged"


def thorough_index_fault(path: Path, header: Header, chunks: Iterable[Chunk]) -> str | None:
    """As ``checked_index_fault``, but without a checksum compare every cell with the rows."""
    if (fault := checked_index_fault(path, header)) or header.extras:
        return fault
    fields = [f'"{name}_0"' for name in header.blueprint.index_fields]
    # Qualified, because SQLite takes a quoted name that is no column for a string.
    columns = ", ".join(f"INDEXES.{name}" for name in ["ROW_ID", *_PLACE_COLUMNS, *fields])
    select = f"SELECT {columns} FROM INDEXES WHERE ROW_ID BETWEEN ? AND ? ORDER BY ROW_ID"
    try:
        if query(path, header, "PRAGMA integrity_check(1)") != [("ok",)]:
            return "is damaged"
        if query(path, header, "SELECT NAME FROM SHARD_NAME") != [(path.name.removesuffix(".db"),)]:
            return "belongs to another file"
        for chunk in chunks:
            found = query(path, header, select, chunk.rows[[0, -1]].tolist())
            wanted = list(zip(*_cells(header, chunk), strict=True))
            if found != wanted and not (
                len(found) == len(wanted) and all(map(_stands_for, chain(*found), chain(*wanted)))
            ):
                return "does not match the rows"
    except sqlite3.Error:
        return "is damaged"
    return None


def was_ours(path: Path) -> bool:
    """Whether a sound index was made for our extras. The mark outlives an append by MindSpore."""
    return bool(_FILE_HEADER.unpack(_start_and_size(path)[0])[-1] == _APPLICATION_ID)


def read_sizes(path: Path, header: Header, kind: str) -> Ints | None:
    """The size of each row's raw or blob entry, or None if the index has no sound answer."""
    size = f"PAGE_OFFSET_{kind.upper()}_END - PAGE_OFFSET_{kind.upper()}"
    sizes = f"SELECT coalesce(CAST({size} AS INT), 0) AS size FROM INDEXES ORDER BY ROW_ID"
    try:
        [(text,)] = query(path, header, f"SELECT group_concat(size) FROM ({sizes})")
    except sqlite3.Error:
        return None
    found = np.fromstring(text or "", np.int64, sep=",")
    sound = 0 < len(found) == header.rows and PREFIX <= found.min() <= found.max() < 2**32
    return found if sound else None


def query(path: Path, header: Header, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
    """Run ``sql`` with no lock and no side file. Raises ``sqlite3.Error``."""
    # A table may really be an endless view, so the work is capped.
    steps_left = iter(range(10 + header.rows * (10 + len(header.blueprint.index_fields)) // 500))
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as db:
        db.set_progress_handler(lambda: next(steps_left, None) is None, 10_000)
        try:
            return db.execute(sql, parameters).fetchall()
        except (UnicodeDecodeError, MemoryError) as error:  # How some damage surfaces.
            raise sqlite3.DatabaseError(error) from error


def _start_and_size(path: Path) -> tuple[bytes, int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A FIFO must not hang us.
    try:
        return os.pread(descriptor, _FILE_HEADER.size, 0), os.lseek(descriptor, 0, os.SEEK_END)
    finally:
        os.close(descriptor)


def _checksums(file: BinaryIO) -> tuple[bytes, bytes]:
    """The checksum that an index holds, and the one that it should."""
    start = file.read(_COOKIE.stop)
    crc = zlib.crc32(start[: _COOKIE.start])
    while piece := file.read(2**20):
        crc = zlib.crc32(piece, crc)
    return start[_COOKIE], (crc % 2**31).to_bytes(4, "big")


def _stands_for(cell: object, value: object) -> bool:
    """MindSpore indexes a float by 15 digits, and a string up to its first NUL."""
    if isinstance(value, float) and isinstance(cell, int | float):
        return math.isclose(cell, value, rel_tol=1e-14)
    return cell == value or (isinstance(value, str) and cell == value.partition("\0")[0])


def _stamp(header: Header, name: str | None = None) -> int:
    """Ties an index to the rows and the name of one data file."""
    if not header.extras:
        return 0
    name = name or header.addresses[header.shard_id]
    return int(digest((header.extras.table_digest + name).encode(errors="replace")), 16) % 2**31


def _cells(header: Header, chunk: Chunk) -> list[list[Any]]:
    blueprint = header.blueprint
    first_rows = np.array([group.first_row for group in header.groups])

    def place(kind: str) -> list[Array]:
        offsets = chunk.places[f"{kind}_offset"].astype(np.int64) - blueprint.header_size
        page, start = np.divmod(offsets, blueprint.page_size)
        return [page, start, start + chunk.places[f"{kind}_size"]]

    groups = first_rows.searchsorted(chunk.rows, side="right") - 1
    columns = [chunk.rows, *place("raw"), groups, *place("blob")]
    for name in blueprint.index_fields:
        values = chunk.values[name]
        if values.dtype.kind == "f" and np.isnan(values).any():
            # SQLite would store NULL, which MindSpore reads as stray memory.
            values = np.where(np.isnan(values), "nan", values.astype(object))
        columns.append(values)
    return [column.tolist() for column in columns]


def _insert(db: sqlite3.Connection, row: str, columns: list[list[Any]]) -> None:
    """Insert many rows with each statement, which halves the time."""
    cells = list(chain.from_iterable(zip(*columns, strict=True)))
    step = max(1, _MAX_VARIABLES // len(columns)) * len(columns)
    for start in range(0, len(cells), step):
        some = cells[start : start + step]
        db.execute(
            f"INSERT INTO INDEXES VALUES {','.join([row] * (len(some) // len(columns)))}", some
        )
