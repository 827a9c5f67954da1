"""Folders of tables: which files are data, and which split each belongs to."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from mindrecord.errors import DataError, warn
from mindrecord.sources.folders import a_few, files_below, report_left_out

#: By suffix, Arrow's name for each compression of a whole file.
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}

_COMPANION = re.compile(
    r"(read_?me|licen[cs]e|copying|notice|citation|changelog|requirements)(\.\w+)?"
    r"|(dataset_(infos?|dict)|state)\.json|cache-.*\.arrow"
    r"|_(success|(common_)?metadata|committed_.*|started_.*)"
    r"|.*\.(md|rst|pdf|html|py|ipynb|ya?ml|toml|lock|names)"
)
_SPLIT = re.compile(
    r"(?<![a-z])(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval(uation)?)(?=(set|data)?(?![a-z]))"
)
_NUMBERED = re.compile(r"([a-z0-9_]+)-\d{5}-of-\d{5}.*")
# What tells the parts of one table apart: numbers, hashes and `name=value` folders.
_PART_MARK = re.compile(r"[^/]*=[^/]*/|-\d{5}-of-\d{5}.*|[0-9a-f-]{8,}|[\d_-]+|\.[^/]*$")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def suffix_of(name: str) -> str:
    """The suffix that tells the format: ``.csv`` for ``A.CSV.gz``."""
    path = PurePosixPath(name.lower())
    return (path.with_suffix("") if path.suffix in COMPRESSIONS else path).suffix


def data_files(folder: Path) -> Iterator[str]:
    """Relative paths, less the documentation and bookkeeping that come with a dataset."""
    names = files_below(folder)
    return (name for name in names if not _COMPANION.fullmatch(name.lower().rpartition("/")[2]))


def find_splits(
    path: Path, suffixes: Collection[str]
) -> dict[str, dict[Path, dict[str, str | None]]]:
    """For each split its files, in order, with the columns that ``name=value`` folders add."""
    if not path.is_dir():
        return {"data": {path: {}}}
    names = sorted(name for name in data_files(path) if suffix_of(name) in suffixes)
    # Beside JSON Lines that say so, a .json file is more likely settings than data.
    if (sure := [name for name in names if suffix_of(name) != ".json"]) and sure != names:
        report_left_out(
            [path / name for name in names if suffix_of(name) == ".json"], "as not JSON Lines"
        )
        names = sure
    if not names:
        raise DataError(f"{path} holds no file that ends in {' or '.join(suffixes)}.")
    is_dict = (path / "dataset_dict.json").exists()
    places = {name: _place(name, is_dict) for name in names}
    if any(places.values()):
        report_left_out([path / n for n in names if not places[n]], "as their names give no split")
    else:
        places = dict.fromkeys(names, ("data", ""))

    splits: dict[str, dict[Path, dict[str, str | None]]] = {}
    homes: dict[str, str] = {}
    for name, place in places.items():
        if place:
            split, home = place
            if homes.setdefault(split, home) != home:
                raise DataError(
                    f"{path / homes[split]} and {path / home} each have a split {split!r}. "
                    "Give one of them as the source."
                )
            splits.setdefault(split, {})[path / name] = _constants(name)
    for split, files in splits.items():
        _report_joined(split, [file.relative_to(path) for file in files])
    return splits


def _report_joined(split: str, files: list[Path]) -> None:
    """``test_matched`` and ``test_mismatched``, or ``pos/`` and ``neg/``, are not mere parts."""
    kinds = {_PART_MARK.sub("", file.as_posix().lower()): file for file in reversed(files)}
    if len(kinds) > 1 and (split != "data" or any("/" in kind for kind in kinds)):
        joined = a_few(sorted(kinds.values()))
        warn(f"The split {split} joins {joined}. No column tells their rows apart.")


def _place(name: str, is_dict: bool) -> tuple[str, str] | None:
    """The split that a relative path speaks of, and the folder that holds that split."""
    parts = name.split("/")
    if is_dict and len(parts) > 1:
        return parts[0].lower(), ""
    for depth, part in enumerate(parts):
        numbered = _NUMBERED.fullmatch(part.lower())
        # A folder's name outranks `data-00000-of-00002`, as it is looked at first.
        if match := numbered or _SPLIT.search(part.lower()):
            return match[1], "/".join(folder for folder in parts[:depth] if "=" not in folder)
    return None


def _constants(name: str) -> dict[str, str | None]:
    pairs = [folder.split("=", 1) for folder in name.split("/")[:-1] if "=" in folder]
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}
