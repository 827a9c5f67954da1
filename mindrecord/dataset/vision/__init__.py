"""Operators on images. Each works in ``map`` and as a plain function.

Arrays are (height, width, channel) in RGB order, and sizes are (height, width). Most of those that
mix an array's pixels or colours need the ``vision`` extra.
"""

import lazy_loader as _lazy_loader

from mindrecord.dataset._paths import add_aliases as _add_aliases
from mindrecord.dataset.vision._augmenting import AutoAugment, RandAugment, RandomSelectSubpolicy
from mindrecord.dataset.vision._colours import (
    GaussianBlur,
    RandomColor,
    RandomColorAdjust,
    RandomSharpness,
)
from mindrecord.dataset.vision._converting import (
    ConvertColor,
    ConvertMode,
    Grayscale,
    RandomGrayscale,
    ToNumpy,
    ToPIL,
    ToType,
)
from mindrecord.dataset.vision._cropping import Border, CenterCrop, Crop, Pad, RandomCrop
from mindrecord.dataset.vision._decoding import Decode, DecodeMask
from mindrecord.dataset.vision._erasing import CutOut, RandomErasing
from mindrecord.dataset.vision._flipping import (
    HorizontalFlip,
    RandomHorizontalFlip,
    RandomVerticalFlip,
    VerticalFlip,
)
from mindrecord.dataset.vision._interpolations import Inter
from mindrecord.dataset.vision._joint import Joint
from mindrecord.dataset.vision._mixing import CutMixBatch, ImageBatchFormat, MixUpBatch
from mindrecord.dataset.vision._pixels import HWC2CHW, Normalize, NormalizePad, Rescale, ToTensor
from mindrecord.dataset.vision._policies import AutoAugmentPolicy
from mindrecord.dataset.vision._resizing import (
    RandomCropDecodeResize,
    RandomResize,
    RandomResizedCrop,
    Resize,
)
from mindrecord.dataset.vision._tones import (
    AutoContrast,
    Equalize,
    Invert,
    RandomPosterize,
    RandomSolarize,
)
from mindrecord.dataset.vision._warping import RandomAffine, RandomRotation, Rotate

__all__ = [
    "HWC2CHW",
    "AutoAugment",
    "AutoAugmentPolicy",
    "AutoContrast",
    "Border",
    "CenterCrop",
    "ConvertColor",
    "ConvertMode",
    "Crop",
    "CutMixBatch",
    "CutOut",
    "Decode",
    "DecodeMask",
    "Equalize",
    "GaussianBlur",
    "Grayscale",
    "HorizontalFlip",
    "ImageBatchFormat",
    "Inter",
    "Invert",
    "Joint",
    "MixUpBatch",
    "Normalize",
    "NormalizePad",
    "Pad",
    "RandAugment",
    "RandomAffine",
    "RandomColor",
    "RandomColorAdjust",
    "RandomCrop",
    "RandomCropDecodeResize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSelectSubpolicy",
    "RandomSharpness",
    "RandomSolarize",
    "RandomVerticalFlip",
    "Rescale",
    "Resize",
    "Rotate",
    "ToNumpy",
    "ToPIL",
    "ToTensor",
    "ToType",
    "VerticalFlip",
]

_add_aliases(__name__, "c_transforms", "transforms", "utils")
__getattr__, _, _ = _lazy_loader.attach(
    __name__, submodules=["py_transforms", "py_transforms_util"]
)
