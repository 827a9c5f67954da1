"""Inputs on which memory or time could outgrow the job, at one size and at ten times that.

Each run is ended if its private memory passes the cap of its case.
"""

import json
import os
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import OURS, call, print_table

BYTES = {"data": {"type": "bytes"}}
_TINY = 0.002  # A run of this size loads all that the work needs.


def main(scratch: Path, scale: float = 1.0) -> None:
    table = []
    for name, case in CASES.items():
        runs = []
        for size in scale, 10 * scale:
            for folder, share in (scratch / "tiny", _TINY), (scratch / "input", size):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                case.make(folder, share)
            cap = case.cap * (max(size, 1) if case.cap_grows else 1)
            runs.append((*call(OURS, measure, name, scratch, cap), f"{cap:,.0f}"))
        (short, peak, written, cap), (long, higher, more, larger) = runs
        table.append([name, short, long / short, peak, cap, higher, larger, written, more])
    memory = ["Peak MB", "Cap", "At ten times", "Cap"]
    head = ["Case", "Seconds", "Time at ten times", *memory, "MB written", "At ten times"]
    print_table("Growth", head, table)


def measure(name: str, scratch: str, cap: float) -> tuple[float, float, float]:
    """Seconds, MB of memory beyond those of a tiny run, and MB written."""
    run = CASES[name].run
    run(Path(scratch, "tiny"))
    base, written, peak = private_megabytes(), _megabytes_written(), 0.0

    def watch() -> None:
        nonlocal peak
        while (peak := max(peak, private_megabytes() - base)) <= cap:
            time.sleep(0.001)
        os.write(2, f"{name} has passed its cap of {cap:,.0f} MB.".encode())
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    highest, start = _status("VmHWM"), time.perf_counter()
    run(Path(scratch, "input"))
    seconds = time.perf_counter() - start
    # The watcher is blind while a call holds the GIL. The system's own peak counts mapped files.
    if not CASES[name].maps_files:
        peak = max(peak, _status("VmHWM") - highest)
    assert peak <= cap, f"{name} took {peak:,.0f} MB, and its cap is {cap:,.0f}."
    return seconds, peak, _megabytes_written() - written


def _status(key: str) -> float:
    return int(Path("/proc/self/status").read_text().partition(f"{key}:")[2].split()[0]) * 1024e-6


def private_megabytes() -> float:
    return _status("RssAnon")


def _megabytes_written() -> float:
    return int(Path("/proc/self/io").read_text().partition("wchar:")[2].split()[0]) / 1e6


def _convert(folder: Path) -> None:
    import mindrecord

    mindrecord.convert(next(folder.iterdir()), folder / "out", workers=2)


def _stray_quote(folder: Path, size: float) -> None:
    rows = b"".join(b"%d,row number %d\n" % (n, n) for n in range(10**5, 2 * 10**5))
    count = int(46e6 * size)
    text = (rows * (count // len(rows) + 1))[:count].rpartition(b"\n")[0]
    (folder / "rows.csv").write_bytes(b'id,text\n1,first\n2,"open\n%b\n' % text)


def _refuse(folder: Path) -> None:
    from mindrecord import DataError

    with suppress(DataError):
        _convert(folder)
    assert not (folder / "out").exists()


def _dictionary(folder: Path, size: float) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    texts = [letter * 16_000 for letter in "abcd"]
    column = pa.DictionaryArray.from_arrays(np.arange(int(16_000 * size)) % 4, texts)
    pq.write_table(pa.table({"text": column}), folder / "rows.parquet", store_schema=False)


def _sparse_keys(folder: Path, size: float) -> None:
    lines = (json.dumps({f"k{n % 2000}": n}) + "\n" for n in range(int(10_000 * size)))
    (folder / "rows.jsonl").write_text("".join(lines))


def _one_line(folder: Path, size: float) -> None:
    rows = (json.dumps({"id": n, "text": "word " * 23}) for n in range(int(500_000 * size)))
    (folder / "rows.json").write_text(f"[{', '.join(rows)}]")


def _write(folder: Path, schema: dict, rows, **options) -> None:
    import mindrecord

    with mindrecord.create(folder / "data.mindrecord", schema, **options) as out:
        for row in rows:
            out.write(row)


def _large_arrays(folder: Path, size: float) -> None:
    random, items = np.random.default_rng(0), int(8e6 * min(size, 1))
    rows = ({"a": random.random(items, np.float32)} for _ in range(int(6 * max(size, 1))))
    _write(folder, {"a": {"type": "float32", "shape": [-1]}}, rows)


def _export(suffix: str) -> Callable[[Path], None]:
    def run(folder: Path) -> None:
        import mindrecord

        mindrecord.export(folder, folder / f"out{suffix}")

    return run


def _growing_rows(folder: Path, size: float) -> None:
    sizes = [1] * int(8000 * size) + [500_000] * int(560 * size)
    _write(folder, BYTES, ({"data": bytes(count)} for count in sizes))


def _loop(folder: Path) -> None:
    import mindrecord.dataset as ds

    for _ in ds.MindDataset(str(folder), shuffle=False, num_parallel_workers=2):
        pass


def _stored_rows(folder: Path, size: float) -> None:
    _write(folder, BYTES, [{"data": bytes(100_000)}] * int(200 * size))


def _append(folder: Path) -> None:
    import mindrecord

    for _ in range(3):
        with mindrecord.append(folder) as out:
            out.write({"data": b"new"})


def _count(folder: Path, size: float) -> None:
    (folder / "count").write_text(str(int(2000 * size)))


def _long_text(folder: Path) -> None:
    count = int((folder / "count").read_text())
    _write(folder, {"text": {"type": "string"}}, ({"text": f"{n:9} " * 1000} for n in range(count)))


def _many_classes(folder: Path, size: float) -> None:
    names = [f"class {n}" for n in range(int(2000 * size))]
    rows = ({"label": n} for n in range(len(names)))
    _write(folder, {"label": {"type": "int32"}}, rows, classes=names)


def _where(folder: Path) -> None:
    import mindrecord

    data = mindrecord.open(folder)
    assert len(data.where(label=[f"class {n}" for n in range(len(data))])) == len(data)


class Case(NamedTuple):
    #: Fills a folder with the input. A size of 1 is the usual one.
    make: Callable[[Path, float], None]
    run: Callable[[Path], None]
    #: MB, beyond those of a tiny run.
    cap: float
    cap_grows: bool = False
    maps_files: bool = True


CASES = {
    "CSV of 46 MB with a stray quote": Case(_stray_quote, _refuse, 230, True, maps_files=False),
    "Parquet dictionary of 256 MB of text": Case(_dictionary, _convert, 256),
    "JSON Lines with 2,000 sparse keys": Case(_sparse_keys, _convert, 200),
    "JSON of 71 MB on one line": Case(_one_line, _convert, 355),
    "Six rows of 32 MB to Parquet": Case(_large_arrays, _export(".parquet"), 14 * 32),
    "Six rows of 32 MB to TFRecord": Case(_large_arrays, _export(".tfrecord"), 8 * 32),
    "A loop over large rows after small ones": Case(_growing_rows, _loop, 100),
    "Three appends to 20 MB": Case(_stored_rows, _append, 100),
    "`create` with 20 MB of long text": Case(_count, _long_text, 100),
    "`where` with 2,000 class names": Case(_many_classes, _where, 100),
}
