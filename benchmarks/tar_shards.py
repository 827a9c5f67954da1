"""Converting WebDataset, beside the ``webdataset`` package feeding MindSpore's ``FileWriter``."""

import io
import os
import shutil
import sys
import tarfile
import time
from importlib import import_module
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.conversion import _peak_megabytes, our_run
from benchmarks.harness import MINDSPORE, OURS, REPEATS, call, print_table

#: The rows, the mean bytes of an image, and the suffix of the shards.
WORKLOADS = {
    "photos": (3_000, 110_000, ".tar"),
    "thumbnails": (20_000, 3_000, ".tar"),
    "thumbnails, gzipped": (20_000, 3_000, ".tgz"),
}
_SHARDS = 4
_ROWS_A_WRITE = 1000
_SCHEMA = {"key": "string", "cls": "int64", "jpg": "bytes", "txt": "string"}


def main(scratch: Path, scale: float = 1.0) -> None:
    source, dest = scratch / "shards", scratch / "converted"
    packages = Path(import_module("webdataset").__path__[0]).parent
    table = []
    for name, (full, image_bytes, suffix) in WORKLOADS.items():
        rows = int(full * scale)
        _generate(source, rows, image_bytes, suffix)
        ours, peak = min(call(OURS, our_run, source, dest, rows) for _ in range(REPEATS))
        theirs, their_peak = min(
            call(MINDSPORE, their_run, source, dest, rows, packages) for _ in range(REPEATS)
        )
        _generate(source, 10 * rows, image_bytes, suffix)
        longer, higher = min(call(OURS, our_run, source, dest, 10 * rows) for _ in range(REPEATS))
        speeds = rows / ours, rows / theirs, theirs / ours
        table.append([name, f"{rows:,}", *speeds, longer / ours, peak, higher, their_peak])
        shutil.rmtree(source)
        shutil.rmtree(dest)
    head = ["Source", "Rows", "Rows/s", "webdataset and MindSpore", "Ratio", "Time at 10 times"]
    print_table("Conversion of WebDataset", [*head, "Peak MB", "At 10 times", "Theirs"], table)


def their_run(source: str, dest: str, rows: int, packages: str) -> tuple[float, float]:
    from mindspore.mindrecord import FileWriter

    sys.path.append(
        packages
    )  # Last, so that only what MindSpore's environment lacks comes from it.
    webdataset = import_module("webdataset")
    shutil.rmtree(dest, ignore_errors=True)
    os.mkdir(dest)
    start = time.perf_counter()
    writer = FileWriter(f"{dest}/data.mindrecord")
    writer.add_schema({name: {"type": kind} for name, kind in _SCHEMA.items()})
    writer.add_index(["cls", "key"])
    shards = sorted(map(str, Path(source).iterdir()))
    samples = (
        {"key": s["__key__"], "cls": int(s["cls"]), "jpg": s["jpg"], "txt": s["txt"].decode()}
        for s in webdataset.WebDataset(shards, shardshuffle=False)
    )
    while some := list(islice(samples, _ROWS_A_WRITE)):
        rows -= len(some)
        writer.write_raw_data(some)
    writer.commit()
    seconds = time.perf_counter() - start
    assert rows == 0
    return seconds, _peak_megabytes()


def _generate(folder: Path, rows: int, image_bytes: int, suffix: str) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    random = np.random.default_rng(0)
    for number, part in enumerate(np.array_split(np.arange(rows), _SHARDS)):
        path = folder / f"train-{number:06}{suffix}"
        options = {"mode": "w:gz", "compresslevel": 1} if suffix == ".tgz" else {"mode": "w"}
        with tarfile.open(path, **options) as tar:
            for row in part.tolist():
                image = b"\xff\xd8\xff\xe0" + random.bytes(
                    int(image_bytes * random.uniform(0.5, 1.5))
                )
                members = {"cls": b"%d" % (row % 10), "jpg": image, "txt": b"A photo of %d." % row}
                for end, content in members.items():
                    header = tarfile.TarInfo(f"{row:09}.{end}")
                    # As in the package's own files, a fraction in the time adds a pax header.
                    header.size, header.mtime = len(content), 1e9 + 0.5
                    tar.addfile(header, io.BytesIO(content))
    os.sync()
