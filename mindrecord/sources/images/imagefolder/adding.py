"""The columns of lists that are stored beside the label, unasked or through ``add_columns``."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from mindrecord.errors import DataError, Message, warn
from mindrecord.format.batch import Array
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Field
from mindrecord.sources.account import claim
from mindrecord.sources.folders import a_few
from mindrecord.sources.images.imagefolder.columns import (
    Heading,
    Spelling,
    check_wanted,
    join,
    read_tables,
)
from mindrecord.sources.images.imagefolder.layout import LabelledImages
from mindrecord.sources.images.imagefolder.list_files import LabelList, Precedent, read_label_list
from mindrecord.sources.images.imagefolder.lists import Images
from mindrecord.sources.images.imagefolder.options import ADD_COLUMNS
from mindrecord.sources.names import legal_names
from mindrecord.sources.splits import split_word

Added = tuple[dict[Field, Array], Metadata]


def added_columns(
    splits: Mapping[str, LabelledImages],
    unused: Sequence[Path],
    wanted: Sequence[str],
    taken: Sequence[str],
    spelling: Spelling,
) -> dict[str, Added]:
    """By split, the columns from its own list or else from one of the ``unused`` tables."""
    own = {name: split.origin for name, split in splits.items() if split.origin}
    if not wanted and not any(listed.is_whole for listed in own.values()):
        return {}
    paths = {name: [os.fsdecode(bytes(p)) for p in split.paths] for name, split in splits.items()}
    images = {
        name: Images(split.folder, filter(None, paths[name])) for name, split in splits.items()
    }
    lists: dict[str, LabelList] = {}
    offered: set[str] = set()
    for name in splits:
        for listed in _tables_for(name, own.get(name), unused if wanted else (), images[name]):
            offered.update(listed.others)
            if (listed.is_whole and listed is own.get(name)) or _has_any(listed, wanted):
                lists[name] = listed
                break

    tables = read_tables(
        {Heading(each.path, each.heading_line, (each.image_title,)) for each in lists.values()},
        spelling,
    )
    check_wanted(wanted, tables.values(), offered)
    rows = {}
    for name, listed in lists.items():
        others = splits.keys() - {name}
        cells = tables[listed.path].texts(listed.image_title)
        found = (
            images[name].find(cell.strip(), True) if others.isdisjoint(_folders_of(cell)) else None
            for cell in cells
        )
        rows[name] = join(paths[name], found)
    # A row with a fault is never read, so it needs no flag.
    lacking = any(
        row not in splits[name].faults
        for name in rows
        for row in (rows[name] < 0).nonzero()[0].tolist()
    )
    added = {}
    for name, listed in lists.items():
        table = tables[listed.path]
        every = [n for n, title in table.titles.items() if title != listed.image_title]
        names = every if listed.is_whole and listed is own.get(name) else table.named(wanted)
        added[name] = table.stored(names, rows[name], taken, always_flag=lacking)
    claim(tables)
    return added


def _tables_for(
    split: str, own: LabelList | None, unused: Sequence[Path], images: Images
) -> Iterator[LabelList]:
    if own and own.heading_line:
        yield own
    for path in unused:
        word = split_word(path.stem) or split_word(path.parent.name)
        is_above = images.folder.is_relative_to(path.parent)
        if (
            split == "data"
            or word in (None, split_word(split))
            or (is_above and not split_word(path.stem))
        ):
            with suppress(DataError):  # It was not meant as a list of these files.
                is_known = partial(images.find, bare=True)
                listed = read_label_list(path, is_known, Precedent(has_classes=False))
                if listed and listed.heading_line:
                    yield listed


def _has_any(listed: LabelList, wanted: Sequence[str]) -> bool:
    titles = {*listed.others, *legal_names(listed.others)}
    return any(title.partition(".")[0] in titles or title in titles for title in wanted)


def _folders_of(cell: str) -> list[str]:
    return cell.lower().replace("\\", "/").split("/")[:-1]


def report_other_columns(splits: Iterable[LabelledImages], wanted: Sequence[str]) -> None:
    for listed in dict.fromkeys(split.origin for split in splits if split.origin):
        names = zip(listed.others, legal_names(listed.others), strict=True)
        others = [title for title, legal in names if title not in wanted and legal not in wanted]
        if others and not listed.is_whole:
            remedy = Message(" To keep one, give ", ADD_COLUMNS.keyword([others[0]]), ".")
            warn(
                Message(
                    f"Left out the columns of {listed.path} other than the file and its label: "
                    f"{a_few(others, most=8)}.",
                    remedy if listed.heading_line else "",
                )
            )
