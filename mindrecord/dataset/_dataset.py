"""``Dataset``: what users hold. Each method checks its arguments and adds a stage."""

import sys
from abc import ABCMeta
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Any, Literal, TypeVar

from mindrecord import _arguments as check
from mindrecord._arguments import Names
from mindrecord.dataset import _host
from mindrecord.dataset._base import BaseDataset
from mindrecord.dataset._cache import DatasetCache, cache_for
from mindrecord.errors import UsageError
from mindrecord.format.schema import check_columns
from mindrecord.pipeline import settings
from mindrecord.pipeline.packing.stages import MAX_LENGTH, PackFitted, PackJoined
from mindrecord.pipeline.samplers import SequentialSampler, as_sampler
from mindrecord.pipeline.stage import Stage
from mindrecord.pipeline.stages.batching import Batched, BatchInfo, Padding, PadInfo, PerBatchMap
from mindrecord.pipeline.stages.bucketing import Bucketed
from mindrecord.pipeline.stages.combining import Concat, Zip
from mindrecord.pipeline.stages.dict_mapping import Function, MapBatches, MapRows
from mindrecord.pipeline.stages.filtering import Filter, FlatMap
from mindrecord.pipeline.stages.mapping import Map
from mindrecord.pipeline.stages.renaming import Marked, Rearranged, replaced_names
from mindrecord.pipeline.stages.sampling import Sampled
from mindrecord.pipeline.stages.sequencing import Repeat, Skip, Take
from mindrecord.pipeline.stages.sharding import Shard
from mindrecord.pipeline.stages.shuffling import Shuffled
from mindrecord.pipeline.stages.splitting import Resampled, split_stages

Made = TypeVar("Made", bound="Dataset")


