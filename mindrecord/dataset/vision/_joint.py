"""``Joint``: one draw moves an image, its masks and its boxes."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset.transforms._compose import Compound, Drawn, dealt
from mindrecord.dataset.transforms._values import Elementwise, as_array
from mindrecord.dataset.vision._decoding import decode
from mindrecord.dataset.vision._images import Size, as_image, common_size, outputs
from mindrecord.dataset.vision._moves import Move, Moving, Recolouring
from mindrecord.dataset.vision._pixels import HWC2CHW, ToTensor
from mindrecord.dataset.vision._resizing import RandomCropDecodeResize
from mindrecord.errors import DataError, UsageError
from mindrecord.format.batch import Array, Ints
from mindrecord.pipeline.descriptions import name_of
from mindrecord.pipeline.operators import Operation, Operator, is_ours

_KINDS = "image", "mask", "boxes"
_CORNERS = [[0, 1], [2, 1], [0, 3], [2, 3]]


class Joint(Compound):
    """Apply operators to an image, and move its masks and boxes along.

    Args:
        transforms: Operators of ``vision``, which ``Compose``, ``RandomApply`` and the like may
            group. Those on colours and values touch only the images.
        kinds: For each input column ``"image"``, ``"mask"`` or ``"boxes"``. A mask keeps its type,
            and takes the nearest neighbour. Boxes are rows of (xmin, ymin, xmax, ymax) in pixels.
            They become floats, and are clipped to the image but never dropped.
        mask_fill: What a mask gets where padding or turning uncovers it.
    """

    def __init__(
        self, transforms: Sequence[Operation], kinds: Sequence[str], mask_fill: int = 255
    ) -> None:
        super().__init__(transforms, own_draws=0)
        self.kinds = [
            check.one_of("Each of kinds", k, _KINDS) for k in check.sequence("kinds", kinds)
        ]
        if "image" not in self.kinds:
            raise UsageError(f"kinds must have an image, whose size the others share: {kinds}.")
        self.mask_fill = check.integer("mask_fill", mask_fill, -(2**63))
        self._default_inputs = len(self.kinds)
        _check_steps(self.transforms)

    def _chosen(self, draws: Sequence[float]) -> Iterable[Drawn]:
        return dealt(self.transforms, draws)

    def _with_draws(self, draws: Sequence[float], *values: Any) -> Any:
        if len(values) != len(self.kinds):
            raise DataError(f"Joint has the kinds {self.kinds}, but got {len(values)} columns.")
        given = list(zip(self.kinds, values, strict=True))
        images = [value for kind, value in given if kind == "image"]
        masks = [as_array(value) for kind, value in given if kind == "mask"]
        boxes = [_as_boxes(value) for kind, value in given if kind == "boxes"]
        for step, own in _flattened(self._chosen(draws)):
            if isinstance(step, Moving):
                is_encoded = isinstance(step, RandomCropDecodeResize)
                images = [decode(each) if is_encoded else as_image(step, each) for each in images]
                size = common_size(self, images)
                _check_masks(masks, size)
                for move in step._moves(own, images[0]):
                    size, masks, boxes = self._follow(move, size, masks, boxes)
            images = [step._with_draws(own, image) for image in images]
        made = dict(zip(_KINDS, map(iter, (images, masks, boxes)), strict=True))
        return outputs([next(made[kind]) for kind in self.kinds])

    def _follow(
        self, move: Move, old: Size, masks: list[Array], boxes: list[Array]
    ) -> tuple[Size, list[Array], list[Array]]:
        size = move.size_after(old)
        if masks:
            origins = move.origins(old)
            masks = [_moved_mask(mask, origins, self.mask_fill) for mask in masks]
        return size, masks, [_moved_boxes(each, move.matrix(old), size) for each in boxes]


def _leaves(steps: Iterable[Operation]) -> Iterator[Operation]:
    for step in steps:
        is_group = is_ours(step) and isinstance(step, Compound) and not isinstance(step, Joint)
        yield from _leaves(step.transforms) if is_group else [step]  # type: ignore[attr-defined]


def _flattened(steps: Iterable[Drawn]) -> Iterator[tuple[Operator, Sequence[float]]]:
    for step, draws in steps:
        assert is_ours(step)
        yield from (
            _flattened(step._chosen(draws)) if isinstance(step, Compound) else [(step, draws)]
        )


def _check_steps(steps: Iterable[Operation]) -> None:
    planar = None
    for step in _leaves(steps):
        if not is_ours(step) or not isinstance(step, Moving | Recolouring | Elementwise):
            raise UsageError(
                f"Joint cannot move masks and boxes along with {name_of(step)}. If that leaves "
                "every pixel in its place, give it a map of its own, on the image."
            )
        if planar and isinstance(step, Moving):
            raise UsageError(f"{name_of(step)} must come before {planar}, which moves the axes.")
        planar = name_of(step) if isinstance(step, HWC2CHW | ToTensor) else planar


def _check_masks(masks: Sequence[Array], size: Size) -> None:
    for mask in masks:
        if mask.shape[:2] != size:
            raise DataError(
                f"A mask must begin with its image's height and width, {size}, but has the shape "
                f"{mask.shape}. DecodeMask decodes one."
            )


def _as_boxes(value: Any) -> Array:
    boxes = as_array(value)
    is_listed = boxes.shape[1:] == (4,) or (boxes.ndim == 1 and not len(boxes) % 4)
    if boxes.dtype.kind not in "iuf" or not (is_listed or not boxes.size):
        raise DataError(
            f"Boxes are rows of (xmin, ymin, xmax, ymax), not {boxes.dtype} of shape {boxes.shape}."
        )
    if (is_inverted := (rows := boxes.reshape(-1, 4))[:, 2:] < rows[:, :2]).any():
        box = rows[is_inverted.any(axis=1)][0].tolist()
        raise DataError(f"The box {box} is not (xmin, ymin, xmax, ymax). Are those its sides?")
    return boxes.astype(np.float64 if boxes.dtype == np.float64 else np.float32)


def _moved_mask(mask: Array, origins: Ints, fill: int) -> Array:
    moved = mask.reshape(-1, *mask.shape[2:]).take(origins, axis=0)
    if (is_uncovered := origins < 0).any():
        if np.array(fill).astype(mask.dtype) != fill:
            raise DataError(f"A mask of {mask.dtype} cannot hold mask_fill={fill}.")
        moved[is_uncovered] = fill
    return moved


def _moved_boxes(boxes: Array, matrix: Array, size: Size) -> Array:
    """A box that is turned becomes the upright one around it."""
    corners = boxes.reshape(-1, 4)[:, _CORNERS] @ matrix[:, :2].T + matrix[:, 2]
    moved = np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1)
    return np.asarray(moved.clip(0, size[::-1] * 2), boxes.dtype).reshape(boxes.shape)
