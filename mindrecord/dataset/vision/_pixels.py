"""Operators on the values of pixels and the order of axes. All work on whole batches."""

from collections.abc import Sequence
from copy import copy

import numpy as np
from numpy.typing import DTypeLike

from mindrecord.dataset._operator import Operator
from mindrecord.dataset.transforms import _arguments as check
from mindrecord.dataset.transforms._fusing import Fusing, Step
from mindrecord.dataset.transforms._values import Vectorized, cast, is_text, refusal
from mindrecord.errors import UsageError
from mindrecord.format import kernel
from mindrecord.format.batch import Array


class Rescale(Vectorized):
    """Compute ``image * rescale + shift`` in float32. ``scale`` is the older name."""

    def __init__(
        self,
        rescale: float | None = None,
        shift: float | None = None,
        *,
        scale: float | None = None,
    ) -> None:
        if rescale is not None and scale is not None:
            raise TypeError("Give rescale or scale, not both.")
        self.rescale = check.number("rescale", scale if rescale is None else rescale)
        self.shift = check.number("shift", shift)
        if self.rescale < 0:
            raise UsageError(f"rescale cannot be negative, as {self.rescale} is.")

    def _apply(self, rows: Array) -> Array:
        result = _floats(self, rows)
        result *= np.float32(self.rescale)
        if self.shift:
            result += np.float32(self.shift)
        return result


class Normalize(Vectorized):
    """Compute ``(image - mean) / std`` in float32, with one value or one for each channel."""

    _then_chw = False  # With HWC2CHW fused in, the channels move while the pixels are still bytes.

    def __init__(self, mean: Sequence[float], std: Sequence[float], is_hwc: bool = True) -> None:
        self.mean = [check.number("mean", value, 0, 255) for value in check.sequence("mean", mean)]
        self.std = [check.number("std", value, 0, 255) for value in check.sequence("std", std)]
        self.is_hwc = check.instance("is_hwc", is_hwc, bool)
        if not self.mean or len(self.mean) != len(self.std):
            raise ValueError(f"mean and std must have a value for each channel: {mean}, {std}.")
        if 0 in self.std:
            raise ValueError(f"std must be above 0, not {std}.")

    def _apply(self, rows: Array) -> Array:
        if rows.ndim < 3:
            raise refusal(self, "a decoded image", rows[0, ...])
        channels = 1 if rows.ndim == 3 else rows.shape[-1 if self.is_hwc else -3]
        if len(self.mean) not in (1, channels):
            wanted = f"{len(self.mean)} channels {'last' if self.is_hwc else 'first'} (see is_hwc)"
            raise refusal(self, wanted, rows[0, ...])
        interleaved = self.is_hwc
        if self._then_chw and rows.ndim == 4 and rows.dtype == np.uint8 and rows.size:
            return self._by_table(rows)
        if self._then_chw and rows.ndim > 3:
            rows, interleaved = _channels_first(self, rows), False
        terms = np.array([self.mean, self.std], np.float32)[:, np.newaxis]
        if len(self.mean) > 1:
            # NumPy's inner loop must be long to be fast: a line of pixels, not their channels.
            terms = terms.repeat(rows.shape[-2], 1) if interleaved else terms.reshape(2, -1, 1, 1)
        result = _floats(self, rows)
        result -= terms[0]
        result /= terms[1]
        return result

    def _by_table(self, rows: Array) -> Array:
        """Bytes have few values, so one pass of look-ups gives the same floats as arithmetic."""
        count, height, width, channels = rows.shape
        mean, std = np.array([self.mean, self.std], np.float32)[..., np.newaxis]
        tables = (np.tile(np.arange(256, dtype=np.float32), (channels, 1)) - mean) / std
        planes = np.empty((count, channels, height, width), np.float32)
        kernel.active.to_planes(np.ascontiguousarray(rows), tables, height * width, planes)
        return planes


class HWC2CHW(Vectorized, Fusing):
    """Put the channels first. A 2-D image stays as it is."""

    def _apply(self, rows: Array) -> Array:
        return rows if rows.ndim == 3 else np.ascontiguousarray(_channels_first(self, rows))

    def _after(self, previous: Step) -> Operator | None:
        if type(self) is not HWC2CHW or type(previous) is not Normalize:
            return None
        if not previous.is_hwc or previous._then_chw:
            return None
        both = copy(previous)
        both._then_chw = True
        return both


class ToTensor(Vectorized):
    """Put the channels first and divide by 255. A 2-D image gets one channel."""

    def __init__(self, output_type: DTypeLike = np.float32) -> None:
        self.output_type = check.element_type("output_type", output_type, "biuf")

    def _apply(self, rows: Array) -> Array:
        planes = rows[:, np.newaxis] if rows.ndim == 3 else _channels_first(self, rows)
        result = _floats(self, planes)
        result *= np.float32(1 / 255)
        return result if self.output_type == np.float32 else cast(result, self.output_type)


def _floats(operator: object, rows: Array) -> Array:
    """A new array to work on in place."""
    if is_text(rows):
        raise refusal(operator, "a decoded image", rows[0, ...])
    return rows.astype(np.float32, order="C")


def _channels_first(operator: object, rows: Array) -> Array:
    if rows.ndim != 4:
        raise refusal(operator, "one decoded image", rows[0, ...])
    return rows.transpose(0, 3, 1, 2)
