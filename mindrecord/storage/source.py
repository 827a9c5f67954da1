"""The contract of a source. tests/sources/contract.py holds every source to it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

import numpy as np

from mindrecord.errors import DataError, Message, RowError
from mindrecord.format.batch import Batch, Budget, Flat, Ints, row_count, row_numbers, runs
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Schema
from mindrecord.format.values import Misfit

T = TypeVar("T")
E = TypeVar("E", bound=Exception)

PARTITION_BYTES = 2**22

#: Told of each bad item in a scan. If it returns, the scan goes on without the item.
OnError = Callable[[DataError], None]
#: Called with each number of rows done.
Progress = Callable[[int], object]


def fail(error: DataError) -> None:
    raise error


def ignore(_: DataError) -> None:
    pass


# Its repr is hashed into a conversion's journal, so a new name or field stops old ones resuming.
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

    @property
    def names(self) -> tuple[str, ...]:
        """The columns that the loader can ask for."""
        return tuple(self.schema)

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

    def files(self) -> Iterable[str | Path]:
        """The raw files that hold its rows, for the account of a conversion."""
        return ()

    def with_own_types(self) -> "Source":
        """The same rows in the types that the raw data has, even if MindSpore lacks them."""
        return self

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
    """A source that gives any rows by number. Pipelines start from these."""

    #: Each file's first row, and then the total. With them, a shuffle can go by files.
    file_starts: Ints | None = None
    #: How many files can be read at random together, if that is not all of them.
    resident_files: int | None = None
    #: Whether a read may keep something for later reads, or call a user's function. If so, the
    #: loader does not move reads to its worker processes.
    is_stateful = False

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        """As ``take``, for arguments that are already checked."""

    @abstractmethod
    def row_sizes(self) -> Ints:
        """About how many bytes each row holds."""

    def load(self, rows: Ints, names: Sequence[str], budget: Budget) -> Batch:
        """The first of ``rows`` that ``budget`` allows, as the loader delivers them.

        The columns may have any form that ``pipeline.columns`` describes, and the caller owns them.
        """
        return self.read(rows, names)

    def knows_lengths(self, name: str) -> bool:
        """Whether the column holds 1-D arrays whose lengths ``lengths`` can tell."""
        return False

    def lengths(self, rows: Ints, name: str) -> Ints:
        """How many items each row has, found without reading them."""
        raise NotImplementedError

    def load_flat(self, rows: Ints, names: Sequence[str], budget: Budget) -> dict[str, Flat] | None:
        """As ``load``, but with no array for each row; None if these columns cannot be had so."""
        return None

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
        def read(rows: slice) -> Batch:
            return self.read(np.arange(rows.start, rows.stop), tuple(self.schema))

        return around_bad_rows(read, slice(partition.start, partition.stop), on_error, DataError)


def row_partitions(sizes: Ints, start: int, stop: int) -> list[Partition]:
    """Partitions for the rows from ``start`` to ``stop``, given the sizes of all rows."""
    sizes = sizes[start:stop]
    parts = runs(sizes, PARTITION_BYTES)
    return [Partition(start + p.start, start + p.stop, int(sizes[p].sum())) for p in parts]


def around_bad_rows(
    work: Callable[[slice], T],
    rows: slice,
    on_error: Callable[[E], None],
    errors: type[E],
) -> Iterator[T]:
    """Call ``work`` on ``rows``, and where it raises, on their halves until a bad row is alone.

    Results and calls of ``on_error`` come in the order of the rows.
    """
    try:
        result = work(rows)
    except errors as error:
        fault = error
    else:
        yield result
        return
    if rows.stop - rows.start <= 1:
        on_error(fault)
        return
    middle = (rows.start + rows.stop) // 2
    for half in slice(rows.start, middle), slice(middle, rows.stop):
        yield from around_bad_rows(work, half, on_error, errors)


def scan_through(
    function: Callable[[Batch], T], source: Source, partition: Partition, on_error: OnError
) -> Iterator[T]:
    """Apply ``function`` to a scan. A row for which it raises ``Misfit`` goes to ``on_error``."""
    offset = 0  # The items so far, good and bad.

    def leave_out(error: DataError) -> None:
        nonlocal offset
        offset += 1
        on_error(error)

    def apply(batch: Batch, rows: slice) -> tuple[T, int]:
        some = {name: column[rows] for name, column in batch.items()}
        return function(some), row_count(some)

    def refuse(batch: Batch, first: int, misfit: Misfit) -> None:
        file = f" ({batch['file_name'][offset - first]})" if "file_name" in batch else ""
        row = f"row {source.row_number(partition, offset)}{file}: "
        leave_out(RowError(Message(row, misfit.cause, ".")))

    for batch in filter(row_count, source.scan(partition, leave_out)):
        rows, on_misfit = slice(0, row_count(batch)), partial(refuse, batch, offset)
        for result, count in around_bad_rows(partial(apply, batch), rows, on_misfit, Misfit):
            offset += count
            yield result
