"""The one write loop: a source's rows to shards that are not yet published.

``convert``, Ray, ``Dataset.save``, the spool and all of ``upkeep`` use it.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple

from mindrecord._parallel import map_on_threads
from mindrecord.errors import DataError, Message, RowError
from mindrecord.format.encoding import Encoder, Records, empty_array_fields
from mindrecord.format.header import PAGE_SIZES, Blueprint
from mindrecord.format.pages import provisional
from mindrecord.storage.commit.division import DEFAULT_SHARD_SIZE, check_row_count
from mindrecord.storage.commit.draft import Draft
from mindrecord.storage.joining.joined import Joined
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.source import (
    PARTITION_BYTES,
    OnError,
    Partition,
    Progress,
    RandomAccessSource,
    Source,
    fail,
    scan_through,
)

_AHEAD_BYTES = 4 * PARTITION_BYTES

_ScanRecords = Callable[[Partition, OnError], Iterator[Records]]


class WrittenShards(NamedTuple):
    shards: list[Shard]
    #: A message for each item that was left out, in the source's order.
    skipped: list[str]
    #: The fields that hold an empty array in some row, which MindSpore's loader misreads.
    empty_arrays: set[str]


def write_source(
    source: Source,
    new_path: Callable[[], Path],
    *,
    partitions: Sequence[Partition] | None = None,
    blueprint: Blueprint | None = None,
    shard_rows: Sequence[int] = (),
    shard_size: int = DEFAULT_SHARD_SIZE,
    threads: int = 0,
    on_error: OnError = fail,
    source_name: str | None = None,
    progress: Progress | None = None,
) -> WrittenShards:
    """Write the rows of ``source``, in order, to files whose paths ``new_path`` gives.

    Args:
        partitions: The part of the source to write; by default all.
        blueprint: What the headers say, if not ``blueprint_of(source)``. The schema is the same.
        shard_rows: The rows of each shard. The last one takes any that remain.
        shard_size: Without ``shard_rows``, the bytes of records after which a new shard starts.
        threads: How many read and encode ahead. With 0, the calling thread does all the work.
        on_error: Told of each bad item, on any thread. If it returns, the item is left out.
        source_name: Goes before the message of a ``RowError``, which knows only its row.
        progress: Called with each number of rows written.
    """
    if isinstance(source, RandomAccessSource):
        check_row_count(len(source))
    blueprint = blueprint or blueprint_of(source)
    scan_records = _record_scanner(source, blueprint)

    def start(partition: Partition) -> tuple[Iterator[Records], list[str]]:
        """A partition's records, and a list that gets its bad items as the records are read."""
        left_out: list[str] = []

        def leave_out(error: DataError) -> None:
            if source_name and isinstance(error, RowError):
                error = RowError(Message(source_name, ", ", error))
            on_error(error)
            left_out.append(str(error))

        batches = scan_records(partition, leave_out)
        return _read_ahead(batches) if threads else batches, left_out

    draft = Draft(new_path, blueprint, shards=len(shard_rows))
    cuts, done, skipped = list(accumulate(shard_rows[:-1])), 0, []
    empty_arrays: set[str] = set()
    parts = source.partitions() if partitions is None else partitions
    scans = map_on_threads(start, parts, threads) if threads else (start(part) for part in parts)
    with closing(scans):
        for batches, left_out in scans:
            for records in batches:
                if shard_rows:
                    _add_between_cuts(draft, records, done, cuts)
                else:
                    draft.add(records, shard_size)
                done += len(records)
                empty_arrays |= empty_array_fields(records, blueprint)
                if progress:
                    progress(len(records))
            skipped += left_out
    return WrittenShards(draft.finish(), skipped, empty_arrays)


def blueprint_of(source: Source) -> Blueprint:
    index = source.schema.index_fields(source.index_fields)
    return provisional(Blueprint(source.schema, index, source.metadata))


def _record_scanner(source: Source, blueprint: Blueprint) -> _ScanRecords:
    """Stored records are copied as they are, unless the format's version changes their bytes."""
    if isinstance(source, Joined):
        scanners = [_record_scanner(each, blueprint) for each in source.sources]
        return lambda partition, on_error: scanners[partition.file](partition, on_error)
    if isinstance(source, StoredSource):
        if source.blueprint.version == blueprint.version:
            return source.scan_records
        source = source.with_every_digit()
    return partial(scan_through, Encoder(blueprint, PAGE_SIZES[-1]).encode, source)


def _read_ahead(batches: Iterator[Records]) -> Iterator[Records]:
    """Read the first batches now. A partition may be a whole file, so the rest must wait."""
    ahead, size = [], 0
    while size < _AHEAD_BYTES and (records := next(batches, None)) is not None:
        ahead.append(records)
        size += int(records.sizes.sum())
    return chain(ahead, batches)


def _add_between_cuts(draft: Draft, records: Records, first_row: int, cuts: list[int]) -> None:
    """Add ``records`` to their shards. ``cuts`` has the first row of each shard but the first."""
    row, end = first_row, first_row + len(records)
    while row < end:
        number = bisect_right(cuts, row)
        stop = min(cuts[number], end) if number < len(cuts) else end
        draft.add_to(number, records[row - first_row : stop - first_row])
        row = stop
