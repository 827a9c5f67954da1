"""The classes of two public datasets whose files do not name them."""

import re
from collections.abc import Collection, Sequence

_VOC = (
    "background, aeroplane, bicycle, bird, boat, bottle, bus, car, cat, chair, cow, diningtable, "
    "dog, horse, motorbike, person, pottedplant, sheep, sofa, train, tvmonitor"
)
_CITYSCAPES = (
    "unlabeled, ego vehicle, rectification border, out of roi, static, dynamic, ground, road, "
    "sidewalk, parking, rail track, building, wall, fence, guard rail, bridge, tunnel, pole, "
    "polegroup, traffic light, traffic sign, vegetation, terrain, sky, person, rider, car, truck, "
    "bus, caravan, trailer, train, motorcycle, bicycle"
)
_VOC_PALETTE_START = [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0]


def recognise(
    file_name: str, values: Collection[int], palette: Sequence[int]
) -> tuple[str, list[str]] | None:
    """The dataset that a row is from, and its class names by number."""
    # Labelling tools use VOC's palette for any classes, so the file's name has to agree. Those of
    # 2007 are bare numbers, which count only with VOC's void borders.
    name = re.search(r"(?:^|/)(20(?:0[7-9]|1[0-2])_)?\d{6}\.jpg$", file_name)
    if name and (name[1] or 255 in values) and list(palette[:12]) == _VOC_PALETTE_START:
        names = _VOC.split(", ")
        return ("PASCAL VOC", names) if set(values) <= {*range(len(names)), 255} else None
    # Cityscapes also has masks of training ids (0 to 18, and 255), which these names do not fit.
    names = _CITYSCAPES.split(", ")
    if file_name.endswith("_leftImg8bit.png") and not palette and 18 < max(values) < len(names):
        return "Cityscapes", names
    return None
