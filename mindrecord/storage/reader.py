"""``mindrecord.open``."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any, SupportsIndex, overload

from mindrecord.format.batch import Batch, row_numbers, to_rows
from mindrecord.format.decoding import Form
from mindrecord.storage.discovery import Location, open_shards
from mindrecord.storage.shardset import ShardSet


def open(path: Location, split: str | None = None, *, verify: bool = True) -> "Reader":
    """Open a dataset for random access. This takes no lock and writes nothing.

    Args:
        path: Any shard, which finds the others; a list, which means just those; or a folder.
        split: Which dataset of a folder. A sole one needs no name.
        verify: Whether each read checks the records' checksums.

    Example:
        >>> data = mindrecord.open("out", split="train")
        >>> data[7]["label"], data.take([7, 2, 9], columns=["label"])
    """
    return Reader(open_shards(path, split, verify))


class Reader:
    """A sequence of rows. It is thread-safe, pickles, survives fork and needs no closing."""

    def __init__(self, shards: ShardSet) -> None:
        self._shards = shards

    @property
    def schema(self) -> dict[str, dict[str, Any]]:
        """``{name: {"type": ..., "shape": [...]}}``."""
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
        return len(self._shards)

    @overload
    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice) -> list[dict[str, Any]]: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        """A row, as Python numbers, str, exact bytes and arrays."""
        if isinstance(index, slice):
            return self.__getitems__(range(len(self))[index])
        return self.__getitems__([operator.index(index)])[0]

    def __getitems__(self, indices: Iterable[int]) -> list[dict[str, Any]]:
        """Several rows from one read. PyTorch's ``DataLoader`` calls this for each batch."""
        rows = row_numbers(indices, len(self))
        return to_rows(self._shards.take(rows, form=Form.WIDE), len(rows))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for rows in self._shards.runs():
            yield from self.__getitems__(rows)

    def take(self, indices: Iterable[int], columns: Iterable[str] | None = None) -> Batch:
        """The rows at ``indices``, in that order, as a dict of NumPy columns.

        Numbers and arrays of a fixed shape are dense. Strings, bytes and arrays with a -1 in their
        shape are object arrays. Columns that are not asked for are not read.
        """
        return self._shards.take(indices, columns)

    def __repr__(self) -> str:
        fields = self._shards.blueprint.schema.fields.values()
        columns = ", ".join(f"{field.name}: {field}" for field in fields)
        return (
            f"<mindrecord.Reader {self._shards.shards[0].path.name}, {len(self):,} rows; {columns}>"
        )
