"""The write loop: one task's partitions to shards, in whichever process runs it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from uuid import uuid4

import msgspec

from mindrecord._parallel import map_on_threads
from mindrecord.converters.mapping import scan_through
from mindrecord.converters.planning import Task
from mindrecord.errors import DataError, RowError
from mindrecord.format.encoding import Encoder, Records
from mindrecord.format.header import PAGE_SIZES, Blueprint
from mindrecord.format.pages import provisional
from mindrecord.sources.base import PARTITION_BYTES, OnError, Partition, Source
from mindrecord.storage.draft import Draft
from mindrecord.storage.naming import split_name
from mindrecord.storage.system import sync

Progress = Callable[[int], object]

_AHEAD_BYTES = 4 * PARTITION_BYTES


class Written(msgspec.Struct, frozen=True):
    """A finished task. Its files are durable."""

    dataset: str
    number: int
    files: list[str]
    rows: int
    #: A message for each item that was left out.
    skipped: list[str]


#: Like ``map``, but results may come in any order. The function and the tasks pickle. A task may
#: run more than once, even at the same time, so long as just one of its results is given.
Runner = Callable[[Callable[[Task], Written], Sequence[Task]], Iterable[Written]]


@dataclass(frozen=True)
class Job:
    """What all the tasks of a conversion have in common."""

    sources: Mapping[str, Source]
    #: Where shards are written. Every process that runs a task must see it.
    folder: Path
    #: Told of each bad item. If it returns, the item is left out and noted in the result.
    on_error: OnError
    threads: int
    #: The file or folder that the sources come from.
    origin: Path | None

    def run(self, task: Task, progress: Progress | None = None) -> Written:
        blueprint = blueprint_of(self.sources[task.dataset])
        draft = Draft(lambda: self.folder / f"{uuid4().hex}.part", blueprint)
        room = list(task.shard_rows)
        for _ in room:
            draft.start_shard()
        skipped: list[str] = []
        encoded = map_on_threads(self._encoding(task, blueprint), task.partitions, self.threads)
        with closing(encoded):
            for batches, left_out in encoded:
                for records in batches:
                    if room:
                        _add_by_rows(draft, records, room)
                    else:
                        draft.add(records, task.shard_size)
                    if progress:
                        progress(len(records))
                skipped += left_out
        shards = draft.finish()
        for shard in shards:
            sync(shard.path)
        files = [shard.path.name for shard in shards]
        return Written(task.dataset, task.number, files, sum(map(len, shards)), skipped)

    def _encoding(
        self, task: Task, blueprint: Blueprint
    ) -> Callable[[Partition], tuple[Iterator[Records], list[str]]]:
        source, encoder = self.sources[task.dataset], Encoder(blueprint, PAGE_SIZES[-1])

        def encode(partition: Partition) -> tuple[Iterator[Records], list[str]]:
            """A partition may be a whole file, so only its start is encoded ahead of the writer."""
            skipped: list[str] = []

            def on_error(error: DataError) -> None:
                if isinstance(error, RowError):  # It knows its row, but not its source.
                    split = f" ({split_name(task.dataset)})" if len(self.sources) > 1 else ""
                    error = RowError(f"{self.origin or task.dataset}{split}, {error}")
                self.on_error(error)
                skipped.append(str(error))

            batches = scan_through(encoder.encode, source, partition, on_error)
            ahead, size = [], 0
            while size < _AHEAD_BYTES and (records := next(batches, None)) is not None:
                ahead.append(records)
                size += int(records.sizes.sum())
            return chain(ahead, batches), skipped

        return encode


def blueprint_of(source: Source) -> Blueprint:
    index = source.schema.index_fields(source.index_fields)
    return provisional(Blueprint(source.schema, index, source.metadata))


def _add_by_rows(draft: Draft, records: Records, room: list[int]) -> None:
    """Give each shard the rows that it has room for, and the last one any that remain."""
    for number in range(len(room)):
        some = records[: room[number]] if number < len(room) - 1 else records
        if len(some):
            draft.add_to(number, some)
            room[number] -= len(some)
            records = records[len(some) :]
