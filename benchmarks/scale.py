"""Ten times each workload; 20 million rows in 1,000 shards; memory; and start-up time."""

import shutil
import subprocess
import time
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks.harness import MINDSPORE, OURS, REPEATS, best, call, print_table
from benchmarks.workloads import BATCH, ROWS, SCHEMAS, evict, make_rows, time_read, time_write

MANY_ROWS, MANY_SHARDS = 20_000_000, 1000
LARGE_BYTES = 5 * 10**9
EPOCHS = 20


def main(scratch: Path) -> None:
    folder = scratch / "data"
    print_table(
        "Time per row at ten times the rows, as a multiple of that at the usual size",
        ["Workload", "write", "shuffled batches"],
        [[workload, *_growth(workload, folder)] for workload in ROWS],
    )
    figures = [*_many_rows(folder), *_memory(folder), *_start_up(folder)]
    print_table("Scale and memory", ["Measure", "Value"], figures)


def _growth(workload: str, folder: Path) -> list[float]:
    per_row = []
    for count in ROWS[workload], 10 * ROWS[workload]:
        write = best(OURS, time_write, "mindrecord", workload, count, folder)
        read = best(OURS, time_read, "mindrecord", "batches", count, folder)
        per_row.append(np.array([write, read]) / count)
    shutil.rmtree(folder)
    return list((per_row[1] / per_row[0]).tolist())


def _many_rows(folder: Path) -> list[tuple[str, float]]:
    call(OURS, write_many, folder)
    ours = best(OURS, time_read, "mindrecord", "first batch", MANY_ROWS, folder)
    theirs = call(MINDSPORE, time_read, "mindspore", "first batch", MANY_ROWS, folder)
    seconds, private = call(OURS, read_many, folder)
    shutil.rmtree(folder)
    return [
        ("20 million rows in 1,000 shards: seconds to the first shuffled batch", ours),
        ("The same as a share of MindSpore's (one run), in percent", 100 * ours / theirs),
        ("Rows per second over that epoch", MANY_ROWS / seconds),
        ("Private bytes per row, at their peak in that epoch", private / MANY_ROWS),
    ]


def _memory(folder: Path) -> list[tuple[str, float]]:
    peak = call(OURS, write_large, folder)
    label_share = call(OURS, read_labels, folder)
    call(OURS, time_write, "mindrecord", "cifar", ROWS["cifar"], folder)
    after = call(OURS, creep, folder)
    return [
        ("Peak memory in MB while writing 5 GB of photos", peak / 1e6),
        ("Percent of those files that reading every label takes from disk", 100 * label_share),
        *(
            (f"Private memory in MB after {n} cifar epochs", after[n - 1] / 1e6)
            for n in (1, 10, 20)
        ),
    ]


def _start_up(folder: Path) -> list[tuple[str, float]]:
    def seconds(*command: object) -> float:
        start = time.perf_counter()
        subprocess.run(list(map(str, command)), check=True, capture_output=True)
        return time.perf_counter() - start

    count = min(seconds(OURS.with_name("mindrecord"), "count", folder) for _ in range(REPEATS))
    load = min(seconds(MINDSPORE, "-c", "import mindspore") for _ in range(REPEATS))
    return [
        ("`mindrecord count` as a share of importing MindSpore, in percent", 100 * count / load)
    ]


def write_many(folder: str) -> None:
    import mindrecord

    each = MANY_ROWS // MANY_SHARDS
    rows = list(make_rows("table", each))
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    with mindrecord.create(f"{folder}/one/data", SCHEMAS["table"], index=["label"]) as out:
        out.write_batch(columns)
    # Every shard gets the same records, so the size at which one is full is known.
    size = (
        import_module("mindrecord.storage.shards.shard")
        .Shard(Path(folder, "one/data"))
        .header.stored_bytes
    )
    shutil.rmtree(f"{folder}/one")
    path = f"{folder}/data.mindrecord"
    with mindrecord.create(path, SCHEMAS["table"], index=["label"], shard_size=size) as out:
        for _ in range(MANY_SHARDS):
            out.write_batch(columns)
    if (shards := len(list(Path(folder).glob("*.db")))) != MANY_SHARDS:
        raise RuntimeError(f"Wrote {shards} shards.")


def read_many(folder: str) -> tuple[float, int]:
    import mindrecord.dataset as ds

    before = peak = private_bytes()
    start = time.perf_counter()
    for number, _ in enumerate(ds.MindDataset(folder).batch(BATCH)):
        if number % 1000 == 0:
            peak = max(peak, private_bytes())
    return time.perf_counter() - start, peak - before


def write_large(folder: str) -> int:
    import mindrecord

    with mindrecord.create(f"{folder}/data.mindrecord", SCHEMAS["photos"]) as out:
        for row in make_rows("photos", LARGE_BYTES // 110_000):
            out.write(row)
    return _status("VmHWM")


def read_labels(folder: str) -> float:
    import mindrecord.dataset as ds

    evict(folder)
    before = _disk_reads()
    for _ in ds.MindDataset(folder, ["label"]).batch(BATCH):
        pass
    return (_disk_reads() - before) / LARGE_BYTES


def creep(folder: str) -> list[int]:
    import mindrecord.dataset as ds

    data, after = ds.MindDataset(folder).map(lambda label: label + 1, "label").batch(BATCH), []
    for _ in range(EPOCHS):
        for _ in data:
            pass
        after.append(private_bytes())
    return after


def private_bytes() -> int:
    """What no other process can share: anonymous memory, and the page tables of our mappings."""
    return _status("RssAnon") + _status("VmPTE")


def _status(name: str) -> int:
    return 1024 * int(Path("/proc/self/status").read_text().split(f"{name}:")[1].split()[0])


def _disk_reads() -> int:
    return int(Path("/proc/self/io").read_text().split("read_bytes:")[1].split()[0])
