"""Operators on PIL images as functions, which scripts import from this module of MindSpore's."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mindrecord.dataset import vision
from mindrecord.dataset.transforms._values import is_pil
from mindrecord.dataset.vision import Inter, _colours
from mindrecord.dataset.vision._images import Box, Image, region
from mindrecord.format.batch import Array

__all__ = [
    "Inter", "adjust_brightness", "adjust_contrast", "adjust_hue", "adjust_saturation",
    "center_crop", "crop", "decode", "grayscale", "horizontal_flip", "hwc_to_chw", "is_pil",
    "normalize", "pad", "random_color_adjust", "resize", "rotate", "to_pil", "to_tensor", "to_type",
    "vertical_flip",
]  # fmt: skip


def decode(img: Any) -> Image:
    return vision.Decode(to_pil=True)(img)


def to_pil(img: Any) -> Image:
    return vision.ToPIL()(img)


def to_tensor(img: Image, output_type: Any) -> Array:
    return vision.ToTensor(output_type)(img)


def to_type(img: Array, output_type: Any) -> Array:
    return np.asarray(vision.ToType(output_type)(img))


def hwc_to_chw(img: Array) -> Array:
    return vision.HWC2CHW()(img)


def normalize(
    img: Array,
    mean: Sequence[float],
    std: Sequence[float],
    pad_channel: bool = False,
    dtype: str = "float32",
) -> Array:
    """The channels come first."""
    if pad_channel:
        return vision.NormalizePad(mean, std, dtype, is_hwc=False)(img)
    return np.asarray(vision.Normalize(mean, std, is_hwc=False)(img), np.result_type(img, "f2"))


def horizontal_flip(img: Image) -> Image:
    return vision.RandomHorizontalFlip(1)._with_draws([0], img)


def vertical_flip(img: Image) -> Image:
    return vision.RandomVerticalFlip(1)._with_draws([0], img)


def crop(img: Image, top: int, left: int, height: int, width: int) -> Image:
    return region(img, Box(top, left, height, width))


def center_crop(img: Image, size: int | Sequence[int]) -> Image:
    return vision.CenterCrop(size)(img)


def pad(img: Image, padding: Any, fill_value: Any, padding_mode: str) -> Image:
    return vision.Pad(padding, fill_value, vision.Border(padding_mode))(img)


def resize(img: Image, size: int | Sequence[int], interpolation: int = Inter.BILINEAR) -> Image:
    """Pillow's own filters have the numbers of ``Inter``, so they serve too."""
    return vision.Resize(size, Inter(interpolation))(img)


def rotate(
    img: Image, angle: float, resample: int, expand: bool, center: Any, fill_value: Any
) -> Image:
    turn = vision.RandomRotation((angle, angle), Inter(resample), expand, center, fill_value)
    return turn._with_draws([0], img)


def grayscale(img: Image, num_output_channels: int) -> Image:
    return vision.Grayscale(num_output_channels)(img)


def adjust_brightness(img: Image, brightness_factor: float) -> Image:
    return _colours.with_brightness(adjust_brightness, img, brightness_factor)


def adjust_contrast(img: Image, contrast_factor: float) -> Image:
    return _colours.with_contrast(adjust_contrast, img, contrast_factor)


def adjust_saturation(img: Image, saturation_factor: float) -> Image:
    return _colours.with_saturation(adjust_saturation, img, saturation_factor)


def adjust_hue(img: Image, hue_factor: float) -> Image:
    return _colours.with_hue(adjust_hue, img, hue_factor)


def random_color_adjust(
    img: Image, brightness: Any, contrast: Any, saturation: Any, hue: Any
) -> Image:
    return vision.RandomColorAdjust(brightness, contrast, saturation, hue)(img)
