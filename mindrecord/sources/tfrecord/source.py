"""TFRecord files of ``Example`` or ``SequenceExample`` messages."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from mindrecord._parallel import Mapper, computed_once
from mindrecord.errors import DataError
from mindrecord.format.batch import Batch, Ints
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Schema
from mindrecord.sources.account import only_chosen
from mindrecord.sources.format import Format
from mindrecord.sources.tfrecord.classes import tfds_classes
from mindrecord.sources.tfrecord.finding import detect, find_splits
from mindrecord.sources.tfrecord.framing import Record, RecordFiles
from mindrecord.sources.tfrecord.layout import FeatureLayout, infer_layout
from mindrecord.sources.tfrecord.survey import FeatureSurvey
from mindrecord.storage.source import (
    PARTITION_BYTES,
    OnError,
    Partition,
    RandomAccessSource,
    Source,
    around_bad_rows,
    fail,
)

_CELL_BYTES = 16  # What a row takes for each field, even if its record has no such feature.


class LazyLayout:
    """One layout for all splits. It costs a pass over them, so it waits until it is needed."""

    def __init__(self, files: RecordFiles, wanted: Schema | None, mapper: Mapper = map) -> None:
        self._files, self._wanted, self._mapper = files, wanted, mapper
        self._classes = tfds_classes(files)

    @computed_once
    def layout(self) -> FeatureLayout:
        return infer_layout(FeatureSurvey(self._files, self._mapper), self._wanted, self._classes)


class StreamedRecords(Source):
    """Files that can only be read from their start, as compressed ones must."""

    def __init__(self, files: RecordFiles, layout: FeatureLayout | LazyLayout) -> None:
        self._files, self._given = files, layout

    @property
    def _layout(self) -> FeatureLayout:
        return self._given if isinstance(self._given, FeatureLayout) else self._given.layout

    @property
    def _row_overhead(self) -> int:
        """Capped, as each column also has a cost for each batch, which needs rows to share it."""
        return min(_CELL_BYTES * len(self.schema), PARTITION_BYTES // 128)

    @computed_once
    def schema(self) -> Schema:
        return self._layout.schema

    @computed_once
    def metadata(self) -> Metadata:
        return self._layout.metadata

    @computed_once
    def index_fields(self) -> tuple[str, ...]:
        return self._layout.index_fields

    def count(self) -> int:
        return self._files.count()

    def files(self) -> list[Path]:
        return [file.path for file in self._files.files]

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
        def read(rows: slice) -> Batch:
            return self._layout.batch(records[rows], tuple(self.schema))

        return around_bad_rows(read, slice(0, len(records)), on_error, DataError)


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
    mapper: Mapper = map,
) -> dict[str, Source]:
    """A source for each split, or at least for ``splits``, all with one schema."""
    found = only_chosen(find_splits(path), splits)
    opened = {name: RecordFiles.open(paths, on_error, mapper) for name, paths in found.items()}
    everything = RecordFiles([file for split in opened.values() for file in split.files])
    layout = LazyLayout(everything, wanted, mapper)
    return {name: source_of(files, layout) for name, files in opened.items()}


def source_of(files: RecordFiles, layout: FeatureLayout | LazyLayout) -> Source:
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


FORMATS = (Format("tfrecord", "TFRecord files", detect, open_tfrecord),)
