"""What an operator does to the places of pixels, so that masks and boxes can follow an image.

Places are (x, y), and a pixel reaches from one whole number to the next.
"""

from abc import abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from mindrecord.dataset.vision._images import Box, Image, Size, require_opencv
from mindrecord.format.batch import Array, Ints
from mindrecord.pipeline.operators import Operator

#: A warp's places have so many bits below the point, and so many of those choose the weights.
_FRACTION_BITS, _TABLE_BITS = 10, 5


class Move(Protocol):
    def size_after(self, old: Size) -> Size: ...

    def matrix(self, old: Size) -> Array:
        """2 by 3: from old places to new ones."""

    def origins(self, old: Size) -> Ints:
        """For each new pixel, the number of the old one that is nearest; -1 if it is uncovered."""


class Recolouring(Operator):
    """Leaves every pixel in its place."""


class Moving(Operator):
    @abstractmethod
    def _moves(self, draws: Sequence[float], image: Image) -> Sequence[Move]:
        """What ``_with_draws`` does to this image."""


class Cut(NamedTuple):
    """Crops to a box, which may reach outside the image."""

    box: Box

    def size_after(self, old: Size) -> Size:
        return self.box[2:]

    def matrix(self, old: Size) -> Array:
        return np.array([[1, 0, -self.box.left], [0, 1, -self.box.top]])

    def origins(self, old: Size) -> Ints:
        top, left, height, width = self.box
        return _grid(np.arange(top, top + height), np.arange(left, left + width), old)


class Scale(NamedTuple):
    size: Size
    #: Pillow takes the pixel under a new one's centre, and OpenCV that under its corner.
    by_centres: bool

    def size_after(self, old: Size) -> Size:
        return self.size

    def matrix(self, old: Size) -> Array:
        return np.array([[self.size[1] / old[1], 0, 0], [0, self.size[0] / old[0], 0]])

    def origins(self, old: Size) -> Ints:
        rows, columns = (
            ((np.arange(new) + self.by_centres / 2) * (1 / (new / side)))
            .astype(int)
            .clip(0, side - 1)
            for new, side in zip(self.size, old, strict=True)
        )
        return _grid(rows, columns, old)


class Flip(NamedTuple):
    is_vertical: bool

    def size_after(self, old: Size) -> Size:
        return old

    def matrix(self, old: Size) -> Array:
        if self.is_vertical:
            return np.array([[1, 0, 0], [0, -1, old[0]]])
        return np.array([[-1, 0, old[1]], [0, 1, 0]])

    def origins(self, old: Size) -> Ints:
        return np.flip(_numbered(old), 0 if self.is_vertical else 1)


class Warp(NamedTuple):
    #: As OpenCV takes it: between the centres of pixels, which lie at whole numbers.
    forward: Array
    size: Size

    def size_after(self, old: Size) -> Size:
        return self.size

    def matrix(self, old: Size) -> Array:
        matrix = self.forward.copy()
        matrix[:, 2] += 0.5 - matrix[:, :2].sum(axis=1) / 2
        return matrix

    def origins(self, old: Size) -> Ints:
        return self.apply(_numbered(old).astype(np.int32), require_opencv().INTER_NEAREST, -1)

    def apply(self, image: Array, method: int, fill: object) -> Array:
        """MindSpore's OpenCV works out the places in fixed point, and later ones in floats.

        They would be levels apart at sharp edges, so the places are worked out here.
        """
        cv2 = require_opencv()
        back, (height, width) = cv2.invertAffineTransform(self.forward), self.size
        kept = 0 if method == cv2.INTER_NEAREST else _TABLE_BITS
        dropped = _FRACTION_BITS - kept
        across, down = (
            back[:, :1] * np.arange(width),
            back[:, 1:2] * np.arange(height) + back[:, 2:],
        )
        across, down = (
            np.rint(each * 2**_FRACTION_BITS).astype(np.int32) for each in (across, down)
        )
        x, y = (across[:, np.newaxis] + (down[..., np.newaxis] + 2**dropped // 2)) >> dropped
        places = cv2.merge(
            [(each >> kept).clip(-(2**15), 2**15 - 1).astype(np.int16) for each in (x, y)]
        )
        last = 2**kept - 1
        fractions = ((y & last) << kept | x & last).astype(np.uint16) if kept else None
        return np.asarray(cv2.remap(image, places, fractions, method, borderValue=fill))


def _numbered(size: Size) -> Ints:
    return np.arange(size[0] * size[1]).reshape(size)


def _grid(rows: Ints, columns: Ints, old: Size) -> Ints:
    numbers = rows[:, np.newaxis] * old[1] + columns
    numbers[(rows < 0) | (rows >= old[0])] = numbers[:, (columns < 0) | (columns >= old[1])] = -1
    return numbers
