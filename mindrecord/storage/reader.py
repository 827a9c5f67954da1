"""``mindrecord.open``."""

import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, overload

import numpy as np

from mindrecord import _arguments
from mindrecord.errors import UsageError
from mindrecord.format.batch import Batch, Ints, row_numbers, to_rows
from mindrecord.format.decoding import Form
from mindrecord.storage.naming import UNNAMED_SPLIT, check_split_name
from mindrecord.storage.opening import open_shards, open_splits
from mindrecord.storage.shards.discovery import Location, choose_split
from mindrecord.storage.shards.source import StoredSource

if TYPE_CHECKING:
    import pyarrow


def open(
    path: "Location | Reader",
    split: str | None = None,
    *,
    verify: bool = True,
    on_error: Literal["raise", "skip"] = "raise",
) -> "Reader":
    """Open a dataset for random access. This takes no lock and writes nothing.

    Args:
        path: A folder; one shard, for its whole dataset; or a list of only the shards to read.
        split: Which dataset of a folder. It is not needed if the folder has only one.
        verify: Whether each read checks the records' checksums.
        on_error: ``"skip"`` reads every record first, and leaves out the damaged with a warning.

    Example:
        >>> data = mindrecord.open("out", split="train")
        >>> len(data), data[7]["file_name"]
        (48, 'circle/07.jpg')
    """
    source = stored_source(path, split, verify, on_error)
    return path if isinstance(path, Reader) else Reader(source, len(source.shards) - len(source))


def stored_source(
    dataset: "Location | Reader",
    split: str | None = None,
    verify: bool = True,
    on_error: str = "raise",
) -> StoredSource:
    """The rows of one dataset. With ``on_error="skip"``, those that are intact."""
    skips = _arguments.one_of("on_error", on_error, ("raise", "skip")) == "skip"
    if isinstance(dataset, Reader):
        if split is not None or skips or not verify:
            raise UsageError(
                "A Reader is open already. Give split, verify and on_error to mindrecord.open."
            )
        return dataset._source
    if isinstance(dataset, list | tuple) and any(isinstance(each, Reader) for each in dataset):
        raise TypeError("A list holds paths of shards. Give one Reader, without a list.")
    if not skips:
        return StoredSource(open_shards(dataset, split, verify))
    from mindrecord.storage.shards.salvage import open_intact

    return StoredSource(*open_intact(dataset, split))


def stored_splits(dataset: "Splits", split: str | None = None) -> dict[str, StoredSource]:
    """Every split of a folder or of a dict, or just ``split``; or the one of anything else."""
    if isinstance(dataset, str | os.PathLike):
        return {name: StoredSource(found) for name, found in open_splits(dataset, split).items()}
    if not isinstance(dataset, Mapping):
        return {UNNAMED_SPLIT: stored_source(dataset, split)}
    if not dataset:
        raise UsageError("The dict has no splits.")
    names = dataset if split is None else [choose_split("The dict", dataset, split)]
    return {check_split_name(name): stored_source(dataset[name]) for name in names}


class Reader:
    """A sequence of rows. It is thread-safe, pickles, survives fork and needs no closing."""

    def __init__(self, source: StoredSource, skipped: int = 0) -> None:
        self._source = source
        #: How many damaged rows ``on_error="skip"`` has left out.
        self.skipped = skipped

    @property
    def schema(self) -> dict[str, dict[str, Any]]:
        """Each field's definition: its ``type`` and, if they apply, ``shape`` and ``nullable``."""
        fields = self._source.schema.fields
        return {name: field.definition for name, field in fields.items()}

    @property
    def classes(self) -> list[str]:
        """Class names by label. If several fields have classes, those of the first."""
        return list(next(iter(self._source.metadata.classes.values()), ()))

    @property
    def description(self) -> str:
        """The free text that was stored with the dataset."""
        return self._source.metadata.description

    def __len__(self) -> int:
        return len(self._source)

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
        rows = row_numbers(indices, len(self))
        return to_rows(self._source.read(rows, self._source.names, Form.WIDE), len(rows))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for rows in self._source.runs():
            yield from self.__getitems__(rows)

    def take(self, indices: Iterable[int], columns: Iterable[str] | None = None) -> Batch:
        """The rows at ``indices``, in that order, as a dict of NumPy columns.

        Numbers and arrays of a fixed shape are dense. Strings, bytes, JSON values and arrays with a
        -1 in their shape are object arrays. A nullable column of numbers is a masked array. Columns
        that are not asked for are not read.
        """
        return self._source.take(indices, columns)

    def select(self, indices: Iterable[int]) -> "Reader":
        """The rows at ``indices``, in that order. They may repeat. Nothing is read or copied.

        Example:
            >>> first = data.select(range(10))
        """
        return self._of(row_numbers(indices, len(self)))

    def where(self, /, **conditions: Any) -> "Reader":
        """The rows whose fields have these values, looked up in the index where possible.

        A list means any of its values, and a label may be given as its class's name.

        Example:
            >>> stars = data.where(label="star")
        """
        from mindrecord.storage.shards.query import matches

        return self._of(np.flatnonzero(matches(self._source, conditions)))

    def filter(
        self, predicate: Callable[[dict[str, Any]], object], columns: Iterable[str] | None = None
    ) -> "Reader":
        """The rows for which ``predicate`` is true. It is called now, once for each row.

        Args:
            predicate: Takes a row, as indexing gives it.
            columns: The only ones that it needs. Others are not read, but stay in the result.

        Example:
            >>> small = data.filter(lambda row: len(row["image"]) < 50_000, columns=["image"])
        """
        from mindrecord.storage.shards.query import passes

        _arguments.function("predicate", predicate)
        names = self._source.schema.select(columns)
        return self._of(np.flatnonzero(passes(self._source, predicate, names)))

    def split(
        self,
        shares: Mapping[str, float],
        seed: int = 0,
        *,
        stratify: str | None = None,
        group: str | None = None,
    ) -> dict[str, "Reader"]:
        """Divide the rows at random. Each is in one part, and each part keeps their order.

        Args:
            shares: By name, fractions that add up to 1, or numbers of rows that add up to all.
            seed: The same seed and rows give the same parts, in every release.
            stratify: A field whose classes are each divided in those shares.
            group: A field such as a patient's id. Rows with the same value stay together.

        Example:
            >>> parts = data.split({"train": 0.9, "val": 0.1}, seed=0, stratify="label")
        """
        from mindrecord.storage.shards.splitting import split_rows

        parts = split_rows(self._source, shares, seed, stratify, group)
        return {name: self._of(rows) for name, rows in parts.items()}

    def to_arrow(self, columns: Iterable[str] | None = None) -> "pyarrow.RecordBatchReader":
        """Stream the rows to pandas, Polars or DuckDB, with their original names and types."""
        from mindrecord.storage.shards.arrow import to_arrow

        return to_arrow(self._source, columns)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Lets ``polars.DataFrame(reader)``, DuckDB and their like read ``to_arrow``."""
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def _of(self, rows: Ints) -> "Reader":
        return Reader(self._source.select(rows), self.skipped)

    def _repr_html_(self) -> str:
        from mindrecord.inspection.notebook import reader_html

        return reader_html(self._source)

    def __repr__(self) -> str:
        fields = self._source.schema.fields.values()
        columns = ", ".join(f"{field.name}: {field}" for field in fields)
        return f"<mindrecord.Reader {self._source.path.name}, {len(self):,} rows; {columns}>"


#: What a function takes that works on each split.
Splits = Location | Reader | Mapping[str, Location | Reader]
