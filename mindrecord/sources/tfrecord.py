"""TFRecord files of ``Example`` or ``SequenceExample`` messages."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from mindrecord.errors import DataError
from mindrecord.format.batch import Batch, Ints
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Schema
from mindrecord.sources.base import (
    PARTITION_BYTES,
    Format,
    OnError,
    Partition,
    RandomAccessSource,
    Source,
    fail,
)
from mindrecord.sources.tfrecord_finding import detect, find_splits
from mindrecord.sources.tfrecord_framing import Record, RecordFiles
from mindrecord.sources.tfrecord_layout import Layout, infer_layout
from mindrecord.sources.tfrecord_survey import Survey

_CELL_BYTES = 16  # What a row takes for each field, even if its record has no such feature.


class Inferred:
    """One layout for all splits. It costs a pass over them, so it waits until it is needed."""

    def __init__(self, files: RecordFiles, wanted: Schema | None) -> None:
        self._files, self._wanted = files, wanted

    @cached_property
    def layout(self) -> Layout:
        return infer_layout(Survey(self._files), self._wanted)


class StreamedRecords(Source):
    """Files that can only be read from their start, as compressed ones must."""

    def __init__(self, files: RecordFiles, layout: Layout | Inferred) -> None:
        self._files, self._given = files, layout

    @property
    def _layout(self) -> Layout:
        return self._given if isinstance(self._given, Layout) else self._given.layout

    @property
    def _row_overhead(self) -> int:
        """Capped, as each column also has a cost for each batch, which needs rows to share it."""
        return min(_CELL_BYTES * len(self.schema), PARTITION_BYTES // 128)

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        return self._layout.schema

    @cached_property
    def metadata(self) -> Metadata:  # type: ignore[override]
        return self._layout.metadata

    @cached_property
    def index_fields(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._layout.index_fields

    def count(self) -> int:
        return self._files.count()

    def fingerprint(self) -> str:
        return self._files.fingerprint()

    def partitions(self) -> Sequence[Partition]:
        return [
            Partition(0, len(file), int(file.outline.offsets[-1]), number)
            for number, file in enumerate(self._files.files)
        ]

    def scan(self, partition: Partition, on_error: OnError = fail) -> Iterator[Batch]:
        records = self._files.files[partition.file].scan(on_error)
        for run in in_runs(records, self._row_overhead):
            yield from self._batches(run, on_error)

    def _batches(self, records: Sequence[Record], on_error: OnError) -> Iterator[Batch]:
        try:
            batch = self._layout.batch(records, tuple(self.schema))
        except DataError as error:
            fault = error
        else:
            yield batch
            return
        if middle := len(records) // 2:
            yield from self._batches(records[:middle], on_error)
            yield from self._batches(records[middle:], on_error)
        else:
            on_error(fault)


class PlainRecords(RandomAccessSource, StreamedRecords):
    """Files in which any record can be reached by its offset."""

    def __len__(self) -> int:
        return int(self._files.starts[-1])

    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        return self._layout.batch(self._files.read(rows), names)

    def row_sizes(self) -> Ints:
        sizes: Ints = np.concatenate([np.diff(file.outline.offsets) for file in self._files.files])
        return sizes + self._row_overhead


def open_tfrecord(
    path: Path,
    *,
    splits: Sequence[str] = (),
    wanted: Schema | None = None,
    on_error: OnError = fail,
) -> dict[str, Source]:
    """A source for each split, or at least for ``splits``, all with one schema."""
    found, chosen = find_splits(path), set(map(str.lower, splits))
    if chosen and chosen <= found.keys():
        found = {name: paths for name, paths in found.items() if name in chosen}
    opened = {name: RecordFiles.open(paths, on_error) for name, paths in found.items()}
    everything = RecordFiles([file for split in opened.values() for file in split.files])
    layout = Inferred(everything, wanted)
    return {name: source_of(files, layout) for name, files in opened.items()}


def source_of(files: RecordFiles, layout: Layout | Inferred) -> Source:
    return (StreamedRecords if files.compressed else PlainRecords)(files, layout)


def in_runs(records: Iterable[Record], overhead: int = _CELL_BYTES) -> Iterator[list[Record]]:
    """A few megabytes at a time."""
    run, size = [], 0
    for record in records:
        run.append(record)
        size += len(record.payload) + overhead
        if size >= PARTITION_BYTES:
            yield run
            run, size = [], 0
    if run:
        yield run


FORMATS = (Format("tfrecord", detect, open_tfrecord),)
