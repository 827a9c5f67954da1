"""Operators on images. Each works in ``map`` and as a plain function.

Arrays are (height, width, channel) in RGB order, and sizes are (height, width). Resizing an array
needs the ``vision`` extra.
"""

import sys as _sys

from mindrecord.dataset.vision._cropping import (
    Border,
    CenterCrop,
    Pad,
    RandomCrop,
    RandomHorizontalFlip,
)
from mindrecord.dataset.vision._decoding import Decode
from mindrecord.dataset.vision._pixels import HWC2CHW, Normalize, Rescale, ToTensor
from mindrecord.dataset.vision._resizing import (
    Inter,
    RandomCropDecodeResize,
    RandomResizedCrop,
    Resize,
)

__all__ = [
    "HWC2CHW",
    "Border",
    "CenterCrop",
    "Decode",
    "Inter",
    "Normalize",
    "Pad",
    "RandomCrop",
    "RandomCropDecodeResize",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "Rescale",
    "Resize",
    "ToTensor",
]

# Where older scripts import these from.
c_transforms = _sys.modules[f"{__name__}.c_transforms"] = _sys.modules[__name__]
