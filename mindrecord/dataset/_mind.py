"""``MindDataset``."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from mindrecord.dataset import _arguments as check
from mindrecord.dataset._cache import DatasetCache
from mindrecord.dataset._columns import concatenate
from mindrecord.dataset._order import Shuffle
from mindrecord.dataset._sampled import Dealing, TableDataset
from mindrecord.dataset._table import Table
from mindrecord.errors import DamageError, DataError, UsageError
from mindrecord.format.batch import Array, Batch, Ints, objects
from mindrecord.format.decoding import Form
from mindrecord.format.header import digest
from mindrecord.format.values import Misfit, check_column
from mindrecord.storage.discovery import Location
from mindrecord.storage.reader import open_rows
from mindrecord.storage.remote import is_url
from mindrecord.storage.shardset import ShardSet

_BY_BLOCK = "MS_DEV_MINDRECORD_SHARD_BY_BLOCK"


class NoSuchFile(DataError, ValueError):
    """MindSpore raises ValueError for this."""


class MindDataset(TableDataset):
    """MindRecord files as a pipeline's source. It shuffles by default.

    Args:
        dataset_files: Any shard, which finds the others; a list, which means just those; or a
            folder, with ``split`` if it has several.
        columns_list: The columns to read. By default all, sorted by name.
        shuffle: True, False or a member of ``Shuffle``.
        num_shards: The number of ranks. Each gets the same number of rows.
        shard_id: This rank.
        padded_sample: A row to add ``num_padded`` times, so that ranks repeat no real row.
        num_samples: The most rows that a rank gets in an epoch.
        verify: Whether each read checks the records' checksums.
        on_error: ``"skip"`` reads every record first, and leaves out the damaged with a warning.

    Example:
        >>> for batch in MindDataset("out/train.mindrecord").batch(256).create_dict_iterator():
        ...     train(batch["image"], batch["label"])
    """

    def __init__(
        self,
        dataset_files: Location | None = None,
        columns_list: Sequence[str] | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        sampler: Any = None,
        padded_sample: Mapping[str, Any] | None = None,
        num_padded: int | None = None,
        num_samples: int | None = None,
        cache: DatasetCache | bool | None = None,
        *,
        dataset_file: Location | None = None,
        shuffle_mode: Shuffle | None = None,
        split: str | None = None,
        verify: bool = True,
        on_error: Literal["raise", "skip"] = "raise",
    ) -> None:
        location = dataset_file if dataset_files is None else dataset_files
        if location is None or not (dataset_files is None or dataset_file is None):
            raise TypeError("Give either dataset_files or dataset_file.")
        if shuffle_mode is not None:
            if shuffle not in (None, shuffle_mode is not Shuffle.FALSE, shuffle_mode):
                raise UsageError(f"shuffle={shuffle} contradicts shuffle_mode={shuffle_mode}.")
            shuffle = shuffle_mode
        if shuffle in (Shuffle.FILES, Shuffle.INFILE) and num_samples:
            raise UsageError(f"With {shuffle}, num_samples would be no sample of all rows.")

        try:
            shards, intact = open_rows(location, split, verify, on_error)
        except DataError as error:
            paths = [location] if isinstance(location, str | os.PathLike) else location
            if isinstance(error, DamageError) or all(is_url(p) or os.path.exists(p) for p in paths):
                raise
            raise NoSuchFile(*error.args) from None
        schema = shards.blueprint.schema
        table = _Records(
            shards,
            intact,
            schema.select(sorted(schema) if columns_list in (None, []) else columns_list),
        )
        if padded_sample is not None or num_padded is not None:
            if padded_sample is None or num_padded is None or columns_list is None:
                raise UsageError("padded_sample, num_padded and columns_list go together.")
            table.pad(padded_sample, check.integer("num_padded", num_padded))
        by_block = os.environ.get(_BY_BLOCK, "").lower() == "true"
        super().__init__(
            table,
            num_samples=num_samples,
            num_parallel_workers=num_parallel_workers,
            shuffle=shuffle,
            sampler=sampler,
            num_shards=num_shards,
            shard_id=shard_id,
            cache=cache,
            dealing=Dealing.BLOCK if by_block else Dealing.STRIDE,
        )
        ranks = num_shards or getattr(sampler, "num_shards", 1)
        if table.padding and len(table) % ranks:
            raise UsageError(
                f"{len(table) - table.padding} rows and {table.padding} padded ones cannot be "
                f"dealt evenly to {ranks} ranks."
            )


class _Records(Table):
    is_mindrecord = True
    file_starts: Ints

    def __init__(self, shards: ShardSet, intact: Ints | None, names: tuple[str, ...]) -> None:
        self._shards, self._intact, self.names = shards, intact, names
        self.file_starts = shards.starts if intact is None else intact.searchsorted(shards.starts)
        self._stored = int(self.file_starts[-1])
        self._padded_row: Batch = {}
        classes = shards.blueprint.metadata.classes
        named = next((classes[name] for name in classes if name in names), [])
        self.class_indexing = {name: number for number, name in enumerate(named) if name}
        if (resident := getattr(shards, "resident_shards", len(shards.shards))) < len(
            shards.shards
        ):
            # Half of a remote set's cache, to leave room for reading ahead and for slower ranks.
            self.resident_files = max(resident // 2, 1)

    def pad(self, sample: Mapping[str, Any], count: int) -> None:
        for name in self.names:
            if name not in sample:
                raise UsageError(f"padded_sample has no value for the column {name!r}.")
            self._padded_row[name] = self._padded_cell(name, sample[name])
        if count:
            self.padding = count
            self.file_starts = np.append(self.file_starts, self._stored + count)

    def __len__(self) -> int:
        return self._stored + self.padding

    def fingerprint(self) -> str:
        skipping = "" if self._intact is None else digest(self._intact.data)
        return self._shards.fingerprint + skipping

    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        if not self.padding or (real := rows < self._stored).all():
            return self._read_stored(rows, names)
        stored = self._read_stored(rows[real], names)
        picks = np.where(real, real.cumsum() - 1, -1)
        return {name: concatenate([stored[name], self._padded_row[name]])[picks] for name in names}

    def class_column(self, name: str, rows: Ints) -> Array:
        if name in self.names:
            return self.read(rows, [name])[name]
        if self.padding:
            raise UsageError(f"Padded rows have no class unless columns_list has {name!r}.")
        return self._read_stored(rows, self._shards.blueprint.schema.select([name]))[name]

    def _read_stored(self, rows: Ints, names: Sequence[str]) -> Batch:
        numbers = np.ascontiguousarray(rows) if self._intact is None else self._intact[rows]
        batch = self._shards.read(numbers, names, Form.STACKED)
        return {name: c[:, None] if c.dtype.kind == "S" else c for name, c in batch.items()}

    def _padded_cell(self, name: str, value: Any) -> Array:
        """As a column of one row."""
        field = self._shards.blueprint.value_fields[name]
        try:
            checked = check_column(field, [value])
        except Misfit as misfit:
            raise UsageError(f"In padded_sample, {misfit.cause}.") from None
        is_text = field.type in ("string", "bytes")
        return objects(checked) if is_text else np.array(checked, field.type)
