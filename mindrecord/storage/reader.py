"""``mindrecord.open``."""

import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, overload

import numpy as np

from mindrecord import _arguments
from mindrecord.format.batch import Batch, Ints, row_numbers, to_rows
from mindrecord.format.decoding import Form
from mindrecord.storage.opening import open_shards
from mindrecord.storage.shards.discovery import Location
from mindrecord.storage.shards.shardset import ShardSet

if TYPE_CHECKING:
    import pyarrow

_RUN_ROWS = 256


def open(
    path: Location,
    split: str | None = None,
    *,
    verify: bool = True,
    on_error: Literal["raise", "skip"] = "raise",
) -> "Reader":
    """Open a dataset for random access. This takes no lock and writes nothing.

    Args:
        path: Any shard, which finds the others; a list, which means just those; or a folder.
        split: Which dataset of a folder. A sole one needs no name.
        verify: Whether each read checks the records' checksums.
        on_error: ``"skip"`` reads every record first, and leaves out the damaged with a warning.

    Example:
        >>> data = mindrecord.open("out", split="train")
        >>> data[7]["label"], data.take([7, 2, 9], columns=["label"])
    """
    return Reader(*open_rows(path, split, verify, on_error))


def open_rows(
    path: Location, split: str | None, verify: bool, on_error: str
) -> tuple[ShardSet, Ints | None]:
    """A dataset and, if damaged rows are to be skipped, the numbers of the others."""
    if _arguments.one_of("on_error", on_error, ("raise", "skip")) == "raise":
        return open_shards(path, split, verify), None
    from mindrecord.storage.shards.salvage import open_intact

    return open_intact(path, split)


def rows_of(reader: "Reader") -> tuple[ShardSet, Ints | None]:
    """A reader's dataset and, if it has only some of the rows, their numbers."""
    return reader._shards, reader._rows


class Reader:
    """A sequence of rows. It is thread-safe, pickles, survives fork and needs no closing."""

    def __init__(
        self, shards: ShardSet, rows: Ints | None = None, skipped: int | None = None
    ) -> None:
        self._shards, self._rows = shards, rows
        #: How many damaged rows ``on_error="skip"`` has left out.
        self.skipped = len(shards) - len(self) if skipped is None else skipped

    @property
    def schema(self) -> dict[str, dict[str, Any]]:
        """``{name: {"type": ..., "shape": [...], "nullable": True}}``, with the keys that apply."""
        fields = self._shards.blueprint.schema.fields
        return {name: field.definition for name, field in fields.items()}

    @property
    def classes(self) -> list[str]:
        """Class names by label. If several fields have classes, those of the first."""
        return list(next(iter(self._shards.blueprint.metadata.classes.values()), ()))

    @property
    def description(self) -> str:
        return self._shards.blueprint.metadata.description

    def __len__(self) -> int:
        return len(self._shards if self._rows is None else self._rows)

    @overload
    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice) -> list[dict[str, Any]]: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        """A row, as Python numbers, str, exact bytes, JSON values and arrays. None is missing."""
        if isinstance(index, slice):
            return self.__getitems__(range(len(self))[index])
        return self.__getitems__([operator.index(index)])[0]

    def __getitems__(self, indices: Iterable[int]) -> list[dict[str, Any]]:
        """Several rows from one read. PyTorch's ``DataLoader`` calls this for each batch."""
        rows = self._stored(indices)
        return to_rows(self._shards.take(rows, form=Form.WIDE), len(rows))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for rows in self._shards.runs() if self._rows is None else self._own_runs():
            yield from self.__getitems__(rows)

    def take(self, indices: Iterable[int], columns: Iterable[str] | None = None) -> Batch:
        """The rows at ``indices``, in that order, as a dict of NumPy columns.

        Numbers and arrays of a fixed shape are dense. Strings, bytes, JSON values and arrays with a
        -1 in their shape are object arrays. A nullable column of numbers is a masked array. Columns
        that are not asked for are not read.
        """
        return self._shards.read(
            self._stored(indices), self._shards.blueprint.schema.select(columns)
        )

    def where(self, /, **conditions: Any) -> "Reader":
        """The rows whose fields have these values, found through the index where it can say.

        A list means any of its values, and a label may be given as its class's name.
        """
        from mindrecord.storage.shards.query import matching_rows

        rows = matching_rows(self._shards, conditions)
        return Reader(
            self._shards,
            rows if self._rows is None else np.intersect1d(rows, self._rows),
            self.skipped,
        )

    def to_arrow(self, columns: Iterable[str] | None = None) -> "pyarrow.RecordBatchReader":
        """Stream the rows to pandas, Polars or DuckDB, with their original names and types."""
        from mindrecord.storage.shards.arrow import to_arrow

        return to_arrow(self._shards, columns, self._rows)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Lets ``polars.DataFrame(reader)``, DuckDB and their like read ``to_arrow``."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def _stored(self, indices: Iterable[int]) -> Ints:
        rows = row_numbers(indices, len(self))
        return rows if self._rows is None else self._rows[rows]

    def _own_runs(self) -> Iterator[Ints]:
        return (
            np.arange(at, min(at + _RUN_ROWS, len(self))) for at in range(0, len(self), _RUN_ROWS)
        )

    def _repr_html_(self) -> str | None:
        from mindrecord.inspection.notebook import summary_html

        return summary_html(self._shards) if self._rows is None else None

    def __repr__(self) -> str:
        fields = self._shards.blueprint.schema.fields.values()
        columns = ", ".join(f"{field.name}: {field}" for field in fields)
        return (
            f"<mindrecord.Reader {self._shards.shards[0].path.name}, {len(self):,} rows; {columns}>"
        )
