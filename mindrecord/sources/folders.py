"""Folders of images as people keep them: what is litter, what is an image, what is a split."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from mindrecord.errors import DataError, warn

_SUFFIXES = """apng avif bmp dcm dib exr gif hdr heic heif ico j2k jfif jp2 jpe jpeg jpg jxl pam
    pbm pcx pfm pgm pjpeg png pnm ppm qoi ras sgi tga tif tiff webp"""
IMAGE_SUFFIXES = tuple(f".{suffix}" for suffix in _SUFFIXES.split())
MAX_DEPTH = 64
MAX_LIST_BYTES = 2**30
_LITTER = frozenset(
    {
        "$recycle.bin",
        "@eadir",
        "__macosx",
        "__pycache__",
        "desktop.ini",
        "ehthumbs.db",
        "icon\r",
        "lost+found",
        "system volume information",
        "thumbs.db",
    }
)
_SPLIT = re.compile(
    r"(?<![a-z])(trainval|train|val|dev|eval|test)(?:ing|id|idation|uation)?"
    r"(?:set|data|images?|labels?|list)?(?![a-z])"
)
# What a conversion writes, which may be inside its source.
_OUTPUT = re.compile(r"\.(?:mindrecord(?:-work|\d*(?:\.db)?)|skipped\.txt)$")


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def is_output(folder: Path) -> bool:
    """Whether a conversion wrote to this folder, and it holds no other data."""
    is_written = False
    with suppress(OSError), os.scandir(folder) as found:
        for entry in found:
            if _OUTPUT.search(entry.name):
                is_written = True
            elif not is_litter(entry.name):
                return False
    return is_written


def split_word(name: str) -> str | None:
    """The split that a name speaks of: ``val`` for ``Validation``, ``val2017`` or ``seg_val``."""
    match = _SPLIT.search(name.lower())
    return match[1] if match else None


def legible(name: str) -> str:
    r"""A file's name as text that can be stored: a byte that is not UTF-8 becomes ``\xe9``."""
    return os.fsencode(name).decode(errors="backslashreplace")


def entries(folder: Path) -> tuple[list[str], list[str]]:
    """The names of the folders in ``folder`` and of its files, sorted and without litter."""
    folders: list[str] = []
    files: list[str] = []
    try:
        with os.scandir(folder) as found:
            for entry in found:
                if not is_litter(name := entry.name):
                    is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                    if is_folder or not _OUTPUT.search(name):
                        (folders if is_folder else files).append(name)
    except OSError as error:
        raise DataError(f"{folder}: {error.strerror}.") from None
    return sorted(folders), sorted(files)


def files_below(folder: Path, depth: int = MAX_DEPTH) -> Iterator[str]:
    """Relative paths, each folder's files before its folders. Links are followed, but only once."""
    seen: set[Path] = set()
    top = folder.resolve()

    def walk(path: Path, prefix: str, levels: int) -> Iterator[str]:
        folders, files = entries(path)
        yield from map(prefix.__add__, files)
        if folders and not levels and depth == MAX_DEPTH:
            raise DataError(f"{path}: folders are nested more than {MAX_DEPTH} deep.")
        for name in folders if levels else ():
            real = (path / name).resolve()
            if real not in seen and not top.is_relative_to(real):
                seen.add(real)
                yield from walk(path / name, f"{prefix}{name}/", levels - 1)

    return walk(folder, "", depth)


def glance(folder: Path, depth: int = 4, width: int = 12) -> Iterator[Path]:
    """A few files of each kind from a few folders, to tell formats apart. It never raises."""
    try:
        folders, files = entries(folder)
    except DataError:
        return
    few_of_each: dict[str, list[str]] = {}
    for name in files:
        if len(alike := few_of_each.setdefault(name.rpartition(".")[2][-4:], [])) < width:
            alike.append(name)
    yield from (folder / name for alike in few_of_each.values() for name in alike)
    for name in folders[:width] if depth else ():
        yield from islice(glance(folder / name, depth - 1, width), 16 * width)


def child(folder: Path, *names: str) -> Path | None:
    """The first of ``names`` that is in ``folder``, in any letter case."""
    found = {name.lower(): name for group in entries(folder) for name in group}
    return next((folder / found[name.lower()] for name in names if name.lower() in found), None)


def by_split_name(paths: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    """Lower the names of splits, which must then still differ."""
    splits: dict[str, Path] = {}
    for name, path in paths:
        if (other := splits.setdefault(legible(name).lower(), path)) != path:
            raise DataError(f"{other} and {path} would be the same split. Rename one.")
    return splits


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, with their numbers."""
    try:
        if path.stat().st_size > MAX_LIST_BYTES:
            raise DataError(f"{path} is larger than the limit of {MAX_LIST_BYTES:,} bytes.")
        with path.open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, start=1):
                if stripped := line.strip():
                    yield number, stripped
    except OSError as error:
        raise DataError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def a_few(items: Sequence[object]) -> str:
    shown = ", ".join(legible(str(item)) for item in items[:3])
    return f"{shown} and {len(items) - 3:,} more" if len(items) > 3 else shown


def report_left_out(items: Sequence[object], why: str) -> None:
    if items:
        warn(f"Left out, {why}: {a_few(items)}.")
