"""Operators that choose other operators at random, by a policy."""

import math
from collections.abc import Sequence
from typing import Any

from mindrecord import _arguments as check
from mindrecord.dataset.transforms import Compose, RandomApply, RandomChoice
from mindrecord.dataset.vision._colours import (
    with_brightness,
    with_contrast,
    with_saturation,
    with_sharpness,
)
from mindrecord.dataset.vision._images import Image, as_bytes, size_of, spread
from mindrecord.dataset.vision._interpolations import Inter
from mindrecord.dataset.vision._policies import AutoAugmentPolicy, subpolicies
from mindrecord.dataset.vision._tones import AutoContrast, Equalize, Invert, posterized, solarized
from mindrecord.dataset.vision._warping import affine, turn, warped
from mindrecord.format.batch import Array
from mindrecord.pipeline.draws import index_below
from mindrecord.pipeline.operators import Operation, RandomOperator

_BLENDS = {
    "Brightness": with_brightness,
    "Color": with_saturation,
    "Contrast": with_contrast,
    "Sharpness": with_sharpness,
}
_FIXED = {"AutoContrast": AutoContrast(), "Equalize": Equalize(), "Invert": Invert()}
#: MindSpore chooses AutoContrast twice as often as the others.
_IN_RAND_AUGMENT = (
    *("Identity", "ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate"),
    *(*_BLENDS, "Posterize", "Solarize", "AutoContrast", "AutoContrast", "Equalize"),
)
#: At full strength: the shear in radians, the shift as a share of the side, and the turn.
_SHEAR, _SHIFT, _DEGREES = 0.3, 150 / 331, 30


class RandomSelectSubpolicy(RandomChoice):
    """Choose one list of (operator, probability), and apply each operator with its probability."""

    def __init__(self, policy: Sequence[Sequence[tuple[Operation, float]]]) -> None:
        self.policy = check.sequence("policy", policy)
        lists = (check.sequence("Each entry of policy", steps) for steps in self.policy)
        super().__init__([Compose([RandomApply([a], p) for a, p in steps]) for steps in lists])


class _Augmenting(RandomOperator):
    """Takes an RGB image of uint8, and gives an array."""

    def __init__(self, interpolation: Inter, fill_value: int | Sequence[int]) -> None:
        self.interpolation = check.instance("interpolation", interpolation, Inter)
        self.fill_value = tuple(spread("fill_value", fill_value, (3,), 255))

    def _changed(self, image: Array, name: str, strength: float, is_positive: bool) -> Any:
        """``strength`` is from 0 to 1."""
        signed, size = strength if is_positive else -strength, size_of(image)
        if name in _FIXED:
            return _FIXED[name](image)
        if name in _BLENDS:
            return _BLENDS[name](self, image, 1 + 0.9 * signed)
        shear = math.degrees(_SHEAR * signed)
        match name:
            case "Posterize":
                return posterized(image, 8 - round(4 * strength))
            case "Solarize":
                return solarized(self, image, 255 * (1 - strength))
            case "ShearX":
                warp = affine(size, shear=(shear, 0))
            case "ShearY":
                warp = affine(size, shear=(0, shear))
            case "TranslateX":
                warp = affine(size, shift=(_SHIFT * size[1] * signed, 0))
            case "TranslateY":
                warp = affine(size, shift=(0, _SHIFT * size[0] * signed))
            case "Rotate":
                warp = turn(size, _DEGREES * signed)
            case _:
                return image
        return warped(self, image, warp, self.interpolation, self.fill_value)


class AutoAugment(_Augmenting):
    """Apply one of the 25 pairs of steps that were learned for a dataset."""

    _draws = 5

    def __init__(
        self,
        policy: AutoAugmentPolicy = AutoAugmentPolicy.IMAGENET,
        interpolation: Inter = Inter.NEAREST,
        fill_value: int | Sequence[int] = 0,
    ) -> None:
        super().__init__(interpolation, fill_value)
        self.policy = check.instance("policy", policy, AutoAugmentPolicy)
        self._pairs = subpolicies(policy)

    def _with_draws(self, draws: Sequence[float], *values: Image) -> Array:
        (image,) = (as_bytes(self, value, (3,)) for value in values)
        pair = self._pairs[index_below(draws[0], len(self._pairs))]
        for step, chance, sign in zip(pair, draws[1:3], draws[3:], strict=True):
            if chance < step.probability:
                image = self._changed(image, step.name, step.magnitude / 9, sign < 1 / 2)
        return image


class RandAugment(_Augmenting):
    """Apply ``num_ops`` of 14 steps, each with ``magnitude`` out of ``num_magnitude_bins`` - 1."""

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Inter = Inter.NEAREST,
        fill_value: int | Sequence[int] = 0,
    ) -> None:
        super().__init__(interpolation, fill_value)
        self.num_ops = check.integer("num_ops", num_ops, 0, 2**10)
        self.num_magnitude_bins = check.integer("num_magnitude_bins", num_magnitude_bins, 2)
        self.magnitude = check.integer("magnitude", magnitude, 0, num_magnitude_bins - 1)
        self._draws = 2 * self.num_ops

    def _with_draws(self, draws: Sequence[float], *values: Image) -> Array:
        (image,) = (as_bytes(self, value, (3,)) for value in values)
        strength = self.magnitude / (self.num_magnitude_bins - 1)
        for choice, sign in zip(draws[::2], draws[1::2], strict=True):
            name = _IN_RAND_AUGMENT[index_below(choice, len(_IN_RAND_AUGMENT))]
            image = self._changed(image, name, strength, sign < 2 / 3)  # As in MindSpore.
        return image
