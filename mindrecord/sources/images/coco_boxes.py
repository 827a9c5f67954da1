"""An annotation's box: the one that it states, or else the bounds of its shape."""

from collections.abc import Iterator, Sequence

import numpy as np

from mindrecord.format.batch import Array
from mindrecord.sources.images.coco_json import Annotation, RunLengths, read_segmentation

#: xmin, ymin, xmax and ymax.
Box = tuple[float, float, float, float]

_LARGEST = 2.0**31


def box_of(annotation: Annotation) -> Box | None:
    """None if it has neither a box nor a shape. Raises ValueError if the box is no box."""
    if bbox := annotation.bbox:
        if len(bbox) != 4:
            raise ValueError(f"its bbox has {len(bbox)} numbers, not left, top, width and height")
        left, top, width, height = bbox
        if width < 0 or height < 0:
            raise ValueError(f"its bbox {bbox} has a negative width or height")
        check_coordinates("bbox", bbox)
        return left, top, left + width, top + height
    shape = read_segmentation(annotation.segmentation)
    if isinstance(shape, RunLengths):
        return _mask_bounds(shape)
    points = [point for polygon in shape for point in _points(polygon, 2)]
    points = points or [point for point in _points(annotation.keypoints or [], 3) if point[2]]
    if not points:
        return None
    xs, ys, *_ = zip(*points, strict=True)
    check_coordinates("shape", xs + ys)
    return min(xs), min(ys), max(xs), max(ys)


def doubt_about(boxes: Array, sizes: Array) -> str | None:
    """What suggests that a file measures its boxes in another way, as home-made ones may.

    ``sizes`` has the width and height of each box's image, or zeros if they are not known.
    """
    known = (sizes > 1).all(axis=1)
    starts, ends, sizes = boxes[known, :2], boxes[known, 2:], sizes[known]
    extents = ends - starts
    if extents.any() and max(starts.max(), extents.max()) <= 1 and (extents % 1).any():
        return "no bbox has a number above 1, so they may be fractions of the image, not pixels."
    outside = int((ends > sizes + 1).any(axis=1).sum())
    # Read as corners, every one is a box inside its image.
    if 10 * outside > len(ends) and ((starts <= extents) & (extents <= sizes + 1)).all():
        return (
            f"{outside:,} of {len(ends):,} boxes pass the edge of their image. All would fit if "
            "bbox were left, top, right and bottom, and not left, top, width and height."
        )
    return None


def check_coordinates(what: str, values: Sequence[float]) -> None:
    # The sum is quick, and is NaN if any of them is.
    if not sum(map(abs, values)) < _LARGEST:
        for value in values:
            if not abs(value) < _LARGEST:
                raise ValueError(f"its {what} has {value}, which is no coordinate")


def _points(values: Sequence[float], size: int) -> Iterator[tuple[float, ...]]:
    if len(values) % size:
        raise ValueError(f"it has a shape of {len(values)} numbers, not {size} for each point")
    return zip(*(values[axis::size] for axis in range(size)), strict=True)


def _mask_bounds(mask: RunLengths) -> Box:
    height, width = mask.size
    runs = _unpacked(mask.counts) if isinstance(mask.counts, str) else mask.counts
    is_sound = 0 < min(mask.size) <= max(mask.size) < _LARGEST and min(runs, default=0) >= 0
    if not is_sound or sum(runs) > height * width:
        raise ValueError(f"the counts of its segmentation do not fit its size, {height}x{width}")
    ends = np.cumsum([0, *runs])
    firsts, lasts = ends[1:-1:2], ends[2::2] - 1
    firsts, lasts = firsts[firsts <= lasts], lasts[firsts <= lasts]
    if not len(firsts):
        return 0, 0, 0, 0
    (lefts, tops), (rights, bottoms) = divmod(firsts, height), divmod(lasts, height)
    # A run that goes on in the next column touches both the bottom and the top.
    top, bottom = (0, height - 1) if any(lefts < rights) else (tops.min(), bottoms.max())
    return lefts.min(), top, rights.max() + 1, bottom + 1


def _unpacked(counts: str) -> list[int]:
    """A character holds five bits of a signed number, the lowest first, and a bit for "more".

    From the fourth on, a number is the difference from the run before the last.
    """
    runs: list[int] = []
    value = shift = 0
    for character in counts:
        code = ord(character) - ord("0")
        if not 0 <= code < 64 or shift > 64:
            raise ValueError("the counts of its segmentation are not packed as COCO's are")
        value |= (code & 0x1F) << shift
        shift += 5
        if not code & 0x20:
            value -= 1 << shift if code & 0x10 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs
