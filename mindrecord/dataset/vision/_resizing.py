"""Operators that resample. As in MindSpore, arrays get OpenCV's pixels and PIL images Pillow's."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord import kernel
from mindrecord.dataset.transforms._values import is_pil, only_images
from mindrecord.dataset.vision._decoding import decode, decoded_later
from mindrecord.dataset.vision._images import (
    Box,
    Image,
    Size,
    as_image,
    as_pixels,
    checked_size,
    common_size,
    images_of_one_size,
    outputs,
    region,
    require_opencv,
    size_of,
)
from mindrecord.dataset.vision._interpolations import Inter, in_opencv, in_pillow
from mindrecord.dataset.vision._moves import Cut, Move, Moving, Scale
from mindrecord.errors import DataError
from mindrecord.format.batch import Array, Ints
from mindrecord.kernel.plans import MOST_SIDE
from mindrecord.pipeline.deferred import CannotDefer
from mindrecord.pipeline.draws import Draws, index_below
from mindrecord.pipeline.images import MAX_PIXELS, Images, render_one
from mindrecord.pipeline.operators import RandomOperator

_RANDOM_INTERPOLATIONS = Inter.BILINEAR, Inter.NEAREST, Inter.BICUBIC, Inter.AREA


class Resize(Moving):
    """Resize to (height, width). One int sets the short side, and keeps the proportions."""

    def __init__(self, size: int | Sequence[int], interpolation: Inter = Inter.BILINEAR) -> None:
        sides = checked_size(size)
        self.size = sides if isinstance(size, list | tuple) else sides[0]
        self.interpolation = check.instance("interpolation", interpolation, Inter)
        self._is_python_there = interpolation is Inter.ANTIALIAS

    def __call__(self, image: Image) -> Image:
        image = as_image(self, image)
        return _resize(image, self._size_for(image), self.interpolation)

    def _moves(self, draws: Sequence[float], image: Image) -> list[Move]:
        return [Scale(self._size_for(image), _by_centres(image, self.interpolation))]

    def _size_for(self, image: Image) -> Size:
        if not isinstance(self.size, int):
            return self.size
        height, width = size_of(image)
        return height * self.size // min(height, width), width * self.size // min(height, width)

    def _defer(self, draws: Draws, *columns: Any) -> list[Images]:
        images = only_images(columns)
        sizes = images.sizes * self.size
        if isinstance(self.size, int):
            sizes //= images.sizes.min(axis=1, keepdims=True)
        else:
            sizes[:] = self.size
        return [_resized(images, sizes, self.interpolation)]


class RandomResize(RandomOperator, Moving):
    """``Resize`` of every column to an array: bilinear, nearest, bicubic or by area, at random."""

    _draws = 1

    def __init__(self, size: int | Sequence[int]) -> None:
        self._choices = [Resize(size, each) for each in _RANDOM_INTERPOLATIONS]
        self.size = self._choices[0].size

    def _with_draws(self, draws: Sequence[float], *values: Image) -> Any:
        resize = self._choices[index_below(draws[0], len(self._choices))]
        return outputs([resize(as_pixels(self, value)) for value in values])

    def _moves(self, draws: Sequence[float], image: Image) -> list[Move]:
        return self._choices[0]._moves((), as_pixels(self, image))


class _RandomBox(RandomOperator, Moving):
    #: One for the attempts at a height and a width, one for the top, and one for the left.
    _draws = 3

    def __init__(
        self,
        size: int | Sequence[int],
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Inter = Inter.BILINEAR,
        max_attempts: int = 10,
    ) -> None:
        self.size = checked_size(size)
        self.scale = check.interval("scale", scale)
        self.ratio = check.interval("ratio", ratio)
        self.interpolation = check.instance("interpolation", interpolation, Inter)
        self.max_attempts = check.integer("max_attempts", max_attempts, 1)
        if not self.scale[1] or not self.ratio[0]:
            raise ValueError(f"scale and ratio must be above 0, not {scale} and {ratio}.")

    def _moves(self, draws: Sequence[float], image: Image) -> list[Move]:
        scale = Scale(self.size, _by_centres(image, self.interpolation))
        return [Cut(self._box(draws, size_of(image))), scale]

    def _box(self, draws: Sequence[float], size: Size) -> Box:
        return Box(*self._boxes(np.array([draws]), np.array([size]))[0].tolist())

    def _boxes(self, draws: Draws, sizes: Ints) -> Ints:
        """For each image's height and width: the top, left, height and width of its box."""
        boxes, rules = (
            np.empty((len(sizes), 4), np.int64),
            (self.scale, self.ratio, self.max_attempts),
        )
        kernel.active.draw_boxes(draws, np.ascontiguousarray(sizes), *rules, boxes)
        return boxes

    def _cut(self, draws: Draws, columns: Sequence[Images]) -> list[Images]:
        boxes = self._boxes(draws, columns[0].sizes)
        cropped = (images.cropped(boxes[:, :2], boxes[:, 2:]) for images in columns)
        sizes = np.full((len(boxes), 2), self.size)
        return [_resized(images, sizes, self.interpolation) for images in cropped]


