"""Folders as people keep them: listing them, without the litter."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from fnmatch import translate
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mindrecord.errors import DataError, Message, warn

_SUFFIXES = """apng avif bmp dcm dib exr gif hdr heic heif ico j2k jfif jp2 jpe jpeg jpg jxl pam
    pbm pcx pfm pgm pjpeg png pnm ppm qoi ras sgi tga tif tiff webp"""
IMAGE_SUFFIXES = tuple(f".{suffix}" for suffix in _SUFFIXES.split())
_AUDIO = "aac aif aifc aiff amr au caf flac m4a mp3 oga ogg opus snd sph w64 wav wave webm wma"
AUDIO_SUFFIXES = tuple(f".{suffix}" for suffix in _AUDIO.split())
_ARCHIVE_SUFFIXES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".zip")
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
_ILLUSTRATIONS = ("assets", "docs", "figs", "figures", "plots")
_MAX_ILLUSTRATIONS = 20
# What a conversion writes, which may be inside its source.
_OUTPUT = re.compile(r"\.(?:mindrecord(?:-work|\d*(?:\.db)?)|skipped\.txt)$")
_COMPANION = re.compile(
    r"(read_?me(\.\w+)?|licen[cs]e|copying|notice|citation|changelog|requirements|makefile)(\.\w+)?"
    r"|(dataset_(infos?|dict)|state)\.json|cache-.*\.arrow"
    r"|_(success|(common_)?metadata|committed_.*|started_.*)"
    r"|.*\.(md|rst|pdf|html|bib|cff|py|ipynb|sh|bat|ps1|ya?ml|toml|lock|names)"
)


class _Exclusion(NamedTuple):
    #: The start of every path in the source.
    root: str
    #: The user's patterns, for the rest of a path.
    forms: re.Pattern[str]
    #: Those that have matched nothing yet, each with its own expression.
    idle: dict[str, str]


_exclusion: ContextVar[_Exclusion | None] = ContextVar("exclusion", default=None)


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def is_audio(name: str) -> bool:
    return name.lower().endswith(AUDIO_SUFFIXES)


def is_media(name: str) -> bool:
    return is_image(name) or is_audio(name)


def is_archive_name(name: str) -> bool:
    return name.lower().endswith(_ARCHIVE_SUFFIXES)


def is_companion(name: str) -> bool:
    """Whether it is documentation, code or bookkeeping, as comes with many a dataset."""
    return _COMPANION.fullmatch(name.lower().rpartition("/")[2]) is not None


def is_illustrations(folder: Path) -> bool:
    """Whether it is a repository's folder of a few pictures for its README."""
    name = folder.name.lower()
    if name not in _ILLUSTRATIONS or any(islice(files_below(folder), _MAX_ILLUSTRATIONS, None)):
        return False
    return name == "assets" or any(
        n.lower().startswith("readme") for n in entries(folder.parent)[1]
    )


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


def legible(name: str) -> str:
    r"""A file's name as text that can be stored: a byte that is not UTF-8 becomes ``\xe9``."""
    return os.fsencode(name).decode(errors="backslashreplace")


@contextmanager
def excluding(source: Path, patterns: Sequence[str]) -> Iterator[Collection[str]]:
    """Hide from ``entries`` what matches a pattern by its path from ``source``, or by its name.

    It gives the patterns that have matched nothing so far.
    """
    root = os.path.join(os.path.abspath(source), "") if source.is_dir() else "/"
    idle = {
        pattern: "|".join(
            translate(start + pattern.removeprefix("./").strip("/") + end)
            for start in (["", "*/"] if "/" not in pattern.rstrip("/") or root == "/" else [""])
            for end in ("", "/*")
        )
        for pattern in patterns
    }
    forms = re.compile("|".join(idle.values()))
    token = _exclusion.set(_Exclusion(root, forms, idle) if idle else None)
    try:
        yield idle.keys()
    finally:
        _exclusion.reset(token)


def is_excluded(path: str | Path) -> bool:
    if (exclusion := _exclusion.get()) is None:
        return False
    (root, forms, idle), path = exclusion, os.path.abspath(path)
    if not (path.startswith(root) and forms.match(rest := path.removeprefix(root))):
        return False
    for pattern, own in list(idle.items()):
        if re.match(own, rest):
            idle.pop(pattern, None)
    return True


def excluded_below(folder: Path) -> list[str]:
    """What ``files_below`` does not show. A list that names such a file is not at fault."""
    if _exclusion.get() is None or not folder.is_dir():
        return []
    with excluding(folder, []):
        names = list(files_below(folder))
    return [name for name in names if is_excluded(os.path.join(folder, name))]


def entries(folder: Path) -> tuple[list[str], list[str]]:
    """The sorted names of the folders and of the files, less litter and what is excluded."""
    folders, files, _ = listing(folder)
    if _exclusion.get():
        for names in folders, files:
            names[:] = [name for name in names if not is_excluded(os.path.join(folder, name))]
    return folders, files


def listing(folder: Path) -> tuple[list[str], list[str], int]:
    """The sorted names of the folders and of the files, and how many more entries are litter."""
    folders: list[str] = []
    files: list[str] = []
    count = 0
    try:
        with os.scandir(folder) as found:
            for entry in found:
                count += 1
                if not is_litter(name := entry.name):
                    is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
                    if is_folder or not _OUTPUT.search(name):
                        (folders if is_folder else files).append(name)
    except OSError as error:
        raise DataError(f"{folder}: {error.strerror}.") from None
    return sorted(folders), sorted(files), count - len(folders) - len(files)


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


def sample_files(folder: Path, depth: int = 4, width: int = 12) -> Iterator[Path]:
    """A few files of each kind from a few folders, to tell formats apart. It never raises."""
    folders, files = _sampler.get()(folder, width)
    yield from files
    for inner in folders if depth else ():
        yield from islice(sample_files(inner, depth - 1, width), 16 * width)


@contextmanager
def sampling_once() -> Iterator[None]:
    """In this block ``sample_files`` lists a folder only once, however many formats ask."""
    token = _sampler.set(cache(_sample))
    try:
        yield
    finally:
        _sampler.reset(token)


def _sample(folder: Path, width: int) -> tuple[list[Path], list[Path]]:
    try:
        folders, files = entries(folder)
    except DataError:
        return [], []
    few_of_each: dict[str, list[str]] = {}
    for name in files:
        if len(alike := few_of_each.setdefault(name.rpartition(".")[2][-4:], [])) < width:
            alike.append(name)
    files = [name for alike in few_of_each.values() for name in alike]
    return [folder / name for name in folders[:width]], [folder / name for name in files]


_sampler = ContextVar("sampler", default=_sample)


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


def a_few(items: Sequence[object], *, of: int = 0, most: int = 3) -> str:
    """The first items, and how many more there are. ``of`` is the total, if they are a sample."""
    shown, rest = items[:most], (of or len(items)) - len(items[:most])
    return ", ".join(legible(str(item)) for item in shown) + (f" and {rest:,} more" if rest else "")


def report_left_out(items: Sequence[object], why: str) -> None:
    if items:
        warn(Message("Left out, ", why, f": {a_few(items)}."))
