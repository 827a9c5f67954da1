"""A COCO file of the size of instances_train2017.json: time and memory, and both at a tenth."""

import io
import json
import os
import shutil
import time
from pathlib import Path

import numpy as np

from benchmarks.conversion import _peak_megabytes
from benchmarks.harness import OURS, REPEATS, call, print_table

FILE_BYTES = 500_000_000
#: Points in a polygon, on average. The official file has about 24. Without any, a file of this
#: size has five times as many annotations.
POINTS = {"polygons": 24, "boxes": 0}
_PER_IMAGE = 7
_CLASSES = 80
_DISTINCT = 1000  # Generated shapes repeat after this many.


def main(scratch: Path, scale: float = 1.0) -> None:
    source, dest, table = scratch / "coco", scratch / "converted", []
    for name, points in POINTS.items():
        runs = []
        for size in FILE_BYTES * scale / 10, FILE_BYTES * scale:
            images = _generate(source, int(size), points)
            runs.append(min(call(OURS, our_run, source, dest, images) for _ in range(REPEATS)))
        (short, small_peak), (long, peak) = runs
        table.append([name, size / 1e6, f"{images:,}", long, peak, short, small_peak, long / short])
        shutil.rmtree(source)
        shutil.rmtree(dest)
    head = ["Annotations", "File MB", "Images", "Seconds", "Peak MB"]
    print_table("COCO", [*head, "Seconds for a tenth", "Its peak MB", "Ratio of times"], table)


def our_run(source: str, dest: str, images: int) -> tuple[float, float]:
    from mindrecord import convert
    from mindrecord.sources.formats import format_names

    format_names()  # Imports are outside the clock.
    shutil.rmtree(dest, ignore_errors=True)
    start = time.perf_counter()
    counts = convert(source, dest)
    seconds = time.perf_counter() - start
    assert counts == {"train": images}
    return seconds, _peak_megabytes()


def _generate(folder: Path, size: int, points: int) -> int:
    """One line of about ``size`` bytes, with annotations in no order. Gives the count of images."""
    shutil.rmtree(folder, ignore_errors=True)
    for name in "annotations", "train2017":
        (folder / name).mkdir(parents=True)
    random = np.random.default_rng(0)
    shapes = [_shape(random, points) for _ in range(_DISTINCT)]
    per_image = len(_image(10**5)) + _PER_IMAGE * (np.mean(list(map(len, shapes))) + 37)
    images = max(1, int(size / per_image))
    owners = random.integers(images, size=_PER_IMAGE * images).tolist()
    categories = [{"id": n + 1, "name": f"class {n}"} for n in range(_CLASSES)]
    with (folder / "annotations/instances_train2017.json").open("w") as file:
        file.write(f'{{"images": [{", ".join(map(_image, range(images)))}], "annotations": [')
        file.writelines(
            f'{", " if n else ""}{{{shapes[n % _DISTINCT]}, "image_id": {owner}, "id": {n}}}'
            for n, owner in enumerate(owners)
        )
        file.write(f'], "categories": {json.dumps(categories)}}}')
    _write_pictures(folder / "train2017", images)
    os.sync()
    return images


def _image(number: int) -> str:
    return json.dumps({"id": number, "file_name": f"{number:012}.png", "width": 640, "height": 480})


def _shape(random: np.random.Generator, points: int) -> str:
    """An annotation's keys, less its ids."""
    keys = {
        "area": random.uniform(1, 9999),
        "iscrowd": 0,
        "bbox": random.uniform(1, 240, 4).round(2).tolist(),
        "category_id": int(random.integers(_CLASSES)) + 1,
    }
    if points:
        count = random.integers(3, 2 * points - 2)
        keys["segmentation"] = [random.uniform(0, 480, 2 * count).round(2).tolist()]
    return json.dumps(keys)[1:-1]


def _write_pictures(folder: Path, count: int) -> None:
    """Blank ones, so that the time is the annotations'. Links to a few files spare the disk."""
    from PIL import Image

    Image.new("1", (640, 480)).save(content := io.BytesIO(), "PNG")
    for number in range(count):
        path = folder / f"{number:012}.png"
        if number % _DISTINCT:
            os.link(folder / f"{number - number % _DISTINCT:012}.png", path)
        else:
            path.write_bytes(content.getvalue())
