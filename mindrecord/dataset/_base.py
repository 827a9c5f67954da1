"""What every dataset can tell and give: its rows, its sizes and its place in the epochs."""

import operator
from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from mindrecord import _arguments as check
from mindrecord._arguments import Names
from mindrecord.dataset import _host
from mindrecord.errors import UsageError
from mindrecord.format.schema import check_columns
from mindrecord.pipeline.epochs import Clock
from mindrecord.pipeline.iterators import (
    DatasetIterator,
    Row,
    Shaper,
    as_dicts,
    as_lists,
    converting,
    peek,
)
from mindrecord.pipeline.pipeline import Pipeline
from mindrecord.pipeline.profiling import Profile, profile
from mindrecord.pipeline.stage import Stage
from mindrecord.pipeline.stages.batching import Batched
from mindrecord.pipeline.stages.sampling import ranks_of
from mindrecord.pipeline.stages.sequencing import Repeat
from mindrecord.storage.shards.discovery import PathLike

if TYPE_CHECKING:
    from mindrecord.frameworks.pytorch.dataset import TorchDataset

_ESTIMATE_ROWS = 100


class BaseDataset:
    """Users subclass it with and without calling ``__init__``, so all state has a default here."""

    #: The datasets that this one is built on.
    children: Sequence["BaseDataset"] = ()
    #: MindSpore's sink mode reads this.
    input_indexs: Sequence[int] = ()
    _declared_size: int | None = None
    _init_step: Clock | None = None

    def __init__(
        self,
        children: "BaseDataset | Sequence[BaseDataset] | None" = None,
        num_parallel_workers: int | None = None,
        cache: object = None,
    ) -> None:
        """For subclasses. One with a single child gives that child's rows."""
        self.children = [children] if isinstance(children, BaseDataset) else list(children or ())

    @cached_property
    def _pipeline(self) -> Pipeline:
        """Our own classes set it."""
        if len(self.children) != 1:
            name = type(self).__name__
            raise UsageError(f"{name} is no pipeline yet. Give it to GeneratorDataset as a source.")
        return self.children[0]._pipeline

    @property
    def _stage(self) -> Stage:
        return self._pipeline.stage

    def save(
        self,
        file_name: PathLike,
        num_files: int = 1,
        file_type: str = "mindrecord",
        *,
        overwrite: bool = False,
        keep_types: bool = False,
        progress: bool = False,
    ) -> None:
        """Write one epoch as a new dataset, in order and in shards of equal length.

        Args:
            overwrite: Whether to replace an existing dataset.
            keep_types: Whether to store booleans, narrow numbers, JSON and missing values as what
                they are. By default the columns are widened to MindSpore's types.
            progress: Whether to draw a progress bar, if standard error is a terminal.
        """
        from mindrecord.pipeline.saving import save

        check.one_of("file_type", str(file_type), ["mindrecord"])
        save(
            self._pipeline,
            file_name,
            check.integer("num_files", num_files, 1, 1000),
            overwrite=check.flag("overwrite", overwrite),
            keep_types=check.flag("keep_types", keep_types),
            progress=check.flag("progress", progress),
        )

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> DatasetIterator[dict[str, Any]]:
        """Rows as dicts of NumPy arrays; after ``patch_mindspore``, by default of Tensors."""
        shape = _for_host(as_dicts, output_numpy, do_copy)
        return self._iterator(None, shape, num_epochs)

    def create_tuple_iterator(
        self,
        columns: Names | None = None,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = False,
    ) -> DatasetIterator[list[Any]]:
        """Rows as lists of NumPy arrays; after ``patch_mindspore``, by default of Tensors."""
        shape = _for_host(as_lists, output_numpy, do_copy)
        return self._iterator(columns, shape, num_epochs)

    def __iter__(self) -> DatasetIterator[list[Any]]:
        return self._iterator(None, _for_host(as_lists, False, False), 1, strict=False)

    def to_mindspore(self) -> Any:
        """Wrap the pipeline as one of MindSpore's own datasets, as sink mode needs."""
        from mindrecord.frameworks.mindspore.datasets import MindSporeDataset

        return MindSporeDataset(self)

    def to_torch(self) -> "TorchDataset":
        """An ``IterableDataset`` of dicts, for ``DataLoader(..., batch_size=None)``."""
        from mindrecord.frameworks.pytorch.dataset import TorchDataset

        return TorchDataset(self._pipeline)

    def profile(self, batches: int | None = None) -> Profile:
        """Run some batches, by default for two seconds, and find where the time goes.

        Print the result for the rows per second, each stage's share, and what would help.
        """
        return profile(
            self._pipeline, None if batches is None else check.integer("batches", batches, 1)
        )

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass, here and in the pipelines that are built on this one.

        A finished pass moves to the next epoch by itself.
        """
        self._pipeline.epochs.choose(check.integer("epoch", epoch))

    def set_init_step(self, init_step: int) -> None:
        """Start iterators after so many rows or batches, counted over all epochs.

        It holds until one of them finishes that epoch, or ``set_epoch`` is called.
        """
        self._init_step = Clock()
        self._init_step.set(check.integer("init_step", init_step))

    def get_init_step(self) -> int:
        """The step given to ``set_init_step`` while it still applies, and otherwise 0."""
        return clock.read()[1] if (clock := self._init_step_clock()) else 0

    def get_dataset_size(self) -> int:
        """How many rows or batches the next pass gives; -1 if it has no end."""
        if self._declared_size is not None:
            return self._declared_size
        return -1 if self._stage.endless else self._pipeline.size()

    @property
    def dataset_size(self) -> int:
        """The size. Setting it avoids a pass to count the rows, and does not change them."""
        return self.get_dataset_size()

    @dataset_size.setter
    def dataset_size(self, size: int | None) -> None:
        self._declared_size = size

    def __len__(self) -> int:
        if (size := self.get_dataset_size()) < 0:
            raise TypeError("A dataset that repeats without end has no length.")
        return size

    def __bool__(self) -> bool:
        return True  # Or `if dataset:` would count it.

    def __getitem__(self, index: SupportsIndex) -> list[Any]:
        """The row that the next pass gives at this position."""
        position = operator.index(index)
        position += len(self) if position < 0 else 0
        if position < 0 or not (rows := peek(self._pipeline, position, 1)):
            raise IndexError(f"No row {index} in this dataset.")
        return rows[0]

    def get_col_names(self) -> list[str]:
        """The names of the columns, in the order that iteration gives them."""
        return list(self._stage.names)

    def output_shapes(self, estimate: bool = False) -> list[list[int | None]]:
        """The first row's shapes. With ``estimate``, None where the first hundred differ."""
        rows = peek(self._pipeline, 0, _ESTIMATE_ROWS if estimate else 1)
        return [
            [
                sizes[0] if len(set(sizes)) == 1 else None
                for sizes in zip(*map(np.shape, column), strict=False)
            ]
            for column in zip(*rows, strict=True)
        ]

    def output_types(self) -> list[np.dtype[Any]]:
        """The dtype of each column in the first row. The dtype of text has no length."""
        dtypes = (np.asarray(cell).dtype for row in peek(self._pipeline, 0, 1) for cell in row)
        return [np.dtype(str) if dtype.kind == "U" else dtype for dtype in dtypes]

    def get_batch_size(self) -> int:
        """The size of the last ``batch`` stage: 1 if there is none, -1 if a function chooses it."""
        sizes = [1, *(step.batch_size for step in self._stage.walk() if isinstance(step, Batched))]
        return sizes[-1] if isinstance(sizes[-1], int) else -1

    def get_repeat_count(self) -> int:
        """The count of the last ``repeat`` stage: 1 if there is none, and -1 if it has no end."""
        counts = [stage.laps or -1 for stage in self._stage.walk() if isinstance(stage, Repeat)]
        return counts[-1] if counts else 1

    def get_class_indexing(self) -> dict[str, Any]:
        """The number of each class, by name. It is empty if the source names no classes."""
        return {name: list(n) if isinstance(n, tuple) else n for name, n in self._stage.classes}

    def num_classes(self) -> int | None:
        """The number of classes. None if the source names none, or only has ids, as COCO does."""
        return sum(not isinstance(number, tuple) for _, number in self._stage.classes) or None

    def is_shuffled(self) -> bool:
        """Whether the pipeline shuffles its rows."""
        return self._stage.shuffled

    def is_sharded(self) -> bool:
        """Whether the rows are divided among several ranks."""
        return ranks_of(self._stage) > 1

    def reset(self) -> None:
        """Accepted for MindSpore's sake; each new iterator starts afresh."""

    def _repr_html_(self) -> str | None:
        from mindrecord.inspection.notebook import pipeline_html

        try:
            pipeline = self._pipeline
        except UsageError:  # A user's subclass that is only a source.
            return None
        return pipeline_html(pipeline, self._declared_size)

    def _show(self, **arguments: Any) -> None:
        """MindSpore keeps its arguments as attributes, and scripts read them. A subclass's stay."""
        vars(self).update({n: value for n, value in arguments.items() if not hasattr(self, n)})

    def _iterator(
        self, columns: Names | None, shape: Shaper[Row], num_epochs: int, strict: bool = True
    ) -> DatasetIterator[Row]:
        names = check.optional_names("columns", columns) or self._pipeline.visible_names
        check_columns(names, self._stage.names)
        passes = check.count_or_endless("num_epochs", num_epochs)
        return DatasetIterator(self._pipeline, names, shape, passes, strict, self._start())

    def _start(self) -> tuple[int, int] | None:
        """The epoch and the position that ``set_init_step`` has chosen, while that holds."""
        clock = self._init_step_clock()
        if not clock or not self.get_init_step() or clock.read() < self._pipeline.epochs.mark:
            return None
        step, size = self.get_init_step(), self.get_dataset_size()
        return divmod(step, size) if size > 0 else (0, step)

    def _init_step_clock(self) -> Clock | None:
        if self._init_step or len(self.children) != 1:
            return self._init_step
        return self.children[0]._init_step_clock()


def _for_host(shape: Shaper[Row], output_numpy: bool, do_copy: bool) -> Shaper[Row]:
    if output_numpy or not _host.host:
        return shape
    return converting(shape, partial(_host.host.to_tensor, copy=do_copy))
