"""``audit`` beside decoding on all cores, and ``filter`` and ``split`` beside copying the files.

The decoding peer is Pillow in a process for each core, which starts with the images in memory.
"""

import io
import multiprocessing
import os
import shutil
import threading
import time
from pathlib import Path

from PIL import Image

import mindrecord
from benchmarks.growth import private_megabytes
from benchmarks.harness import OURS, REPEATS, call, print_table
from benchmarks.pipeline_workloads import photo
from benchmarks.workloads import CORES

#: The format, the width and height, and the number of rows.
IMAGES = {
    "JPEG photos": ("JPEG", 500, 375, 4_000),
    "PNG photos": ("PNG", 500, 375, 600),
    "JPEG thumbnails": ("JPEG", 32, 32, 60_000),
    "PNG thumbnails": ("PNG", 32, 32, 60_000),
}
TEXT_ROWS = 1_000_000, 3_000_000
_DISTINCT = 32
_CLASSES = [f"class{number}" for number in range(10)]
_SCHEMA = {"label": {"type": "int32"}}

_files: list[bytes] = []


def main(scratch: Path) -> None:
    table = []
    for name, (*kind, rows) in IMAGES.items():
        _write_images(scratch / name, *kind, rows)
        ours, theirs = _fastest([(time_audit, scratch / name), (time_decoding, scratch / name)])
        table.append([name, rows / ours, rows / theirs, theirs / ours])
    print_table("Audit, in images a second", ["Images", "audit", "Pillow", "Ratio"], table)

    table = []
    for name, copies in {"no duplicates": 1, "each row twice": 2}.items():
        runs = []
        for rows in TEXT_ROWS:
            _write_texts(scratch / "text", rows, copies)
            runs.append(call(OURS, audit_memory, scratch / "text"))
        (_, small), (seconds, large) = runs
        growth = (large - small) * 1e6 / (TEXT_ROWS[1] - TEXT_ROWS[0])
        table.append([name, TEXT_ROWS[1] / seconds, large, growth])
    print_table("Audit of text", ["Rows", "Rows/s", "Peak MB", "Bytes for each more row"], table)

    _write_images(source := scratch / "photos", "JPEG", 500, 375, 10_000)
    works = "copy", "filter", "filter --column", "split"
    times = _fastest([(time_per_row, work, source, scratch / "derived") for work in works])
    table = [[work, 1 / own, times[0] / own] for work, own in zip(works, times, strict=True)]
    print_table("Deriving from 10,000 photos", ["Work", "Rows written a second", "Ratio"], table)


def time_audit(folder: str) -> float:
    audit, start = mindrecord.audit, time.perf_counter()
    assert not audit(folder).findings
    return time.perf_counter() - start


def time_decoding(folder: str) -> float:
    _files.extend(row["image"] for row in mindrecord.open(folder))
    _decode(0)
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        start = time.perf_counter()
        pool.map(_decode, range(len(_files)), chunksize=len(_files) // (8 * CORES))
        return time.perf_counter() - start


def audit_memory(folder: str) -> tuple[float, float]:
    """Seconds, and the peak of private memory in MB."""

    def watch() -> None:
        while True:
            samples[0] = max(samples[0], private_megabytes())
            time.sleep(0.002)

    audit, samples = mindrecord.audit, [0.0]
    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    audit(folder)
    return time.perf_counter() - start, samples[0]


def time_per_row(work: str, source: str, dest: str) -> float:
    """All end with their files on the disk."""
    filter, split, rows = mindrecord.filter, mindrecord.split, len(mindrecord.open(source))
    shutil.rmtree(dest, ignore_errors=True)
    for path in Path(source).iterdir():  # Into the page cache.
        with path.open("rb") as file:
            while file.read(2**24):
                pass
    os.sync()
    start = time.perf_counter()
    if work == "copy":
        for path in Path(shutil.copytree(source, dest)).iterdir():
            with path.open("rb") as file:
                os.fsync(file.fileno())
    elif work == "split":
        split(source, dest, {"train": 0.9, "val": 0.1}, stratify="label")
    else:
        columns = ["image"] if work.endswith("column") else None
        (rows,) = filter(source, dest, where_not={"label": "class0"}, columns=columns).values()
    return (time.perf_counter() - start) / rows


def _fastest(calls: list[tuple]) -> list[float]:
    """They take turns, so that a slow spell of the machine meets all."""
    rounds = [[call(OURS, *each) for each in calls] for _ in range(REPEATS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def _decode(number: int) -> None:
    Image.open(io.BytesIO(_files[number])).load()


def _write_images(folder: Path, format: str, width: int, height: int, rows: int) -> None:
    """A number after the end of each file makes them all differ."""
    files = [photo(seed, width, height, format) for seed in range(_DISTINCT)]
    schema = _SCHEMA | {"image": {"type": "bytes"}}
    with mindrecord.create(folder / "data.mindrecord", schema, classes=_CLASSES) as out:
        for row in range(rows):
            out.write({"image": files[row % _DISTINCT] + b"%d" % row, "label": row % 10})


def _write_texts(folder: Path, rows: int, copies: int) -> None:
    path, schema = folder / "data.mindrecord", _SCHEMA | {"text": {"type": "string"}}
    with mindrecord.create(path, schema, classes=_CLASSES, index=[], overwrite=True) as out:
        for start in range(0, rows, 100_000):
            numbers = [row % (rows // copies) for row in range(start, start + 100_000)]
            texts = [f"This is sentence number {number} of the corpus." for number in numbers]
            out.write_batch({"text": texts, "label": [number % 10 for number in numbers]})
