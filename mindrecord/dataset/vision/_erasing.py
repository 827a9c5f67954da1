"""Operators that blank out a part of an image."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset.transforms._values import refusal
from mindrecord.dataset.vision._images import Image, as_pixels, spread
from mindrecord.dataset.vision._moves import Recolouring
from mindrecord.format.batch import Array
from mindrecord.pipeline.draws import generator_from
from mindrecord.pipeline.operators import RandomOperator


class CutOut(RandomOperator, Recolouring):
    """Set ``num_patches`` squares of side ``length`` to zero. They may reach past the edges."""

    _draws = 1

    def __init__(self, length: int, num_patches: int = 1, is_hwc: bool = True) -> None:
        self.length = check.integer("length", length, 1, 2**24)
        self.num_patches = check.integer("num_patches", num_patches, 1, 2**24)
        self.is_hwc = check.flag("is_hwc", is_hwc)

    def _with_draws(self, draws: Sequence[float], *values: Image) -> Array:
        (image,) = (as_pixels(self, value).copy() for value in values)
        planes = np.moveaxis(image, -1, 0) if self.is_hwc else image
        if image.ndim != 3 or self.length > min(planes.shape[1:]):
            where = "last" if self.is_hwc else "first"
            wanted = f"an image with sides of {self.length} or more and its channels {where}"
            raise refusal(self, wanted, image)
        generator = generator_from(draws[0])
        for _ in range(self.num_patches):
            top, left = (generator.randint(-self.length, side) for side in planes.shape[1:])
            planes[:, max(top, 0) : top + self.length, max(left, 0) : left + self.length] = 0
        return image


class RandomErasing(RandomOperator, Recolouring):
    """With probability ``prob``, fill a random box of an array whose channels come first.

    The box's share of the area is uniform in ``scale``, and its width over its height in ``ratio``.
    ``value`` is one level, one for each of three channels, or ``"random"`` for normal noise.
    """

    _draws, _is_python_there = 2, True

    def __init__(
        self,
        prob: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: int | Sequence[int] | str = 0,
        inplace: bool = False,
        max_attempts: int = 10,
    ) -> None:
        self.prob = check.number("prob", prob, 0, 1)
        self.scale, self.ratio = check.interval("scale", scale), check.interval("ratio", ratio)
        if not self.scale[1] or not self.ratio[0]:
            raise ValueError(f"scale and ratio must be above 0, not {scale} and {ratio}.")
        if isinstance(value, str):
            check.one_of("value", value, ["random"])
        else:
            spread("value", value, (3,), 255)
        self.value = value
        self.inplace = check.flag("inplace", inplace)
        self.max_attempts = check.integer("max_attempts", max_attempts, 1, 2**24)

    def _with_draws(self, draws: Sequence[float], *values: Any) -> Array:
        (image,) = (as_pixels(self, value) for value in values)
        if image.ndim != 3:
            raise refusal(self, "an image with its channels first", image)
        if draws[0] >= self.prob:
            return image
        generator, (_, rows, columns) = generator_from(draws[1]), image.shape
        for _ in range(self.max_attempts):
            area, ratio = generator.uniform(*self.scale), generator.uniform(*self.ratio)
            width = round(math.sqrt(area * rows * columns * ratio))
            if width < columns and (height := round(width / ratio)) < rows:
                break
        else:
            return image
        top, left = generator.randint(0, rows - height), generator.randint(0, columns - width)
        image = image if self.inplace and image.flags.writeable else image.copy()
        box = image[:, top : top + height, left : left + width]
        if isinstance(self.value, str):
            box[...] = np.random.RandomState(generator.getrandbits(32)).normal(size=box.shape)
        else:
            box[...] = np.reshape(self.value, (-1, 1, 1))
        return image
