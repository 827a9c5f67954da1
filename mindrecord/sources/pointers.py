"""Git LFS pointers: the three lines of text that a clone without LFS has in the place of a file."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from mindrecord.errors import DataError
from mindrecord.sources.folders import is_companion, is_media, legible, sample_files

POINTER_START = b"version https://git-lfs.github.com/spec/"
POINTER_CAUSE = "it is a Git LFS pointer, and not the data; `git lfs pull` fetches that"
_SIZES = range(100, 1024)


def refuse_pointers(paths: Iterable[str | Path]) -> None:
    for path in paths:
        with suppress(OSError):  # Whoever reads the file will say so.
            if os.stat(path).st_size in _SIZES:
                with open(path, "rb") as file:
                    if file.read(len(POINTER_START)) == POINTER_START:
                        raise DataError(f"{legible(str(path))}: {POINTER_CAUSE}.")


def refuse_pointers_in(source: Path) -> None:
    """For a source that seems to lack something. A pointer may be what hides its format."""
    files = sample_files(source) if source.is_dir() else [source]
    refuse_pointers(
        file for file in files if not is_media(file.name) and not is_companion(file.name)
    )
