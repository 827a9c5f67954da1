"""``Dataset``: what users hold. Each method checks its arguments and adds a stage."""

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from mindrecord.dataset import _arguments as check
from mindrecord.dataset import _checkpoint, _spans, config
from mindrecord.dataset._arguments import Names
from mindrecord.dataset._batching import Batched, BatchInfo, Bucketed, Padding, PadInfo, PerBatchMap
from mindrecord.dataset._cache import DatasetCache, RowCache
from mindrecord.dataset._iterators import (
    DatasetIterator,
    as_dicts,
    as_lists,
    read_rows,
    start_pass,
    visible_names,
)
from mindrecord.dataset._mapping import Filter, Map, replaced_names
from mindrecord.dataset._renaming import Marked, Rearranged
from mindrecord.dataset._samplers import RandomSampler, SequentialSampler, as_sampler
from mindrecord.dataset._sequencing import Concat, FlatMap, Mixed, Repeat, Skip, Take, Zip
from mindrecord.dataset._sources import Sampled
from mindrecord.dataset._splitting import Resampled, StreamPart, part_sizes, parts, pinned
from mindrecord.dataset._stage import Stage
from mindrecord.errors import UsageError
from mindrecord.format.schema import check_columns
from mindrecord.storage.discovery import PathLike

if TYPE_CHECKING:
    from mindrecord.dataset._torch import TorchDataset

_ESTIMATE_ROWS = 100


