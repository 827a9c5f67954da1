"""Operators between arrays and PIL images, and between sets of channels."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset.transforms import TypeCast
from mindrecord.dataset.transforms._values import is_pil
from mindrecord.dataset.vision._images import Image, as_pixels, by_opencv
from mindrecord.dataset.vision._moves import Recolouring
from mindrecord.format.batch import Array
from mindrecord.pipeline.operators import RandomOperator


class ConvertMode(IntEnum):
    """The conversions of ``ConvertColor``, with OpenCV's names and numbers."""

    COLOR_BGR2BGRA = COLOR_RGB2RGBA = 0
    COLOR_BGRA2BGR = COLOR_RGBA2RGB = 1
    COLOR_BGR2RGBA = COLOR_RGB2BGRA = 2
    COLOR_RGBA2BGR = COLOR_BGRA2RGB = 3
    COLOR_BGR2RGB = COLOR_RGB2BGR = 4
    COLOR_BGRA2RGBA = COLOR_RGBA2BGRA = 5
    COLOR_BGR2GRAY = 6
    COLOR_RGB2GRAY = 7
    COLOR_GRAY2BGR = COLOR_GRAY2RGB = 8
    COLOR_GRAY2BGRA = COLOR_GRAY2RGBA = 9
    COLOR_BGRA2GRAY = 10
    COLOR_RGBA2GRAY = 11


class ConvertColor(Recolouring):
    """Reorder the channels, add or drop alpha, or go to or from grey. It gives an array."""

    def __init__(self, convert_mode: ConvertMode) -> None:
        self.convert_mode = check.instance("convert_mode", convert_mode, ConvertMode)

    def __call__(self, image: Image) -> Array:
        pixels = as_pixels(self, image)
        return by_opencv(self, pixels, lambda cv2: cv2.cvtColor(pixels, int(self.convert_mode)))


class ToPIL(Recolouring):
    """An array of up to four channels, or of none, as a PIL image."""

    _is_python_there = True

    def __call__(self, image: Image) -> Image:
        from PIL.Image import fromarray

        if is_pil(image):
            return image
        pixels = np.asarray(image)
        pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
        if pixels.ndim not in (2, 3) or (*pixels.shape, 1)[2] > 4:
            raise ValueError(f"ToPIL takes an image with its channels last, not {pixels.shape}.")
        if pixels.ndim == 3 and pixels.dtype != np.uint8:
            raise TypeError(f"ToPIL takes several channels only as uint8, not {pixels.dtype}.")
        return fromarray(pixels)


class ToNumpy(Recolouring):
    """A PIL image as an array."""

    def __call__(self, image: Image) -> Array:
        return np.array(image)


class ToType(TypeCast):
    """Another name for ``TypeCast``."""


class Grayscale(Recolouring):
    """A PIL image in grey, with one channel or with three equal ones."""

    _is_python_there = True

    def __init__(self, num_output_channels: int = 1) -> None:
        self.num_output_channels = check.integer("num_output_channels", num_output_channels)
        if num_output_channels not in (1, 3):
            raise ValueError(f"num_output_channels must be 1 or 3, not {num_output_channels}.")

    def __call__(self, image: Image) -> Image:
        grey = _only_pil(self, image).convert("L")
        return grey if self.num_output_channels == 1 else grey.convert("RGB")


class RandomGrayscale(RandomOperator, Recolouring):
    """With probability ``prob``, a PIL image in three equal channels of grey."""

    _draws, _is_python_there = 1, True

    def __init__(self, prob: float = 0.1) -> None:
        self.prob = check.number("prob", prob, 0, 1)

    def _with_draws(self, draws: Sequence[float], *values: Image) -> Image:
        (image,) = (_only_pil(self, value) for value in values)
        is_chosen = draws[0] < self.prob and image.mode != "L"
        return image.convert("L").convert("RGB") if is_chosen else image


def _only_pil(operator: object, image: Image) -> Image:
    if not is_pil(image):
        name = type(operator).__name__
        raise TypeError(f"{name} takes a PIL image: put ToPIL() before it, in the same map.")
    return image
