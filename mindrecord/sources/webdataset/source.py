"""The format ``webdataset``: each tar file is a partition, and is read from its start."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from mindrecord._parallel import map_on_threads
from mindrecord.errors import DataError, Message, keyword
from mindrecord.format.batch import Batch
from mindrecord.format.header import digest
from mindrecord.format.schema import Schema
from mindrecord.format.values import Misfit
from mindrecord.sources.account import only_chosen
from mindrecord.sources.folders import legible
from mindrecord.sources.format import Format
from mindrecord.sources.pointers import refuse_pointers
from mindrecord.sources.webdataset.columns import Columns
from mindrecord.sources.webdataset.finding import detect, find_splits, some_tars
from mindrecord.sources.webdataset.probe import Probe
from mindrecord.sources.webdataset.samples import MAX_SAMPLE_BYTES, Sample, samples
from mindrecord.sources.webdataset.survey import (
    Shard,
    ShardSurvey,
    report_halves,
    report_skipped,
    suffixes_of,
)
from mindrecord.sources.webdataset.tar import Damage
from mindrecord.storage.source import (
    PARTITION_BYTES,
    OnError,
    Partition,
    Source,
    around_bad_rows,
    fail,
)
from mindrecord.storage.system import core_count

_CELL_BYTES = 64  # About what a row takes in memory for each field, even if it has no such member.


class WebDataset(Source):
    def __init__(self, shards: Sequence[Shard], columns: Columns) -> None:
        self.schema = columns.schema
        self.metadata = columns.metadata
        self.index_fields = columns.index_fields
        self._shards, self._columns = shards, columns

    def count(self) -> int:
        return sum(shard.count for shard in self._shards)

    def files(self) -> list[Path]:
        return [shard.path for shard in self._shards]

    def fingerprint(self) -> str:
        return digest(repr([shard.fingerprint for shard in self._shards]).encode())

    def partitions(self) -> Sequence[Partition]:
        row_bytes = sum(len(name) + 8 for name in self.schema)
        return [
            Partition(0, shard.count, shard.size + shard.count * row_bytes, number)
            for number, shard in enumerate(self._shards)
            if shard.count
        ]

    def row_number(self, partition: Partition, offset: int) -> int:
        return sum(shard.count for shard in self._shards[: partition.file]) + offset

    def scan(self, partition: Partition, on_error: OnError = fail) -> Iterator[Batch]:
        shard = self._shards[partition.file]
        for run in self._runs(shard):
            read = partial(self._batch, shard.path, run)
            yield from around_bad_rows(read, slice(0, len(run)), on_error, DataError)

    def _runs(self, shard: Shard) -> Iterator[list[Sample]]:
        """A few megabytes at a time. They end before any damage, which the survey has reported."""
        run, size, count = [], 0, 0
        overhead = _CELL_BYTES * len(self.schema)
        with suppress(Damage):
            for sample in islice(samples(shard.path, MAX_SAMPLE_BYTES), shard.count):
                run.append(sample)
                size += sample.size + overhead
                count += 1
                if size >= PARTITION_BYTES or count == shard.count:
                    yield run
                    run, size = [], 0
        if count < shard.count:
            raise DataError(f"{shard.path} has changed since it was opened, or cannot be read.")

    def _batch(self, path: Path, run: Sequence[Sample], rows: slice) -> Batch:
        try:
            return self._columns.batch(run[rows])
        except Misfit as misfit:
            key = legible(run[rows.start + misfit.position].key)
            raise DataError(Message(f"{path}, sample {key!r}: ", misfit.cause, ".")) from None


def open_webdataset(
    path: Path,
    *,
    splits: Sequence[str] = (),
    wanted: Schema | None = None,
    on_error: OnError = fail,
) -> dict[str, Source]:
    """A source for each split, or at least for ``splits``, all with one schema."""
    found = only_chosen(find_splits(path), splits)
    tars = [tar for some in found.values() for tar in some]
    refuse_pointers(tars)

    surveys = {}
    for survey in _surveys(tars):
        if survey.damage:
            on_error(survey.damage)
        surveys[survey.path] = survey
    report_skipped(path, list(surveys.values()))
    if not any(survey.shard.count for survey in surveys.values()):
        damages = (survey.damage for survey in surveys.values() if survey.damage)
        raise next(damages, DataError(f"{path} holds no samples: no member is named KEY.SUFFIX."))
    for some in found.values():
        report_halves([surveys[tar] for tar in some])
    columns = Columns(suffixes_of(surveys.values()), wanted)
    return {
        name: WebDataset([surveys[tar].shard for tar in some], columns)
        for name, some in found.items()
    }


def _surveys(tars: Sequence[Path]) -> Iterator[ShardSurvey]:
    """Threads share out decompression. Over plain headers they would only fight for the GIL."""
    if all(tar.suffix.lower() == ".tar" for tar in tars):
        return map(ShardSurvey, tars)
    return map_on_threads(ShardSurvey, tars, core_count())


def _refuse_boxes(path: Path) -> None:
    tar, *more = some_tars(path)
    if not more and (other := Probe(tar).box_format()):
        raise DataError(
            Message(
                f"{tar} could be a WebDataset, or an archived folder of images and their boxes. ",
                "Give ",
                keyword("format", other),
                " to read the boxes, or ",
                keyword("format", "webdataset"),
                " to keep the label files as they are.",
            )
        )


_LOOKS_FOR = "tar files of samples, whose members are named like 0001.jpg and 0001.cls"
FORMATS = (
    Format(
        "webdataset",
        _LOOKS_FOR,
        detect,
        open_webdataset,
        reads_archives=True,
        check_guess=_refuse_boxes,
    ),
)
