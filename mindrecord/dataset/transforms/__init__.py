"""Operators on any column. Each works in ``map`` and as a plain function."""

import sys as _sys

from mindrecord.dataset.transforms._arrays import (
    Concatenate,
    Duplicate,
    Fill,
    Mask,
    OneHot,
    PadEnd,
    Relational,
    Slice,
    TypeCast,
    Unique,
)
from mindrecord.dataset.transforms._compose import Compose, RandomApply, RandomChoice

__all__ = [
    "Compose",
    "Concatenate",
    "Duplicate",
    "Fill",
    "Mask",
    "OneHot",
    "PadEnd",
    "RandomApply",
    "RandomChoice",
    "Relational",
    "Slice",
    "TypeCast",
    "Unique",
]

# Where older scripts import these from.
c_transforms = _sys.modules[f"{__name__}.c_transforms"] = _sys.modules[__name__]
