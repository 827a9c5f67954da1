"""Whether a folder's images or sounds are its data, or only lie beside the data."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from mindrecord.errors import DataError
from mindrecord.sources.folders import is_companion, is_illustrations, read_lines, sample_files
from mindrecord.sources.images.imagefolder.list_files import (
    LIST_SUFFIXES,
    META_FOLDERS,
    could_be_list,
)
from mindrecord.sources.images.media import AUDIO, IMAGES, Medium
from mindrecord.sources.tables import detection as table_formats

_PACKING = r"(?:\.(?:gz|bz2|xz|zst|lz4))?$"
_TABLE = re.compile(rf"\.(?:csv|tsv|jsonl|ndjson|parquet|arrow|feather|tar|tgz){_PACKING}", re.I)
# These are more often notes than data.
_TEXT = re.compile(rf"\.(?:txt|text|json){_PACKING}", re.I)


def detect(medium: Medium, path: Path) -> bool:
    files = [file for file in sample_files(path) if not is_companion(file.name)]
    try:
        images, sounds = (_less_illustrations(path, each, files) for each in (IMAGES, AUDIO))
        is_audio = len(sounds) > len(images) or (len(sounds) == len(images) == 1)
        if is_audio != (medium is AUDIO):
            return False
        return _are_the_data(path, sounds if is_audio else images, files)
    except DataError:
        return medium is IMAGES and any(medium.has(file.name) for file in files)


def _less_illustrations(root: Path, medium: Medium, files: Sequence[Path]) -> list[Path]:
    found = [file for file in files if medium.has(file.name)]
    above = {up for file in found for up in file.parents[: len(file.parts) - len(root.parts) - 1]}
    aside = set(filter(is_illustrations, above))
    return [file for file in found if aside.isdisjoint(file.parents)]


def _are_the_data(root: Path, media: Sequence[Path], files: Sequence[Path]) -> bool:
    if not media:
        return False
    stems = {file.stem for file in media}
    tables = [file for file in files if _TABLE.search(file.name)]
    texts = [file for file in files if _TEXT.search(file.name) and file.stem not in stems]
    if len({file.parent for file in media} - {root}) > 1:
        return True
    if len(media) > 10 * len(tables) and (len(media) > 1 or not texts):
        return True
    if any(file.name.lower() in table_formats.METADATA_NAMES[2:] for file in tables):
        return True
    lists = [file for file in [*tables, *texts] if _may_list_them(file)]
    lines = (line for file in lists for _, line in islice(read_lines(file), 100))
    cells = (cell for line in lines for cell in re.split(r'[\t;,"/\\]', line))
    names = {file.name for file in media}
    if any(Path(cell.strip()).stem in stems or cell.partition(" ")[0] in names for cell in cells):
        return True
    # A table of any name may only describe them, and then the table formats pass it over.
    return len(media) > 1 and not any(table_formats.detect(n, root) for n in table_formats.SUFFIXES)


def _may_list_them(file: Path) -> bool:
    is_aside = file.parent.name.lower() in META_FOLDERS and file.suffix.lower() in LIST_SUFFIXES
    return is_aside or could_be_list(file.name)
