"""Hugging Face's layout: a ``metadata`` table, in which each line is a row and names its files."""

import os
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from mindrecord.errors import DataError, Message, keyword, warn
from mindrecord.format.metadata import Metadata
from mindrecord.sources import missing
from mindrecord.sources.account import claim, leave_out
from mindrecord.sources.folders import entries, files_below, is_excluded
from mindrecord.sources.images.image_files import ImageFiles, Paths, with_absent_files
from mindrecord.sources.images.imagefolder.columns import (
    Heading,
    Spelling,
    Table,
    check_wanted,
    read_tables,
)
from mindrecord.sources.images.imagefolder.layout import Layout
from mindrecord.sources.images.imagefolder.list_files import (
    Precedent,
    read_label_list,
    read_rows,
)
from mindrecord.sources.images.label_files import MAX_TITLE_ROWS
from mindrecord.sources.images.media import Medium
from mindrecord.sources.names import legal_names
from mindrecord.sources.tables.detection import METADATA_NAMES
from mindrecord.storage.source import OnError

_FILE_TITLE = re.compile(r"(?:(\w+)_file_name|file[_ ]?name)", re.IGNORECASE)
_OUTSIDE = re.compile(r"^/|^\w+:/|(?:^|/)\.\.(?:/|$)")


def open_metadata(
    layout: Layout, given: Path | None, wanted: Sequence[str], spelling: Spelling, on_error: OnError
) -> dict[str, ImageFiles] | None:
    """The splits that metadata tables describe. None if there are none, or if there are classes.

    Args:
        given: A table that the user names. It outranks class folders.
        wanted: Columns that must be there. All are stored anyway.
    """
    top = _heading_in(layout.homes)
    headings = {name: _heading_in(homes) or top for name, homes in layout.split_homes.items()}
    found = {name: heading for name, heading in headings.items() if heading}
    if not found or (given and not any(given.samefile(each.path) for each in found.values())):
        return None
    for name, heading in found.items():
        has_folders = not given and layout.has_classes(layout.folders[name])
        if len(heading.files) == 1 and (has_folders or not _describes(heading)):
            return None

    tables = read_tables(set(found.values()), spelling, on_error)
    check_wanted(wanted, tables.values())
    splits = {}
    for name, (home, *_) in layout.split_homes.items():
        files = [file for file in files_below(home) if layout.medium.has(file)]
        if name in found:
            sharing = [layout.split_homes[each][0] for each in found if found[each] == found[name]]
            table = tables[found[name].path]
            splits[name] = _described(found[name], table, home, sharing, layout.medium)
            named = set(map(os.path.normpath, splits[name].files()))
            paths = (os.path.abspath(home / file) for file in files)
            leave_out((path for path in paths if path not in named), "as no table names them")
        else:
            warn(f"{home} has no metadata table, so the split {name} has only its files.")
            splits[name] = ImageFiles(home, {layout.medium.column: Paths(files)}, {}, Metadata())
    claim(tables)
    return splits


def _heading_in(folders: Sequence[Path]) -> Heading | None:
    paths = [
        folder / name
        for folder in folders
        for name in entries(folder)[1]
        if name.lower() in METADATA_NAMES
    ]
    found = list(filter(None, map(_heading, paths)))
    if len(found) > 1:
        both = f"{found[0].path} and {found[1].path} both describe the files."
        unwanted = keyword("exclude", [found[1].path.name])
        raise DataError(Message(both, " Leave one out, for example with ", unwanted, "."))
    return found[0] if found else None


def _heading(path: Path) -> Heading | None:
    for line, cells in islice(read_rows(path), MAX_TITLE_ROWS + 1):
        if titles := list(filter(_FILE_TITLE.fullmatch, cells)):
            return Heading(path, line, tuple(sorted(titles, key=lambda t: bool(_column_of(t)))))
    return None


def _column_of(title: str) -> str | None:
    """``depth`` for ``depth_file_name``."""
    return found[1] if (found := _FILE_TITLE.fullmatch(title)) else None


def _describes(heading: Heading) -> bool:
    """Whether it gives no classes, and its paths start from its own folder."""
    if heading.path.suffix.lower() == ".parquet":
        return True
    folder = heading.path.parent
    found = read_label_list(
        heading.path,
        lambda cell: os.path.isfile(folder / cell.replace("\\", "/")),
        Precedent(),
    )
    return found is not None and not found.has_classes


def _described(
    heading: Heading, table: Table, home: Path, sharing: Sequence[Path], medium: Medium
) -> ImageFiles:
    """The rows in ``home``. Of the splits ``sharing`` the table, the first gets those in none."""
    folder = heading.path.parent
    cells = [[c.replace("\\", "/") for c in table.texts(title)] for title in heading.files]
    rows = [
        row
        for row, cell in enumerate(cells[0])
        if home == _home_of(folder / cell, sharing) and not is_excluded(folder / cell)
    ]
    contents = legal_names(_column_of(title) or medium.column for title in heading.files)
    paths = {
        name: [column[row] for row in rows] for name, column in zip(contents, cells, strict=True)
    }
    faults = {
        at: f"{heading.path}, row {row + 1}: {fault}."
        for at, row in enumerate(rows)
        for number, column in enumerate(cells)
        if (column[row] or not number) and (fault := _fault(folder, column[row]))
    }
    incomplete = [
        name for name, column in zip(contents[1:], cells[1:], strict=True) if "" in column
    ]
    flags, absent = with_absent_files(paths, incomplete)
    others = [name for name, title in table.titles.items() if title != heading.files[0]]
    taken = [*contents, *(flag.name for flag in flags), "file_name"]
    columns, metadata = table.stored(others, np.array(rows, np.int64), taken)
    origin = missing.origin_of(absent | metadata.origin.get("missing", {}))
    files = {name: Paths(column) for name, column in paths.items()}
    return ImageFiles(
        folder, files, flags | columns, replace(metadata, origin=origin), faults=faults
    )


def _home_of(file: Path, homes: Sequence[Path]) -> Path:
    return next((home for home in homes[1:] if file.is_relative_to(home)), homes[0])


def _fault(folder: Path, written: str) -> str | None:
    if not written:
        return "it names no file"
    if _OUTSIDE.search(written):
        return f"{written!r} is not a path below the table's folder"
    return None if os.path.isfile(folder / written) else f"there is no {written!r} in {folder}"
