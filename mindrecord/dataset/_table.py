"""What the loader needs of a random-access source."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from mindrecord.format.batch import Array, Batch, Ints
from mindrecord.format.schema import check_columns


class Table(ABC):
    """Rows by number, in the columns and dtypes that users get. Thread-safe and picklable.

    A column is a dense array with the row first, or an object array whose cells are arrays, str
    (delivered as 0-d text) or bytes (delivered as ``S<n>`` of shape ``(1,)``).
    """

    names: tuple[str, ...]
    #: Each file's first row, and then the total. With them, the modes of ``Shuffle`` are allowed.
    file_starts: Ints | None = None
    #: How many files can be read at random together, if that is not all of them.
    resident_files: int | None = None
    #: Class numbers by name.
    class_indexing: Mapping[str, int] = {}
    #: How many of its last rows are padding.
    padding = 0
    is_mindrecord = False

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        """The caller owns the result, and may write to it."""

    @abstractmethod
    def fingerprint(self) -> str:
        """Changes when the data does, but not when it is moved."""

    def class_column(self, name: str, rows: Ints) -> Array:
        """One label for each row, and nothing else read."""
        check_columns([name], self.names)
        return self.read(rows, [name])[name]
