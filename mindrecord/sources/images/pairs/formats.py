"""The format ``pairs``."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from glob import escape
from itertools import islice
from pathlib import Path
from typing import Any

from mindrecord.errors import DataError, Message, keyword, warn
from mindrecord.format.metadata import Metadata
from mindrecord.sources import missing
from mindrecord.sources.account import leave_out
from mindrecord.sources.copies import check_copies, refuse_versions
from mindrecord.sources.folders import (
    a_few,
    files_below,
    is_image,
    legible,
    read_lines,
    sample_files,
)
from mindrecord.sources.format import Format
from mindrecord.sources.images import mask_classes
from mindrecord.sources.images.image_files import ImageFiles, Paths, with_absent_files
from mindrecord.sources.images.pairs.likeness import sampled_pairs
from mindrecord.sources.images.pairs.pairing import OTHER_MASKS, Image, Pairing, find_pairs
from mindrecord.sources.names import legal_names


def open_pairs(root: Path) -> dict[str, ImageFiles]:
    """A row for each image, with its mask; or for each name, with its image in each folder."""
    files = list(files_below(root))
    pairing = find_pairs(filter(is_image, files))
    if not pairing:
        raise DataError(f"{root} has no two folders with images of the same names.")
    roles = pairing.roles
    names = _column_names(pairing)
    leading = [pairing.image] if pairing.image is not None else list(roles)
    splits: dict[str, list[list[str]]] = defaultdict(list)
    for key, images in {k: v for role in reversed(leading) for k, v in roles[role].items()}.items():
        if images[0].place.split or "/" in images[0].path or not _has_folders(pairing):
            row = [_only(root, found.get(key, ())) for found in roles.values()]
            splits[legible(images[0].place.split) or "data"].append(row)

    for rows in splits.values():
        refuse_versions(root, rows)
        check_copies(root, map(_first, rows), root)

    why = "as only the masks of class ids are taken"
    leave_out((root / file for file in files if OTHER_MASKS.search(file)), why, harmless=True)
    paired = {path for rows in splits.values() for row in rows for path in row}
    lone = (root / file for file in files if is_image(file) and file not in paired)
    leave_out(
        (path for path in lone if not OTHER_MASKS.search(path.name)), "as they are in no pair"
    )
    incomplete = [
        name
        for at, name in enumerate(names)
        if not all(row[at] for rows in splits.values() for row in rows)
    ]
    origin = mask_classes.origin_of(root) if "mask" in names else {}
    return {
        split: _source(root, split, names, splits[split], incomplete, origin)
        for split in sorted(splits)
    }


def _has_folders(pairing: Pairing) -> bool:
    """If the masks are in folders, a picture at the top is no part of the data."""
    masks = pairing.roles[pairing.mask] if pairing.mask else {}
    return all("/" in images[0].path for images in islice(masks.values(), 1))


def _column_names(pairing: Pairing) -> list[str]:
    known = {pairing.image: "image", pairing.mask: "mask"}
    return legal_names(["file_name", *(known.get(role, role) for role in pairing.roles)])[1:]


def _only(root: Path, images: Sequence[Image]) -> str:
    if len(images) > 1:
        one, other = (image.path for image in images[:2])
        raise DataError(
            Message(
                f"{root / one} and {root / other} would have the same place in a pair. Leave one "
                "out, for example with ",
                keyword("exclude", [escape(other)]),
                ".",
            )
        )
    return images[0].path if images else ""


def _source(
    root: Path,
    split: str,
    names: Sequence[str],
    rows: list[list[str]],
    incomplete: Sequence[str],
    origin: dict[str, Any],
) -> ImageFiles:
    rows.sort(key=_first)
    paths = {name: [row[at] for row in rows] for at, name in enumerate(names)}
    for name, column in paths.items():
        if absent := [_first(row) for row, path in zip(rows, column, strict=True) if not path]:
            warn(f"In the split {split}, {name} is a missing value for {a_few(absent)}.")
    columns, flags = with_absent_files(paths, incomplete)
    files = {name: Paths(column) for name, column in paths.items()}
    metadata = Metadata(origin=missing.origin_of(flags) | origin)
    return ImageFiles(root, files, columns, metadata, file_names=Paths(map(_first, rows)))


def _first(row: Sequence[str]) -> str:
    return next(filter(None, row))


def _detect(path: Path) -> bool:
    pairing = sampled_pairs(path)
    return bool(pairing and pairing.is_sure) and not _is_in_a_table(path)


def _is_in_a_table(root: Path) -> bool:
    """Whether a metadata table pairs the files, through columns such as ``mask_file_name``."""
    with suppress(DataError):
        tables = [file for file in sample_files(root, 1) if file.stem.lower() == "metadata"]
        return any("_file_name" in line for t in tables for _, line in islice(read_lines(t), 1))
    return False


_LOOKS_FOR = "folders of images and of their masks, or of other images with the same names"
FORMATS = (Format("pairs", _LOOKS_FOR, _detect, open_pairs),)
