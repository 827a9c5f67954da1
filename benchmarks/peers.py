"""Other formats, each opened and read in shuffled batches with its default settings.

Results stay in each peer's own form, which favours it. This runs in the peers' environment.
"""

import pickle
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.workloads import BATCH, ROWS, make_rows

NAMES = "Lance", "ArrayRecord", "Arrow"


def write_all(workload: str, folder: str) -> None:
    import lance
    import pyarrow as pa
    from array_record.python.array_record_module import ArrayRecordWriter

    rows = list(make_rows(workload, ROWS[workload]))
    table = pa.Table.from_pylist(rows)
    lance.write_dataset(table, f"{folder}/Lance")
    with pa.ipc.new_file(f"{folder}/Arrow", table.schema) as file:
        file.write_table(table)
    records = ArrayRecordWriter(f"{folder}/ArrayRecord", "group_size:1,uncompressed")
    for row in rows:
        records.write(pickle.dumps(list(row.values())))
    records.close()


def time_batches(peer: str, count: int, folder: str) -> float:
    import lance
    import pyarrow as pa
    import pyarrow.compute
    from array_record.python.array_record_module import ArrayRecordReader

    pa.array(np.arange(1)).take([0])  # Whatever Arrow imports on first use stays off the clock.
    path = f"{folder}/{peer}"
    start = time.perf_counter()
    if peer == "Lance":
        return _epoch(lance.dataset(path).take, count, start)
    if peer == "Arrow":
        return _epoch(pa.ipc.open_file(pa.memory_map(path)).read_all().take, count, start)
    reader = ArrayRecordReader(path)
    return _epoch(lambda rows: reader.read(rows.tolist()), count, start)


def time_gather(count: int, row_bytes: int) -> float:
    """The limit: rows of the same mean size, copied from an array that is already in memory."""
    rows = np.ones((count, row_bytes), np.uint8)
    out = np.ones((BATCH, row_bytes), np.uint8)
    return _epoch(lambda at: rows.take(at, 0, out[: len(at)], "clip"), count, time.perf_counter())


def _epoch(take: Callable[[Any], Any], count: int, start: float) -> float:
    order = np.random.default_rng().permutation(count)
    seen = sum(len(take(order[at : at + BATCH])) for at in range(0, count, BATCH))
    seconds = time.perf_counter() - start
    if seen != count:
        raise RuntimeError(f"Read {seen} of {count} rows.")
    return seconds
