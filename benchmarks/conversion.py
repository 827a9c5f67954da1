"""``mindrecord.convert`` beside MindSpore's converters, and at ten times the input."""

import gzip
import os
import pickle
import resource
import shutil
import struct
import time
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks.harness import MINDSPORE, OURS, REPEATS, ROOT, call, print_table

# TFRecordToMR needs TensorFlow beside MindSpore.
TENSORFLOW = Path(os.environ.get("TENSORFLOW_PYTHON", ROOT / ".venv-tensorflow/bin/python"))
ROWS = {
    "imagenet": 3_000,
    "tfrecord": 20_000,
    "tfrecord-photos": 3_000,
    "csv": 100_000,
    "mnist": 70_000,
    "cifar10": 60_000,
}
_CLASSES = 10
_DISTINCT = 1000  # Generated items repeat after this many. Each is compressed alone anyway.


def main(scratch: Path, scale: float = 1.0) -> None:
    speed, growth = [], []
    for name, full in ROWS.items():
        rows, source, dest = int(full * scale), scratch / name, scratch / "converted"
        peer = TENSORFLOW if name.startswith("tfrecord") else MINDSPORE
        _generate(name, source, rows)
        ours, our_peak = min(call(OURS, our_run, source, dest, rows) for _ in range(REPEATS))
        theirs, peak = min(call(peer, their_run, name, source, dest) for _ in range(REPEATS))
        speed.append([name, f"{rows:,}", rows / ours, rows / theirs, theirs / ours, our_peak, peak])

        _generate(name, source, 10 * rows)
        longer, peak = min(call(OURS, our_run, source, dest, 10 * rows) for _ in range(REPEATS))
        growth.append([name, ours, longer, longer / ours, our_peak, peak])
        shutil.rmtree(source)
        shutil.rmtree(dest)
    head = ["Source", "Rows", "Rows/s", "MindSpore", "Ratio", "Peak MB", "MindSpore's"]
    print_table("Conversion", head, speed)
    head = ["Source", "Seconds", "At 10 times", "Ratio", "Peak MB", "At 10 times"]
    print_table("Conversion of ten times the input", head, growth)


def our_run(source: str, dest: str, rows: int) -> tuple[float, float]:
    from mindrecord import convert
    from mindrecord.sources.formats import format_names

    format_names()  # Imports are outside the clock, as they are for MindSpore.
    import_module("google.protobuf.message_factory")
    if source.endswith("csv"):
        import_module("mindrecord.sources.tables.csv_files")
        import_module("pyarrow").array([])  # This imports pandas, if it is installed.
    shutil.rmtree(dest, ignore_errors=True)
    start = time.perf_counter()
    counts = convert(source, dest)
    seconds = time.perf_counter() - start
    assert sum(counts.values()) == rows
    return seconds, _peak_megabytes()


def their_run(name: str, source: str, dest: str) -> tuple[float, float]:
    from mindspore import mindrecord

    shutil.rmtree(dest, ignore_errors=True)
    os.mkdir(dest)
    out = f"{dest}/data.mindrecord"
    if name.startswith("tfrecord"):
        import tensorflow as tf

        kinds = {"label": tf.int64, "name": tf.string, "image": tf.string}
        features = {key: tf.io.FixedLenFeature([], kind) for key, kind in kinds.items()}
        features["embedding"] = tf.io.FixedLenFeature([16], tf.float32)
        tool = mindrecord.TFRecordToMR(f"{source}/data.tfrecord", out, features, ["image"])
    elif name == "imagenet":
        Path(labels := f"{dest}/labels.txt").write_text(
            "".join(f"n{label} {label}\n" for label in range(_CLASSES))
        )
        tool = mindrecord.ImageNetToMR(labels, source, out, os.cpu_count())
    elif name == "csv":
        tool = mindrecord.CsvToMR(f"{source}/data.csv", out)
    else:
        tool = (mindrecord.MnistToMR if name == "mnist" else mindrecord.Cifar10ToMR)(source, out)
    start = time.perf_counter()
    tool.transform()
    return time.perf_counter() - start, _peak_megabytes()


