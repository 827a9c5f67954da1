"""Ways to get a random crop's pixels out of a JPEG file, on one core."""

import io
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import OURS, PEERS, best, print_table
from benchmarks.pipeline_workloads import store_photos

OTHERS = "Pillow", "OpenCV", "simplejpeg", "imagecodecs", "kornia-rs"
CROPS, ROUNDS = 128, 5
#: As in a pipeline, no decoder has to fault in fresh pages for each image.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**26)}
_FRAME = b"\xff\xc0\x00\x11\x08"  # What comes before the height, in these files.


def main(scratch: Path) -> None:
    store_photos(scratch, 32)

    def timed(python: Path, library: str, stop_early: bool) -> float:
        return best(python, time_crops, library, scratch, stop_early, **_KEEP_MEMORY)

    table: list[list[Any]] = [["mindrecord", "", timed(OURS, "mindrecord", False)]]
    for name in OTHERS:
        # kornia-rs refuses a file that holds more rows than its header claims.
        cut = "" if name == "kornia-rs" else timed(PEERS, name, True)
        table.append([name, timed(PEERS, name, False), cut])
    print_table("Microseconds for a crop", ["Library", "Whole", "Only as far as needed"], table)


def time_crops(library: str, folder: str, stop_early: bool) -> float:
    """The others can be stopped below the crop only by a header that claims fewer rows."""
    files = [path.read_bytes() for path in sorted(Path(folder, "photos").glob("*/*"))]
    generator, crop, crops = np.random.default_rng(0), _cropper(library), []
    for number in range(CROPS):
        file = files[number % len(files)]
        size = np.frombuffer(file, ">u2", 2, file.index(_FRAME) + len(_FRAME)).astype(int)
        sides = (size * np.sqrt(generator.uniform(0.08, 1))).astype(int)
        crops.append((file, size.tolist(), [*generator.integers(size - sides + 1), *sides]))
    seconds = np.empty((ROUNDS, CROPS))
    for lap, number in np.ndindex(seconds.shape):
        (file, size, box), start = crops[number], time.perf_counter()
        if stop_early and (rows := int(box[0] + box[2] + 2)) < size[0]:
            at = file.index(_FRAME) + len(_FRAME)
            file = file[:at] + rows.to_bytes(2, "big") + file[at + 2 :]
        crop(file, size, box)
        seconds[lap, number] = time.perf_counter() - start
    return float(seconds.min(axis=0).mean() * 1e6)


def _cropper(library: str) -> Callable[[bytes, Any, Any], Any]:
    if library == "mindrecord":
        from mindrecord.pipeline.images import jpeg_sizes, render_one

        return lambda file, _, box: render_one(file, jpeg_sizes((file,))[0], box, box[2:])
    decode = _decoder(library)
    return lambda file, _, box: decode(file)[box[0] :, box[1] :][: box[2], : box[3]]


def _decoder(library: str) -> Callable[[bytes], Any]:
    if library == "Pillow":
        from PIL import Image

        return lambda file: np.asarray(Image.open(io.BytesIO(file)))
    if library == "OpenCV":
        import cv2

        return lambda file: cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR_RGB)
    if library == "simplejpeg":
        import simplejpeg

        return lambda file: simplejpeg.decode_jpeg(file, strict=False)
    if library == "imagecodecs":
        import imagecodecs

        return imagecodecs.jpeg8_decode
    import kornia_rs

    return lambda file: kornia_rs.io.decode_image_jpegturbo(file, "rgb")
