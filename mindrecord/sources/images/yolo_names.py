"""The names of a YOLO dataset's classes: from its settings, or from a file such as classes.txt."""

import os
from itertools import islice
from pathlib import Path

from mindrecord.errors import DataError, Message, keyword, warn
from mindrecord.sources.account import claim, leave_out
from mindrecord.sources.folders import entries, read_lines
from mindrecord.sources.images.yolo_config import MAX_CLASSES, Config
from mindrecord.sources.images.yolo_labels import LabelFinder, is_names_file
from mindrecord.sources.images.yolo_paths import Locator
from mindrecord.sources.pointers import refuse_pointers


def class_names(config: Config | None, locator: Locator, finder: LabelFinder) -> list[str]:
    """Empty if nothing names the classes or counts them. ``finder`` has seen all the images."""
    files = _names_files(locator.home, finder)
    if config is None or config.names is None:
        names = _agreed(files)
    elif isinstance(config.names, str):
        file = locator.find(config.names, Path(os.path.abspath(config.file.parent)))
        if file is None or not file.is_file():
            raise DataError(f"{config.file}: there is no file {config.names}, for `names`.")
        names = _agreed([file])
    else:
        names = config.names
    leave_out([f for f in files if _says(f, names)], "as they repeat another", harmless=True)
    if config and (count := config.class_count):
        if names and len(names) != count:
            raise DataError(
                f"{config.file} counts {count:,} classes, but {len(names):,} have names. "
                "Correct one or the other."
            )
        return names or [f"class_{label}" for label in range(count)]
    return names


def _names_files(home: Path, finder: LabelFinder) -> list[Path]:
    """Those among the labels, and in the folders from there up to the top."""
    folders = {home}
    for folder in map(Path, finder.listings):
        folders |= {folder, *(above for above in folder.parents if above.is_relative_to(home))}
    listed = (folder / name for folder in folders if folder.is_dir() for name in entries(folder)[1])
    return sorted(file for file in listed if is_names_file(file.name) and file.is_file())


def _agreed(files: list[Path]) -> list[str]:
    if not files:
        return []
    names = _read(files[0])
    for other in files[1:]:
        if _read(other) != names:
            raise DataError(
                Message(
                    f"{files[0]} and {other} name different classes. Leave one out with ",
                    keyword("exclude"),
                    ", or convert their folders one by one.",
                )
            )
    _report_blank_line(files[0])
    claim(files[:1])
    return names


def _report_blank_line(file: Path) -> None:
    """Darknet counts it as a class. One after every name comes from doubled line ends."""
    numbers = [number for number, _ in read_lines(file)]
    if numbers != list(range(1, 2 * len(numbers), 2)) or len(numbers) == 2:
        for line, number in enumerate(numbers, start=1):
            if line != number:
                warn(
                    f"{file}, line {line} is blank, and is not counted as a class. If the labels "
                    "count it, write a name there."
                )
                break


def _says(file: Path, names: list[str]) -> bool:
    try:
        return _read(file) == names
    except DataError:
        return False


def _read(file: Path) -> list[str]:
    refuse_pointers([file])
    names = [line for _, line in islice(read_lines(file), MAX_CLASSES + 1)]
    if len(names) > MAX_CLASSES:
        raise DataError(f"{file} has more than the limit of {MAX_CLASSES:,} classes.")
    return names
