"""Whether a path is NumPy files. Beside another format they are taken for strays."""

from collections.abc import Iterable
from pathlib import Path

from mindrecord.errors import DataError
from mindrecord.sources.folders import is_companion, is_illustrations, is_media, sample_files
from mindrecord.sources.images.imagefolder import detection as media_folders
from mindrecord.sources.images.media import AUDIO, IMAGES
from mindrecord.sources.tables import detection as tables
from mindrecord.storage.opening import is_dataset


def is_array_file(name: str) -> bool:
    return name.lower().endswith((".npy", ".npz"))


def detect(path: Path) -> bool:
    if not path.is_dir():
        return is_array_file(path.name) and path.is_file() and not _is_table(path)
    try:
        return _are_the_data(path)
    except (OSError, DataError):
        return False


def _are_the_data(folder: Path) -> bool:
    files = [file for file in sample_files(folder) if not is_companion(file.name)]
    if not (arrays := [file for file in files if is_array_file(file.name)]):
        return False
    others = [f for f in files if not (is_array_file(f.name) or is_illustrations(f.parent))]
    if len(others) > len(arrays) and _size(others) > _size(arrays):
        return False
    if _is_table(folder) or is_dataset(folder):
        return False
    # One picture beside several arrays only illustrates them.
    is_preview = [file.parent for file in others if is_media(file.name)] == [folder]
    if is_preview and len(arrays) > 1:
        return True
    return not any(media_folders.detect(medium, folder) for medium in (IMAGES, AUDIO))


def _is_table(path: Path) -> bool:
    return any(tables.detect(format, path) for format in tables.SUFFIXES)


def _size(files: Iterable[Path]) -> int:
    return sum(file.stat().st_size for file in files)
