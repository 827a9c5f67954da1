"""Telling a COCO file from other JSON, from a megabyte of it at most.

Its lists may come in any order, and one of them may take hundreds of megabytes. So the outer keys
are read from the start, and entries are sought in windows from all over the file.
"""

import codecs
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from mindrecord.sources.images.coco_json import LISTS, PLAIN_IMAGE_KEYS, STRING

_WINDOW_BYTES = 2**16
_WINDOWS = 16
_KEY_OR_BRACKET = re.compile(rb"(%b)(\s*:\s*(?=\[))?|[][{}]" % STRING)
_A_LIST = re.compile(rb'"(?:images|annotations|categories|licenses)"\s*:\s*\[')
_PLACE_OR_CAPTION = re.compile(rb'"(?:bbox|segmentation|keypoints|segments_info|caption)"\s*:')
_INFO = re.compile(rb'\s*\{\s*"info"\s*:')


def looks_like_coco(path: Path) -> bool:
    try:
        windows = _windows(path)
        head = next(windows, b"")
        if not head.lstrip().startswith(b"{") or not (_A_LIST.search(head) or _INFO.match(head)):
            return False
        rest = list(windows)
    except OSError:
        return False
    lists = set(_outer_lists(head))
    if lists.issuperset(LISTS):
        return True
    may_follow = lists & {*LISTS, "licenses"} or (not lists and _INFO.match(head))
    if "images" not in lists and not (rest and may_follow):
        return False
    if not (image := _keys_of_an_image([head, *rest])):
        return False
    if lists & {"annotations", "categories"}:
        return True
    if any(b'"image_id"' in window or _A_LIST.search(window) for window in rest):
        return True
    # Images alone, as in a test split. With keys of their own, they are the records of a table.
    return {"id", "width"} <= image <= PLAIN_IMAGE_KEYS


def only_classify(paths: Iterable[Path]) -> bool:
    """Whether their annotations are classes of whole images, as iNaturalist's are."""
    has_classes = False
    with suppress(OSError):
        for window in (window for path in paths for window in _windows(path)):
            if _PLACE_OR_CAPTION.search(window):
                return False
            has_classes |= b'"category_id"' in window
    return has_classes


def _windows(path: Path) -> Iterator[bytes]:
    """The start, some of the middle and the end. Keys are ASCII, so UTF-16 only loses its zeros."""
    if path.is_file():
        with path.open("rb") as file:
            last = max(0, path.stat().st_size - _WINDOW_BYTES)
            steps = min(_WINDOWS - 1, -(-last // _WINDOW_BYTES))
            for step in range(steps + 1):
                file.seek(last * step // (steps or 1))
                window = file.read(_WINDOW_BYTES).replace(b"\0", b"")
                yield window.removeprefix(codecs.BOM_UTF8).lstrip(b"\xfe\xff")


def _outer_lists(start: bytes) -> Iterator[str]:
    """The keys of the outer object that have lists."""
    depth = 0
    for token in _KEY_OR_BRACKET.finditer(start):
        if not token[1]:
            depth += 1 if token[0] in b"[{" else -1
            if not depth:
                return
        elif token[2] and depth == 1:
            yield token[1][1:-1].decode(errors="replace")


def _keys_of_an_image(windows: Sequence[bytes]) -> set[str]:
    """Of the first entry that names a file and is no annotation."""
    for window in windows:
        for entry in re.split(rb"[{}]", window)[1:-1]:  # The outer two may be cut off.
            if (b'"file_name"' in entry or b'"coco_url"' in entry) and b'"image_id"' not in entry:
                return {
                    key.decode(errors="replace") for key in re.findall(rb'"([^"]*)"\s*:', entry)
                }
    return set()