class Dataset:
    """A pipeline. Methods that add a stage return a new dataset, and read nothing."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage

    def map(
        self,
        operations: Callable[..., Any] | Sequence[Callable[..., Any]],
        input_columns: Names | None = None,
        output_columns: Names | None = None,
        num_parallel_workers: int | None = None,
        *,
        column_order: Names | None = None,
        python_multiprocessing: bool = False,
        cache: DatasetCache | bool | None = None,
        max_rowsize: object = None,
        offload: object = None,
    ) -> "Dataset":
        """Apply functions or operators in turn, by default to the first column.

        A function gets an array for each input column; a tuple that it returns is several columns.
        """
        listed = operations if isinstance(operations, list | tuple) else [operations]
        if not listed:
            raise UsageError("operations must not be empty.")
        stage = Map(
            self._stage,
            [check.function("An operation", operation) for operation in listed],
            check.optional_names("input_columns", input_columns),
            check.optional_names("output_columns", output_columns),
            check.workers(num_parallel_workers),
            check.flag("python_multiprocessing", python_multiprocessing),
            RowCache.of(cache),
        )
        return Dataset(stage) if column_order is None else Dataset(stage).project(column_order)

    def filter(
        self,
        predicate: Callable[..., Any],
        input_columns: Names | None = None,
        num_parallel_workers: int | None = None,
    ) -> "Dataset":
        """Keep the rows for which ``predicate`` is true. By default it gets every column."""
        function = check.function("predicate", predicate)
        inputs = check.optional_names("input_columns", input_columns)
        return Dataset(Filter(self._stage, function, inputs, check.workers(num_parallel_workers)))

    def flat_map(self, func: Callable[[list[Any]], "Dataset"]) -> "Dataset":
        """Replace each row, given as a list, by the rows of the dataset that ``func`` returns."""
        return Dataset(FlatMap(self._stage, check.function("func", func)))

    def batch(
        self,
        batch_size: int | Callable[[BatchInfo], int],
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        *,
        per_batch_map: Callable[..., Any] | None = None,
        input_columns: Names | None = None,
        output_columns: Names | None = None,
        python_multiprocessing: bool = False,
        max_rowsize: object = None,
    ) -> "Dataset":
        """Stack rows. ``per_batch_map`` first gets a list for each column, and a ``BatchInfo``."""
        inputs = check.optional_names("input_columns", input_columns)
        outputs = check.optional_names("output_columns", output_columns)
        mapping = None
        if per_batch_map is not None:
            function = check.function("per_batch_map", per_batch_map)
            mapping = PerBatchMap(function, self._stage.names, inputs, outputs)
        elif inputs or outputs:
            raise UsageError("input_columns and output_columns are for per_batch_map.")
        workers = check.workers(num_parallel_workers)
        forks = check.flag("python_multiprocessing", python_multiprocessing)
        return Dataset(
            Batched(self._stage, batch_size, drop_remainder, workers, None, mapping, forks)
        )

    def padded_batch(
        self,
        batch_size: int | Callable[[BatchInfo], int],
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        pad_info: PadInfo | None = None,
    ) -> "Dataset":
        """Batch after padding: ``{column: (shape, value)}``, or ``{}`` for zeros in all columns.

        None in a shape, or as the shape, stands for the longest in the batch.
        """
        workers, padding = check.workers(num_parallel_workers), self._padding(pad_info)
        return Dataset(Batched(self._stage, batch_size, drop_remainder, workers, padding))

    def bucket_batch_by_length(
        self,
        column_names: Names,
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        element_length_function: Callable[..., int] | None = None,
        pad_info: PadInfo | None = None,
        pad_to_bucket_boundary: bool = False,
        drop_remainder: bool = False,
    ) -> "Dataset":
        """Batch rows of like length together. A boundary is the first length of the next bucket."""
        stage = Bucketed(
            self._stage,
            check.names("column_names", column_names),
            bucket_boundaries,
            bucket_batch_sizes,
            element_length_function,
            Padding({} if pad_info is None else pad_info, self._stage.names),
            pad_to_bucket_boundary,
            drop_remainder,
        )
        return Dataset(stage)

    def shuffle(self, buffer_size: int) -> "Dataset":
        """Mix each run of ``buffer_size`` rows."""
        return Dataset(Mixed(self._stage, check.integer("buffer_size", buffer_size, 2)))

    def repeat(self, count: int | None = None) -> "Dataset":
        """``count`` epochs as one; by default without end."""
        return Dataset(Repeat(self._stage, check.count_or_endless("count", count)))

    def take(self, count: int = -1) -> "Dataset":
        limit = check.count_or_endless("count", count)
        return Dataset(self._stage if limit is None else Take(self._stage, limit))

    def skip(self, count: int) -> "Dataset":
        return Dataset(Skip(self._stage, check.integer("count", count)))

    def project(self, columns: Names) -> "Dataset":
        """Keep just these columns, in this order."""
        names = check.names("columns", columns)
        check_columns(names, self._stage.names)
        return Dataset(Rearranged(self._stage, "project", {name: name for name in names}))

    def rename(self, input_columns: Names, output_columns: Names) -> "Dataset":
        old = check.names("input_columns", input_columns)
        new = check.names("output_columns", output_columns)
        if len(old) != len(new):
            raise UsageError(f"Cannot rename {len(old)} columns to {len(new)}.")
        present = self._stage.names
        check_columns(old, present)
        names = replaced_names(present, old, new)
        return Dataset(Rearranged(self._stage, "rename", dict(zip(names, present, strict=True))))

    def mark_padding(self, column: str = "is_padding") -> "Dataset":
        """Add a column that is True in padded rows, and in those repeated to even out ranks."""
        if any(isinstance(stage, Batched | Bucketed) for stage in self._stage.walk()):
            raise UsageError("mark_padding marks rows, so it goes before batching.")
        return Dataset(Marked(self._stage, *check.names("column", column)))

    def concat(self, datasets: "Dataset | Sequence[Dataset]") -> "MappableDataset":
        """These rows, and then those of the others."""
        return MappableDataset(Concat(self._stage, *_stages(datasets)))

    def __add__(self, other: "Dataset | Sequence[Dataset]") -> "MappableDataset":
        return self.concat(other)

    def zip(self, datasets: "Dataset | Sequence[Dataset]") -> "Dataset":
        """These columns beside those of the others, as far as the shortest goes."""
        return Dataset(Zip(self._stage, *_stages(datasets)))

    def split(
        self, sizes: Sequence[float], randomize: bool = True
    ) -> "tuple[MappableDataset, ...]":
        """Disjoint parts, by counts or fractions. They are the same in every epoch and process."""
        stage, seed = self._stage, config.get_seed()
        if stage.endless or _checkpoint.ranks_of(stage) > 1:
            raise UsageError("Split a dataset first, and then repeat or shard its parts.")
        current = pinned(start_pass(stage), seed)
        with current.run:
            counts = part_sizes(sizes, stage.size(current))
        order = RandomSampler if stage.shuffled else SequentialSampler
        return tuple(
            MappableDataset(
                StreamPart(stage, part) if stage.streams else Resampled(stage, order(), seed, part)
            )
            for part in parts(counts, seed, check.flag("randomize", randomize))
        )

    def apply(self, apply_func: "Callable[[Dataset], Dataset]") -> "Dataset":
        made = check.function("apply_func", apply_func)(self)
        if not isinstance(made, Dataset):
            raise TypeError(f"apply_func must return a dataset, not {made!r:.60}.")
        return made

    def save(self, file_name: PathLike, num_files: int = 1, file_type: str = "mindrecord") -> None:
        """Write one epoch as a new dataset, in order and in shards of equal length."""
        from mindrecord.dataset._saving import save

        if file_type != "mindrecord":
            raise UsageError(f"file_type must be 'mindrecord', not {file_type!r}.")
        save(self._stage, file_name, check.integer("num_files", num_files, 1, 1000))

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> DatasetIterator[dict[str, Any]]:
        """Rows as dicts of NumPy arrays, whatever ``output_numpy`` says."""
        passes = check.count_or_endless("num_epochs", num_epochs)
        return DatasetIterator(
            self._stage, visible_names(self._stage), as_dicts, passes, strict=True
        )

    def create_tuple_iterator(
        self,
        columns: Names | None = None,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = False,
    ) -> DatasetIterator[list[Any]]:
        """Rows as lists of NumPy arrays, whatever ``output_numpy`` says."""
        names = check.optional_names("columns", columns) or visible_names(self._stage)
        check_columns(names, self._stage.names)
        passes = check.count_or_endless("num_epochs", num_epochs)
        return DatasetIterator(self._stage, names, as_lists, passes, strict=True)

    def __iter__(self) -> DatasetIterator[list[Any]]:
        return DatasetIterator(self._stage, visible_names(self._stage), as_lists, 1, strict=False)

    def to_torch(self) -> "TorchDataset":
        """An ``IterableDataset`` of dicts, for ``DataLoader(..., batch_size=None)``."""
        from mindrecord.dataset._torch import TorchDataset

        return TorchDataset(self._stage)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. A finished pass moves to the next by itself."""
        self._stage.set_epoch(check.integer("epoch", epoch))

    def get_dataset_size(self) -> int:
        """How many rows or batches the next pass gives; -1 if it has no end."""
        if self._stage.endless:
            return -1
        current = start_pass(self._stage)
        with current.run:
            return self._stage.size(current)

    def __len__(self) -> int:
        if self._stage.endless:
            raise TypeError("A dataset that repeats without end has no length.")
        return self.get_dataset_size()

    def __bool__(self) -> bool:
        return True  # Or `if dataset:` would count it.

    def __getitem__(self, index: SupportsIndex) -> list[Any]:
        """The row that the next pass gives at this position."""
        position = operator.index(index)
        position += len(self) if position < 0 else 0
        if position < 0 or not (rows := self._peek(position, 1)):
            raise IndexError(f"No row {index} in this dataset.")
        return rows[0]

    def get_col_names(self) -> list[str]:
        return list(self._stage.names)

    def output_shapes(self, estimate: bool = False) -> list[list[int | None]]:
        """The first row's shapes. With ``estimate``, None where the first hundred differ."""
        rows = self._peek(0, _ESTIMATE_ROWS if estimate else 1)
        return [
            [
                sizes[0] if len(set(sizes)) == 1 else None
                for sizes in zip(*map(np.shape, column), strict=False)
            ]
            for column in zip(*rows, strict=True)
        ]

    def output_types(self) -> list[np.dtype[Any]]:
        """The first row's dtypes."""
        return [np.asarray(cell).dtype for row in self._peek(0, 1) for cell in row]

    def get_batch_size(self) -> int:
        """That of the last ``batch``: 1 without any, and -1 if a function chooses it."""
        sizes = [1, *(step.batch_size for step in self._stage.walk() if isinstance(step, Batched))]
        return sizes[-1] if isinstance(sizes[-1], int) else -1

    def get_repeat_count(self) -> int:
        """That of the last ``repeat``: 1 without any, and -1 if it has no end."""
        counts = [stage.laps or -1 for stage in self._stage.walk() if isinstance(stage, Repeat)]
        return counts[-1] if counts else 1

    def get_class_indexing(self) -> dict[str, int]:
        return dict(self._stage.class_indexing)

    def num_classes(self) -> int | None:
        """None if the source names no classes."""
        return len(self._stage.class_indexing) or None

    def reset(self) -> None:
        """Accepted for MindSpore's sake; each new iterator starts afresh."""

    def _padding(self, pad_info: PadInfo | None) -> Padding | None:
        return None if pad_info is None else Padding(pad_info, self._stage.names)

    def _peek(self, start: int, count: int) -> list[list[Any]]:
        def choose(spans: Iterable[_spans.Span]) -> Iterable[_spans.Span]:
            return _spans.take(_spans.skip(spans, start), count)

        stage = self._stage
        return list(read_rows(stage, start_pass(stage), visible_names(stage), as_lists, choose))


