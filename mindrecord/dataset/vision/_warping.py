"""Operators that turn and shear. Arrays get OpenCV's pixels, and PIL images Pillow's."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset.transforms._values import is_pil
from mindrecord.dataset.vision._images import (
    Image,
    Size,
    as_image,
    as_pixels,
    by_opencv,
    size_of,
    spread,
)
from mindrecord.dataset.vision._interpolations import Inter, in_opencv, in_pillow
from mindrecord.dataset.vision._moves import Moving, Warp
from mindrecord.format.batch import Array
from mindrecord.pipeline.draws import between
from mindrecord.pipeline.operators import RandomOperator

Pair = tuple[float, float]


class _Warping(Moving):
    def __init__(self, resample: Inter, fill_value: int | Sequence[int] | None) -> None:
        self.resample = check.instance("resample", resample, Inter)
        self.fill_value = tuple(spread("fill_value", fill_value or 0, (3,), 255))

    def _pil_fill(self, image: Image) -> Any:
        return self.fill_value if len(image.getbands()) >= 3 else self.fill_value[0]


class _Turning(_Warping):
    def __init__(
        self,
        resample: Inter,
        expand: bool,
        center: Sequence[float] | None,
        fill_value: int | Sequence[int],
    ) -> None:
        super().__init__(resample, fill_value)
        self.expand = check.flag("expand", expand)
        self.center = None if center is None else _numbers("center", center, (2,))

    def _turned(self, image: Image, degrees: float) -> Image:
        if is_pil(image):
            method, fill = in_pillow(self.resample), self._pil_fill(image)
            return image.rotate(degrees % 360, method, self.expand, self.center, fillcolor=fill)
        if image.ndim > 3:
            return np.stack([self._turned(frame, degrees) for frame in image])
        warp = turn(size_of(image), degrees, self.expand, self.center)
        return warped(self, image, warp, self.resample, self.fill_value[::-1])

    def _move(self, image: Image, degrees: float) -> Warp:
        if not is_pil(image):
            return turn(size_of(image), degrees, self.expand, self.center)
        # Pillow counts from the corners of pixels, and rounds the larger canvas outwards.
        center = self.center and (self.center[0] - 0.5, self.center[1] - 0.5)
        warp = turn(size_of(image), degrees, False, center)
        if not self.expand:
            return warp
        size = size_of(image.rotate(degrees % 360, expand=True, center=self.center))
        return _on_canvas(warp, size)


class Rotate(_Turning):
    """Turn anticlockwise about ``center``, which is (x, y). It gives an array.

    With ``expand`` the image grows to hold all that a turn about its middle would cut off.
    """

    def __init__(
        self,
        degrees: float,
        resample: Inter = Inter.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill_value: int | Sequence[int] = 0,
    ) -> None:
        super().__init__(resample, expand, center, fill_value)
        self.degrees = check.number("degrees", degrees) % 360

    def __call__(self, image: Image) -> Image:
        return self._turned(as_pixels(self, image), self.degrees)

    def _moves(self, draws: Sequence[float], image: Image) -> list[Warp]:
        return [self._move(as_pixels(self, image), self.degrees)]


class RandomRotation(RandomOperator, _Turning):
    """``Rotate`` by an angle in ``degrees``: (least, most), or one number for either direction."""

    _draws = 1

    def __init__(
        self,
        degrees: float | Sequence[float],
        resample: Inter = Inter.NEAREST,
        expand: bool = False,
        center: Sequence[float] | None = None,
        fill_value: int | Sequence[int] = 0,
    ) -> None:
        super().__init__(resample, expand, center, fill_value)
        least, most = _either_way("degrees", degrees)
        if isinstance(degrees, Real):
            least, most = -(most % 360), most % 360
        elif most - least >= 360:
            least, most = -180, 180
        self.degrees = least, most

    def _with_draws(self, draws: Sequence[float], *values: Image) -> Image:
        (image,) = values
        return self._turned(as_image(self, image), between(draws[0], self.degrees))

    def _moves(self, draws: Sequence[float], image: Image) -> list[Warp]:
        return [self._move(image, between(draws[0], self.degrees))]


class RandomAffine(RandomOperator, _Warping):
    """Turn clockwise, shift, scale and shear about the middle, each by a random amount.

    ``shear`` and ``translate`` have a range for x, and may then have one for y. A shift is a
    share of the side. As in MindSpore, a PIL image shifts by up to ``translate[0]`` either way in
    x, and by up to ``translate[1]`` in y.
    """

    _draws = 6

    def __init__(
        self,
        degrees: float | Sequence[float],
        translate: Sequence[float] | None = None,
        scale: Sequence[float] | None = None,
        shear: float | Sequence[float] | None = None,
        resample: Inter = Inter.NEAREST,
        fill_value: int | Sequence[int] = 0,
    ) -> None:
        super().__init__(resample, fill_value)
        self.degrees = _either_way("degrees", degrees)
        shifts = () if translate is None else _numbers("translate", translate, (2, 4), 1)
        self.translate = (*shifts, 0, 0, 0, 0)[:4]
        self.scale = (1.0, 1.0) if scale is None else check.interval("scale", scale)
        if not self.scale[1]:
            raise ValueError(f"scale must be above 0, not {scale}.")
        if shear is None or isinstance(shear, Real):
            shear = _either_way("shear", shear or 0)
        self.shear = (*_numbers("shear", shear, (2, 4)), 0, 0)[:4]
        for ends in self.shear[:2], self.shear[2:]:
            _either_way("shear", ends)

    def _with_draws(self, draws: Sequence[float], *values: Image) -> Image:
        (image,) = (as_image(self, value) for value in values)
        (warp,) = self._moves(draws, image)
        if not is_pil(image):
            return warped(self, image, warp, self.resample, self.fill_value)
        from PIL.Image import Transform

        # Rounded, so that a place on the edge between two pixels stays on it.
        back = np.linalg.inv([*warp.matrix(warp.size), [0, 0, 1]])[:2].round(12).ravel().tolist()
        method, fill = in_pillow(self.resample), self._pil_fill(image)
        return image.transform(image.size, Transform.AFFINE, back, method, fillcolor=fill)

    def _moves(self, draws: Sequence[float], image: Image) -> list[Warp]:
        (height, width), shifts = size_of(image), self.translate
        if is_pil(image):
            shifts = -shifts[0], shifts[0], -shifts[1], shifts[1]
        ranges = self.degrees, self.scale, shifts[:2], shifts[2:], self.shear[:2], self.shear[2:]
        degrees, scale, x, y, shear_x, shear_y = map(between, draws, ranges)
        if not is_pil(image):
            shift = x * width, y * height
            return [affine((height, width), degrees, shift, scale, (shear_x, shear_y))]
        # For PIL images MindSpore adds each shear to the angle of one axis.
        across, down = math.radians(degrees + shear_y), math.radians(degrees + shear_x)
        axes = [[math.cos(across), -math.sin(down)], [math.sin(across), math.cos(down)]]
        shift = round(x * width), round(y * height)
        forward = _about((width / 2, height / 2), scale * np.array(axes), shift)
        return [Warp(forward, (height, width))]


def turn(size: Size, degrees: float, expand: bool = False, center: Any = None) -> Warp:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    warp = Warp(_about(center or _middle(size), np.array([[cos, sin], [-sin, cos]])), size)
    if not expand:
        return warp
    height, width = size
    sides = height * abs(cos) + width * abs(sin), height * abs(sin) + width * abs(cos)
    return Warp(_on_canvas(warp, sides).forward, (round(sides[0]), round(sides[1])))


def affine(
    size: Size, degrees: float = 0, shift: Pair = (0, 0), scale: float = 1, shear: Pair = (0, 0)
) -> Warp:
    """Shears along x, then along y, turns, scales and shifts."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    x, y = np.tan(np.radians(shear))
    linear = scale * np.array([[cos, -sin], [sin, cos]]) @ [[1, 0], [-y, 1]] @ [[1, -x], [0, 1]]
    return Warp(_about(_middle(size), linear, shift), size)


