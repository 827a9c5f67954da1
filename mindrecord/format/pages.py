"""Places rows in pages as they arrive, and chooses sizes that suit the data."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from mindrecord.format.batch import Ints
from mindrecord.format.header import HEADER_SIZES, PAGE_SIZES, Blueprint, Group

_SMALL_SHARD = 2**26  # Below this, the unused part of a full-size page would dominate the file.
_LEAST_SIZE = 2**16  # As a header, room for some 400 pages: MindSpore's appends never grow it.


class Placed(NamedTuple):
    """Some rows of a call, and the file offsets of their first raw and blob entries."""

    rows: slice
    raw_offset: int
    blob_offset: int


class Paginator:
    """Closes a group when either of its pages is full, so that no entry ever has to move."""

    def __init__(self, blueprint: Blueprint) -> None:
        self._blueprint = blueprint
        self.groups: list[Group] = []

    def place(self, raw_sizes: Ints, blob_sizes: Ints) -> Iterator[Placed]:
        page_size, page_start = self._blueprint.page_size, self._blueprint.page_start
        start = 0
        while start < len(raw_sizes):
            group = self._group_with_room(int(raw_sizes[start]), int(blob_sizes[start]))
            raw_used = group.raw_offset + group.raw_size
            raw_ends, blob_ends = raw_sizes[start:].cumsum(), blob_sizes[start:].cumsum()
            count = min(
                int(raw_ends.searchsorted(page_size - raw_used, side="right")),
                int(blob_ends.searchsorted(page_size - group.blob_size, side="right")),
            )
            assert count, "an entry is larger than a page"
            self.groups[-1] = group._replace(
                rows=group.rows + count,
                raw_size=group.raw_size + int(raw_ends[count - 1]),
                blob_size=group.blob_size + int(blob_ends[count - 1]),
            )
            yield Placed(
                slice(start, start + count),
                page_start(group.raw_page) + raw_used,
                page_start(group.blob_page) + group.blob_size,
            )
            start += count

    def _group_with_room(self, raw_size: int, blob_size: int) -> Group:
        # A raw page comes before its blob pages, so a cut file keeps whole rows.
        if not self.groups:
            self.groups.append(Group(0, 0, 0, 0, 0, 1, 0))
        last = self.groups[-1]
        next_row, next_page = last.first_row + last.rows, last.blob_page + 1
        raw_used = last.raw_offset + last.raw_size
        if raw_used + raw_size > self._blueprint.page_size:
            self.groups.append(Group(next_row, 0, next_page, 0, 0, next_page + 1, 0))
        elif last.blob_size + blob_size > self._blueprint.page_size:
            self.groups.append(Group(next_row, 0, last.raw_page, raw_used, 0, next_page, 0))
        return self.groups[-1]


def provisional(blueprint: Blueprint) -> Blueprint:
    """Sizes to write with before the data is known. Large datasets keep them."""
    description = len(blueprint.desc.encode())
    return replace(blueprint, header_size=header_size_for(2**19 + description), page_size=2**25)


def is_small(shard_bytes: Sequence[int]) -> bool:
    return max(shard_bytes) < _SMALL_SHARD


def fitted_page_size(shard_bytes: Sequence[int], largest_entry: int) -> int:
    """A page size that wastes little of small shards, even in a copy without holes."""
    biggest = max(shard_bytes)
    return _power_of_two(max(biggest // 32, min(4 * largest_entry, biggest)), PAGE_SIZES)


def page_size_for(entry: int) -> int:
    return _power_of_two(2 * entry, PAGE_SIZES)


def header_size_for(length: int) -> int:
    """A header size for ``length`` bytes, and as much again for appends."""
    return _power_of_two(2 * length, HEADER_SIZES)


def _power_of_two(at_least: int, allowed: range) -> int:
    return min(1 << (max(at_least, _LEAST_SIZE) - 1).bit_length(), allowed[-1])