def _peak_megabytes() -> float:
    """Of this process or its largest child. ``ru_maxrss`` alone would count the parent's too."""
    status = Path("/proc/self/status").read_text()
    own = int(status.partition("VmHWM:")[2].split()[0])
    return max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss) * 1024 / 1e6


def _generate(name: str, folder: Path, rows: int) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    makers = {
        "imagenet": _photos,
        "tfrecord": _examples,
        "tfrecord-photos": _examples,
        "csv": _table,
    }
    makers |= {"mnist": _digits, "cifar10": _tiles}
    makers[name](folder, rows, np.random.default_rng(0))
    os.sync()


def _photos(folder: Path, rows: int, random: np.random.Generator) -> None:
    for number in range(rows):
        path = folder / f"n{number % _CLASSES}" / f"{number:07}.JPEG"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(b"\xff\xd8\xff\xe0" + random.bytes(int(random.integers(60_000, 160_000))))


def _examples(folder: Path, rows: int, _: np.random.Generator) -> None:
    image_bytes = 110_000 if folder.name.endswith("photos") else 3072
    call(TENSORFLOW, write_examples, folder / "data.tfrecord", rows, image_bytes)


def write_examples(path: str, rows: int, image_bytes: int) -> None:
    import tensorflow as tf

    random, records = np.random.default_rng(0), []
    for number in range(_DISTINCT):
        example = tf.train.Example()
        features = example.features.feature
        features["label"].int64_list.value.append(number % _CLASSES)
        features["name"].bytes_list.value.append(b"item %d" % number)
        features["image"].bytes_list.value.append(random.bytes(image_bytes))
        features["embedding"].float_list.value.extend(random.random(16))
        records.append(example.SerializeToString())
    with tf.io.TFRecordWriter(path) as writer:
        for number in range(rows):
            writer.write(records[number % _DISTINCT])


def _table(folder: Path, rows: int, random: np.random.Generator) -> None:
    users, scores = random.integers(2**40, size=rows).tolist(), random.random(rows).tolist()
    with (folder / "data.csv").open("w") as file:
        file.write("label,user,score,name\n")
        file.writelines(f"{n % _CLASSES},{users[n]},{scores[n]},item {n}\n" for n in range(rows))


def _smooth(random: np.random.Generator, side: int, channels: int) -> np.ndarray:
    """Images of slow waves, from -1 to 1 or so."""
    y, x = np.mgrid[:side, :side][..., None] / side
    waves = random.uniform(-9, 9, (4, 3, _DISTINCT, 1, 1, channels))
    return sum(np.sin(a * x + b * y + phase) for a, b, phase in waves) / 3


def _digits(folder: Path, rows: int, random: np.random.Generator) -> None:
    """Strokes on black, which cover about a fifth of an image as MNIST's do."""
    strokes = (400 - 3000 * np.abs(_smooth(random, 28, 1))).clip(0, 255).astype(np.uint8)
    for split, count in ("train", rows - rows // 7), ("t10k", rows // 7):
        numbers = np.arange(count)
        images = struct.pack(">4I", 0x803, count, 28, 28) + strokes[numbers % _DISTINCT].tobytes()
        labels = struct.pack(">2I", 0x801, count) + (numbers % _CLASSES).astype(np.uint8).tobytes()
        (folder / f"{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(images, 1))
        (folder / f"{split}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(labels, 1))


def _tiles(folder: Path, rows: int, random: np.random.Generator) -> None:
    """Smooth colours with grain, in batches of up to 10,000 as CIFAR's are."""
    tiles = 128 + 90 * _smooth(random, 32, 3) + random.normal(0, 6, (_DISTINCT, 32, 32, 3))
    planes = tiles.clip(0, 255).astype(np.uint8).transpose(0, 3, 1, 2).reshape(_DISTINCT, -1)
    for number, part in enumerate(np.array_split(np.arange(rows), max(2, rows // 10_000))):
        batch = {b"data": planes[part % _DISTINCT], b"labels": (part % 10).tolist()}
        name = f"data_batch_{number}" if number else "test_batch"
        # CIFAR's own files name the module as NumPy 1 did, and MindSpore accepts no other.
        content = pickle.dumps(batch, 3).replace(b"numpy._core.", b"numpy.core.", 1)
        (folder / name).write_bytes(content)
