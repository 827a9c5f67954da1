"""The names of the classes in masks, from the list or the colour table that comes with them.

They go to ``Metadata.origin``, not to ``classes``: a colour is no class number, and programs rely
on ``Reader.classes`` and ``num_classes`` having no answer for these datasets.
"""

import csv
import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mindrecord.errors import DataError
from mindrecord.format.metadata import MASK_CLASSES, Metadata
from mindrecord.sources.account import claim
from mindrecord.sources.folders import entries, read_lines

BACKGROUND = re.compile(r"(?i)_*(background|bg|void|unlabell?ed|ignore|none|背景)_*")

#: By class number, such as "3", or by colour, such as "#804080".
Names = dict[str, str]

_FILE_NAME = re.compile(
    r"(?i)_?(label_?map|id2label|(class(es)?|labels?)(_?class)?(_?(names?|dict|colou?rs?|list))?)"
    r"(_seg)?\.(txt|csv|json|names)"
)
_MAX_BYTES = 2**17
_CVAT_LINE = re.compile(r"([^:]+):(?:(\d+),(\d+),(\d+))?:.*")
_HEADING = re.compile(r"(?i)(class[ _]?)?(names?|id|index)|class|label|pixel value|[rgb]")


def origin_of(root: Path, starts_after_background: bool = False) -> dict[str, Any]:
    """From the first such file in ``root`` that can be understood. Others stay unclaimed.

    With ``starts_after_background``, 0 is the background even if a plain list does not name it.
    """
    for path in (root / name for name in entries(root)[1] if _FILE_NAME.fullmatch(name)):
        try:
            if not path.is_file() or path.stat().st_size > _MAX_BYTES:
                continue
            lines = [line for _, line in read_lines(path) if not line.startswith("#")]
            names = _parse(lines, path.suffix.lower(), starts_after_background)
        except (DataError, ValueError, RecursionError, csv.Error):
            continue
        if names:
            claim([path])
            return {MASK_CLASSES: names}
    return {}


def stored_names(metadata: Metadata) -> Names:
    """What ``origin_of`` found for the field ``mask``."""
    stored = metadata.origin.get(MASK_CLASSES)
    pairs = stored.items() if isinstance(stored, dict) else ()
    return {key: name for key, name in pairs if isinstance(name, str)}


def colour_key(colour: Iterable[int | str]) -> str:
    return f"#{bytes(map(int, colour)).hex()}"


def _parse(lines: list[str], suffix: str, starts_after_background: bool) -> Names:
    if suffix == ".json":
        return _from_json(json.loads("\n".join(lines)))
    if lines and len(found := list(filter(None, map(_CVAT_LINE.fullmatch, lines)))) == len(lines):
        # CVAT numbers the background 0, wherever its line is.
        found.sort(key=lambda line: line[1] != "background")
        colours = {colour_key(line.groups()[1:]): line[1] for line in found if line[2]}
        return _numbered([line[1] for line in found], True) | colours
    is_csv = suffix == ".csv"
    rows = list(csv.reader(lines)) if is_csv else [re.split(r"[\s,:]+", line) for line in lines]
    rows = [[cell.strip() for cell in row if cell.strip()] for row in rows]
    if is_csv and rows and any(map(_HEADING.fullmatch, rows[0])):
        del rows[0]
    if any(re.search(r"(?i)\.(jpe?g|png|tiff?|bmp)$", cell) for row in rows for cell in row):
        return {}  # It labels images.
    numbers = [[cell for cell in row if cell.isdecimal()] for row in rows]
    words = [" ".join(cell for cell in row if not cell.isdecimal()) for row in rows]
    counts = set(map(len, numbers))
    # In `speed 30` and `speed 50`, the numbers are part of the names.
    are_in_names = not is_csv and counts == {1} and len(set(words)) < len(words)
    # Otherwise they are a class number, a colour, or both.
    if counts in ({1}, {3}, {4}) and all(words) and not are_in_names:
        pairs = list(zip(numbers, words, strict=True))
        by_number = {str(int(own[0])): name for own, name in pairs if len(own) != 3}
        return by_number | {colour_key(own[-3:]): name for own, name in pairs if len(own) > 1}
    if len(lines) == 1 and "," in lines[0] and counts == {0}:
        return _numbered([name.strip() for name in lines[0].split(",")], starts_after_background)
    if is_csv and any(len(row) != 1 for row in rows):
        return {}
    names = [row[0] for row in rows] if is_csv else lines
    # labelme gives `__ignore__` the number -1.
    return _numbered([name for name in names if name != "__ignore__"], starts_after_background)


def _from_json(document: Any) -> Names:
    pairs = enumerate(document) if isinstance(document, list) else ()
    names = document if isinstance(document, dict) else {str(n): name for n, name in pairs}
    is_plain = all(key.isdecimal() and isinstance(name, str) for key, name in names.items())
    return names if is_plain else {}


def _numbered(names: Sequence[str], starts_after_background: bool) -> Names:
    if names and starts_after_background and not BACKGROUND.fullmatch(names[0]):
        names = ["background", *names]
    return {str(number): name for number, name in enumerate(names)}
