"""The kernel's routines for images, in NumPy and Pillow: their specification, and their stand-in.

The compiled ones refuse more JPEG files than these do. What they do take gives the same pixels.
"""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mindrecord.kernel import plans as columns
from mindrecord.kernel.fault import BadRecord, Verdict

Ints = NDArray[np.int64]
Pixels = NDArray[np.uint8]

_ONE = 2048  # The sum of two weights.


def link_jpeg(module: str) -> bool:
    """Decode with the libjpeg-turbo that the library at ``module`` uses. Say whether it has one."""
    return True


def jpeg_sizes(files: tuple[Any, ...], sizes: Ints) -> None:
    """Note the height and width of each grey or colour JPEG file, and zeros for anything else."""
    for size, file in zip(sizes, files, strict=True):
        try:
            size[:] = _open_jpeg(file).size[::-1]
        except (OSError, SyntaxError, ValueError):
            size[:] = 0


def judge_jpegs(files: tuple[Any, ...], verdicts: Ints) -> None:
    """Note each file's ``Verdict``. Pillow hides libjpeg's warnings, so here all are in doubt."""
    verdicts[:] = Verdict.DOUBTFUL


def render(
    sources: tuple[Any, ...],
    plans: Ints,
    border: int,
    fill: bytes,
    table: Any,
    planar: bool,
    out: Any,
) -> None:
    """Make an image for each of ``plans``, and put them back to back in ``out``.

    An image is cut to its box, resized, seen through its window, and mirrored. Outside the image
    the window shows a border of the kind ``BORDERS[border]``. ``fill`` is one pixel, and so says
    how many channels there are. ``table`` is empty, or has for each channel the 256 items that its
    bytes become; then ``planar`` may put the channels first.
    """
    channels, rest = len(fill), np.frombuffer(out, np.uint8)
    items = np.frombuffer(table, np.uint8)
    for position, plan in enumerate(plans):
        top, left, height, width = plan[columns.BOX]
        image = _source(sources[plan[columns.SOURCE]], plan, channels, position)
        image = _resize(image[top : top + height, left : left + width], *plan[columns.RESIZED])
        image = _window(image, plan[columns.WINDOW], columns.BORDERS[border], list(fill))
        image = image[:, ::-1] if plan[columns.MIRRORED] else image
        if items.size:
            image = items.reshape(channels, 256, -1)[np.arange(channels), image]
        made = (np.moveaxis(image, 2, 0) if planar else image).ravel()
        rest[: len(made)], rest = made, rest[len(made) :]


def _open_jpeg(file: Any) -> Any:
    from PIL.JpegImagePlugin import JpegImageFile

    image = JpegImageFile(io.BytesIO(file))
    if image.mode not in ("L", "RGB"):
        raise ValueError(image.mode)
    return image


def _source(source: Any, plan: Ints, channels: int, position: int) -> Pixels:
    height, width = plan[columns.SIZE]
    if (start := plan[columns.START]) != columns.JPEG_FILE:
        pixels = np.frombuffer(source, np.uint8, height * width * channels, start)
        return pixels.reshape(height, width, channels)
    try:
        return np.asarray(_open_jpeg(source).convert("RGB"))
    except (OSError, SyntaxError, ValueError):
        raise BadRecord(position, "the JPEG file is damaged, or of an unusual kind") from None


def _resize(image: Pixels, height: int, width: int) -> Pixels:
    """Bilinear, with OpenCV's rounding."""
    if image.shape[:2] == (height, width):
        return image
    left, right, left_weight, right_weight = _taps(image.shape[1], width, is_column=True)
    wide = image[:, left] * left_weight[:, None] + image[:, right] * right_weight[:, None] >> 4
    upper, lower, upper_weight, lower_weight = _taps(image.shape[0], height, is_column=False)
    above = wide[upper] * upper_weight[:, None, None] >> 16
    below = wide[lower] * lower_weight[:, None, None] >> 16
    resized: Pixels = (above + below + 2 >> 2).astype(np.uint8)
    return resized


def _taps(old: int, new: int, is_column: bool) -> tuple[Any, Any, Any, Any]:
    """For each new position along an axis: its two old neighbours, and their weights."""
    centres = ((np.arange(new) + 0.5) * (1 / (new / old)) - 0.5).astype(np.float32)
    wholes = np.floor(centres)
    shares = centres - wholes
    if is_column:
        shares[(wholes < 0) | (wholes >= old - 1)] = 0
    first, second = ((wholes.astype(int) + step).clip(0, old - 1) for step in (0, 1))
    weights = np.rint(np.array([1 - shares, shares]) * _ONE).astype(np.int32)
    return first, second, weights[0], weights[1]


def _window(image: Pixels, window: Ints, border: str, fill: list[int]) -> Pixels:
    top, left, height, width = window
    rows = _shown(np.arange(top, top + height), image.shape[0], border)
    across = _shown(np.arange(left, left + width), image.shape[1], border)
    seen = image[rows][:, across]
    seen[rows < 0] = seen[:, across < 0] = fill
    return seen


def _shown(positions: Ints, side: int, border: str) -> Ints:
    """Which of ``side`` pixels shows at each position; -1 stands for the fill."""
    if border == "constant":
        return np.where((positions >= 0) & (positions < side), positions, -1)
    if border == "edge" or side == 1:
        return positions.clip(0, side - 1)
    forth = np.arange(side)
    back = forth[::-1] if border == "symmetric" else forth[-2:0:-1]
    return np.concatenate([forth, back]).take(positions, mode="wrap")
