"""From the names of classes to labels, in one numbering for all splits."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from mindrecord.errors import DataError, Message, warn
from mindrecord.format.batch import Array, objects
from mindrecord.format.schema import Field
from mindrecord.sources.folders import a_few
from mindrecord.sources.images.image_files import LABEL, LABELS, report_unlabelled
from mindrecord.sources.images.imagefolder.layout import LabelledImages
from mindrecord.sources.images.imagefolder.list_files import are_captions, are_scores
from mindrecord.sources.images.imagefolder.options import LABEL_MAP, TAG_SEPARATOR
from mindrecord.sources.images.label_files import LabelMap, is_number, read_label_map
from mindrecord.sources.splits import split_word
from mindrecord.storage.shards.labels import NO_LABEL

_LARGEST = np.iinfo(np.int32).max
_SEPARATORS = "|;, "


class Labels(NamedTuple):
    """The column that the labels of each split make."""

    field: Field
    columns: dict[str, Array]
    classes: Sequence[str] = ()


def number_labels(
    splits: Mapping[str, LabelledImages], maps: Sequence[Path], separator: str | None
) -> Labels | None:
    """None if no image has a label. With ``separator``, each image has a list of labels."""
    cells = {cell for split in splits.values() for cell in set(split.labels) if cell is not None}
    folders = {name for split in splits.values() for name in split.classes}
    if not cells:
        if maps:
            raise DataError(f"{maps[0]} names none of the files, and they are in no class folders.")
        return None
    if not (folders or maps or separator) and (values := _as_values(splits)):
        return values

    def tags(cell: str | None) -> list[str]:
        parts = (cell or "").split(separator) if separator and cell not in folders else [cell or ""]
        return list(dict.fromkeys(filter(None, map(str.strip, parts) if separator else parts)))

    listed = {
        tag
        for split in splits.values()
        if not split.classes
        for cell in set(split.labels)
        for tag in tags(cell)
    }
    if not separator:
        _report_tags(listed - folders)
    numbers = _given_numbers(listed, folders)
    used = {tag for cell in cells for tag in tags(cell)}
    if maps:
        known = _read_maps(maps)
    else:
        names = sorted(folders | used - numbers.keys())
        _report_similar_names(names)
        _report_numbered_folders(names, folders)
        _report_new_classes(splits, tags, numbers)
        known = LabelMap.of({name: label for label, name in enumerate(names)})
    top = len(known.classes) - 1 if known.classes else _LARGEST
    for number in numbers.values():
        if not NO_LABEL <= number <= top:
            raise DataError(f"A list gives the label {number}, but labels run from 0 to {top}.")
    labels: dict[str | None, int] = {None: NO_LABEL}
    labels.update(numbers.items())
    labels.update(known.folders.items())
    if unmapped := sorted(used - labels.keys()):
        raise DataError(f"{maps[0]} gives no label to {unmapped[0]!r}.")

    columns = {}
    for name, split in splits.items():
        if separator:
            lists = {c: np.array([labels[t] for t in tags(c)], np.int32) for c in set(split.labels)}
            columns[name] = objects([lists[cell] for cell in split.labels])
        else:
            found = map(labels.__getitem__, split.labels)
            columns[name] = np.fromiter(found, np.int32, len(split.labels))
            report_unlabelled(split.folder, split.labels.count(None))
    return Labels(LABELS if separator else LABEL, columns, known.classes)


def _as_values(splits: Mapping[str, LabelledImages]) -> Labels | None:
    """Scores or captions from lists without a heading, which would otherwise name the column."""
    cells = [cell for split in splits.values() for cell in split.labels if cell is not None]
    if any(split.origin and split.origin.heading_line for split in splits.values()):
        return None
    columns: dict[str, Array]
    if are_scores(set(cells)):
        field = Field("score", "float64")
        columns = {n: np.array([float(c or "nan") for c in s.labels]) for n, s in splits.items()}
    elif are_captions(cells):
        field = Field("text", "string")
        columns = {name: objects([c or "" for c in s.labels]) for name, s in splits.items()}
    else:
        return None
    for split in splits.values():
        filler = "an empty text" if field.type == "string" else "the score NaN"
        report_unlabelled(split.folder, split.labels.count(None), filler)
    return Labels(field, columns)


def _read_maps(paths: Sequence[Path]) -> LabelMap:
    known = read_label_map(paths[0])
    for other in paths[1:]:
        if (both := known.merged(read_label_map(other))) is None:
            choose = Message("Choose one with ", LABEL_MAP.keyword(), ".")
            raise DataError(Message(f"{paths[0]} and {other} differ. ", choose))
        known = both
    return known


def _given_numbers(texts: set[str], folders: set[str]) -> dict[str, int]:
    """Lists of nothing but numbers give the labels themselves, unless those name folders."""
    words = sorted(text for text in texts if not is_number(text))
    if words and len(words) < len(texts):
        warn(f"The label {words[0]!r} is no number, so the numbers too are taken as class names.")
    return {} if words or texts & folders else {text: int(text) for text in texts}


def _report_tags(cells: Collection[str]) -> None:
    """``haze road`` is two tags if each also occurs without the other. ``sea lion`` is not."""
    for separator in _SEPARATORS:
        parts = {cell: {part.strip() for part in cell.split(separator)} for cell in cells}
        counts = Counter(part for found in parts.values() for part in found)
        for cell, found in sorted(parts.items()):
            is_made_of_others = all(counts[part] > 1 for part in found) and (
                separator != " " or any(part in cells for part in found)
            )
            are_numbers = all(map(is_number, found))
            if len(found) > 1 and (separator == "|" or is_made_of_others or are_numbers):
                warn(
                    Message(
                        f"The label {cell!r} looks like several tags, and is taken as one class. "
                        "To store each tag, give ",
                        TAG_SEPARATOR.keyword(separator),
                        ".",
                    )
                )
                return


def _report_numbered_folders(names: Sequence[str], folders: Collection[str]) -> None:
    """MindSpore too sorts them as text, so that ``10`` comes before ``2``."""
    if len(folders) > 1 and all(map(is_number, names)):
        for label, name in enumerate(names):
            if int(name) != label:
                warn(
                    Message(
                        "The class folders are named by number, and are numbered in the order of "
                        f"their names as text: {name!r} gets the label {label}. To keep their "
                        f"numbers, give a file of lines such as `{name} {int(name)}` as ",
                        LABEL_MAP.keyword(),
                        ".",
                    )
                )
                return


def _report_similar_names(names: Iterable[str]) -> None:
    first: dict[str, str] = {}
    for name in names:
        if (other := first.setdefault(normalize("NFKC", name).casefold(), name)) != name:
            both = f"{other!r} and {name!r} are two classes."
            warn(Message(both, " A ", LABEL_MAP.keyword(), " can give them one number."))
            return


def _report_new_classes(
    splits: Mapping[str, LabelledImages],
    tags: Callable[[str | None], list[str]],
    numbers: Iterable[str],
) -> None:
    """Warn of classes that the training split lacks. They are often slips, and shift the labels."""
    found = {name: {t for c in set(s.labels) for t in tags(c)} for name, s in splits.items()}
    train = next((name for name in splits if split_word(name) == "train"), None)
    if train and found[train]:
        known = {*numbers, *splits[train].classes, *found[train]}
        for name in splits:
            if new := sorted(found[name] - known):
                warn(f"The split {name} has classes that {train} lacks: {a_few(new)}.")
