"""A column of images, with what is still to be done to them.

The kernel decodes only what will show, and makes each image in one pass: a box, resized, seen
through a window, mirrored, and put through a table. Any series of operators that comes to this
form is fused. One that does not, such as a second resize, starts a new column.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from mindrecord import kernel
from mindrecord.errors import DataError, warn
from mindrecord.format.batch import Array, Ints, objects
from mindrecord.kernel.fault import BadRecord
from mindrecord.kernel.plans import (
    BORDERS,
    BOX,
    COUNT,
    JPEG_FILE,
    MIRRORED,
    MOST_CHANNELS,
    MOST_SIDE,
    RESIZED,
    SIZE,
    SOURCE,
    START,
    WINDOW,
)
from mindrecord.pipeline.calls import failure
from mindrecord.pipeline.deferred import Allocate, CannotDefer, Deferred

MAX_PIXELS = 2**27
#: For a file whose header the kernel has read, and whose pixels only Pillow will give.
DAMAGED_JPEG = "the data of a JPEG file is damaged, so a part of the image may be grey or shifted."
_MOST_TABLE_CHANNELS = 4  # With more, it is hardly an image, and its table would be large.
_RGB = np.zeros(3, np.uint8)

#: Gives an image at a new height and width.
Resample = Callable[[Array, tuple[int, int]], Array]


class Decoding(NamedTuple):
    #: What an error names.
    operator: object
    #: Decodes a file that the kernel has refused, or says what is wrong with it.
    fall_back: Callable[[Any], Array]


@dataclass(frozen=True)
class Images(Deferred):
    """Each method raises ``CannotDefer`` if its step does not fit the form."""

    sources: tuple[Any, ...]
    #: As ``kernel.plans`` describes them.
    plans: Ints
    #: A pixel of the sources' type and shape. Its value is that of a constant border.
    fill: Array
    decoding: Decoding | None = None
    is_resized: bool = False
    #: Stands in for the kernel's bilinear resize.
    resample: Resample | None = None
    border: str | None = None
    #: A batch of one image, which was a line of all 256 bytes before the operators on values.
    table: Array | None = None

    @staticmethod
    def of(column: Any) -> "Images":
        """From a column or a list of arrays: (height, width), or with channels after that."""
        if isinstance(column, Images):
            return column
        if isinstance(column, np.ndarray) and column.dtype != object:
            fill, count = _pixel_of(column[0, ...]), len(column)
            plans = _whole(np.full((count, 2), column.shape[1:3]))
            plans[:, SOURCE], plans[:, START] = 0, np.arange(count) * column[0].nbytes
            return Images((np.ascontiguousarray(column),), plans, fill)
        if isinstance(column, Deferred) or set(map(type, column)) != {np.ndarray}:
            raise CannotDefer
        if len({(item.dtype, item.ndim, item.shape[2:]) for item in column}) > 1:
            raise CannotDefer
        fill, sizes = _pixel_of(column[0]), np.array([item.shape[:2] for item in column])
        return Images(tuple(map(np.ascontiguousarray, column)), _whole(sizes), fill)

    @staticmethod
    def of_jpegs(files: tuple[Any, ...], decoding: Decoding) -> "Images":
        plans = _whole(sizes := jpeg_sizes(files))
        if sizes.prod(axis=1).max() > MAX_PIXELS:
            raise CannotDefer
        plans[:, START] = JPEG_FILE
        return Images(files, plans, _RGB, decoding)

    @property
    def sizes(self) -> Ints:
        """The height and width of each."""
        if self.is_planar:
            raise CannotDefer
        return self.plans[:, WINDOW][:, 2:]

    @property
    def is_planar(self) -> bool:
        """Whether the channels have been put first."""
        return self.table is not None and self.table.ndim == 4 and self.table.shape[2] == 1

    def cropped(self, corners: Ints, sizes: Ints | Sequence[int]) -> "Images":
        """``corners`` has a top and a left for each. Outside the image lies the border."""
        old, plans = self.sizes, self.plans.copy()
        window = plans[:, WINDOW]
        window[:, 2:] = sizes
        from_right = old[:, 1] - window[:, 3] - corners[:, 1]
        window[:, 0] += corners[:, 0]
        window[:, 1] += np.where(plans[:, MIRRORED], from_right, corners[:, 1])
        return replace(self, plans=plans)

    def mirrored(self, which: Array) -> "Images":
        if self.is_planar:
            raise CannotDefer
        plans = self.plans.copy()
        plans[:, MIRRORED] ^= which
        return replace(self, plans=plans)

    def padded(self, before: Ints, after: Ints, border: str, fill: Array) -> "Images":
        """``before`` has for each the rows above and the columns to the left."""
        if self.border or self.table is not None:
            raise CannotDefer
        # NumPy's versions disagree on a reflection that is wider than the image.
        if border != "constant" and (np.maximum(before, after) >= self.sizes).any():
            raise CannotDefer
        if self.is_resized and (self.sizes != self.plans[:, RESIZED]).any():
            raise CannotDefer
        whole = self if self.is_resized else replace(self, plans=self._window_as_box())
        larger = whole.cropped(-before, _checked(self.sizes + before + after))
        return replace(larger, border=border, fill=fill)

    def resized(self, sizes: Ints, resample: Resample | None) -> "Images":
        """Without ``resample`` it is bilinear, and the pixels must be bytes."""
        if self.is_resized or self.border or self.table is not None:
            raise CannotDefer
        if self.plans[:, MIRRORED].any() or _checked(sizes).prod(axis=1).max() > MAX_PIXELS:
            raise CannotDefer
        plans = self._window_as_box()
        plans[:, RESIZED] = plans[:, WINDOW][:, 2:] = sizes
        return replace(self, plans=plans, is_resized=True, resample=resample)

    def through(self, function: Callable[[Array], Array]) -> "Images":
        """``function`` takes a batch. It may treat each value alone, and put the channels first.

        It is called on a table of all values, so the results are exactly its own.
        """
        if self.fill.dtype != np.uint8 or self.fill.size > _MOST_TABLE_CHANNELS:
            raise CannotDefer
        try:
            with np.errstate(all="raise"):  # A value that is in no image must cause no warning.
                table = function(_all_bytes(self.fill.shape) if self.table is None else self.table)
        except (DataError, FloatingPointError):
            raise CannotDefer from None
        if table.dtype.kind not in "biuf" or table.itemsize > 8:
            raise CannotDefer
        return replace(self, table=table)

    @property
    def shape(self) -> tuple[int, ...]:
        count = len(self.plans)
        return (count, *self._cell_shape(self.plans[0])) if self._is_dense else (count,)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._item if self._is_dense else np.dtype(object)

    def __getitem__(self, which: Ints | slice) -> "Images":
        plans = self.plans[which].copy()
        if len(self.sources) == 1:
            return replace(self, plans=plans)
        sources = tuple(self.sources[number] for number in plans[:, SOURCE].tolist())
        plans[:, SOURCE] = np.arange(len(plans))
        return replace(self, sources=sources, plans=plans)

    def row_bytes(self) -> Ints:
        areas: Ints = self.plans[:, WINDOW][:, 2:].prod(axis=1)
        return areas * (self.fill.size * self._item.itemsize)

    def compute(self, rows: Ints, empty: Allocate) -> Array:
        if self.resample:
            return self._resampled(rows).compute(rows, empty)
        if self._is_dense:
            self._render(rows, out := empty(self.shape, self.dtype))
            return out
        ends = [0, *(self.row_bytes() // self._item.itemsize).cumsum().tolist()]
        self._render(rows, items := np.empty(ends[-1], self._item))
        shapes = map(self._cell_shape, self.plans)
        return objects([items[a:b].reshape(next(shapes)) for a, b in pairwise(ends)])

    @cached_property
    def _is_dense(self) -> bool:
        sizes = self.plans[:, WINDOW][:, 2:]
        return bool((sizes == sizes[0]).all())

    @property
    def _item(self) -> np.dtype[Any]:
        return (self.fill if self.table is None else self.table).dtype

    def _cell_shape(self, plan: Ints) -> tuple[int, ...]:
        size = plan[WINDOW][2:].tolist()
        return (self.fill.size, *size) if self.is_planar else (*size, *self.fill.shape)

    def _window_as_box(self) -> Ints:
        """The same plans in another form, where nothing has been resized."""
        plans = self.plans.copy()
        box, window = plans[:, BOX], plans[:, WINDOW]
        box[:, :2] += window[:, :2]
        box[:, 2:] = plans[:, RESIZED] = window[:, 2:]
        window[:, :2] = 0
        return plans

    def _resampled(self, rows: Ints) -> "Images":
        """With the resized boxes as sources. Only one image is held at its old size."""
        assert self.resample
        plans = self.plans.copy()
        plans[:, RESIZED] = plans[:, WINDOW][:, 2:] = plans[:, BOX][:, 2:]
        plans[:, WINDOW][:, :2] = plans[:, MIRRORED] = 0
        resized = []
        for at, (height, width) in enumerate(self.plans[:, RESIZED].tolist()):
            one, plan = slice(at, at + 1), plans[at]
            box = np.empty((*plan[RESIZED], *self.fill.shape), self.fill.dtype)
            source = (self.sources[plan[SOURCE]],)
            plan[SOURCE] = 0
            Images(source, plans[one], self.fill, self.decoding)._render(rows[one], box)
            resized.append(self.resample(box, (height, width)))
        plans = _whole(self.plans[:, RESIZED])
        plans[:, WINDOW], plans[:, MIRRORED] = self.plans[:, WINDOW], self.plans[:, MIRRORED]
        return replace(self, sources=tuple(resized), plans=plans, resample=None)

    def _render(self, rows: Ints, out: Array) -> None:
        table: Any = b""
        if self.table is not None:
            by_channel = self.table if self.is_planar else self.table.reshape(256, -1).T
            table = np.ascontiguousarray(by_channel)
        style = BORDERS.index(self.border or "constant"), self.fill.tobytes(), table, self.is_planar
        sources, plans, done, rest = self.sources, self.plans, 0, out
        while True:
            try:
                return kernel.active.render(sources, plans, *style, rest)
            except BadRecord as fault:
                plans, done = plans[fault.position :].copy(), done + fault.position
            sources += (self._decode_otherwise(plans[0], rows[done]),)
            plans[0, SOURCE], plans[0, START] = len(sources) - 1, 0
            rest = out.reshape(-1).view(np.uint8)[self.row_bytes()[:done].sum() :]

    def _decode_otherwise(self, plan: Ints, row: int) -> Array:
        if plan[START] != JPEG_FILE or not self.decoding:
            raise MemoryError
        try:
            pixels = self.decoding.fall_back(self.sources[plan[SOURCE]])
            if list(pixels.shape[:2]) != plan[SIZE].tolist():
                raise DataError("The image is damaged: it has two sizes.")
        except DataError as error:
            raise failure(self.decoding.operator, row, error) from error
        warn(f"Row {row}: {DAMAGED_JPEG}")
        return pixels


def jpeg_sizes(files: tuple[Any, ...]) -> Ints:
    """The height and width of each file that the kernel may decode, and zeros for any other."""
    from PIL import _imaging

    kernel.active.link_jpeg(_imaging.__file__)
    kernel.active.jpeg_sizes(files, sizes := np.empty((len(files), 2), np.int64))
    return sizes


def render_one(source: Any, size: Sequence[int], box: Sequence[int], to: Sequence[int]) -> Array:
    """A box of one image, resized. ``source`` is a JPEG file, or an array with rows and columns.

    For a file that the kernel refuses it raises ``BadRecord``.
    """
    is_file = getattr(source, "ndim", 1) < 2
    pixel = (3,) if is_file else source.shape[2:]
    plan = np.array([[0, JPEG_FILE if is_file else 0, *size, *box, *to, 0, 0, *to, 0]], np.int64)
    image = np.empty((*to, *pixel), np.uint8)
    kernel.active.render((source,), plan, 0, bytes(math.prod(pixel)), b"", False, image)
    return image


def _pixel_of(image: Array) -> Array:
    if image.ndim not in (2, 3) or image.dtype.kind not in "biuf":
        raise CannotDefer
    if not 0 < math.prod(image.shape[2:]) * image.itemsize <= MOST_CHANNELS:
        raise CannotDefer
    return np.zeros(image.shape[2:], image.dtype)


def _whole(sizes: Ints) -> Ints:
    """Plans that leave the images as they are. Each is a source of its own."""
    plans = np.zeros((len(sizes), COUNT), np.int64)
    plans[:, SOURCE] = np.arange(len(sizes))
    plans[:, SIZE] = plans[:, BOX][:, 2:] = _checked(sizes)
    plans[:, RESIZED] = plans[:, WINDOW][:, 2:] = sizes
    return plans


def _checked(sizes: Ints) -> Ints:
    if sizes.min() < 1 or sizes.max() > MOST_SIDE:
        raise CannotDefer
    return sizes


def _all_bytes(pixel: tuple[int, ...]) -> Array:
    return np.arange(256, dtype=np.uint8).repeat(math.prod(pixel)).reshape(1, 1, 256, *pixel)
