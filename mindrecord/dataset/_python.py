"""Datasets of Python objects: ``GeneratorDataset``, ``NumpySlicesDataset``, ``PaddedDataset``."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset import _host
from mindrecord.dataset._base import BaseDataset
from mindrecord.dataset._dataset import MappableDataset
from mindrecord.dataset._sampled import SourceDataset, choose_sampler
from mindrecord.errors import UsageError
from mindrecord.format.batch import objects
from mindrecord.pipeline.columns import to_cell
from mindrecord.pipeline.descriptions import name_of
from mindrecord.pipeline.pipeline import Pipeline
from mindrecord.pipeline.python_sources import Arrays, Items, RowShape, as_column
from mindrecord.pipeline.samplers import BatchSampler, PKSampler
from mindrecord.pipeline.stages.batching import BatchedBySampler, PerBatchMap
from mindrecord.pipeline.stages.generators import Generated, ReadItems


class GeneratorDataset(MappableDataset):
    """Rows from Python. A row is a tuple or a list with a value for each column, or one value.

    A ``source`` with ``__len__`` and ``__getitem__`` is shuffled by default, and takes samplers
    and shards. A generator function or an iterable is read in order, afresh in each epoch. A
    generator object can run only once, so its rows are kept and replayed.

    ``schema`` may name the columns. ``batch_sampler`` gives the row numbers of each batch, and
    ``collate_fn`` then gets a list for each column.
    """

    _origin: ReadItems | Generated | None = None

    def __init__(
        self,
        source: Any,
        column_names: str | Sequence[str] | None = None,
        column_types: Sequence[Any] | None = None,
        schema: Any = None,
        num_samples: int | None = None,
        num_parallel_workers: int = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        python_multiprocessing: bool = True,
        max_rowsize: object = None,
        batch_sampler: Any = None,
        collate_fn: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__()
        shape = _row_shape(column_names, column_types, schema)
        self._show(column_names=list(shape.names))
        workers = check.workers(num_parallel_workers)
        if shuffle is not None:
            check.flag("shuffle", shuffle)
        if _host.host and isinstance(source, zip):
            source = list(source)  # So MindSpore shuffles and shards it.
        if collate_fn is not None and batch_sampler is None:
            raise UsageError("collate_fn needs a batch_sampler. Or use batch(per_batch_map=...).")
        if not _is_indexable(source):
            if not (callable(source) or isinstance(source, Iterable)):
                raise TypeError(
                    f"source must be callable, iterable or indexable, not {source!r:.60}."
                )
            if any(each is not None for each in (sampler, batch_sampler, num_shards, shard_id)):
                raise UsageError("A sampler or shards need a source with __len__ and __getitem__.")
            self._origin = Generated(source, shape, check.count_or_all("num_samples", num_samples))
            self._pipeline = Pipeline(self._origin)
            self._show_sampling(None, num_samples, workers, None, None)
            return
        if batch_sampler is not None:
            if sampler is not None:
                raise UsageError("Give sampler or batch_sampler, not both.")
            sampler = BatchSampler(batch_sampler)
        chosen = choose_sampler(sampler, shuffle, num_samples, num_shards, shard_id)
        if isinstance(chosen, PKSampler):
            raise UsageError("PKSampler would have to run this source for every row's class.")
        forks = check.flag("python_multiprocessing", python_multiprocessing) and workers != 1
        # Scripts for MindSpore may count on its index, and call `.item()`.
        items = Items(source, shape, np.int64 if _host.host else int)
        self._origin = rows = ReadItems(items, chosen, workers, forks)
        self._pipeline = Pipeline(rows)
        self._show_sampling(chosen, num_samples, workers, num_shards, shard_id)
        if batch_sampler is not None:
            mapping = collate_fn and PerBatchMap(_Collate(collate_fn), shape.names, None, None)
            self._pipeline = self._pipeline.then("batch", BatchedBySampler(rows, workers, mapping))

    @property
    def source(self) -> Any:
        """The source. Setting another of the same kind also changes pipelines built on this one."""
        return self._origin.users_source if self._origin else self._early_source

    @source.setter
    def source(self, source: Any) -> None:
        if not self._origin:  # A subclass keeps it here before it calls ``__init__``.
            self._early_source = source
        elif _is_indexable(source) != isinstance(self._origin, ReadItems):
            raise UsageError("The new source must have __getitem__ if, and only if, the old had.")
        else:
            self._origin.use_source(source)


class _Collate:
    """``collate_fn`` gets a list for each column, but no ``BatchInfo``."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = check.function("collate_fn", function)
        self.__name__ = name_of(function)

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments[:-1])


class NumpySlicesDataset(SourceDataset):
    """Slices along the first axis: of an array or a list, or of each in a tuple or a dict."""

    def __init__(
        self,
        data: Any,
        column_names: str | Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
    ) -> None:
        if isinstance(data, Mapping):
            names, given = list(data), list(data.values())
        elif isinstance(data, tuple | list | np.ndarray):
            given = list(data) if isinstance(data, tuple) else [data]
            names = [f"column_{number}" for number in range(len(given))]
        else:
            raise TypeError(f"data must be a list, an array, a tuple or a dict, not {data!r:.60}.")
        chosen = check.names("column_names", names if column_names is None else column_names)
        if len(chosen) != len(given):
            raise UsageError(f"There are {len(chosen)} column_names for {len(given)} columns.")
        self._show(column_names=list(chosen))
        super().__init__(
            Arrays(dict(zip(chosen, map(as_column, given), strict=True))),
            num_samples=num_samples,
            num_parallel_workers=num_parallel_workers,
            shuffle=shuffle,
            sampler=sampler,
            num_shards=num_shards,
            shard_id=shard_id,
        )


class PaddedDataset(SourceDataset):
    """A few rows, given as dicts, to be joined to a dataset so that ranks get equal shares."""

    def __init__(self, padded_samples: Sequence[Mapping[str, Any]]) -> None:
        if not isinstance(padded_samples, list | tuple) or not all(
            isinstance(row, Mapping) for row in padded_samples
        ):
            raise TypeError("padded_samples must be a list of dicts.")
        if len({frozenset(row) for row in padded_samples}) != 1:
            raise UsageError("padded_samples must hold one row at least, and all the same keys.")
        columns = {
            name: objects([to_cell(row[name]) for row in padded_samples])
            for name in padded_samples[0]
        }
        super().__init__(Arrays(columns), shuffle=False, padding=len(padded_samples))


def _row_shape(names: Any, types: Sequence[Any] | None, schema: Any) -> RowShape:
    if schema is not None:
        from mindrecord.dataset._schema import columns_of

        columns = columns_of(schema)
        return RowShape(tuple(column.name for column in columns), [c.type for c in columns])
    if names is None:
        raise UsageError("column_names or schema must be given.")
    return RowShape(check.names("column_names", names), types)


def _is_indexable(source: Any) -> bool:
    """Subclasses of ``Dataset`` and of PyTorch's ``IterableDataset`` inherit a ``__getitem__``."""
    kind = type(source)
    if not (hasattr(source, "__getitem__") and hasattr(source, "__len__")):
        return False
    if isinstance(source, BaseDataset) and kind.__getitem__ is BaseDataset.__getitem__:
        return kind.__iter__ is BaseDataset.__iter__
    return all(base.__name__ != "IterableDataset" for base in kind.__mro__)
