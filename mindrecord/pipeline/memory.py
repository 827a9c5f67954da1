"""Memory for large batches."""

import math
import weakref
from collections import deque
from typing import Any

import numpy as np

from mindrecord.format.batch import Array

_UNKEPT_BYTES = 2**25  # malloc gives a block of this size back to the system at once.


class Recycler:
    """Lends large arrays, and takes their memory back when the last view is gone.

    Fresh memory would have to be zeroed by the system, for every batch.
    """

    def __init__(self, spares: int = 2) -> None:
        self._spares: deque[Array] = deque(maxlen=spares)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        size = math.prod(shape) * dtype.itemsize
        if size < _UNKEPT_BYTES or dtype.hasobject:
            return np.empty(shape, dtype)
        try:
            block = self._spares.pop()
        except IndexError:
            block = None
        if block is None or len(block) != size:
            block = np.empty(size, np.uint8)
        lent = np.frombuffer(block.data, dtype)  # Views refer to this array, and not to the block.
        weakref.finalize(lent, self._spares.append, block)
        return lent.reshape(shape)
