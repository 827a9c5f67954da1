"""Operators that give each level of a channel another one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset.transforms._values import is_pil
from mindrecord.dataset.vision._images import Image, as_bytes, by_opencv, require_opencv
from mindrecord.dataset.vision._moves import Recolouring
from mindrecord.format.batch import Array
from mindrecord.pipeline.draws import index_below
from mindrecord.pipeline.operators import RandomOperator
from mindrecord.sources.images.signatures import open_with_pillow

_LEVELS = np.arange(256, dtype=np.uint8)


class Invert(Recolouring):
    """Invert each level, which gives the image's negative."""

    def __call__(self, image: Image) -> Image:
        return _pillow().invert(image) if is_pil(image) else ~as_bytes(self, image)


class AutoContrast(Recolouring):
    """Stretch each channel to the full range.

    ``cutoff`` percent of the pixels at each end, and the levels in ``ignore``, do not count.
    """

    def __init__(self, cutoff: float = 0.0, ignore: int | Sequence[int] | None = None) -> None:
        self.cutoff = check.number("cutoff", cutoff, 0, 50)
        if self.cutoff == 50:
            raise ValueError("cutoff must be below 50, which would leave no pixel.")
        levels = [ignore] if isinstance(ignore, int) else check.sequence("ignore", ignore or ())
        self.ignore = [check.integer("ignore", level, 0, 255) for level in levels]

    def __call__(self, image: Image) -> Image:
        if is_pil(image):
            return _pillow().autocontrast(image, self.cutoff, self.ignore)
        pixels = as_bytes(self, image)
        # On arrays, MindSpore drops the fraction of a percent.
        made = _pillow().autocontrast(open_with_pillow(pixels), int(self.cutoff), self.ignore)
        return np.array(made).reshape(pixels.shape)


class Equalize(Recolouring):
    """Flatten each channel's histogram."""

    def __call__(self, image: Image) -> Image:
        if is_pil(image):
            return _pillow().equalize(image)
        pixels, cv2 = as_bytes(self, image), require_opencv()
        channels = list(map(cv2.equalizeHist, cv2.split(pixels)))
        return cv2.merge(channels).reshape(pixels.shape)


class RandomPosterize(RandomOperator, Recolouring):
    """Keep the highest ``bits`` of each level: one number, or (least, most). It gives an array."""

    _draws = 1

    def __init__(self, bits: int | Sequence[int] = (8, 8)) -> None:
        self.bits = _whole_interval("bits", (bits, bits) if isinstance(bits, int) else bits, 1, 8)

    def _with_draws(self, draws: Sequence[float], *values: Image) -> Array:
        (image,) = values
        return posterized(as_bytes(self, image), _one_in(draws[0], self.bits))


class RandomSolarize(RandomOperator, Recolouring):
    """Invert the levels between two random ones in ``threshold``.

    If the two are equal, it inverts from there up. It gives an array.
    """

    _draws = 2

    def __init__(self, threshold: Sequence[int] = (0, 255)) -> None:
        self.threshold = _whole_interval("threshold", threshold, 0, 255)

    def _with_draws(self, draws: Sequence[float], *values: Image) -> Array:
        (image,) = values
        least, most = sorted(_one_in(draw, self.threshold) for draw in draws)
        return solarized(self, as_bytes(self, image), least, 255 if least == most else most)


def posterized(image: Array, bits: int) -> Array:
    return image & np.uint8(256 - 2 ** (8 - bits))


def solarized(operator: object, image: Array, least: float, most: float = 255) -> Array:
    table = np.where((least <= _LEVELS) & (most >= _LEVELS), ~_LEVELS, _LEVELS)
    return by_opencv(operator, image, lambda cv2: cv2.LUT(image, table))


def _pillow() -> Any:
    from PIL import ImageOps

    return ImageOps


def _whole_interval(name: str, value: Any, least: int, most: int) -> tuple[int, int]:
    check.interval(name, value, least, most)
    return check.integer(name, value[0]), check.integer(name, value[1])


def _one_in(draw: float, ends: tuple[int, int]) -> int:
    return ends[0] + index_below(draw, ends[1] - ends[0] + 1)
