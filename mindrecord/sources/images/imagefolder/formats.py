"""The formats ``imagefolder`` and ``audiofolder``."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from mindrecord.errors import DataError, Message, UsageError, warn
from mindrecord.format.metadata import Metadata
from mindrecord.sources.account import claim, leave_out
from mindrecord.sources.format import Format
from mindrecord.sources.images.image_files import ImageFiles
from mindrecord.sources.images.imagefolder.adding import Added, added_columns, report_other_columns
from mindrecord.sources.images.imagefolder.columns import Spelling
from mindrecord.sources.images.imagefolder.detection import detect
from mindrecord.sources.images.imagefolder.layout import LabelledImages, Layout
from mindrecord.sources.images.imagefolder.list_finding import (
    find_lists,
    find_lists_aside,
    find_maps,
    from_found_lists,
    from_given_list,
    split_by_lists,
)
from mindrecord.sources.images.imagefolder.metadata import open_metadata
from mindrecord.sources.images.imagefolder.numbering import Labels, number_labels
from mindrecord.sources.images.imagefolder.options import ADD_COLUMNS, LABEL_MAP, TAG_SEPARATOR
from mindrecord.sources.images.media import AUDIO, IMAGES, Medium
from mindrecord.sources.images.pairs.likeness import check_audio_classes, check_classes
from mindrecord.sources.pointers import refuse_pointers
from mindrecord.sources.splits import split_word
from mindrecord.sources.tables.options import CSV_OPTIONS
from mindrecord.storage.source import OnError, fail


def open_folder(
    medium: Medium,
    root: Path,
    *,
    label_map: Path | None = None,
    add_columns: Sequence[str] = (),
    tag_separator: str | None = None,
    decimal: str | None = None,
    missing: Sequence[str] = (),
    keep_types: bool = False,
    on_error: OnError = fail,
) -> dict[str, ImageFiles]:
    """A source for each split, all with one class numbering.

    ``label_map`` gives each class folder its number, or else each file its label.
    """
    given = Path(label_map) if label_map else None
    layout = Layout(root, medium, has_map=bool(given))
    spelling = Spelling(decimal, missing, keep_types)
    if not tag_separator and (
        described := open_metadata(layout, given, add_columns, spelling, on_error)
    ):
        return described

    flat = [name for name, folder in layout.folders.items() if layout.is_flat(folder)]
    splits = from_given_list(given, layout, flat) if given else {}
    maps = [given] if given and not splits else find_maps(layout)
    lists = [path for path in find_lists(layout) if path not in maps]
    aside = list(find_lists_aside(layout))
    refuse_pointers([*lists, *aside])
    splits = dict(sorted(_with_the_rest(splits, layout, lists, aside).items()))
    if not any(split.labels for split in splits.values()):
        raise DataError(f"{root} has no {medium.plural} in it.")
    if tag_separator and not any(split.origin for split in splits.values()):
        raise UsageError(Message(TAG_SEPARATOR.keyword(), f" needs a list, and {root} has none."))

    used = {split.origin.path.resolve() for split in splits.values() if split.origin}
    unused = [path for path in [*lists, *aside] if path.resolve() not in used]
    for split in splits.values():
        if missing and split.origin:
            split.labels = [None if label in missing else label for label in split.labels]
    labels = number_labels(splits, maps, tag_separator)
    taken = [medium.column, "file_name", *([labels.field.name] if labels else [])]
    added = added_columns(splits, unused, add_columns, taken, spelling)
    report_other_columns(splits.values(), add_columns)
    claim([*maps, *(split.origin.path for split in splits.values() if split.origin)])
    see = Message("(see ", LABEL_MAP.keyword(), " and ", ADD_COLUMNS.keyword(), ")")
    leave_out(unused, Message("as the labels and the splits do not come from them ", see))
    return {name: _source(name, splits[name], medium, labels, added) for name in splits}


def _with_the_rest(
    given: Mapping[str, LabelledImages],
    layout: Layout,
    lists: Sequence[Path],
    aside: Sequence[Path],
) -> dict[str, LabelledImages]:
    """All splits: those ``given``, those of other lists, and those that only folders make."""
    folders = layout.folders
    listable = [name for name in folders if name not in given and layout.is_in_parts(folders[name])]
    tables = [path for path in aside if not split_word(path.stem)]
    found = from_found_lists(lists, layout, listable)
    splits = {**given, **(found or from_found_lists(tables, layout, listable, aside=True))}
    listed = {split.folder for split in splits.values()}
    for name, folder in folders.items():
        if folder not in listed:
            is_flat = layout.is_flat(folder)
            splits |= {name: layout.unlabelled(folder)} if is_flat else layout.classified(name)
    if (
        list(splits) == ["data"]
        and splits["data"].classes
        and any(split_word(path.stem) for path in [*lists, *aside])
    ):
        return split_by_lists(splits["data"], lists, aside) or splits
    return splits


def _source(
    name: str,
    split: LabelledImages,
    medium: Medium,
    labels: Labels | None,
    added: Mapping[str, Added],
) -> ImageFiles:
    columns, metadata = added.get(name, ({}, Metadata()))
    if labels:
        columns = {labels.field: labels.columns[name]} | columns
        classes = {labels.field.name: list(labels.classes)} if labels.classes else {}
        metadata = replace(metadata, classes=classes | metadata.classes)
    elif not added:
        unlabelled = f"{split.folder} has no class folders and no list of labels"
        warn(Message(unlabelled, " (see ", LABEL_MAP.keyword(), ")."))
    files = {medium.column: split.paths}
    return ImageFiles(split.folder, files, columns, metadata, faults=split.faults)


open_image_folder = partial(open_folder, IMAGES)
open_audio_folder = partial(open_folder, AUDIO)
# Warnings about the columns of a table recommend these.
_OF_CELLS = [option for option in CSV_OPTIONS if option.name in ("decimal", "missing")]
_OPTIONS = (LABEL_MAP, ADD_COLUMNS, TAG_SEPARATOR, *_OF_CELLS)
_LOOKS_FOR = "images or audio files in a folder for each class, or with a list or a metadata table"
FORMATS = (
    Format(
        "imagefolder",
        _LOOKS_FOR,
        partial(detect, IMAGES),
        open_image_folder,
        _OPTIONS,
        check_guess=check_classes,
    ),
    Format(
        "audiofolder",
        _LOOKS_FOR,
        partial(detect, AUDIO),
        open_audio_folder,
        _OPTIONS,
        check_guess=check_audio_classes,
    ),
)
