"""Which arrays make a table, and of which split, going by their names and their headers.

An array's name is its path without the suffix. An ``.npz`` file counts as a folder of its members.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from mindrecord.errors import DataError, Message
from mindrecord.sources.account import leave_out
from mindrecord.sources.arrays.files import StoredArray
from mindrecord.sources.arrays.options import EACH_FILE
from mindrecord.sources.folders import a_few, legible, report_left_out
from mindrecord.sources.splits import ARRAYS

#: The column of an array whose name says nothing more.
_UNNAMED = "data"
_SHARD = re.compile(r"(?i)\d+[-_]of[-_]\d+|(?<![a-z])(?:part|shard|chunk|batch)[-_ ]?\d+")
_LAST_NUMBER = re.compile(r"\d+(?=\D*$)")
_RUN_TOGETHER = re.compile(r"(?i)^[xy](?=(?:train|val|valid|test)$)")
_TARGETS = frozenset({"y", "label", "labels", "target", "targets"})

Name = tuple[str, ...]
Names = Mapping[StoredArray, Name]
#: A table: its arrays, by column.
Group = dict[str, StoredArray]
#: Takes a name apart, into what tells the column and what tells the table.
_Division = Callable[[Name], tuple[Name, Name]]


def find_splits(source: Path, arrays: Sequence[StoredArray]) -> dict[str, Names]:
    """For each split, its arrays with the rest of their names. ``source`` is absolute."""
    names = {array: _name(source, array) for array in arrays}
    if len(arrays) == 1 and source.is_file():
        return {"data": names}
    splits = _by_split(names)
    others = splits.pop("", {})
    # Beside `x` and `y`, `train_mask` is a column. Beside `x_train`, `mean` is no part of the rows.
    if not splits or 2 * sum(array.size for array in others) > sum(array.size for array in arrays):
        return {"data": names}
    why = "as their names give no split"
    used = {array.path for array in names if array not in others}
    leave_out([array.path for array in others if array.path not in used], why)
    report_left_out([array for array in others if array.path in used], why)
    return dict(splits)


def guess_each_file(source: Path, splits: Mapping[str, Names], has_classes: bool) -> str:
    """The value of ``EACH_FILE`` that is beyond doubt."""
    guesses = {split: _guess(names) for split, names in splits.items()}
    for split, guess in guesses.items():
        if guess is None or (guess == "column" and has_classes):
            files = dict.fromkeys(os.path.relpath(array.path, source) for array in splits[split])
            column, shard, row = map(EACH_FILE.keyword, EACH_FILE.choices)
            raise DataError(
                Message(
                    f"{source} can be read in more than one way. Say what each of "
                    f"{a_few(list(files))} is: ",
                    *(() if has_classes else (column, " for a column of one table, ")),
                    shard,
                    " for more rows of the same columns, or ",
                    row,
                    " for one row.",
                )
            )
    return "shard" if "shard" in guesses.values() else "column"


def as_columns(splits: Mapping[str, Names]) -> dict[str, list[Group]]:
    """One table for each split."""
    return {split: _groups(names, lambda name: (name, ())) for split, names in splits.items()}


def as_parts(
    splits: Mapping[str, Names], labels: Mapping[Path, str], is_guess: bool
) -> dict[str, list[Group]]:
    """Tables that follow each other. Files whose names pair up are the columns of one."""
    if not all(array.is_whole_file for names in splits.values() for array in names):
        return {split: _groups(names, _by_folder) for split, names in splits.items()}
    fitting = []
    for division in _by_number, _by_folder, _by_file:
        if _pairs_up(splits, division, labels):
            fitting.append({split: _groups(names, division) for split, names in splits.items()})
    if fitting:
        return min(fitting, key=_oddness)
    for names in splits.values() if is_guess else ():
        kinds = {_by_number(name)[0]: array for array, name in names.items()}
        if len(kinds) > 1 and not labels and any(map(_is_shard, names.values())):
            raise DataError(
                Message(
                    f"{a_few(list(kinds.values()))} look like columns, but their shards do not "
                    "pair up. Add what is absent or, if they are one column, give ",
                    EACH_FILE.keyword("shard"),
                    ".",
                )
            )
    return {
        split: [{_UNNAMED: array} for array in sorted(names, key=lambda a: _in_order(names[a]))]
        for split, names in splits.items()
    }


def _name(source: Path, array: StoredArray) -> Name:
    own = () if array.is_whole_file else (str(array.member),)
    if array.path == source:
        return own or (source.stem,)
    return (*array.path.relative_to(source).with_suffix("").parts, *own)


def _by_split(names: Names) -> dict[str, Names]:
    """The outermost word counts, unless all that share it have another: ``training/x_val``."""
    outer: dict[str, dict[StoredArray, Name]] = defaultdict(dict)
    for array, name in names.items():
        split, rest = _split_and_rest(name)
        outer[split][array] = rest
    splits: dict[str, Names] = {}
    for split, rests in outer.items():
        goes_on = split and all(_split_and_rest(rest)[0] for rest in rests.values())
        for own, found in (_by_split(rests) if goes_on else {split: rests}).items():
            splits[own] = {**splits.get(own, {}), **found}
    return splits


def _split_and_rest(name: Name) -> tuple[str, Name]:
    for at, part in enumerate(name):
        if split := ARRAYS.first_in(part := _RUN_TOGETHER.sub(r"\g<0>_", part)):
            return split, (*name[:at], ARRAYS.removed_from(part), *name[at + 1 :])
    return "", name


def _guess(names: Names) -> str | None:
    if all(_is_shard(name if a.is_whole_file else name[:-1]) for a, name in names.items()):
        return "shard"
    if len({array.path for array in names}) == 1:
        return "column"
    kinds = {(array.dtype, len(array.shape)) for array in names}
    if len(kinds) == 1 and all(array.dtype.names and array.shape for array in names):
        return "shard"
    paths = [tuple(filter(None, name)) or ("",) for name in names.values()]
    own = {_by_number(path)[0][-1].lower() for path in paths}
    are_siblings = len({path[:-1] for path in paths}) == 1 and len(own) == len(paths)
    # Arrays of one kind may as well be classes or samples: cat.npy and dog.npy.
    return "column" if are_siblings and (len(kinds) > 1 or own & _TARGETS) else None


def _is_shard(name: Name) -> bool:
    return any(map(_SHARD.search, name))


def _by_number(name: Name) -> tuple[Name, Name]:
    """``x_1`` and ``y_1``, or ``part-1/x`` and ``part-1/y``."""
    counters = [_SHARD.search(part) or _LAST_NUMBER.search(part) for part in name]
    if _is_shard(name[:-1]) and not _is_shard(name[-1:]):
        counters[-1] = None  # `part-1/x1` and `part-1/x2` are two columns.
    rests = (
        f"{part[: found.start()].rstrip('-_. ')}_{part[found.end() :].lstrip('-_. ')}".strip("_")
        if found
        else part
        for part, found in zip(name, counters, strict=True)
    )
    return tuple(rests), tuple(found[0] for found in counters if found)


def _by_folder(name: Name) -> tuple[Name, Name]:
    """``a/x`` and ``a/y``."""
    return name[-1:], name[:-1]


def _by_file(name: Name) -> tuple[Name, Name]:
    """``images/a`` and ``masks/a``."""
    return name[:-1], name[-1:]


def _pairs_up(splits: Mapping[str, Names], division: _Division, labels: Mapping[Path, str]) -> bool:
    """Whether it gives tables that have the same columns, and one class each."""
    is_telling = False
    for names in splits.values():
        cells = {array: division(name) for array, name in names.items()}
        columns, tables = map(set, zip(*cells.values(), strict=True))
        classes = {(table, labels.get(array.path)) for array, (_, table) in cells.items()}
        if not len(set(cells.values())) == len(cells) == len(columns) * len(tables):
            return False
        if len(classes) > len(tables):
            return False
        if division is _by_number:
            is_telling |= any(tables)
        elif len({_by_number(column)[0] for column in columns if column}) < len(columns):
            return False  # `1` and `2` are no names of columns.
        else:
            is_telling |= len(tables) > 1
    return is_telling


def _oddness(splits: Mapping[str, list[Group]]) -> tuple[int, int]:
    """A column should have one type, and there are fewer columns than tables."""
    cells = [cell for groups in splits.values() for group in groups for cell in group.items()]
    columns = {column for column, _ in cells}
    kinds = {(column, array.dtype.kind, len(array.shape)) for column, array in cells}
    return len(kinds) - len(columns), len(columns)


def _groups(names: Names, division: _Division) -> list[Group]:
    cells = {array: division(name) for array, name in names.items()}
    columns = _column_names(column for column, _ in cells.values())
    tables: dict[Name, Group] = defaultdict(dict)
    for array, (column, table) in cells.items():
        if (other := tables[table].setdefault(columns[column], array)) is not array:
            raise DataError(f"{other} and {array} would be the same column. Rename one.")
    return [tables[table] for table in sorted(tables, key=_in_order)]


def _column_names(names: Iterable[Name]) -> dict[Name, str]:
    """Without the folders that they share."""
    paths = {name: tuple(filter(None, name)) for name in names}
    levels = zip(*(path[:-1] for path in paths.values()), strict=False)
    shared = len(list(takewhile(lambda level: len(set(level)) == 1, levels)))
    return {name: legible("_".join(path[shared:])) or _UNNAMED for name, path in paths.items()}


def _in_order(name: Name) -> list[str | int]:
    """``part-2`` comes before ``part-10``."""
    pieces = re.split(r"(\d+)", "/".join(name))
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)]
