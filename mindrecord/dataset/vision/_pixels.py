"""Operators on the values of pixels and the order of axes. All work on whole batches."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from mindrecord import _arguments as check
from mindrecord.dataset.transforms._values import Elementwise, Vectorized, cast, is_text, refusal
from mindrecord.dataset.vision._moves import Recolouring
from mindrecord.errors import UsageError
from mindrecord.format.batch import Array
from mindrecord.pipeline.images import Images


class Rescale(Elementwise):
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


class Normalize(Elementwise):
    """Compute ``(image - mean) / std`` in float32, with one value or one for each channel."""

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
        terms = np.array([self.mean, self.std], np.float32)[:, np.newaxis]
        if len(self.mean) > 1:
            # NumPy's inner loop must be long to be fast: a line of pixels, not their channels.
            terms = terms.repeat(rows.shape[-2], 1) if self.is_hwc else terms.reshape(2, -1, 1, 1)
        result = _floats(self, rows)
        result -= terms[0]
        result /= terms[1]
        return result

    def _suits(self, images: Images) -> bool:
        return len(self.mean) == 1 or self.is_hwc != images.is_planar


class NormalizePad(Vectorized, Recolouring):
    """``Normalize``, and then one more channel of zeros. ``dtype`` is float32 or float16."""

    def __init__(
        self,
        mean: Sequence[float],
        std: Sequence[float],
        dtype: str = "float32",
        is_hwc: bool = True,
    ) -> None:
        self._normalize = Normalize(mean, std, is_hwc)
        self.mean, self.std, self.is_hwc = self._normalize.mean, self._normalize.std, is_hwc
        self.dtype = check.one_of("dtype", dtype, ["float32", "float16"])

    def _apply(self, rows: Array) -> Array:
        if rows.ndim not in (3, 4):
            raise refusal(self, "one decoded image", rows[0, ...])
        axis = 3 if self.is_hwc else 1
        result = self._normalize._apply(rows if rows.ndim == 4 else np.expand_dims(rows, axis))
        widths = [(0, int(each == axis)) for each in range(4)]
        return np.pad(result.astype(self.dtype, copy=False), widths)


class HWC2CHW(Elementwise):
    """Put the channels first. A 2-D image stays as it is."""

    def _apply(self, rows: Array) -> Array:
        return rows if rows.ndim == 3 else np.ascontiguousarray(_channels_first(self, rows))

    def _suits(self, images: Images) -> bool:
        return not images.is_planar


class ToTensor(Elementwise):
    """Put the channels first and divide by 255. A 2-D image gets one channel."""

    def __init__(self, output_type: DTypeLike = np.float32) -> None:
        self.output_type = check.element_type("output_type", output_type, "biuf")

    def _apply(self, rows: Array) -> Array:
        planes = rows[:, np.newaxis] if rows.ndim == 3 else _channels_first(self, rows)
        result = _floats(self, planes)
        result *= np.float32(1 / 255)
        return result if self.output_type == np.float32 else cast(result, self.output_type)

    def _suits(self, images: Images) -> bool:
        return not images.is_planar


def _floats(operator: object, rows: Array) -> Array:
    """A new array to work on in place."""
    if is_text(rows):
        raise refusal(operator, "a decoded image", rows[0, ...])
    return rows.astype(np.float32, order="C")


def _channels_first(operator: object, rows: Array) -> Array:
    if rows.ndim != 4:
        raise refusal(operator, "one decoded image", rows[0, ...])
    return rows.transpose(0, 3, 1, 2)
