"""``MindDataset``."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset._cache import DatasetCache
from mindrecord.dataset._sampled import SourceDataset
from mindrecord.errors import DamageError, DataError, UsageError
from mindrecord.format.batch import Array, Batch, Budget, Ints, row_count
from mindrecord.format.missing import column_of
from mindrecord.format.values import Misfit, check_column
from mindrecord.pipeline.columns import concatenate, detached
from mindrecord.pipeline.order import Shuffle
from mindrecord.pipeline.ranks import Dealing
from mindrecord.pipeline.storing import LoadedSource
from mindrecord.storage.reader import Reader, stored_source
from mindrecord.storage.shards.discovery import Location
from mindrecord.storage.shards.source import StoredSource, as_loaded
from mindrecord.storage.source import RandomAccessSource
from mindrecord.storage.urls import is_url

_BY_BLOCK = "MS_DEV_MINDRECORD_SHARD_BY_BLOCK"


class NoSuchFile(DataError, ValueError):
    """MindSpore raises ValueError for this."""


class MindDataset(SourceDataset):
    """MindRecord files as a pipeline's source. It shuffles by default.

    Args:
        dataset_files: Any shard, which finds the others; a list, which means just those; a
            folder, with ``split`` if it has several; or a ``Reader``.
        columns_list: The columns to read. By default all, sorted by name.
        shuffle: True, False or a member of ``Shuffle``.
        num_shards: The number of ranks. Each gets the same number of rows.
        shard_id: This rank.
        padded_sample: A row to add ``num_padded`` times, so that ranks repeat no real row.
        num_samples: The most rows that a rank gets in an epoch.
        verify: Whether each read checks the records' checksums.
        on_error: ``"skip"`` reads every record first, and leaves out the damaged with a warning.

    Example:
        >>> for batch in ds.MindDataset("out/train.mindrecord").batch(32).create_dict_iterator():
        ...     print(batch["label"].shape)
        (32,)
        (16,)
    """

    def __init__(
        self,
        dataset_files: Location | Reader | None = None,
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
        dataset_file: Location | Reader | None = None,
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
            stored = stored_source(location, split, verify, on_error)
        except DataError as error:
            assert not isinstance(location, Reader)
            paths = [location] if isinstance(location, str | os.PathLike) else location
            if isinstance(error, DamageError) or all(is_url(p) or os.path.exists(p) for p in paths):
                raise
            raise NoSuchFile(*error.args) from None
        self._show(dataset_files=location, columns_list=list(columns_list or ()))
        schema = stored.schema
        columns = schema.select(sorted(schema) if columns_list in (None, []) else columns_list)
        source: RandomAccessSource = stored
        if padded_sample is not None or num_padded is not None:
            if padded_sample is None or num_padded is None or columns_list is None:
                raise UsageError("padded_sample, num_padded and columns_list go together.")
            row = {name: _padded_cell(stored, name, padded_sample) for name in columns}
            if count := check.integer("num_padded", num_padded):
                source = _Padded(stored, row, count)
        padding = len(source) - len(stored)
        classes = {
            column: [(name, number) for number, name in enumerate(names) if name]
            for column, names in stored.metadata.classes.items()
            if column in columns
        }
        by_block = os.environ.get(_BY_BLOCK, "").lower() == "true"
        super().__init__(
            source,
            num_samples=num_samples,
            num_parallel_workers=num_parallel_workers,
            shuffle=shuffle,
            sampler=sampler,
            num_shards=num_shards,
            shard_id=shard_id,
            cache=cache,
            dealing=Dealing.BLOCK if by_block else Dealing.STRIDE,
            columns=columns,
            classes=next(iter(classes.values()), []),
            classes_by_column=classes,
            tokenizer=stored.metadata.tokenizer,
            padding=padding,
            is_mindrecord=True,
        )
        ranks = num_shards or getattr(sampler, "num_shards", 1)
        if padding and len(source) % ranks:
            raise UsageError(
                f"{len(stored)} rows and {padding} padded ones cannot be dealt evenly to "
                f"{ranks} ranks."
            )


class _Padded(LoadedSource):
    """A dataset's rows, and then ``count`` times ``row``, which has the chosen columns."""

    def __init__(self, stored: StoredSource, row: Batch, count: int) -> None:
        self._stored, self._row, self._count = stored, row, count
        self.file_starts = np.append(stored.file_starts, len(self))
        self.resident_files, self.is_stateful = stored.resident_files, stored.is_stateful

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._row)

    def __len__(self) -> int:
        return len(self._stored) + self._count

    def load(self, rows: Ints, names: Sequence[str], budget: Budget) -> Batch:
        is_real = rows < len(self._stored)
        real = self._stored.load(rows[is_real], names, budget)
        if is_real.all():
            return real
        picks = is_real.cumsum() - 1
        picks = np.where(is_real, picks, -1)[picks < row_count(real)]
        return {name: detached(concatenate([real[name], self._row[name]])[picks]) for name in names}

    def fingerprint(self) -> str:
        return self._stored.fingerprint()


def _padded_cell(stored: StoredSource, name: str, sample: Mapping[str, Any]) -> Array:
    """As a column of one row."""
    if name not in sample:
        raise UsageError(f"padded_sample has no value for the column {name!r}.")
    field = stored.blueprint.value_fields[name]
    try:
        checked = check_column(field, [sample[name]])
    except Misfit as misfit:
        raise UsageError(f"In padded_sample, {misfit.cause}.") from None
    return as_loaded(column_of(checked, field), field)
