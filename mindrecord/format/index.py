"""The SQLite index beside each data file. MindSpore needs it; it can always be rebuilt."""

import sqlite3
import struct
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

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


class Chunk(NamedTuple):
    """Consecutive rows: their ids, their part of the row table, and their index fields."""

    rows: Ints
    places: Array
    values: Batch


def index_path(data_path: Path) -> Path:
    return data_path.with_name(data_path.name + ".db")


def write_index(path: Path, header: Header, chunks: Iterable[Chunk]) -> None:
    """Write a new index for the shard that ``header`` describes."""
    fields = [header.blueprint.schema.fields[name] for name in header.blueprint.index_fields]
    columns = [
        # Smaller and faster to fill than MindSpore's compound key, and as good to it.
        "ROW_ID INTEGER PRIMARY KEY",
        *(f"{name} INT NOT NULL" for name in _PLACE_COLUMNS),
        *(f'INC_{k} INT, "{f.name}_0" {_SQL_TYPES[f.type[:3]]}' for k, f in enumerate(fields)),
    ]
    row = f"({','.join(['?'] * (1 + len(_PLACE_COLUMNS)) + ['0,?'] * len(fields))})"
    try:
        with closing(sqlite3.connect(path)) as db:
            # The file has no final name yet, so a journal would protect nothing.
            db.executescript(
                f"""PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF;
                PRAGMA application_id={_APPLICATION_ID}; PRAGMA user_version={_stamp(header)};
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


def index_fault(path: Path, header: Header) -> str | None:
    """Say, at a glance, why the index at ``path`` does not serve its data file."""
    try:
        with path.open("rb", buffering=0) as file:
            magic, page_size, pages, stamp, _ = _FILE_HEADER.unpack(file.read(_FILE_HEADER.size))
            size = file.seek(0, 2)
        if magic != b"SQLite format 3\0" or size < pages * (2**16 if page_size == 1 else page_size):
            return "is damaged"
        if header.extras:
            name = path.name.removesuffix(".db")
            return None if stamp == _stamp(header, name) else "is stale"
        last_row = query(path, header, "SELECT coalesce(max(ROW_ID), -1) FROM INDEXES")
        return None if last_row == [(header.rows - 1,)] else "is stale"
    except FileNotFoundError:
        return "is missing"
    except (OSError, struct.error, sqlite3.Error):
        return "is damaged"


def was_ours(path: Path) -> bool:
    """Whether we made this index. The mark outlives an append by MindSpore."""
    with path.open("rb", buffering=0) as file:
        return bool(_FILE_HEADER.unpack(file.read(_FILE_HEADER.size))[-1] == _APPLICATION_ID)


def read_blob_sizes(path: Path, header: Header) -> Ints | None:
    """Each row's blob entry size according to the index, or None if it has no sound answer."""
    sizes = "SELECT PAGE_OFFSET_BLOB_END - PAGE_OFFSET_BLOB AS size FROM INDEXES ORDER BY ROW_ID"
    try:
        [(text,)] = query(path, header, f"SELECT group_concat(CAST(size AS INT)) FROM ({sizes})")
    except sqlite3.Error:
        return None
    found = np.fromstring(text or "", np.int64, sep=",")
    sound = len(found) == header.rows and PREFIX <= found.min() <= found.max() < 2**32
    return found if sound else None


def query(path: Path, header: Header, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
    """Run ``sql`` with no lock and no side file. Raises ``sqlite3.Error``."""
    # A table may really be an endless view, so the work is capped.
    steps_left = iter(range(10 + header.rows // 50))
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as db:
        db.set_progress_handler(lambda: next(steps_left, None) is None, 10_000)
        try:
            return db.execute(sql, parameters).fetchall()
        except (UnicodeDecodeError, MemoryError) as error:  # How some damage surfaces.
            raise sqlite3.DatabaseError(error) from error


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
