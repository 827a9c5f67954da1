"""Operators that resample. As in MindSpore, OpenCV resizes arrays and Pillow its own images."""

import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from mindrecord._extras import require
from mindrecord.dataset._operator import Operator, generator
from mindrecord.dataset.transforms import _arguments as check
from mindrecord.dataset.transforms._fusing import Fusing, Step
from mindrecord.dataset.vision._decoding import Decode, decode, file_contents
from mindrecord.dataset.vision._images import (
    MAX_PIXELS,
    Box,
    Image,
    Size,
    as_image,
    checked_size,
    common_size,
    is_pil,
    opencv,
    outputs,
    region,
    size_of,
)
from mindrecord.dataset.vision._jpeg import ordinary_jpeg
from mindrecord.errors import DataError
from mindrecord.format.batch import Array


class Inter(IntEnum):
    """Interpolations. ANTIALIAS is for PIL images alone; AREA and PILCUBIC are for arrays."""

    NEAREST = 0
    ANTIALIAS = 1
    BILINEAR = LINEAR = 2
    BICUBIC = CUBIC = 3
    AREA = 4
    PILCUBIC = 5


_IN_OPENCV = {
    Inter.NEAREST: "INTER_NEAREST",
    Inter.BILINEAR: "INTER_LINEAR",
    Inter.BICUBIC: "INTER_CUBIC",
    Inter.AREA: "INTER_AREA",
}
_IN_PILLOW = {
    Inter.NEAREST: "NEAREST",
    Inter.ANTIALIAS: "LANCZOS",
    Inter.BILINEAR: "BILINEAR",
    Inter.BICUBIC: "BICUBIC",
}


class Resize(Operator):
    """Resize to (height, width). One int sets the short side, and keeps the proportions."""

    def __init__(self, size: int | Sequence[int], interpolation: Inter = Inter.BILINEAR) -> None:
        sides = checked_size(size)
        self.size = sides if isinstance(size, list | tuple) else sides[0]
        self.interpolation = check.instance("interpolation", interpolation, Inter)

    def __call__(self, image: Image) -> Image:
        image, size = as_image(self, image), self.size
        if isinstance(size, int):
            height, width = size_of(image)
            short = min(height, width)
            size = height * size // short, width * size // short
        return _resize(image, size, self.interpolation)


class _RandomBox(Operator):
    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Inter = Inter.BILINEAR,
        max_attempts: int = 10,
    ) -> None:
        self.size = checked_size(size)
        self.scale = _interval("scale", scale)
        self.ratio = _interval("ratio", ratio)
        self.interpolation = check.instance("interpolation", interpolation, Inter)
        self.max_attempts = check.integer("max_attempts", max_attempts, 1)
        if not self.scale[1] or not self.ratio[0]:
            raise ValueError(f"scale and ratio must be above 0, not {scale} and {ratio}.")

    def _draw(self, rows: int, columns: int) -> Box:
        random = generator()
        narrowest, widest = self.ratio
        for _ in range(self.max_attempts):
            area = rows * columns * random.uniform(*self.scale)
            ratio = math.exp(random.uniform(math.log(narrowest), math.log(widest)))
            width = _round(math.sqrt(area * ratio))
            height = _round(width / ratio)
            if 0 < height <= rows and 0 < width <= columns:
                top, left = random.randint(0, rows - height), random.randint(0, columns - width)
                return Box(top, left, height, width)
        height = min(rows, _round(columns / narrowest)) or 1
        width = min(columns, _round(rows * widest)) or 1
        return Box(_round((rows - height) / 2), _round((columns - width) / 2), height, width)

    def _cut(self, image: Image, box: Box) -> Image:
        return _resize(region(image, box), self.size, self.interpolation)


class RandomResizedCrop(_RandomBox, Fusing):
    """Cut out a random box, the same in every column, and resize it to ``size``.

    Its share of the area is uniform in ``scale``, and its width over its height log-uniform in
    ``ratio``. If ``max_attempts`` boxes do not fit, the largest centred one is taken.
    """

    def __call__(self, *values: Image) -> Any:
        images = [as_image(self, value) for value in values]
        box = self._draw(*common_size(self, images))
        return outputs([self._cut(image, box) for image in images])

    def _after(self, previous: Step) -> Operator | None:
        if type(self) is not RandomResizedCrop or type(previous) is not Decode or previous.to_pil:
            return None
        return RandomCropDecodeResize(
            self.size, self.scale, self.ratio, self.interpolation, self.max_attempts
        )


class RandomCropDecodeResize(_RandomBox):
    """``Decode``, then ``RandomResizedCrop``: the same pixels, but less is decoded."""

    def __call__(self, encoded: bytes | Array) -> Any:
        data = file_contents(encoded)
        if jpeg := ordinary_jpeg(data):
            box = self._draw(jpeg.height, jpeg.width)
            pixels = jpeg.decode(box.top + box.height)
            return self._cut(decode(data) if pixels is None else pixels, box)
        pixels = decode(data)
        return self._cut(pixels, self._draw(*size_of(pixels)))


def _round(value: float) -> int:
    return int(value + 0.5)


def _interval(name: str, value: Sequence[float]) -> tuple[float, float]:
    if len(check.sequence(name, value)) != 2:
        raise TypeError(f"{name} must be (least, most), not {value!r}.")
    least, most = (check.number(name, end, 0) for end in value)
    if least > most:
        raise ValueError(f"{name} must be (least, most), not {value!r}.")
    return least, most


def _resize(image: Image, size: Size, interpolation: Inter) -> Image:
    if size[0] * size[1] > MAX_PIXELS:
        raise DataError(f"An image of {size} would have more than {MAX_PIXELS:,} pixels.")
    if is_pil(image):
        from PIL.Image import Resampling

        if interpolation not in _IN_PILLOW:
            raise TypeError(f"Inter.{interpolation.name} is for arrays, not PIL images.")
        return image.resize(size[::-1], Resampling[_IN_PILLOW[interpolation]])
    if image.ndim > 3:
        return np.stack([_resize(frame, size, interpolation) for frame in image])
    if interpolation == Inter.PILCUBIC:
        return _resize_as_pil(image, size)
    if interpolation not in _IN_OPENCV:
        raise TypeError(f"Inter.{interpolation.name} is for PIL images: use Decode(to_pil=True).")
    cv2 = opencv() or require("cv2", "vision")
    try:
        # OpenCV would narrow 64-bit integers without a word.
        if image.dtype.kind == "f" or image.itemsize < 8:
            method = getattr(cv2, _IN_OPENCV[interpolation])
            resized = cv2.resize(image, size[::-1], interpolation=method)
            return resized.reshape(size + image.shape[2:])
    except cv2.error:
        pass
    raise DataError(
        f"Inter.{interpolation.name} cannot resize {image.dtype} of shape {image.shape}. "
        "It takes uint8 and float32, among others."
    )


def _resize_as_pil(image: Array, size: Size) -> Array:
    from PIL.Image import fromarray

    if image.dtype != np.uint8 or image.shape[2:] != (3,):
        raise DataError(f"Inter.PILCUBIC takes uint8 RGB, not {image.dtype} {image.shape}.")
    return np.array(_resize(fromarray(image), size, Inter.BICUBIC))
