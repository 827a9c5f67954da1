"""Operators that mix the images of a batch, and their one-hot labels alike."""

import math
from collections.abc import Sequence
from enum import IntEnum
from random import Random
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset.transforms._values import as_array, refusal
from mindrecord.errors import DataError
from mindrecord.format.batch import Array
from mindrecord.pipeline.draws import generator_from
from mindrecord.pipeline.operators import RandomOperator


class ImageBatchFormat(IntEnum):
    """Whether a batch of images has its channels last (NHWC) or first (NCHW)."""

    NHWC = 0
    NCHW = 1


class _Mixing(RandomOperator):
    """Each image has a partner from a shuffle of the batch. Labels come out as float32."""

    _draws, _default_inputs = 1, 2

    def __init__(self, alpha: float) -> None:
        self.alpha = check.number("alpha", alpha, 0)
        if not alpha:
            raise ValueError("alpha must be above 0.")

    def _checked(self, draws: Sequence[float], values: Sequence[Any]) -> tuple[Any, ...]:
        """The images, their labels, each one's partner, and the source of further draws."""
        if len(values) != 2:
            raise DataError(f"{type(self).__name__} takes two columns: images and their labels.")
        images, labels = map(as_array, values)
        if images.ndim != 4:
            raise refusal(self, "a batch of images, so it goes after batch", images)
        if labels.ndim not in (2, 3) or len(labels) != len(images):
            raise refusal(self, f"{len(images)} labels that have been through OneHot", labels)
        generator = generator_from(draws[0])
        partners = generator.sample(range(len(images)), len(images))
        return images, labels.astype(np.float32), partners, generator


class MixUpBatch(_Mixing):
    """Blend each image with its partner. The batch has one weight, from Beta(alpha, alpha)."""

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__(alpha)

    def _with_draws(self, draws: Sequence[float], *values: Any) -> tuple[Array, Array]:
        images, labels, partners, generator = self._checked(draws, values)
        own = np.float32(generator.betavariate(self.alpha, self.alpha))
        mixed = images.astype(np.float32)
        mixed = own * mixed + np.float32(1 - own) * mixed[partners]
        mixed_labels = own * labels + np.float32(1 - own) * labels[partners]
        return mixed.astype(images.dtype, copy=False), mixed_labels


class CutMixBatch(_Mixing):
    """With probability ``prob``, give each image a box of its partner. Labels mix by area."""

    def __init__(
        self, image_batch_format: ImageBatchFormat, alpha: float = 1.0, prob: float = 1.0
    ) -> None:
        super().__init__(alpha)
        self.image_batch_format = check.instance(
            "image_batch_format", image_batch_format, ImageBatchFormat
        )
        self.prob = check.number("prob", prob, 0, 1)

    def _with_draws(self, draws: Sequence[float], *values: Any) -> tuple[Array, Array]:
        images, labels, partners, generator = self._checked(draws, values)
        mixed, mixed_labels = images.copy(), labels.copy()
        axis = -1 if self.image_batch_format is ImageBatchFormat.NHWC else 1
        old, new = np.moveaxis(images, axis, 1), np.moveaxis(mixed, axis, 1)
        if old.shape[1] not in (1, 3):
            wanted = f"{self.image_batch_format.name} images with 1 or 3 channels"
            raise refusal(self, wanted, images)
        for row, partner in enumerate(partners):
            share = math.sqrt(1 - generator.betavariate(self.alpha, self.alpha))
            if generator.random() < self.prob:
                rows, columns = (_stretch(generator, side, share) for side in old.shape[2:])
                new[row, :, rows, columns] = part = old[partner, :, rows, columns]
                theirs = part.size / old[partner].size
                mixed_labels[row] = (1 - theirs) * labels[row] + theirs * labels[partner]
        return mixed, mixed_labels


def _stretch(generator: Random, side: int, share: float) -> slice:
    """That share of a side, around a random place, less what lies outside."""
    middle, half = generator.randint(0, side), int(side * share) // 2
    return slice(*(min(max(end, 0), side - 1) for end in (middle - half, middle + half)))
