"""Whole pipelines beside MindSpore's and PyTorch's; their hold on the GIL; and their memory."""

import multiprocessing
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from benchmarks import chart, pipeline_peer
from benchmarks.harness import MINDSPORE, OURS, PEERS, ROOT, best, call, print_table
from benchmarks.pipeline_workloads import WORKLOADS, build, loader, make_data, time_pipeline
from benchmarks.workloads import CORES

EPOCHS, MANY_WORKERS = 20, 8
_SAMPLES_PER_SECOND, _SAMPLED_EPOCHS = 1000, 5


def main(scratch: Path) -> None:
    make_data(scratch)
    os.sync()
    rates = {name: _rates(name, scratch) for name in WORKLOADS}
    table = []
    for name, found in rates.items():
        ours, peers = found["mindrecord"], [found.get(peer) for peer in ("MindSpore", "PyTorch")]
        table.append([name, ours, *(ours / rate if rate else "" for rate in peers)])
    title = "Our rows per second, and our speed as a multiple of each peer's"
    print_table(title, ["Pipeline", "rows/s", "MindSpore", "PyTorch"], table)
    del rates["imagenet-eval"]  # The chart has room for eight.
    chart.save("pipelines.svg", "Whole pipelines: rows per second", rates)

    held = [
        [name, _gil_seconds(name, scratch) * 1e6] for name in ("imagenet", "thumbnails", "cifar")
    ]
    print_table("Microseconds with the GIL held, for each row", ["Pipeline", "µs"], held)

    table = []
    for name in WORKLOADS:
        peaks = call(OURS, peak_megabytes, name, scratch, CORES, EPOCHS)
        many = call(OURS, peak_megabytes, name, scratch, MANY_WORKERS, 2)
        table.append([name, max(peaks[:5]), max(peaks[-5:]), max(many)])
    head = ["Pipeline", "Epochs 1 to 5", "Epochs 16 to 20", f"With {MANY_WORKERS} workers"]
    print_table("Peak memory in MB, with that of the worker processes", head, table)


def _rates(name: str, folder: Path) -> dict[str, float]:
    seconds = {
        "mindrecord": best(OURS, time_pipeline, "mindrecord", name, folder),
        "MindSpore": best(MINDSPORE, time_pipeline, "mindspore", name, folder),
    }
    if name in pipeline_peer.NAMES:
        seconds["PyTorch"] = best(PEERS, pipeline_peer.time_pipeline, name, folder)
    return {reader: WORKLOADS[name].rows / each for reader, each in seconds.items()}


def _gil_seconds(name: str, folder: Path) -> float:
    """py-spy counts the samples in which some thread holds the GIL. It gets a core of its own."""
    code = f"from benchmarks.pipelines import loop; loop({name!r}, {str(folder)!r})"
    options = f"--gil --nonblocking --format raw --rate {_SAMPLES_PER_SECOND} --output".split()
    command = [
        OURS.with_name("py-spy"),
        "record",
        *options,
        folder / "samples",
        "--",
        OURS,
        "-c",
        code,
    ]
    # Its status is of no use, as it can fail to collect that of a child which has ended well.
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if "looped" not in done.stdout:
        raise RuntimeError(f"The sampled loop failed:\n{done.stderr}")
    stacks = (line.rpartition(" ") for line in (folder / "samples").read_text().splitlines())
    samples = sum(int(count) for stack, _, count in stacks if _is_in_loop(stack))
    return samples / _SAMPLES_PER_SECOND / (_SAMPLED_EPOCHS * WORKLOADS[name].rows)


def _is_in_loop(stack: str) -> bool:
    """Not the start of Python, an import, or the building of the pipeline."""
    is_ours = "mindrecord/" in stack or "loop (" in stack
    return is_ours and "importlib" not in stack and "pipeline_workloads" not in stack


def loop(name: str, folder: str) -> None:
    data = build(loader("mindrecord", max(CORES - 1, 1)), name, folder)
    for _ in range(_SAMPLED_EPOCHS):
        for _ in data:
            pass
    print("looped")


def peak_megabytes(name: str, folder: str, workers: int, epochs: int) -> list[float]:
    """For each epoch, from a sample at every tenth batch."""
    data = build(loader("mindrecord", workers), name, folder)
    return [
        max(_own_bytes() for number, _ in enumerate(data) if number % 10 == 5) / 1e6
        for _ in range(epochs)
    ]


def _own_bytes() -> int:
    """The anonymous memory of this process and its workers, and the blocks between them."""
    total = 0
    for process in [multiprocessing.current_process(), *multiprocessing.active_children()]:
        rollup = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
        total += 1024 * int(rollup.split("Pss_Anon:")[1].split()[0])
    for link in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            total += link.stat().st_size if "memfd:" in str(link.readlink()) else 0
    return total
