"""Datasets of Python objects: ``GeneratorDataset``, ``NumpySlicesDataset``, ``PaddedDataset``."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np

from mindrecord.dataset import _arguments as check
from mindrecord.dataset._columns import dense, to_cell
from mindrecord.dataset._dataset import MappableDataset
from mindrecord.dataset._generators import Generated, Layout
from mindrecord.dataset._operator import seed_worker
from mindrecord.dataset._run import Pass
from mindrecord.dataset._sampled import TableDataset, choose_sampler
from mindrecord.dataset._samplers import BuiltinSampler, PKSampler
from mindrecord.dataset._sources import TableStage
from mindrecord.dataset._spans import Chunk, Task
from mindrecord.dataset._stage import failure
from mindrecord.dataset._table import Table
from mindrecord.errors import UsageError
from mindrecord.format.batch import Array, Batch, Ints, objects


class GeneratorDataset(MappableDataset):
    """Rows from Python. A row is a tuple or a list with a value for each column, or one value.

    A ``source`` with ``__len__`` and ``__getitem__`` is shuffled by default, and takes samplers
    and shards. A generator function or an iterable is read in order, afresh in each epoch. A
    generator object can run only once, so its rows are kept and replayed.
    """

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
        batch_sampler: None = None,
        collate_fn: None = None,
    ) -> None:
        if not (schema is None and batch_sampler is None and collate_fn is None):
            raise UsageError(
                "In place of schema, give column_names and column_types; in place of batch_sampler "
                "and collate_fn, give sampler and use batch(per_batch_map=...)."
            )
        if column_names is None:
            raise UsageError("column_names must be given.")
        layout = Layout(check.names("column_names", column_names), column_types)
        workers = check.workers(num_parallel_workers)
        if shuffle is not None:
            check.flag("shuffle", shuffle)
        if (
            hasattr(source, "__getitem__")
            and hasattr(source, "__len__")
            and not _only_iterates(source)
        ):
            chosen = choose_sampler(sampler, shuffle, num_samples, num_shards, shard_id)
            if isinstance(chosen, PKSampler):
                raise UsageError("PKSampler would have to run this source for every row's class.")
            forks = check.flag("python_multiprocessing", python_multiprocessing) and workers != 1
            super().__init__(_Indexed(_Items(source, layout), chosen, workers, forks))
            return
        if not (callable(source) or isinstance(source, Iterable)):
            raise TypeError(f"source must be callable, iterable or indexable, not {source!r:.60}.")
        if not (sampler is None and num_shards is None and shard_id is None):
            raise UsageError("A sampler or shards need a source with __len__ and __getitem__.")
        super().__init__(Generated(source, layout, check.count_or_all("num_samples", num_samples)))


class NumpySlicesDataset(TableDataset):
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
        super().__init__(
            _Arrays(dict(zip(chosen, map(_sliceable, given), strict=True))),
            num_samples=num_samples,
            num_parallel_workers=num_parallel_workers,
            shuffle=shuffle,
            sampler=sampler,
            num_shards=num_shards,
            shard_id=shard_id,
        )


class PaddedDataset(TableDataset):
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
        table = _Arrays(columns)
        table.padding = len(table)
        super().__init__(table, shuffle=False)


class _Arrays(Table):
    def __init__(self, columns: Batch) -> None:
        sizes = {name: len(column) for name, column in columns.items()}
        if len(set(sizes.values())) != 1 or not all(sizes.values()):
            raise UsageError(f"Columns must have one length, and not 0. They have {sizes}.")
        self.names, self._columns = tuple(columns), columns

    def __len__(self) -> int:
        return len(self._columns[self.names[0]])

    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        picked = {name: self._columns[name][rows] for name in names}
        return {name: deepcopy(c) if c.dtype == object else c for name, c in picked.items()}

    def fingerprint(self) -> str:
        return self._digest

    @cached_property
    def _digest(self) -> str:
        return _digest_of(self._columns.values())


class _Items(Table):
    def __init__(self, source: Any, layout: Layout) -> None:
        self.names, self._source, self._layout = layout.names, source, layout

    def __len__(self) -> int:
        return len(self._source)

    def read(self, rows: Ints, names: Sequence[str]) -> Batch:
        return self.call(lambda: None, rows, rows, ())

    def call(
        self, check_open: Callable[[], None], rows: Ints, places: Ints, key: tuple[int, ...]
    ) -> Batch:
        made = []
        for row, place in zip(rows.tolist(), places.tolist(), strict=True):
            check_open()
            seed_worker(*key, place)
            try:
                made.append(self._layout.cells(self._source[row]))
            except Exception as error:
                raise failure(self._source, row, error) from error
        return self._layout.columns(made)

    def fingerprint(self) -> str:
        """Only plain data is looked at. Other sources may be slow, or random."""
        if not isinstance(self._source, list | tuple | range | np.ndarray):
            return type(self._source).__name__
        return self._digest

    @cached_property
    def _digest(self) -> str:
        return _digest_of(cell for row in self._source for cell in self._layout.cells(row))


class _Indexed(TableStage):
    def __init__(
        self, items: _Items, sampler: BuiltinSampler, workers: int | None, in_processes: bool
    ) -> None:
        super().__init__(items, sampler, workers)
        self._items, self._in_processes = items, in_processes

    def reader(self, current: Pass) -> Callable[[Chunk], Task]:
        crew, key = current.run.crew(self, self.workers), (current.seed, current.epoch)

        def read(blank: Chunk) -> Task:
            call = crew.bind(self._items.call, self._in_processes)
            return crew.after(lambda: blank, lambda c: c.having(call(c.rows, c.places, key)))

        return read


def _only_iterates(source: Any) -> bool:
    """PyTorch's ``IterableDataset`` inherits a ``__getitem__`` that only raises."""
    return any(base.__name__ == "IterableDataset" for base in type(source).__mro__)


def _sliceable(data: Any) -> Array:
    """A list's rows keep their own types: one array of them all might round a number."""
    if isinstance(data, list | tuple) or (data := np.asarray(data)).dtype == object:
        rows = [to_cell(row) for row in data]
        return objects(rows) if (together := dense(rows)) is None else together
    if not data.ndim:
        raise UsageError(f"{data!r:.60} has no first axis to be sliced along.")
    return np.asarray(data)


def _digest_of(arrays: Iterable[Any]) -> str:
    summary = hashlib.blake2b(digest_size=8)
    for array in map(np.asarray, arrays):
        if array.dtype != object:
            summary.update(f"{array.dtype.str}{array.shape}".encode())
            summary.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        elif array.ndim:
            summary.update(_digest_of(array).encode())
        elif isinstance(item := array.item(), dict):
            summary.update(_digest_of([*item, *item.values()]).encode())
    return summary.hexdigest()
