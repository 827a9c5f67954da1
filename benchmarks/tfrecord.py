"""TFRecord conversion against MindSpore's ``TFRecordToMR``, and how it scales."""

import os
import shutil
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import OURS, ROOT, best, call, print_table

TENSORFLOW = Path(os.environ.get("TENSORFLOW_PYTHON", ROOT / ".venv-tensorflow/bin/python"))

# For each workload: its records, and each feature's type and size (items, or a string's bytes).
WORKLOADS = {
    "tokens": (
        50_000,
        {"ids": ("int64", 128), "mask": ("int64", 128), "label": ("int64", 1)},
    ),
    "scalars": (
        50_000,
        {f"count_{n}": ("int64", 1) for n in range(5)}
        | {f"score_{n}": ("float32", 1) for n in range(5)},
    ),
    "images": (
        5_000,
        {"image": ("string", 110_000), "label": ("int64", 1), "box": ("float32", 4)},
    ),
}


def main(scratch: Path, scale: float = 1.0) -> None:
    source, dest = scratch / "input.tfrecord", scratch / "output"
    rows = []
    for name, (full_size, _) in WORKLOADS.items():
        records = int(full_size * scale)
        call(TENSORFLOW, generate, source, name, records // 10)
        tenth = best(OURS, time_ours, source, dest)
        call(TENSORFLOW, generate, source, name, records)
        ours = best(OURS, time_ours, source, dest)
        theirs = best(TENSORFLOW, time_mindspore, source, dest, name)
        rows.append([name, f"{records:,}", theirs, ours, theirs / ours, ours / tenth])
    source.unlink()
    shutil.rmtree(dest)
    head = ["Features", "Records", "TFRecordToMR (s)", "convert (s)", "Ratio", "Cost of 10x input"]
    print_table("TFRecord conversion", head, rows)


def generate(path: str, workload: str, records: int) -> None:
    import tensorflow as tf

    random = np.random.default_rng(0)
    with tf.io.TFRecordWriter(path) as writer:
        for _ in range(records):
            example = tf.train.Example()
            for name, (kind, size) in WORKLOADS[workload][1].items():
                feature = example.features.feature[name]
                if kind == "string":
                    feature.bytes_list.value.append(random.bytes(size))
                elif kind == "int64":
                    feature.int64_list.value.extend(random.integers(30_000, size=size).tolist())
                else:
                    feature.float_list.value.extend(random.random(size).tolist())
            writer.write(example.SerializeToString())


def time_ours(source: str, dest: str) -> float:
    """With no description of the features, so this includes the pass that finds them."""
    import google.protobuf.descriptor_pb2  # noqa: F401

    from mindrecord import convert

    shutil.rmtree(dest, ignore_errors=True)
    start = time.perf_counter()
    convert(source, dest, format="tfrecord")
    return time.perf_counter() - start


def time_mindspore(source: str, dest: str, workload: str) -> float:
    import tensorflow as tf
    from mindspore.mindrecord import TFRecordToMR

    features = WORKLOADS[workload][1]
    described = {
        name: tf.io.FixedLenFeature(
            [] if kind == "string" or size == 1 else [size], getattr(tf, kind)
        )
        for name, (kind, size) in features.items()
    }
    binary = [name for name, (kind, _) in features.items() if kind == "string"]
    shutil.rmtree(dest, ignore_errors=True)
    os.mkdir(dest)
    start = time.perf_counter()
    TFRecordToMR(source, f"{dest}/data.mindrecord", described, binary).transform()
    return time.perf_counter() - start