class MappableDataset(Dataset):
    """A dataset whose rows a sampler can choose."""

    def use_sampler(self, new_sampler: Any) -> None:
        """Choose rows by ``new_sampler``, in place of the present one."""
        self._make_sampled().use(as_sampler(new_sampler))

    def add_sampler(self, new_sampler: Any) -> None:
        """Let ``new_sampler`` choose among the rows of the present one."""
        stage = self._make_sampled()
        stage.use(as_sampler(new_sampler)._over(stage.sampler))

    def _make_sampled(self) -> Sampled:
        """A concatenation is changed in place, so that pipelines built on it follow."""
        stage = self._stage
        if stage.streams or stage.endless:
            raise UsageError("This dataset can only be read in order, so it takes no sampler.")
        if isinstance(stage, Concat):
            if len(stage.inputs) > 1:
                joined = Concat(*stage.inputs)
                stage.inputs = (Resampled(joined, SequentialSampler(), config.get_seed()),)
            stage = stage.inputs[0]
        assert isinstance(stage, Sampled)
        return stage


def zip_datasets(datasets: Sequence[Dataset]) -> Dataset:
    """The columns of several datasets side by side, as far as the shortest goes."""
    if len(stages := _stages(datasets)) < 2:
        raise UsageError("zip needs two datasets or more.")
    return Dataset(Zip(*stages))


def _stages(datasets: Dataset | Sequence[Dataset]) -> list[Stage]:
    listed: Sequence[Any] = datasets if isinstance(datasets, list | tuple) else [datasets]
    if not listed or not all(isinstance(dataset, Dataset) for dataset in listed):
        raise TypeError(f"Expected a dataset or a list of them, not {datasets!r:.60}.")
    return [dataset._stage for dataset in listed]
