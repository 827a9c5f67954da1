"""Finding what a YOLO dataset's paths mean here. Most were written for another machine."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from mindrecord.errors import warn
from mindrecord.sources.folders import MAX_DEPTH, is_image, listing
from mindrecord.sources.splits import IMAGES, split_word


class Locator:
    """Looks for a path inside the dataset first, dropping its first parts if need be.

    Args:
        home: The dataset's folder, as an absolute path.
    """

    def __init__(self, home: Path) -> None:
        self.home = home
        self._names = cache(_names_in)
        #: For a folder as a list of images writes it, where its last image was found.
        self._folders: dict[tuple[Path, str], Path] = {}

    def find(self, written: str, origin: Path, start: str = "") -> Path | None:
        """A path from a file in the folder ``origin``. ``start`` is the YAML file's ``path``."""
        path = _portable(start) / _portable(written)
        inside = next(self._inside(path, _parts_to_keep(_portable(written)), origin), None)
        bases = [origin, Path.cwd()] if start or is_image(written) else [origin]
        places = (Path(os.path.abspath(base / path)) for base in bases)
        exact = next(filter(os.path.exists, places), None)
        if inside and exact and not is_image(written) and not inside.samefile(exact):
            warn(f"{path} could be {inside} or {exact}. The first is read.")
        return inside or exact

    def find_image(self, written: str, origin: Path) -> Path | None:
        """As ``find``, but quick for the many lines of a list."""
        folder, _, name = written.replace("\\", "/").rpartition("/")
        if (known := self._folders.get((origin, folder))) and os.path.exists(known / name):
            return known / name
        if found := self.find(written, origin):
            self._folders[origin, folder] = found.parent
        return found

    def _inside(self, path: PurePosixPath, keep: int, origin: Path) -> Iterator[Path]:
        exact = Path(os.path.abspath(origin / path))
        if exact.is_relative_to(self.home) and os.path.exists(exact):
            yield exact
        folders = [origin, *(each for each in origin.parents if each.is_relative_to(self.home))]
        for first in range(max(len(path.parts) - MAX_DEPTH, 0), len(path.parts) - keep + 1):
            for folder in folders:
                if found := self._descend(folder, path.parts[first:]):
                    yield found

    def _descend(self, folder: Path, parts: Sequence[str]) -> Path | None:
        for part in parts:
            names = self._names(folder)
            name = names.get(part) or names.get(part.lower()) or names.get(_synonym(part))
            if name is None:
                return None
            folder /= name
        return folder


def _portable(written: str) -> PurePosixPath:
    path = written.strip().replace("\\", "/")
    return PurePosixPath("/" + path if path[1:3] == ":/" else path)


def _parts_to_keep(path: PurePosixPath) -> int:
    """``../test/images`` may lose its start, but ``images`` alone would be another split's."""
    folders = path.parts[:-1] if is_image(path.name) else path.parts
    words = (n for n, part in enumerate(reversed(folders[-2:]), start=1) if split_word(part))
    return max(next(words, 0) + len(path.parts) - len(folders), min(len(path.parts), 1))


def _synonym(name: str) -> str:
    """The same for ``val`` and ``valid``, and no file's name."""
    return f"/{split_word(name)}" if IMAGES.first_in(name) == name.lower() else name


def _names_in(folder: Path) -> dict[str, str]:
    """The names in a folder, by each way of writing them."""
    folders, files, _ = listing(folder) if os.path.isdir(folder) else ([], [], 0)
    names = [*folders, *files]
    return (
        {_synonym(name): name for name in folders}
        | {name.lower(): name for name in names}
        | {name: name for name in names}
    )
