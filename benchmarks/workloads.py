"""The four workloads, and the lines that both packages run on them. This needs NumPy alone."""

import os
import shutil
import time
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

ROWS = {"cifar": 100_000, "photos": 3_000, "tokens": 20_000, "table": 300_000}
BATCH = 256
CORES = len(os.sched_getaffinity(0))

_LABEL, _BYTES, _TEXT = {"type": "int32"}, {"type": "bytes"}, {"type": "string"}
SCHEMAS: dict[str, dict[str, Any]] = {
    "cifar": {"label": _LABEL, "data": _BYTES},
    "photos": {"label": _LABEL, "name": _TEXT, "data": _BYTES},
    "tokens": {"ids": {"type": "int32", "shape": [-1]}},
    "table": {
        "label": _LABEL,
        "user": {"type": "int64"},
        "score": {"type": "float64"},
        "name": _TEXT,
    },
}


def make_rows(workload: str, count: int) -> Iterator[dict[str, Any]]:
    random = np.random.default_rng(0)
    for n in range(count):
        if workload == "cifar":
            yield {"label": n % 10, "data": random.bytes(3072)}
        elif workload == "photos":
            size = random.integers(60_000, 160_000)
            yield {"label": n % 1000, "name": f"photo_{n}.jpg", "data": random.bytes(size)}
        elif workload == "tokens":
            yield {"ids": (150_000 ** random.random(2048)).astype(np.int32)}
        else:
            yield {
                "label": n % 100,
                "user": n * 7919 + 2**33,
                "score": random.random(),
                "name": f"item{n}",
            }


def time_write(package: str, workload: str, count: int, folder: str, sync: bool = False) -> float:
    module = import_module({"mindspore": "mindspore.mindrecord"}.get(package, package))
    writer_class = module.FileWriter
    rows = list(make_rows(workload, count))
    shutil.rmtree(folder, ignore_errors=True)
    os.makedirs(folder)
    os.sync()  # So that no run waits for the pages of the one before.
    start = time.perf_counter()
    writer = writer_class(f"{folder}/data.mindrecord", 4)
    writer.add_schema(SCHEMAS[workload])
    for at in range(0, count, 1000):
        writer.write_raw_data(rows[at : at + 1000])
    writer.commit()
    if sync:
        os.sync()
    return time.perf_counter() - start


def time_read(package: str, task: str, count: int, folder: str, cold: bool = False) -> float:
    """``task`` is batches, rows, first row or first batch."""
    ds = import_module(f"{package}.dataset")
    ds.config.set_num_parallel_workers(CORES)
    first = str(min(Path(folder).glob("*.mindrecord*")))
    if cold:
        evict(folder)
    start = time.perf_counter()
    data = ds.MindDataset(first, shuffle=True, num_parallel_workers=CORES)
    if "batch" in task:
        iterator = data.batch(BATCH).create_tuple_iterator(num_epochs=1, output_numpy=True)
    else:
        iterator = data.create_dict_iterator(num_epochs=1, output_numpy=True)
    if task.startswith("first"):
        next(iterator)
        return time.perf_counter() - start
    seen = sum(len(batch[0]) for batch in iterator) if "batch" in task else sum(1 for _ in iterator)
    seconds = time.perf_counter() - start
    if seen != count:
        raise RuntimeError(f"Read {seen} of {count} rows.")
    return seconds


def evict(folder: str) -> None:
    """Drop a folder's files from the page cache."""
    for path in Path(folder).iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
