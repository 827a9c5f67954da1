"""Writing and reading the four workloads, beside MindSpore, Lance, ArrayRecord and Arrow."""

import shutil
from pathlib import Path

from benchmarks import chart, peers
from benchmarks.harness import MINDSPORE, OURS, PEERS, best, call, print_table
from benchmarks.workloads import ROWS, make_rows, time_read, time_write


def main(scratch: Path) -> None:
    seconds = {workload: _measure(workload, scratch / workload) for workload in ROWS}
    others = "MindSpore", *peers.NAMES, "memory gather"
    print_table(
        "Shuffled batches: our rows per second, and our speed as a multiple of each peer's",
        ["Workload", "rows/s", *others],
        [
            [workload, ROWS[workload] / s["ours"], *(s[peer] / s["ours"] for peer in others)]
            for workload, s in seconds.items()
        ],
    )
    tasks = "write", "row by row", "open to first row", "their files", "NumPy twin", "cold cache"
    print_table(
        "Our speed as a multiple of MindSpore's; the last three are shuffled batches",
        ["Workload", *tasks],
        [[workload, *(s[task] for task in tasks)] for workload, s in seconds.items()],
    )
    # Our commit waits for the disk, and MindSpore's does not. With photos, that is what counts.
    durable = [
        best(python, time_write, package, "photos", ROWS["photos"], scratch / "synced", True)
        for python, package in ((MINDSPORE, "mindspore"), (OURS, "mindrecord"))
    ]
    print(f"\nWriting photos, with both waiting for the disk: {durable[0] / durable[1]:.2f}")
    rates = {
        workload: {"mindrecord": ROWS[workload] / s["ours"]}
        | {peer: ROWS[workload] / s[peer] for peer in others[:-1]}
        for workload, s in seconds.items()
    }
    chart.save("speed.svg", "Bare reads: rows per second in shuffled batches of 256", rates)


def _measure(workload: str, folder: Path) -> dict[str, float]:
    """Seconds for shuffled batches by reader, and ratios to MindSpore by task."""
    count, ours, theirs = ROWS[workload], folder / "ours", folder / "theirs"

    def read(task: str, files: Path = ours, cold: bool = False, **environment: str) -> float:
        return best(OURS, time_read, "mindrecord", task, count, files, cold, **environment)

    def reference(task: str, cold: bool = False) -> float:
        return best(MINDSPORE, time_read, "mindspore", task, count, theirs, cold)

    our_write = best(OURS, time_write, "mindrecord", workload, count, ours)
    found = {"write": best(MINDSPORE, time_write, "mindspore", workload, count, theirs) / our_write}
    call(PEERS, peers.write_all, workload, folder)
    found |= {"MindSpore": reference("batches"), "ours": read("batches")}
    found |= {peer: best(PEERS, peers.time_batches, peer, count, folder) for peer in peers.NAMES}
    found |= {
        "memory gather": best(PEERS, peers.time_gather, count, _row_bytes(workload)),
        "row by row": reference("rows") / read("rows"),
        "open to first row": reference("first row") / read("first row"),
        "their files": found["MindSpore"] / read("batches", theirs),
        "NumPy twin": found["MindSpore"] / read("batches", MINDRECORD_KERNEL="numpy"),
        "cold cache": reference("batches", cold=True) / read("batches", cold=True),
    }
    shutil.rmtree(folder)
    return found


def _row_bytes(workload: str) -> int:
    values = [value for row in make_rows(workload, 100) for value in row.values()]
    return (
        sum(len(v) if isinstance(v, str | bytes) else getattr(v, "nbytes", 8) for v in values)
        // 100
    )
