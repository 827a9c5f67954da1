"""Operators on brightness, contrast, colour and sharpness.

Most blend an image with a duller one: a factor of 0 gives that, 1 the image, and more overshoots.
"""

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset.transforms._values import is_pil, refusal
from mindrecord.dataset.vision._images import Image, as_bytes, as_image, as_pixels, by_opencv
from mindrecord.dataset.vision._moves import Recolouring
from mindrecord.format.batch import Array
from mindrecord.pipeline.draws import between, generator_from
from mindrecord.pipeline.operators import RandomOperator

Adjust = Callable[[object, Image, float], Image]

_SMOOTHING = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13


class RandomColorAdjust(RandomOperator, Recolouring):
    """Change the brightness, the contrast, the saturation and the hue, in a random order.

    Each is a range of factors, or one number for that far either side of 1. The hue moves by a
    share of the colour circle, from -0.5 to 0.5.
    """

    _draws = 5

    def __init__(
        self,
        brightness: float | Sequence[float] = (1, 1),
        contrast: float | Sequence[float] = (1, 1),
        saturation: float | Sequence[float] = (1, 1),
        hue: float | Sequence[float] = (0, 0),
    ) -> None:
        self.brightness = _factors("brightness", brightness)
        self.contrast = _factors("contrast", contrast)
        self.saturation = _factors("saturation", saturation)
        if isinstance(hue, Real):
            hue = -check.number("hue", hue, 0, 0.5), float(hue)
        self.hue = check.interval("hue", hue, -0.5, 0.5)

    def _with_draws(self, draws: Sequence[float], *values: Image) -> Image:
        (image,) = (as_image(self, value) for value in values)
        steps: list[tuple[Adjust, float]] = [
            (adjust, between(draw, ends))
            for draw, adjust, ends, neutral in [
                (draws[0], with_brightness, self.brightness, 1),
                (draws[1], with_contrast, self.contrast, 1),
                (draws[2], with_saturation, self.saturation, 1),
                (draws[3], with_hue, self.hue, 0),
            ]
            # Even a shift of 0 rounds the colours, and MindSpore makes it on PIL images.
            if ends != (neutral, neutral) or (adjust is with_hue and is_pil(image))
        ]
        if len(steps) > 1:
            generator_from(draws[4]).shuffle(steps)
        for adjust, amount in steps:
            image = adjust(self, image, amount)
        return image


class _RandomFactor(RandomOperator, Recolouring):
    _draws = 1

    def __init__(self, degrees: Sequence[float] = (0.1, 1.9)) -> None:
        self.degrees = check.interval("degrees", degrees)


class RandomColor(_RandomFactor):
    """Change the saturation by a factor in ``degrees``."""

    def _with_draws(self, draws: Sequence[float], *values: Image) -> Image:
        (image,) = values
        return with_saturation(self, image, between(draws[0], self.degrees))


class RandomSharpness(_RandomFactor):
    """Blur or sharpen by a factor in ``degrees``."""

    def _with_draws(self, draws: Sequence[float], *values: Image) -> Image:
        (image,) = values
        return with_sharpness(self, image, between(draws[0], self.degrees))


class GaussianBlur(Recolouring):
    """Blur an image, and give an array. ``kernel_size`` and ``sigma`` are a number or (x, y).

    Without ``sigma`` that is 0.15 times the kernel's size, plus 0.35.
    """

    def __init__(
        self, kernel_size: int | Sequence[int], sigma: float | Sequence[float] | None = None
    ) -> None:
        sizes = _x_and_y("kernel_size", kernel_size)
        self.kernel_size = tuple(check.integer("kernel_size", size, 1, 2**24) for size in sizes)
        if not all(size % 2 for size in self.kernel_size):
            raise ValueError(f"kernel_size must be odd, not {kernel_size}.")
        self.sigma = tuple(
            check.number("sigma", each, 0) or 0.15 * size + 0.35
            for each, size in zip(_x_and_y("sigma", sigma or 0), self.kernel_size, strict=True)
        )

    def __call__(self, image: Image) -> Array:
        pixels, (x, y) = as_pixels(self, image), self.sigma
        return by_opencv(
            self, pixels, lambda cv: cv.GaussianBlur(pixels, self.kernel_size, x, None, y)
        )


def with_brightness(operator: object, image: Image, factor: float) -> Image:
    if is_pil(image):
        return _enhanced("Brightness", image, factor)
    return _blend(operator, image := _rgb(operator, image), image, factor, 0)


def with_contrast(operator: object, image: Image, factor: float) -> Image:
    if is_pil(image):
        return _enhanced("Contrast", image, factor)
    mean = _grey(operator, image := _rgb(operator, image)).mean()
    level = mean if image.dtype.kind == "f" else int(mean + 0.5)
    return _blend(operator, image, np.full_like(image, level), factor, 1 - factor)


def with_saturation(operator: object, image: Image, factor: float) -> Image:
    if is_pil(image):
        return _enhanced("Color", image, factor)
    grey = _grey(operator, image := _rgb(operator, image))
    dull = by_opencv(operator, grey, lambda cv2: cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB))
    return _blend(operator, image, dull, factor, 1 - factor)


def with_sharpness(operator: object, image: Image, factor: float) -> Image:
    if is_pil(image):
        return _enhanced("Sharpness", image, factor)
    pixels = as_pixels(operator, image)
    smooth = by_opencv(operator, pixels, lambda cv2: cv2.filter2D(pixels, -1, _SMOOTHING))
    smooth[[0, -1]], smooth[:, [0, -1]] = pixels[[0, -1]], pixels[:, [0, -1]]
    return _blend(operator, pixels, smooth, factor, 1 - factor)


def with_hue(operator: object, image: Image, share: float) -> Image:
    shift = int(share * 255) % 256
    if is_pil(image):
        from PIL.Image import merge

        if len(image.getbands()) == 1 and image.mode != "P":
            return image
        hue, *others = image.convert("HSV").split()
        hue = hue.point([*range(shift, 256), *range(shift)])
        return merge("HSV", (hue, *others)).convert(image.mode)
    pixels = as_bytes(operator, image, (3,))
    hsv = by_opencv(operator, pixels, lambda cv2: cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV_FULL))
    hsv[..., 0] += np.uint8(shift)
    return by_opencv(operator, hsv, lambda cv2: cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL))


def _enhanced(name: str, image: Image, factor: float) -> Image:
    from PIL import ImageEnhance

    return getattr(ImageEnhance, name)(image).enhance(factor)


def _rgb(operator: object, value: Image) -> Array:
    if (image := as_pixels(operator, value)).shape[2:] != (3,):
        raise refusal(operator, "an RGB image with its channels last", image)
    return image


def _grey(operator: object, image: Array) -> Array:
    return by_opencv(operator, image, lambda cv2: cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))


def _blend(operator: object, image: Array, dull: Array, weight: float, dull_weight: float) -> Array:
    return by_opencv(
        operator, image, lambda cv: cv.addWeighted(image, weight, dull, dull_weight, 0)
    )


def _factors(name: str, value: Any) -> tuple[float, float]:
    if isinstance(value, Real):
        return max(1 - check.number(name, value, 0), 0), 1 + float(value)
    return check.interval(name, value)


def _x_and_y(name: str, value: Any) -> Sequence[Any]:
    if len(pair := value if isinstance(value, list | tuple) else (value, value)) != 2:
        raise TypeError(f"{name} must be one number or (x, y), not {value!r}.")
    return pair