class RandomResizedCrop(_RandomBox):
    """Cut out a random box, the same in every column, and resize it to ``size``.

    Its share of the area is uniform in ``scale``, and its width over its height log-uniform in
    ``ratio``. If ``max_attempts`` boxes do not fit, the largest centred one is taken.
    """

    def _with_draws(self, draws: Sequence[float], *values: Image) -> Any:
        images = [as_image(self, value) for value in values]
        box = self._box(draws, common_size(self, images))
        return outputs(
            [_resize(region(each, box), self.size, self.interpolation) for each in images]
        )

    def _defer(self, draws: Draws, *columns: Any) -> list[Images]:
        return self._cut(draws, images_of_one_size(columns))


class RandomCropDecodeResize(_RandomBox):
    """``Decode``, then ``RandomResizedCrop``."""

    def _with_draws(self, draws: Sequence[float], *values: Any) -> Any:
        (encoded,) = values
        pixels = decode(encoded, partial(self._box, draws))
        return _resize(pixels, self.size, self.interpolation)

    def _defer(self, draws: Draws, *columns: Any) -> list[Images]:
        return self._cut(draws, [decoded_later(self, columns)])


def _resize(image: Image, size: Size, interpolation: Inter) -> Image:
    if size[0] * size[1] > MAX_PIXELS:
        raise DataError(f"An image of {size} would have more than {MAX_PIXELS:,} pixels.")
    if is_pil(image):
        return image.resize(size[::-1], in_pillow(interpolation))
    if image.ndim > 3:
        return np.stack([_resize(frame, size, interpolation) for frame in image])
    if _suits_kernel(image[0, 0, ...], interpolation) and max(*size, *image.shape) <= MOST_SIDE:
        old = size_of(image)
        return render_one(np.ascontiguousarray(image), old, (0, 0, *old), size)
    if interpolation == Inter.PILCUBIC:
        return _resize_as_pil(image, size)
    method, cv2 = in_opencv(interpolation), require_opencv()
    try:
        # OpenCV would narrow 64-bit integers without a word.
        if image.dtype.kind == "f" or image.itemsize < 8:
            resized = cv2.resize(image, size[::-1], interpolation=method)
            return resized.reshape(size + image.shape[2:])
    except cv2.error:
        pass
    raise DataError(
        f"Inter.{interpolation.name} cannot resize {image.dtype} of shape {image.shape}. "
        "It takes uint8 and float32, among others."
    )


def _resized(images: Images, sizes: Ints, interpolation: Inter) -> Images:
    if _suits_kernel(images.fill, interpolation):
        return images.resized(sizes, None)
    resample = partial(_resize, interpolation=interpolation)
    try:
        resample(np.broadcast_to(images.fill, (2, 2, *images.fill.shape)), (3, 3))
    except (DataError, TypeError, ImportError):
        raise CannotDefer from None
    return images.resized(sizes, resample)


def _by_centres(image: Image, interpolation: Inter) -> bool:
    return is_pil(image) or interpolation is Inter.PILCUBIC


def _suits_kernel(pixel: Array, interpolation: Inter) -> bool:
    """OpenCV rounds otherwise when it halves an image of two channels."""
    is_usual = pixel.dtype == np.uint8 and pixel.size in (1, 3, 4)
    return is_usual and interpolation == Inter.BILINEAR


def _resize_as_pil(image: Array, size: Size) -> Array:
    from PIL.Image import fromarray

    if image.dtype != np.uint8 or image.shape[2:] != (3,):
        raise DataError(f"Inter.PILCUBIC takes uint8 RGB, not {image.dtype} {image.shape}.")
    return np.array(_resize(fromarray(image), size, Inter.BICUBIC))
