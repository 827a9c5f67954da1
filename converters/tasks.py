"""Runs one task of a conversion through the write loop, in whichever process it is sent to."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

import msgspec

from mindrecord.converters.planning import Task
from mindrecord.format.header import Blueprint
from mindrecord.storage.commit.loop import write_source
from mindrecord.storage.naming import split_name
from mindrecord.storage.source import OnError, Progress, Source
from mindrecord.storage.system import sync


class FinishedTask(msgspec.Struct, frozen=True):
    """What a task wrote. Its files are durable, and the journal stores this as JSON."""

    dataset: str
    number: int
    files: list[str]
    rows: int
    #: A message for each item that was left out.
    skipped: list[str]
    #: The fields that hold an empty array in some row. Older journals do not say.
    empty_arrays: frozenset[str] = frozenset()


#: Like ``map``, but results may come in any order. The function and the tasks pickle. A task may
#: run more than once, even at the same time, so long as just one of its results is given.
Runner = Callable[[Callable[[Task], FinishedTask], Sequence[Task]], Iterable[FinishedTask]]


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
    #: For a dataset that exists already, what the headers of its new shards say.
    blueprints: Mapping[str, Blueprint] = field(default_factory=dict)

    def run(self, task: Task, progress: Progress | None = None) -> FinishedTask:
        split = f" ({split_name(task.dataset)})" if len(self.sources) > 1 else ""
        shards, skipped, empty_arrays = write_source(
            self.sources[task.dataset],
            lambda: self.folder / f"{uuid4().hex}.part",
            partitions=task.partitions,
            blueprint=self.blueprints.get(task.dataset),
            shard_rows=task.shard_rows,
            shard_size=task.shard_size,
            threads=self.threads,
            on_error=self.on_error,
            source_name=f"{self.origin or task.dataset}{split}",
            progress=progress,
        )
        for shard in shards:
            sync(shard.path)
        files = [shard.path.name for shard in shards]
        rows = sum(map(len, shards))
        return FinishedTask(
            task.dataset, task.number, files, rows, skipped, frozenset(empty_arrays)
        )