def warped(
    operator: object, image: Array, warp: Warp, resample: Inter, fill: Sequence[int]
) -> Array:
    method = in_opencv(resample)
    return by_opencv(operator, image, lambda _: warp.apply(image, method, tuple(fill)))


def _middle(size: Size) -> Pair:
    return (size[1] - 1) / 2, (size[0] - 1) / 2


def _about(center: Sequence[float], linear: Array, shift: Pair = (0, 0)) -> Array:
    return np.column_stack([linear, center - linear @ center + shift])


def _on_canvas(warp: Warp, sides: Any) -> Warp:
    """In the middle of a larger image."""
    forward = warp.forward.copy()
    forward[:, 2] += np.subtract(sides, warp.size)[::-1] / 2
    return Warp(forward, sides)


def _either_way(name: str, value: Any) -> Pair:
    if isinstance(value, Real):
        return -check.number(name, value, 0), float(value)
    return check.interval(name, value, -(2**24))


def _numbers(
    name: str, value: Any, counts: tuple[int, ...], most: float = 2**24
) -> tuple[float, ...]:
    if len(check.sequence(name, value)) not in counts:
        raise TypeError(f"{name} must have {' or '.join(map(str, counts))} numbers, not {value!r}.")
    return tuple(check.number(name, each, -most, most) for each in value)
