"""Random access to a compressed TFRecord file, through a temporary copy."""

import threading
from collections.abc import Iterator, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

from mindrecord.format.batch import Batch, Ints, objects
from mindrecord.format.schema import Schema
from mindrecord.sources.base import OnError, Partition, RandomAccessSource, Source, fail
from mindrecord.sources.spool import random_access
from mindrecord.sources.tfrecord import in_runs
from mindrecord.sources.tfrecord_framing import Record, RecordFile


class UnpackedFile(RecordFile):
    """The copy is made at the first read, so a rank unpacks only the files that it is dealt."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._lock = threading.Lock()
        self._copy: RandomAccessSource | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return UnpackedFile, (self.path,), {"_outline": self._outline}

    def read(self, numbers: Ints) -> Iterator[Record]:
        with self._lock:
            if self._copy is None:
                self._copy = random_access(_Payloads(self))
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
