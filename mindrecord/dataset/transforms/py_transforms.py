"""The general operators as MindSpore 1.x had them for Python values."""

from typing import Any

import numpy as np

from mindrecord.dataset import transforms
from mindrecord.dataset.transforms import PyTensorOperation, RandomApply, RandomChoice, RandomOrder
from mindrecord.format.batch import Array

__all__ = ["Compose", "OneHotOp", "PyTensorOperation", "RandomApply", "RandomChoice", "RandomOrder"]


class Compose(transforms.Compose):
    """Called as a function, it always returns a tuple."""

    def __call__(self, *values: Any) -> Any:
        result = super().__call__(*values)
        return result if isinstance(result, tuple) else (result,)


class OneHotOp(transforms.OneHot):
    """``OneHot`` in float64, which keeps the labels' axes."""

    def _apply(self, rows: Array) -> Array:
        return super()._apply(rows).reshape(*rows.shape, -1).astype(np.float64)
