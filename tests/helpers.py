import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import mindrecord

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"

SCHEMA = {
    "label": {"type": "int32"},
    "name": {"type": "string"},
    "data": {"type": "bytes"},
    "ids": {"type": "int64", "shape": [-1]},
}


def unavailable(reason):
    """Skip, except in CI, where everything must be there."""
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


def make_rows(count, start=0, size=20):
    """Rows of SCHEMA. Each ``label`` is the row's number, and the rest follows from it."""
    return [
        {
            "label": n,
            "name": f"row {n}",
            "data": np.random.default_rng(n).bytes(size + n % 7),
            "ids": np.arange(1 + n % 5) * 10 ** n.bit_count() - n,
        }
        for n in range(start, start + count)
    ]


def write(path, rows, schema=SCHEMA, **options):
    with mindrecord.create(path, schema, **options) as out:
        for row in rows:
            out.write(row)
    return path


def write_shards(path, rows, shards, schema=SCHEMA, package=mindrecord, overwrite=False):
    """Write with ``FileWriter`` and small pages; read order is ``rows``. Returns shard 0."""
    writer = package.FileWriter(str(path), shards, overwrite)
    writer.set_header_size(2**14)
    writer.set_page_size(2**15)
    writer.add_schema(schema)
    if rows:
        writer.write_raw_data(rows)
    writer.commit()
    return Path(f"{path}{'0' * len(str(shards - 1)) if shards > 1 else ''}")


def plain(value):
    """A form that ``==`` compares exactly: types, shapes and NaN included."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        content = plain(value.tolist()) if value.dtype == object else value.tobytes()
        return str(value.dtype), value.shape, content
    if isinstance(value, float):
        return "float", repr(value)
    if isinstance(value, str | bytes | int | None):
        return value
    return [plain(item) for item in value]


def snapshot(folder):
    """Every visible file's bytes, by name."""
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def least_peak(work):
    """The most memory that ``work`` holds at once, in the better of two runs.

    The whole process is traced, so one run may be charged for an import or for a table that grows.
    """
    peaks = []
    for _ in range(2):
        tracemalloc.start()
        try:
            work()
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    return min(peaks)