class Dataset(BaseDataset, metaclass=ABCMeta):  # So that MindSpore's own can be registered.
    """A pipeline. Methods that add a stage return a new dataset, and read nothing."""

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
        callbacks: object = None,
    ) -> "Dataset":
        """Apply functions or operators in turn, by default to the first column.

        A function gets an array for each input column; a tuple that it returns is several columns.
        """
        listed = operations if isinstance(operations, list | tuple) else [operations]
        if not listed:
            raise UsageError("operations must not be empty.")
        if callbacks:
            if not _host.host:
                raise UsageError("callbacks need MindSpore: call to_mindspore() before this map.")
            theirs = _host.host.hand_over(self, "map(callbacks=...)")
            arguments = list(listed), input_columns, output_columns, num_parallel_workers
            return theirs.map(*arguments, callbacks=callbacks)  # type: ignore[no-any-return]
        if "mindspore.dataset" in sys.modules:  # The operations may be, or call, its operators.
            from mindrecord.frameworks.mindspore.operators import draw_afresh

            draw_afresh()
        stage = Map(
            self._stage,
            [check.function("An operation", operation) for operation in listed],
            check.optional_names("input_columns", input_columns),
            check.optional_names("output_columns", output_columns),
            *_workers(num_parallel_workers, python_multiprocessing),
            cache_for(cache),
        )
        made = self._then_a(MapDataset, "map", _ordered(stage, column_order))
        made._show(operations=list(listed))
        return made

    def map_rows(
        self,
        function: Function,
        *,
        num_parallel_workers: int | None = None,
        python_multiprocessing: bool = False,
    ) -> "Dataset":
        """Replace each row by what ``function`` makes of it. It takes and gives a dict.

        Numbers reach it as arrays, and text as Python strings.

        Example:
            >>> rows = ds.MindDataset("out", split="train")
            >>> rows.map_rows(lambda row: {"is_star": row["label"] == 3}).get_col_names()
            ['is_star']
        """
        workers = _workers(num_parallel_workers, python_multiprocessing)
        stage = MapRows(self._stage, check.function("function", function), *workers)
        return self._then("map_rows", stage)

    def map_batches(
        self,
        function: Function,
        batch_size: int = 1000,
        *,
        num_parallel_workers: int | None = None,
        python_multiprocessing: bool = False,
    ) -> "Dataset":
        """As ``map_rows``, but ``function`` takes and gives the columns of ``batch_size`` rows.

        A column of numbers of one shape is an array, and any other is a list. The result has single
        rows again.
        """
        workers = _workers(num_parallel_workers, python_multiprocessing)
        size = check.integer("batch_size", batch_size, 1)
        stage = MapBatches(self._stage, check.function("function", function), size, *workers)
        return self._then("map_batches", stage)

    def filter(
        self,
        predicate: Callable[..., Any],
        input_columns: Names | None = None,
        num_parallel_workers: int | None = None,
    ) -> "Dataset":
        """Keep the rows for which ``predicate`` is true. By default it gets every column."""
        function = check.function("predicate", predicate)
        inputs = check.optional_names("input_columns", input_columns)
        workers = check.workers(num_parallel_workers)
        return self._then("filter", Filter(self._stage, function, inputs, workers))

    def flat_map(self, func: Callable[[list[Any]], "Dataset"]) -> "Dataset":
        """Replace each row, given as a list, by the rows of the dataset that ``func`` returns."""
        function = check.function("func", func)
        if _host.host:  # MindSpore 2.10 gives it an argument for each column.
            function = wraps(func)(lambda row: func(*row))
        return self._then("flat_map", FlatMap(self._stage, function, _stage_of))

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
        pad_info: PadInfo | None = None,
        column_order: Names | None = None,
    ) -> "Dataset":
        """Stack rows. ``per_batch_map`` first gets a list for each column, and a ``BatchInfo``.

        ``pad_info`` is that of ``padded_batch``.
        """
        inputs = check.optional_names("input_columns", input_columns)
        outputs = check.optional_names("output_columns", output_columns)
        mapping = None
        if per_batch_map is not None:
            function = check.function("per_batch_map", per_batch_map)
            mapping = PerBatchMap(function, self._stage.names, inputs, outputs)
        elif inputs:
            raise UsageError("input_columns is for per_batch_map.")
        if mapping and pad_info is not None:
            raise UsageError("Give pad_info or per_batch_map, not both.")
        workers = check.workers(num_parallel_workers)
        forks = check.flag("python_multiprocessing", python_multiprocessing or False)
        padding = None if pad_info is None else Padding(pad_info, self._stage.names)
        stage = Batched(self._stage, batch_size, drop_remainder, workers, padding, mapping, forks)
        made = self._then_a(BatchDataset, "batch", _ordered(stage, column_order))
        made._show(batch_size=made.get_batch_size(), drop_remainder=drop_remainder)
        return made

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
        workers = check.workers(num_parallel_workers)
        padding = None if pad_info is None else Padding(pad_info, self._stage.names)
        stage = Batched(self._stage, batch_size, drop_remainder, workers, padding)
        made = self._then("padded_batch", stage)
        made._show(batch_size=made.get_batch_size(), drop_remainder=drop_remainder)
        return made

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
        return self._then("buckets", stage)

    def pack(
        self,
        length: int,
        method: Literal["concat", "fit"] = "concat",
        pad_values: Mapping[str, float] | None = None,
    ) -> "Dataset":
        """Pack rows of 1-D arrays, such as tokens, into rows of ``length``. No item is lost.

        It adds ``segment_ids``, which count a pack's rows from 1 and are 0 in padding, and
        ``position_ids``, which start from 0 in each segment.

        Args:
            method: "concat" joins the rows and cuts at the length. "fit" never splits a row.
            pad_values: By column, what to pad with. The default is 0.
        """
        packer = (
            PackFitted if check.one_of("method", method, ("concat", "fit")) == "fit" else PackJoined
        )
        values = {} if pad_values is None else check.instance("pad_values", pad_values, Mapping)
        stage = packer(self._stage, check.integer("length", length, 1, MAX_LENGTH), values)
        return self._then("pack", stage)

    def shard(self, num_shards: int, shard_id: int) -> "Dataset":
        """Rank ``shard_id``'s share: every ``num_shards``-th row. The excess wraps to the start."""
        ranks = check.integer("num_shards", num_shards, 1)
        rank = check.integer("shard_id", shard_id, 0, ranks - 1)
        return self._then("shard", Shard(self._stage, ranks, rank))

    def shuffle(self, buffer_size: int) -> "Dataset":
        """Mix the rows as a sliding buffer of ``buffer_size`` does."""
        size = check.integer("buffer_size", buffer_size, 2)
        return self._then("shuffle", Shuffled(self._stage, size))

    def repeat(self, count: int | None = None) -> "Dataset":
        """Go through the rows ``count`` times in each pass; by default without end."""
        stage = Repeat(self._stage, check.count_or_endless("count", count))
        made = self._then_a(RepeatDataset, "repeat", stage)
        made._show(count=made.get_repeat_count())
        return made

    def take(self, count: int = -1) -> "Dataset":
        """Keep only the first ``count`` rows. -1 keeps them all."""
        limit = check.count_or_endless("count", count)
        return self._then("take", self._stage if limit is None else Take(self._stage, limit))

    def skip(self, count: int) -> "Dataset":
        """Leave out the first ``count`` rows."""
        return self._then("skip", Skip(self._stage, check.integer("count", count)))

    def project(self, columns: Names) -> "Dataset":
        """Keep just these columns, in this order."""
        return self._then("project", _projected(self._stage, columns))

    def rename(self, input_columns: Names, output_columns: Names) -> "Dataset":
        """Give each of ``input_columns`` the name at its position in ``output_columns``."""
        old = check.names("input_columns", input_columns)
        new = check.names("output_columns", output_columns)
        if len(old) != len(new):
            raise UsageError(f"Cannot rename {len(old)} columns to {len(new)}.")
        present = self._stage.names
        check_columns(old, present)
        origins = dict(zip(replaced_names(present, old, new), present, strict=True))
        return self._then("rename", Rearranged(self._stage, "rename", origins))

    def mark_padding(self, column: str = "is_padding") -> "Dataset":
        """Add a column that is True in padded rows, and in those repeated to even out ranks."""
        if any(isinstance(stage, Batched | Bucketed) for stage in self._stage.walk()):
            raise UsageError("mark_padding marks rows, so it goes before batching.")
        return self._then("mark_padding", Marked(self._stage, *check.names("column", column)))

    def concat(self, datasets: "Dataset | Sequence[Dataset]") -> "MappableDataset":
        """This dataset's rows, and then those of ``datasets``. ``a + b`` does the same."""
        others = as_datasets(datasets)
        stage = Concat(self._stage, *(other._stage for other in others))
        return self._then_a(ConcatDataset, "concat", stage, others)

    def __add__(self, other: "Dataset | Sequence[Dataset]") -> "MappableDataset":
        return self.concat(other)

    def zip(self, datasets: "Dataset | Sequence[Dataset]") -> "Dataset":
        """These columns beside those of the others, as far as the shortest goes."""
        others = as_datasets(datasets)
        stage = Zip(self._stage, *(other._stage for other in others))
        return self._then_a(Dataset, "zip", stage, others)

    def split(
        self, sizes: Sequence[float], randomize: bool = True
    ) -> "tuple[MappableDataset, ...]":
        """Divide the rows by counts or fractions. Every epoch and process gets the same parts."""
        current = self._pipeline.next_pass()
        with current.executor:
            stages = split_stages(self._stage, current, sizes, check.flag("randomize", randomize))
        # Each part is a kind of its own, so that validating never moves the epoch of training.
        return tuple(self._then_a(MappableDataset, f"part {n}", s) for n, s in enumerate(stages))

    def apply(self, apply_func: "Callable[[Dataset], Dataset]") -> "Dataset":
        """Call ``apply_func`` with this dataset, and return the dataset that it makes."""
        made = check.function("apply_func", apply_func)(self)
        if not isinstance(made, Dataset):
            raise TypeError(f"apply_func must return a dataset, not {made!r:.60}.")
        return made

    def _then(self, kind: str, stage: Stage) -> "Dataset":
        return self._then_a(Dataset, kind, stage)

    def _then_a(
        self, made_as: type[Made], kind: str, stage: Stage, others: Sequence["Dataset"] = ()
    ) -> Made:
        made = made_as.__new__(made_as)
        made.children = [self, *others]
        made._pipeline = self._pipeline.then(kind, stage, [other._pipeline for other in others])
        return made


