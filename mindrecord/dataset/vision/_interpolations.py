"""``Inter``, and its members' names in OpenCV and in Pillow."""

from enum import IntEnum
from typing import Any

from mindrecord.dataset.vision._images import require_opencv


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
    Inter.PILCUBIC: "INTER_CUBIC",
}
_IN_PILLOW = {
    Inter.NEAREST: "NEAREST",
    Inter.ANTIALIAS: "LANCZOS",
    Inter.BILINEAR: "BILINEAR",
    Inter.BICUBIC: "BICUBIC",
}


def in_opencv(interpolation: Inter) -> Any:
    if interpolation not in _IN_OPENCV:
        raise TypeError(f"Inter.{interpolation.name} is for PIL images: use Decode(to_pil=True).")
    return getattr(require_opencv(), _IN_OPENCV[interpolation])


def in_pillow(interpolation: Inter) -> Any:
    from PIL.Image import Resampling

    if interpolation not in _IN_PILLOW:
        raise TypeError(f"Inter.{interpolation.name} is for arrays, not PIL images.")
    return Resampling[_IN_PILLOW[interpolation]]
