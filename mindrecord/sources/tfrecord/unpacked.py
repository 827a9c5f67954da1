"""Random access to a compressed TFRecord file, through a temporary copy."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

from mindrecord._parallel import computed_once
from mindrecord.format.batch import Batch, Ints, objects
from mindrecord.format.schema import Schema
from mindrecord.sources.spool import random_access
from mindrecord.sources.tfrecord.framing import Record, RecordFile
from mindrecord.sources.tfrecord.source import in_runs
from mindrecord.storage.source import OnError, Partition, RandomAccessSource, Source, fail


class UnpackedFile(RecordFile):
    """The copy is made at the first read, so a rank unpacks only the files that it is dealt."""

    def __reduce__(self) -> tuple[Any, ...]:
        return UnpackedFile, (self.path,), {"_outline": self._outline}

    @computed_once
    def _copy(self) -> RandomAccessSource:
        return random_access(_Payloads(self))

    def read(self, numbers: Ints) -> Iterator[Record]:
        payloads = self._copy.take(numbers)["payload"]
        return map(Record, repeat(self.path), numbers.tolist(), payloads)


class _Payloads(Source):
    schema = Schema({"payload": {"type": "bytes"}})

    def __init__(self, file: RecordFile) -> None:
        self._file = file

    def partitions(self) -> Sequence[Partition]:
        return [Partition(0, len(self._file), int(self._file.outline.offsets[-1]))]

    def scan(self, partition: Partition, on_error: OnError = fail) -> Iterator[Batch]:
        for run in in_runs(self._file.scan(on_error)):
            yield {"payload": objects([record.payload for record in run])}

    def count(self) -> int:
        return len(self._file)

    def fingerprint(self) -> str:
        return self._file.outline.digest
