"""What the patch and its Tensors cost a pipeline."""

from pathlib import Path

from benchmarks.harness import BESIDE_MINDSPORE, best, print_table
from benchmarks.pipeline_workloads import WORKLOADS, store_photos, time_patched


def main(scratch: Path) -> None:
    store_photos(scratch, WORKLOADS["imagenet"].rows)
    table = []
    for name in "imagenet", "cifar":
        plain, patched = (best(BESIDE_MINDSPORE, time_patched, name, scratch, n) for n in (0, 1))
        table.append([name, WORKLOADS[name].rows / patched, plain / patched])
    head = ["Pipeline", "rows/s", "Share of the speed without the patch"]
    print_table("Under mindrecord run, with Tensors", head, table)
