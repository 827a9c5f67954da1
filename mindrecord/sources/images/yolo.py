"""YOLO, of Ultralytics and Darknet: for each image, a text file of boxes, polygons or poses."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from mindrecord.errors import DataError, warn
from mindrecord.format.metadata import Metadata
from mindrecord.sources.account import claim, leave_out, leave_out_split
from mindrecord.sources.folders import (
    entries,
    files_below,
    is_companion,
    is_image,
    report_left_out,
    sample_files,
)
from mindrecord.sources.format import Format
from mindrecord.sources.images.fit import FitCheck
from mindrecord.sources.images.image_files import ImageFiles
from mindrecord.sources.images.yolo_config import find_config, is_config
from mindrecord.sources.images.yolo_labels import (
    LabelFinder,
    LabelReader,
    is_names_file,
)
from mindrecord.sources.images.yolo_names import class_names
from mindrecord.sources.images.yolo_paths import Locator
from mindrecord.sources.images.yolo_rows import RowReader
from mindrecord.sources.images.yolo_splits import (
    Splits,
    configured_splits,
    folder_splits,
    listed_splits,
    without_repeats,
)
from mindrecord.sources.pointers import POINTER_START
from mindrecord.storage.shards.discovery import choose_split

#: Where Roboflow's older export of oriented boxes has its labels, which are in DOTA's form.
_DOTA_FOLDER = "labeltxt"
#: How many label files of a folder detection reads.
_LOOKS = 5


def open_yolo(path: Path, *, splits: Sequence[str] = ()) -> dict[str, ImageFiles]:
    """``path`` is the dataset's folder, or its YAML file or ``obj.data``."""
    config, finder = find_config(path), LabelFinder()
    locator = Locator(Path(os.path.abspath(path if path.is_dir() else path.parent)))
    if config and config.splits:
        found = configured_splits(config, locator)
    else:
        found = listed_splits(locator) or folder_splits(locator.home, finder)
    label_files = {
        image.path: finder.find(image.path)
        for images in found.values()
        for image in images
        if not image.fault
    }
    if not any(label_files.values()):
        raise _no_labels(path, found)
    names = class_names(config, locator, finder)
    _account_for_others(path, label_files, finder)

    chosen = [choose_split(path, found, name.lower()) for name in splits] or list(found)
    for name, images in found.items():
        labels = [file for image in images if (file := label_files.get(image.path))]
        if name not in chosen:
            leave_out_split([*labels, *(image.path for image in images)])
            continue
        claim(labels)
        if not labels:
            warn(f"{path} has no label files for {name}. Its images are stored with no objects.")

    shape = config.keypoint_shape if config else None
    reader = RowReader(LabelReader(len(names) or None, shape), FitCheck(path))
    wanted = without_repeats(path, {name: found[name] for name in chosen})
    unique = dict.fromkeys(image for images in wanted.values() for image in images)
    rows = {image: reader.row(image, label_files.get(image.path)) for image in unique}
    reader.warn(path, config is not None)
    metadata = Metadata(classes={"labels": names} if names else {})
    return {
        name: reader.source([rows[image] for image in images], metadata)
        for name, images in wanted.items()
    }


def _no_labels(path: Path, splits: Splits) -> DataError:
    images = [image for each in splits.values() for image in each]
    if images and all(image.fault for image in images):
        return DataError(f"{images[0].fault} Nor are the others there. Put them beside the list.")
    home = path if path.is_dir() else path.parent
    if folders := [f.parent for f in sample_files(home) if f.parent.name.lower() == _DOTA_FOLDER]:
        return DataError(
            f"{folders[0]} has oriented boxes in pixels, in DOTA's form, which is not read. "
            "Export the dataset as YOLOv8 oriented boxes."
        )
    return DataError(
        f"{path} has no image with a YOLO label file. That of images/a.jpg is labels/a.txt, or "
        "a.txt beside the image."
    )


def _account_for_others(
    path: Path, label_files: Mapping[str, str | None], finder: LabelFinder
) -> None:
    used = set(label_files.values())
    if not path.is_dir():  # The account covers only the file that was given.
        orphans = [file for file in finder.files() if file not in used and _is_label(file)]
        report_left_out(orphans, "as no image of a split has them as its labels")
        return
    for file in (os.path.join(os.path.abspath(path), name) for name in files_below(path)):
        if is_image(file):
            if file not in label_files:
                leave_out([file], "as they are in no split of the dataset")
        elif file.endswith(".cache"):
            leave_out([file], "as they are caches that training left", harmless=True)
        elif file.lower().endswith(".txt") and file not in used and _is_label(file):
            leave_out([file], "as no image of a split has them as its labels")


def _is_label(file: str) -> bool:
    """Whether its first line is numbers, and those of a box are fractions."""
    with suppress(OSError, ValueError):
        if os.path.isfile(file):
            with open(file, encoding="utf-8-sig") as text:
                first = text.read(4096).lstrip().partition("\n")[0]
            label, *box = map(float, first.split()[:5])
            return label >= 0 and not label % 1 and len(box) == 4 and all(-1 <= v <= 2 for v in box)
    return False


def _is_pointer(file: str) -> bool:
    with open(file, "rb") as content:
        return content.read(len(POINTER_START)) == POINTER_START


def _has_labels(source: Path, folder: Path, is_described: bool) -> bool:
    """Whether the images in a folder have label files, and not captions or a stray one."""
    finder, home = LabelFinder(), os.path.abspath(folder)
    names = entries(folder)[1]
    images = [os.path.join(home, name) for name in names if is_image(name)]
    inside = os.path.join(os.path.abspath(source), "")
    files = [file for file in map(finder.find, images) if file and file.startswith(inside)]
    is_described |= any(map(is_names_file, names))
    is_mirrored = bool(files) and os.path.dirname(files[0]) != home
    if not (is_described or is_mirrored or 2 * len(files) >= len(images)):
        return False
    few = list(islice(filter(os.path.getsize, files), _LOOKS))
    # A file that Git LFS has not fetched could hold anything, so its place must tell.
    looks = [_is_label(f) or ((is_described or is_mirrored) and _is_pointer(f)) for f in few]
    return 2 * sum(looks) >= len(looks) > 0


def _detect(path: Path) -> bool:
    if not path.is_dir():
        return is_config(path)
    files = list(sample_files(path))
    texts = [file for file in files if file.suffix.lower() == ".txt"]
    is_described = any(map(is_config, files))
    if is_described and (
        any(file.parent.name.lower() in ("labels", _DOTA_FOLDER) for file in texts)
        or any(_is_label(str(file)) for file in texts)
        or all(is_companion(file.name) for file in files)
    ):
        return True
    folders = dict.fromkeys(file.parent for file in files if texts and is_image(file.name))
    try:
        return any(_has_labels(path, folder, is_described) for folder in folders)
    except (DataError, OSError):
        return False


FORMATS = (Format("yolo", "YOLO's label files and their images", _detect, open_yolo),)
