"""Operators on any column. Each works in ``map`` and as a plain function."""

import lazy_loader as _lazy_loader

from mindrecord.dataset._paths import add_aliases as _add_aliases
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
from mindrecord.dataset.transforms._bases import PyTensorOperation, TensorOperation
from mindrecord.dataset.transforms._compose import Compose, RandomApply, RandomChoice, RandomOrder

__all__ = [
    "Compose",
    "Concatenate",
    "Duplicate",
    "Fill",
    "Mask",
    "OneHot",
    "PadEnd",
    "PyTensorOperation",
    "RandomApply",
    "RandomChoice",
    "RandomOrder",
    "Relational",
    "Slice",
    "TensorOperation",
    "TypeCast",
    "Unique",
]

_add_aliases(__name__, "c_transforms", "transforms")
__getattr__, _, _ = _lazy_loader.attach(__name__, submodules=["py_transforms"])
