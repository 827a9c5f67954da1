"""Operators that mirror. The random ones keep a PIL image, and treat several columns alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset.transforms._values import is_pil, only_images
from mindrecord.dataset.vision._images import Image, as_image, as_pixels, opencv, outputs
from mindrecord.dataset.vision._moves import Flip, Moving
from mindrecord.format.batch import Array
from mindrecord.pipeline.draws import Draws
from mindrecord.pipeline.images import Images
from mindrecord.pipeline.operators import RandomOperator


class _Flip(Moving):
    _is_vertical = False

    def __call__(self, image: Image) -> Array:
        return np.asarray(_flipped(as_pixels(self, image), self._is_vertical))

    def _moves(self, draws: Sequence[float], image: Image) -> list[Flip]:
        return [Flip(self._is_vertical)]


class HorizontalFlip(_Flip):
    """Mirror left and right."""

    def _defer(self, draws: Draws, *columns: Any) -> list[Images]:
        return [only_images(columns).mirrored(np.ones(len(draws), bool))]


class VerticalFlip(_Flip):
    """Mirror top and bottom."""

    _is_vertical = True


class _RandomFlip(RandomOperator, Moving):
    _draws, _is_vertical = 1, False

    def __init__(self, prob: float = 0.5) -> None:
        self.prob = check.number("prob", prob, 0, 1)

    def _with_draws(self, draws: Sequence[float], *values: Image) -> Any:
        images = [as_image(self, value) for value in values]
        if draws[0] < self.prob:
            images = [_flipped(image, self._is_vertical) for image in images]
        return outputs(images)

    def _moves(self, draws: Sequence[float], image: Image) -> list[Flip]:
        return [Flip(self._is_vertical)] if draws[0] < self.prob else []


class RandomHorizontalFlip(_RandomFlip):
    """Mirror left and right in every column, with probability ``prob``, or in none."""

    def _defer(self, draws: Draws, *columns: Any) -> list[Images]:
        return [Images.of(column).mirrored(draws[:, 0] < self.prob) for column in columns]


class RandomVerticalFlip(_RandomFlip):
    """Mirror top and bottom in every column, with probability ``prob``, or in none."""

    _is_vertical = True


def _flipped(image: Image, is_vertical: bool) -> Image:
    if is_pil(image):
        from PIL.ImageOps import flip, mirror

        return flip(image) if is_vertical else mirror(image)
    if is_vertical:
        return np.flip(image, 0 if image.ndim == 2 else -3).copy()
    if image.shape[2:] == (3,) and image.dtype in (np.uint8, np.float32) and (cv2 := opencv()):
        return cv2.flip(image, 1)  # NumPy would make a call for each pixel.
    return np.flip(image, 1 if image.ndim == 2 else -2).copy()