class MappableDataset(Dataset):
    """A dataset whose rows a sampler can choose."""

    def use_sampler(self, new_sampler: Any) -> None:
        """Choose rows by ``new_sampler``, in place of the present one."""
        self.sampler = as_sampler(new_sampler)
        self._make_sampled().use(self.sampler)

    def add_sampler(self, new_sampler: Any) -> None:
        """Let ``new_sampler`` choose among the rows of the present one."""
        stage = self._make_sampled()
        self.sampler = as_sampler(new_sampler)._over(stage.sampler)
        stage.use(self.sampler)

    def _show_sampling(
        self, sampler: Any, rows: Any, workers: Any, num_shards: Any, shard_id: Any
    ) -> None:
        self._show(sampler=sampler, num_samples=rows or 0, num_parallel_workers=workers)
        self._show(num_shards=num_shards or 1, shard_id=shard_id or 0)

    def _make_sampled(self) -> Sampled:
        """A concatenation is changed in place, so that pipelines built on it follow."""
        stage = self._stage
        if stage.streams or stage.endless:
            raise UsageError("This dataset can only be read in order, so it takes no sampler.")
        if isinstance(stage, Concat):
            if len(stage.inputs) > 1:
                joined = Concat(*stage.inputs)
                stage.inputs = (Resampled(joined, SequentialSampler(), settings.seed_or_default()),)
            stage = stage.inputs[0]
        assert isinstance(stage, Sampled)
        return stage


