"""The files that describe a YOLO dataset: Ultralytics' YAML, and Darknet's ``obj.data``.

Only the keys named here are looked at. ``download``, which holds code, is not one of them.
"""

import os
import re
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mindrecord.errors import DataError
from mindrecord.sources.account import claim, leave_out
from mindrecord.sources.folders import read_lines, sample_files
from mindrecord.sources.images.image_files import read_file
from mindrecord.sources.images.members import ambiguous
from mindrecord.sources.pointers import refuse_pointers

MAX_CONFIG_BYTES = 2**20
MAX_CLASSES = 100_000
MAX_KEYPOINTS = 1000
_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
_NULLS = ("", "~", "null", "Null", "NULL", "None")


@dataclass(frozen=True)
class Config:
    file: Path = field(compare=False)
    #: For each split, its folders and lists of images, as they are written.
    splits: Mapping[str, list[str]]
    #: Where those paths start, on the author's machine.
    start: str
    #: The names of the classes, or the path of a file of them.
    names: list[str] | str | None
    class_count: int | None
    #: The points of an object and the numbers of a point, if the labels are poses.
    keypoint_shape: tuple[int, int] | None


def is_config(path: Path) -> bool:
    """By its keys alone, so that a broken one counts too. It never raises."""
    if not _has_suffix_of_config(path) or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            text = file.read(MAX_CONFIG_BYTES).decode("ascii", "ignore").replace("\0", "")
    except OSError:
        return False
    keys = set(re.findall(r"""(?:^|[\r\n{,])[ \t]*["']?(\w+)["']?[ \t]*[:=]""", text))
    return _describes_a_dataset(keys)


def _describes_a_dataset(keys: Set[str]) -> bool:
    """A model's settings count classes and points too, but have no split."""
    has_split = not keys.isdisjoint(_SPLIT_KEYS)
    return "names" in keys or (has_split and not keys.isdisjoint(["nc", "classes", "kpt_shape"]))


def find_config(source: Path) -> Config | None:
    """The source itself, or the file nearest to its top. Ultralytics' goes before Darknet's."""
    if not source.is_dir():
        claim([source])
        if config := _read(source):
            return config
        raise DataError(f"{source} has no `names`. Give a YOLO dataset's YAML file, or its folder.")
    settings = [file for file in sample_files(source) if _has_suffix_of_config(file)]
    refuse_pointers(settings)  # The dataset would otherwise be read without its names.
    by_rank: dict[tuple[int, bool], list[Path]] = {}
    for file in filter(is_config, settings):
        by_rank.setdefault((len(file.parts), not _is_yaml(file)), []).append(file)
    for _, files in sorted(by_rank.items()):
        if configs := list(filter(None, map(_read, files))):
            first, *others = configs
            if any(each != first or each.file.parent != first.file.parent for each in others):
                raise ambiguous(source, [each.file for each in configs])
            claim([first.file])
            leave_out((each.file for each in others), "as they repeat another", harmless=True)
            return first
    return None


def _has_suffix_of_config(path: Path) -> bool:
    return _is_yaml(path) or path.suffix.lower() == ".data"


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml")


def _read(path: Path) -> Config | None:
    """None for settings of another kind."""
    content = read_file(os.fsencode(path), MAX_CONFIG_BYTES)
    settings = _yaml(path, content) if _is_yaml(path) else _darknet(path)
    settings = {key: value for key, value in settings.items() if value not in _NULLS}
    if not _describes_a_dataset(settings.keys()):
        return None
    count_key = "nc" if _is_yaml(path) else "classes"
    count = settings.get(count_key)
    try:
        return Config(
            path,
            {key: _texts(key, settings[key]) for key in _SPLIT_KEYS if key in settings},
            _text("path", settings.get("path", "")),
            _names(settings["names"]) if "names" in settings else None,
            None if count is None else _count(count_key, count, MAX_CLASSES),
            _keypoint_shape(settings["kpt_shape"]) if "kpt_shape" in settings else None,
        )
    except ValueError as error:
        raise DataError(f"{path}: {error}.") from None


def _yaml(path: Path, content: bytes) -> dict[str, Any]:
    import yaml

    try:
        # This loader builds no objects, and leaves names such as `no` and `007` as text.
        settings = yaml.load(content, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise DataError(f"{path}{line}: this is not sound YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError):
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise DataError(f"{path} is nested too deeply.") from None
    return settings if isinstance(settings, dict) else {}


def _darknet(path: Path) -> dict[str, Any]:
    pairs = (line.partition("=") for _, line in read_lines(path))
    return {key.strip(): value.strip() for key, _, value in pairs}


def _text(key: str, value: object) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError(f"`{key}` has an entry that is not plain text")
    return value


def _texts(key: str, value: object) -> list[str]:
    """Aliases share their value in memory. Nothing walks deeper than this, or past the limit."""
    texts, size = [], 0
    for item in value if isinstance(value, list) else [value]:
        texts.append(_text(key, item))
        if (size := size + len(texts[-1])) > MAX_CONFIG_BYTES:
            raise ValueError(f"aliases make `{key}` pass the limit of {MAX_CONFIG_BYTES:,} bytes")
    return texts


def _count(key: str, value: object, most: int) -> int:
    text = _text(key, value)
    if not re.fullmatch(r"[0-9]{1,9}", text) or not 1 <= int(text) <= most:
        raise ValueError(f"`{key}` has {text[:20]!r}, not a whole number from 1 to {most:,}")
    return int(text)


def _names(value: object) -> list[str] | str:
    if isinstance(value, dict):
        keys = list(map(str, range(len(value))))
        if absent := [key for key in keys if key not in value]:
            raise ValueError(f"`names` has no class {absent[0]}; number them from 0, with no gap")
        value = [value[key] for key in keys]
    return _texts("names", value) if isinstance(value, list) else _text("names", value)


def _keypoint_shape(value: object) -> tuple[int, int]:
    if not isinstance(value, list) or len(value) != 2 or value[1] not in ("2", "3"):
        raise ValueError("`kpt_shape` must be the count of points and then 2 or 3, as in [17, 3]")
    return _count("kpt_shape", value[0], MAX_KEYPOINTS), int(value[1])
