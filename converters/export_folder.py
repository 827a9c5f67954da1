"""Puts an exported image folder in its place, among whatever else the user keeps there."""

import os
from collections.abc import Iterator
from pathlib import Path

from mindrecord._parallel import map_on_threads
from mindrecord.converters.export_record import (
    RECORD_FILE,
    earlier_export,
    paths_below,
    write_record,
)
from mindrecord.errors import DataError, warn
from mindrecord.sources.folders import a_few
from mindrecord.storage.system import sync

_SYNC_THREADS = 16  # They wait for the disk, which is quicker with many requests at once.


def publish_folder(staged: Path, dest: Path) -> None:
    """Move ``staged`` to ``dest``, or change nothing. The caller clears ``staged.parent``."""
    new = set(paths_below(staged))
    for _ in map_on_threads(sync, (staged / path for path in ["", *new]), _SYNC_THREADS):
        pass
    if dest.is_dir():
        _merge(staged, dest, new)
        return
    write_record(staged / RECORD_FILE, new)
    sync(staged)
    with _Renames(staged.parent) as renames:
        renames.move(staged, dest)


class _Renames:
    """Renames that an error undoes. What they remove or replace goes to ``spare_folder``."""

    def __init__(self, spare_folder: Path) -> None:
        self._spare_folder = spare_folder
        self._done: list[tuple[Path, Path]] = []

    def __enter__(self) -> "_Renames":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error:
            for source, target in reversed(self._done):
                if not os.path.lexists(source):
                    target.rename(source)
        for folder in {path.parent for pair in self._done for path in pair}:
            sync(folder)

    def move(self, source: Path, target: Path) -> None:
        if os.path.lexists(target):
            self.discard(target)
        self._done.append((source, target))  # First, as Ctrl-C may come at any point.
        source.rename(target)

    def discard(self, path: Path) -> None:
        self.move(path, self._spare_folder / f"old-{len(self._done)}")


def _merge(staged: Path, dest: Path, new: set[str]) -> None:
    old, unknown = earlier_export(dest, new)

    def record(paths: set[str]) -> None:
        write_record(staged.with_name("record"), paths)
        os.replace(staged.with_name("record"), dest / RECORD_FILE)
        sync(dest)

    had_record = (dest / RECORD_FILE).exists()
    try:
        record(old | new)  # After a kill, the next export must know the files of both.
        with _Renames(staged.parent) as renames:
            for path in _removable(dest, "", old)[0]:
                renames.discard(path)
            for source, target in _arrivals(staged, dest):
                renames.move(source, target)
    except BaseException:
        if had_record:
            record(old)
        else:
            (dest / RECORD_FILE).unlink(missing_ok=True)
        raise
    record(new)
    if unknown:
        warn(
            f"Kept images in {dest} that are not part of this export: {a_few(unknown)}. "
            "Delete them if they are left from an earlier one."
        )


def _removable(folder: Path, prefix: str, old: set[str]) -> tuple[list[Path], bool]:
    """What is in ``folder`` of ``old``, and whether that is all. Links are never ours."""
    found: list[Path] = []
    is_all = True
    with os.scandir(folder) as entries:
        for entry in entries:
            path = prefix + entry.name
            if entry.is_file(follow_symlinks=False) and path in old:
                found.append(folder / entry.name)
            elif entry.is_dir(follow_symlinks=False) and f"{path}/" in old:
                inner, is_whole = _removable(folder / entry.name, f"{path}/", old)
                found += [folder / entry.name] if is_whole else inner
                is_all &= is_whole
            else:
                is_all = False
    return found, is_all


def _arrivals(staged: Path, dest: Path) -> Iterator[tuple[Path, Path]]:
    """The fewest renames: a folder goes whole, unless one of its name is still there."""
    for source in sorted(staged.iterdir()):
        target = dest / source.name
        is_folder = target.is_dir() and not target.is_symlink()
        if os.path.lexists(target) and source.is_dir() != is_folder:
            needed = "folder" if source.is_dir() else "file"
            found = "link" if target.is_symlink() else "folder" if is_folder else "file"
            raise DataError(f"{target} is a {found}, where the export needs a {needed}. Move it.")
        if is_folder:
            yield from _arrivals(source, target)
        else:
            yield source, target
