"""The contract of a source. tests/sources/contract.py holds every source to it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np

from mindrecord.errors import DataError
from mindrecord.format.batch import Batch, Ints, row_count, row_numbers, runs
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Schema

PARTITION_BYTES = 2**22

#: Told of each bad item in a scan. If it returns, the scan goes on without the item.
OnError = Callable[[DataError], None]


def fail(error: DataError) -> None:
    raise error


def ignore(_: DataError) -> None:
    pass


@dataclass(frozen=True)
class Partition:
    """A part that can be scanned alone, in any process.

    ``start`` and ``stop`` count rows in a random-access source. Another may count bytes of its
    ``file``-th file, or whatever suits it.
    """

    start: int
    stop: int
    #: About how many bytes its rows hold.
    size: int
    file: int = 0


class Source(ABC):
    """Rows in a fixed order, as column batches in the form of ``format.batch``.

    A source gives encoded bytes and stored types. It is thread-safe, picklable and safe after fork.
    A bad item is a ``DataError`` that names its file, its line or record, and the cause.
    """

    schema: Schema
    metadata: Metadata = Metadata()
    #: The fields to index when converted; None for every one that can be.
    index_fields: tuple[str, ...] | None = None

    @abstractmethod
    def partitions(self) -> Sequence[Partition]:
        """Parts that, scanned in turn, give every row once and in order."""

    @abstractmethod
    def scan(self, partition: Partition, on_error: OnError = fail) -> Iterator[Batch]: ...

    @abstractmethod
    def count(self) -> int:
        """The number of rows, found without decoding them."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A cheap digest that changes when the data does, but not when its folder is moved."""

    def row_number(self, partition: Partition, offset: int) -> int:
        """The number of a partition's ``offset``-th item, for a message. The first call is slow."""
        counted: dict[Partition, int] = vars(self).setdefault("_counted", {})
        for earlier in takewhile(lambda other: other != partition, self.partitions()):
            if earlier not in counted:
                bad: list[DataError] = []
                counted[earlier] = sum(map(row_count, self.scan(earlier, bad.append))) + len(bad)
            offset += counted[earlier]
        return offset


class RandomAccessSource(Source):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        """As ``take``, for arguments that are already checked."""

    @abstractmethod
    def row_sizes(self) -> Ints:
        """About how many bytes each row holds."""

    def take(self, indices: Iterable[int], columns: Iterable[str] | None = None) -> Batch:
        """The rows at ``indices``: order kept, repeats allowed."""
        return self.read(row_numbers(indices, len(self)), self.schema.select(columns))

    def count(self) -> int:
        return len(self)

    def partitions(self) -> Sequence[Partition]:
        return row_partitions(self.row_sizes(), 0, len(self))

    def row_number(self, partition: Partition, offset: int) -> int:
        return partition.start + offset

    def scan(self, partition: Partition, on_error: OnError = fail) -> Iterator[Batch]:
        return self._read_around_faults(np.arange(partition.start, partition.stop), on_error)

    def _read_around_faults(self, rows: Ints, on_error: OnError) -> Iterator[Batch]:
        try:
            batch = self.read(rows, tuple(self.schema))
        except DataError as error:
            fault = error
        else:
            yield batch
            return
        if len(rows) == 1:
            on_error(fault)
        else:
            for half in np.array_split(rows, 2):
                yield from self._read_around_faults(half, on_error)


def row_partitions(sizes: Ints, start: int, stop: int) -> list[Partition]:
    """Partitions for the rows from ``start`` to ``stop``, given the sizes of all rows."""
    sizes = sizes[start:stop]
    parts = runs(sizes, PARTITION_BYTES)
    return [Partition(start + p.start, start + p.stop, int(sizes[p].sum())) for p in parts]


@dataclass(frozen=True)
class Format:
    """A raw format. Each module of this package lists its own in ``FORMATS``."""

    name: str
    #: Whether a path looks like this format, sound or not. It reads little, and never raises.
    detect: Callable[[Path], bool]
    #: Takes the path and the format's own options by keyword; gives a source for each split.
    open: Callable[..., Mapping[str, Source]]
