"""What a table's values say about how it can be stored, beyond what its types do."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mindrecord.format.batch import Ints
from mindrecord.storage.shards.arrow_types import is_list

MAX_CATEGORIES = 2**12

#: A column's name, then those of the struct members that lead to a value.
ColumnPath = tuple[str, ...]


@dataclass
class Unnested:
    """A column of lists, taken apart."""

    items: pa.Array
    #: For each level, the lengths of its lists that are not null.
    lengths: list[Ints]
    #: For each row, how many items it holds.
    counts: Ints
    #: Whether each row would make an array: no nulls in it, and no lists of unequal length.
    is_regular: bool

    def shapes(self, declared: Sequence[int]) -> Ints:
        """Each row's shape, if they are regular. Inside an empty list, a -1 becomes 0."""
        shapes = np.tile(np.maximum(declared, 0), (len(self.counts), 1))
        lists = np.ones(len(self.counts), np.int64)
        for level, lengths in enumerate(self.lengths):
            shapes[lists > 0, level] = lengths[(lists.cumsum() - lists)[lists > 0]]
            lists *= shapes[:, level]
        return shapes


def unnest(lists: pa.Array) -> Unnested:
    counts, is_regular = np.ones(len(lists), np.int64), True
    levels: list[Ints] = []
    while is_list(lists.type):
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)
        ends = counts.cumsum()
        if levels:
            firsts = lengths[(ends - counts)[counts > 0]]
            is_regular &= np.array_equal(lengths, firsts.repeat(counts[counts > 0]))
        levels.append(lengths[np.asarray(lists.is_valid())] if lists.null_count else lengths)
        counts = np.diff(np.append(0, lengths.cumsum())[ends], prepend=0)
        lists = lists.flatten()
        is_regular &= not lists.null_count
    return Unnested(lists, levels, counts, is_regular)


def storage_of(array: pa.Array) -> pa.Array:
    return array.storage if isinstance(array, pa.ExtensionArray) else array


class TableSurvey:
    """Facts about each column's values, gathered from every record batch of a table."""

    def __init__(self) -> None:
        #: By column, what the reader of a text format has found out about its type.
        self.kinds: dict[str, Any] = {}
        #: The columns whose int96 timestamps are read as microseconds, in every file.
        self.in_microseconds: set[str] = set()
        #: For a column whose int96 timestamps have digits below the microsecond, a file with some.
        self.finer_than_microseconds: dict[str, Path] = {}
        #: Likewise for timestamps that Arrow reads right only as nanoseconds.
        self.wrong_in_microseconds: dict[str, Path] = {}
        #: For each level of a column's lists, up to two of the lengths that it has.
        self.lengths: defaultdict[tuple[ColumnPath, int], set[int]] = defaultdict(set)
        self.irregular: set[ColumnPath] = set()
        self.beyond_int64: set[ColumnPath] = set()
        #: The columns with a number that `json` refuses: NaN, an infinity, or too many digits.
        self.not_finite: set[str] = set()
        self.longest_text: Counter[ColumnPath] = Counter()
        self.categories: defaultdict[ColumnPath, dict[str | int, None]] = defaultdict(dict)
        #: How many values are not null. The empty path counts the rows.
        self.present: Counter[ColumnPath] = Counter()
        #: Nulls that do not count as missing values, as in a split that lacks the column.
        self.excused: Counter[ColumnPath] = Counter()
        #: By column of a CSV file, how many cells are empty. In a column of text those are values.
        self.blanks: Counter[str] = Counter()
        #: The doubts about types that the user has heard.
        self.doubts: set[str] = set()

    def types_only(self) -> "TableSurvey":
        """One that has seen no rows, but reads them as this one would."""
        other = TableSurvey()
        other.kinds, other.in_microseconds = deepcopy((self.kinds, self.in_microseconds))
        return other

    def has_types_of(self, other: "TableSurvey") -> bool:
        return (self.kinds, self.in_microseconds) == (other.kinds, other.in_microseconds)

    def extend(self, later: "TableSurvey") -> None:
        """Take the rows of one that began as this one's ``types_only``."""
        self.kinds = later.kinds
        self.in_microseconds |= later.in_microseconds
        self.finer_than_microseconds = later.finer_than_microseconds | self.finer_than_microseconds
        self.irregular |= later.irregular
        self.beyond_int64 |= later.beyond_int64
        self.not_finite |= later.not_finite
        self.longest_text |= later.longest_text
        self.present.update(later.present)
        self.blanks.update(later.blanks)
        for level, lengths in later.lengths.items():
            if len(self.lengths[level]) < 2:
                self.lengths[level] |= lengths
        for route, values in later.categories.items():
            if len(self.categories[route]) <= MAX_CATEGORIES:
                self.categories[route] |= values

    def add(self, batch: pa.RecordBatch) -> None:
        self.present[()] += len(batch)
        for name, array in zip(batch.schema.names, batch.columns, strict=True):
            self._add((name,), array)
            if pa.types.is_nested(storage_of(array).type) and not _is_finite(array):
                self.not_finite.add(name)

    def is_incomplete(self, route: ColumnPath) -> bool:
        """Whether a value is ever null when the struct or row that holds it is not."""
        return self.present[route] + self.excused[route] < self.present[route[:-1]]

    def _add(self, route: ColumnPath, array: pa.Array) -> None:
        array = storage_of(array)
        if pa.types.is_dictionary(array.type):
            self._add_categories(route, array.dictionary)
            array = array.dictionary_decode()
        self.present[route] += len(array) - array.null_count
        if pa.types.is_struct(array.type):
            for name, member in members_of(array):
                self._add((*route, name), member)
        elif array.type in (pa.string(), pa.large_string(), pa.string_view()):
            longest = pc.max(pc.binary_length(array.cast(pa.large_string()))).as_py() or 0
            self.longest_text[route] = max(self.longest_text[route], longest)
        elif is_list(array.type):
            array = self._add_lists(route, unnest(array))
        if array.type == pa.uint64() and (pc.max(array).as_py() or 0) >= 2**63:
            self.beyond_int64.add(route)

    def _add_lists(self, route: ColumnPath, lists: Unnested) -> pa.Array:
        for level, lengths in enumerate(lists.lengths):
            if len(lengths) and len(found := self.lengths[route, level]) < 2:
                found |= {int(lengths.min()), int(lengths.max())}
        if not lists.is_regular:
            self.irregular.add(route)
        return lists.items

    def _add_categories(self, route: ColumnPath, values: pa.Array) -> None:
        if len(known := self.categories[route]) <= MAX_CATEGORIES:
            some = values[: MAX_CATEGORIES + 1].to_pylist()
            known.update((value, None) for value in some if type(value) in (str, int))


def _is_finite(array: pa.Array) -> bool:
    array = storage_of(array)
    if pa.types.is_floating(array.type):
        return bool(np.isfinite(np.asarray(array.drop_null())).all())
    if pa.types.is_struct(array.type):
        return all(map(_is_finite, array.flatten()))
    if pa.types.is_dictionary(array.type):
        return _is_finite(array.dictionary)
    if pa.types.is_map(array.type):
        return _is_finite(array.values)
    return not is_list(array.type) or _is_finite(array.flatten())


def members_of(structs: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """Each member's name and its values, which are null where the struct is."""
    return zip((member.name for member in structs.type), structs.flatten(), strict=True)