# Scripts ask which method has made a dataset, and some call these classes in its place.


class MapDataset(Dataset):
    """What ``Dataset.map`` returns. Calling the class is the same as calling that method."""

    def __init__(self, input_dataset: Dataset, *arguments: Any, **keywords: Any) -> None:
        vars(self).update(vars(input_dataset.map(*arguments, **keywords)))


class BatchDataset(Dataset):
    """What ``Dataset.batch`` returns. Calling the class is the same as calling that method."""

    def __init__(self, input_dataset: Dataset, *arguments: Any, **keywords: Any) -> None:
        vars(self).update(vars(input_dataset.batch(*arguments, **keywords)))


class RepeatDataset(Dataset):
    """What ``Dataset.repeat`` returns. Calling the class is the same as calling that method."""

    def __init__(self, input_dataset: Dataset, count: int | None) -> None:
        vars(self).update(vars(input_dataset.repeat(count)))


class ConcatDataset(MappableDataset):
    """The rows of several datasets, one after another, as ``concat`` and ``+`` give them."""

    def __init__(self, datasets: Sequence[Dataset]) -> None:
        first, *others = as_datasets(datasets)
        vars(self).update(vars(first.concat(others) if others else first))


def zip_datasets(datasets: Sequence[Dataset]) -> Dataset:
    """The columns of several datasets side by side, as far as the shortest goes."""
    first, *others = as_datasets(datasets)
    if not others:
        raise UsageError("zip needs two datasets or more.")
    return first.zip(others)


def as_datasets(given: Dataset | Sequence[Dataset]) -> list[Dataset]:
    listed: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    if not listed or not all(isinstance(dataset, Dataset) for dataset in listed):
        raise TypeError(f"Expected a dataset or a list of them, not {given!r:.60}.")
    return [
        dataset if isinstance(dataset, BaseDataset) or not _host.host else _host.host.adopt(dataset)
        for dataset in listed
    ]


def _workers(count: int | None, in_processes: bool) -> tuple[int | None, bool]:
    return check.workers(count), check.flag("python_multiprocessing", in_processes)


def _stage_of(made: Any) -> Stage:
    if not isinstance(made, Dataset):
        raise TypeError(f"flat_map's function must give a dataset, not {made!r:.60}.")
    return as_datasets(made)[0]._stage


def _ordered(stage: Stage, column_order: Names | None) -> Stage:
    return stage if column_order is None else _projected(stage, column_order)


def _projected(stage: Stage, columns: Names) -> Stage:
    names = check.names("columns", columns)
    check_columns(names, stage.names)
    return Rearranged(stage, "project", {name: name for name in names})
