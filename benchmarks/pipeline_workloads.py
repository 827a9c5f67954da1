"""Pipelines shaped like real ones: their data, and the lines that both packages run."""

import io
import time
from collections.abc import Callable, Iterable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.workloads import CORES

MEAN, STD = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]
_KINDS_OF_PHOTO = 32


class Workload(NamedTuple):
    rows: int
    batch: int


WORKLOADS = {
    "imagenet": Workload(3_200, 64),
    "imagenet-raw": Workload(3_200, 64),
    "imagenet-eval": Workload(3_200, 64),
    "thumbnails": Workload(51_200, 64),
    "cifar": Workload(51_200, 128),
    "generator-small": Workload(51_200, 64),
    "generator-large": Workload(3_200, 16),
    "python-map": Workload(32_000, 32),
    "process-map": Workload(3_200, 16),
}


class Made:
    """Rows that a user's ``__getitem__`` makes."""

    def __init__(self, name: str) -> None:
        self._rows, self._side = WORKLOADS[name].rows, 8 if name == "generator-small" else 320

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        return np.full((3, self._side, self._side), index, np.float32), np.int32(index % 10)


def crop_and_scale(image: Any) -> Any:
    return (image[:320, :320].astype(np.float32) / 255).transpose(2, 0, 1)


def cifar_arrays() -> dict[str, Any]:
    rows = WORKLOADS["cifar"].rows
    images = np.random.default_rng(0).integers(0, 256, (rows, 32, 32, 3), np.uint8)
    return {"image": images, "label": np.arange(rows, dtype=np.int32) % 10}


def build(ds: Any, name: str, folder: str) -> Any:
    vision = ds.vision
    finish = [vision.RandomHorizontalFlip(), vision.Normalize(MEAN, STD), vision.HWC2CHW()]

    def stored(file: str) -> Any:
        return ds.MindDataset(
            f"{folder}/{file}-stored/data.mindrecord", ["image", "label"], shuffle=True
        )

    if name in ("imagenet", "imagenet-raw"):
        is_raw = name == "imagenet-raw" and ds.__name__ == "mindrecord.dataset"
        data = stored("raw" if is_raw else "photos")
        data = data.map([vision.RandomCropDecodeResize(224), *finish], "image")
    elif name == "imagenet-eval":
        data = stored("photos")
        for step in vision.Decode(), vision.Resize(256), vision.CenterCrop(224), *finish[1:]:
            data = data.map(step, "image")
    elif name == "thumbnails":
        data = stored("thumbnails").map([vision.RandomCropDecodeResize(16), *finish], "image")
    elif name == "cifar":
        data = ds.NumpySlicesDataset(cifar_arrays(), shuffle=True)
        data = data.map([vision.RandomCrop(32, 4), *finish], "image")
    elif name.startswith("generator"):
        workers = 1 if name == "generator-small" else ds.config.get_num_parallel_workers()
        data = ds.GeneratorDataset(Made(name), ["image", "label"], num_parallel_workers=workers)
    elif name == "python-map":
        data = ds.MindDataset(f"{folder}/tokens.mindrecord", shuffle=True)
        data = data.map(lambda ids: (ids[:-1], ids[1:]), "ids", ["inputs", "targets"])
    else:
        data = stored("photos").map(vision.Decode(), "image")
        data = data.map(crop_and_scale, "image", python_multiprocessing=True)
    return data.batch(WORKLOADS[name].batch)


def loader(package: str, workers: int = CORES) -> Any:
    """``package.dataset``, with its operators imported."""
    for module in "vision", "text":
        import_module(f"{package}.dataset.{module}")
    ds = import_module(f"{package}.dataset")
    ds.config.set_num_parallel_workers(workers)
    return ds


def time_pipeline(package: str, name: str, folder: str) -> float:
    data = build(loader(package), name, folder)
    return time_second_epoch(data.create_tuple_iterator(num_epochs=2, output_numpy=True), name)


def time_patched(name: str, folder: str, as_tensors: bool) -> float:
    """Ours as under ``mindrecord run``, with Tensors; or in the same environment, without both."""
    if not as_tensors:
        return time_pipeline("mindrecord", name, folder)
    import_module("mindrecord").patch_mindspore(strict=True)
    data = build(loader("mindspore"), name, folder)
    return time_second_epoch(data.create_tuple_iterator(num_epochs=2), name)


def time_second_epoch(batches: Iterable[Any], name: str) -> float:
    for _ in range(2):
        start = time.perf_counter()
        seen = sum(len(batch[0]) for batch in batches)
        seconds = time.perf_counter() - start
    if seen != WORKLOADS[name].rows:
        raise RuntimeError(f"Got {seen} of {WORKLOADS[name].rows} rows.")
    return seconds


def make_data(folder: Path) -> None:
    """The stored datasets; and for PyTorch, the same images as folders of files."""
    import mindrecord

    store_photos(folder, WORKLOADS["imagenet"].rows)
    _store_images(folder / "thumbnails", lambda n: photo(n, 32, 32), WORKLOADS["thumbnails"].rows)
    raw = folder / "raw-stored"
    mindrecord.convert(folder / "photos", raw, shards=1, encode="raw", max_side=320)
    schema = {"ids": {"type": "int32", "shape": [-1]}}
    ids = 150_000 ** np.random.default_rng(0).random((WORKLOADS["python-map"].rows, 1025))
    with mindrecord.create(folder / "tokens.mindrecord", schema) as out:
        out.write_batch({"ids": ids.astype(np.int32)})


def store_photos(folder: Path, count: int) -> None:
    """Of ImageNet's usual size. One in four is upright."""
    sizes = (500, 375), (500, 375), (500, 375), (375, 500)
    _store_images(folder / "photos", lambda n: photo(n, *sizes[n % 4]), count)


def _store_images(folder: Path, make: Callable[[int], bytes], count: int) -> None:
    import mindrecord

    files = [make(number) for number in range(_KINDS_OF_PHOTO)]
    for row in range(count):
        path = folder / f"class{row % 10}" / f"{row}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(files[row % len(files)])
    mindrecord.convert(folder, f"{folder}-stored", shards=1)


def photo(seed: int, width: int, height: int, format: str = "JPEG") -> bytes:
    """With detail at every scale and noise, as in a photograph. 500 by 375 takes about 100 kB."""
    from PIL import Image

    generator, pixels = np.random.default_rng(seed), np.full((height, width, 3), 128.0)
    for side in 4, 16, 64, 256:
        layer = Image.fromarray(generator.integers(0, 256, (side, side, 3), np.uint8))
        pixels += (np.asarray(layer.resize((width, height))) - 128.0) / side**0.3
    pixels += generator.normal(0, 5, (height, width, 1))
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    image.save(file := io.BytesIO(), format, quality=90)
    return file.getvalue()
