"""Our datasets as MindSpore's, and its datasets as ours."""

import copy
from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import Any

import numpy as np
from mindspore import Tensor, bfloat16
from mindspore.dataset.engine import datasets, datasets_user_defined

from mindrecord.dataset import GeneratorDataset
from mindrecord.dataset._base import BaseDataset
from mindrecord.dataset._dataset import Dataset
from mindrecord.format.values import is_bfloat16, without_bfloat16
from mindrecord.frameworks.mindspore import fallback
from mindrecord.pipeline.epochs import Epochs
from mindrecord.pipeline.iterators import DatasetIterator, as_dicts, as_lists, converting
from mindrecord.pipeline.pipeline import Pipeline

# From the modules' dicts, which the patch leaves alone.
_TheirDataset: Any = vars(datasets)["Dataset"]
_TheirGeneratorDataset: Any = vars(datasets_user_defined)["GeneratorDataset"]

#: Their methods that we lack, and that work on their copy of one of our datasets.
_BORROWED = "build_sentencepiece_vocab", "build_vocab", "recv", "send", "sync_wait", "to_json"
#: Ours answer these without reading, where theirs would run the pipeline.
_ANSWERED = (
    *("get_batch_size", "get_class_indexing", "get_dataset_size", "get_repeat_count"),
    *("num_classes", "output_shapes", "output_types", "get_init_step", "set_init_step"),
    *("is_sharded", "is_shuffled", "set_epoch"),
)


class MindSporeDataset(_TheirGeneratorDataset):  # type: ignore[misc]
    """A ``GeneratorDataset`` of MindSpore's, with the rows of one of ours.

    Its own iterators are ours. MindSpore's engine runs for sink mode, and for further stages.
    """

    def __init__(self, ours: BaseDataset) -> None:
        self._ours, self._feeds_device = ours, False
        super().__init__(ours.create_tuple_iterator, ours._pipeline.visible_names, shuffle=False)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        """MindSpore copies a dataset for each run. All copies share our epochs."""
        memo[id(self._ours)] = self._ours
        return super().__deepcopy__(memo)

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> DatasetIterator[dict[str, Any]]:
        shape = as_dicts if output_numpy else converting(as_dicts, partial(to_tensor, copy=do_copy))
        return self._ours._iterator(None, shape, num_epochs)

    def create_tuple_iterator(
        self,
        columns: Any = None,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = False,
    ) -> DatasetIterator[list[Any]]:
        shape = as_lists if output_numpy else converting(as_lists, partial(to_tensor, copy=do_copy))
        return self._ours._iterator(columns, shape, num_epochs)

    def device_que(self, *arguments: Any, **keywords: Any) -> Any:
        """We skip to the initial step by arithmetic, so its queue must not skip again."""
        feeding = copy.copy(self)
        feeding._feeds_device, feeding.parent = True, []
        queue = _TheirDataset.device_que(feeding, *arguments, **keywords)
        queue.set_init_step(0)
        return queue

    def pre_parse(self, getter_mode: bool) -> None:
        """MindSpore calls this on a run's copy. In ``getter_mode`` it only wants shapes."""
        super().pre_parse(getter_mode)
        ours, stage = self._ours, self._ours._stage
        epoch, skipped = ours._start() or (ours._pipeline.epochs.upcoming, 0)
        skipped = skipped if self._feeds_device else 0
        self.source = _Run(ours._pipeline, epoch, skipped, counts=not getter_mode)
        # It holds a generator to its length, and counts one that has none.
        is_exact = stage.same_size_each_epoch and not (stage.streams or stage.endless or skipped)
        self.source_len = ours._pipeline.size() if is_exact else -1


class _Run:
    """Gives one epoch after another, for one run of MindSpore's engine.

    That reads ahead, by an amount that differs between ranks. So only the first pass moves the
    pipeline's epoch on, and the later ones are counted here.
    """

    def __init__(self, pipeline: Pipeline, epoch: int, skipped: int, counts: bool) -> None:
        self._pipeline, self._epoch, self._skipped, self._counts = pipeline, epoch, skipped, counts

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        pipeline = self._pipeline if self._counts else Pipeline(self._pipeline.stage, Epochs())
        start = self._epoch, self._skipped
        self._epoch, self._skipped, self._counts = self._epoch + 1, 0, False
        shape = converting(as_lists, _for_engine)
        rows = DatasetIterator(pipeline, pipeline.visible_names, shape, 1, False, start)
        return map(tuple, rows)


def _for_engine(cell: Any) -> Any:
    """MindSpore's engine has no bfloat16."""
    return without_bfloat16(cell) if isinstance(cell, np.ndarray) else cell


class MindSporeHost:
    def to_tensor(self, cell: Any, copy: bool) -> Any:
        return to_tensor(cell, copy)

    def adopt(self, dataset: Any) -> Dataset:
        if isinstance(dataset, MindSporeDataset):
            return dataset._ours  # type: ignore[return-value]
        return GeneratorDataset(_Rows(dataset), dataset.get_col_names())

    def hand_over(self, dataset: Any, feature: str) -> MindSporeDataset:
        fallback.report(f"Dataset.{feature}")
        return MindSporeDataset(dataset)


class _Rows:
    """One of their datasets as a source. It keeps its iterator: a new one would not reshuffle."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self._idle = dataset, None

    def __iter__(self) -> Iterator[Any]:
        rows = self._idle or self._dataset.create_tuple_iterator(output_numpy=True)
        self._idle = None
        yield from rows
        self._idle = rows

    def __len__(self) -> int:
        return int(self._dataset.get_dataset_size())


def to_tensor(cell: Any, copy: bool) -> Any:
    """Text and bytes stay arrays, as they do in MindSpore."""
    if isinstance(cell, dict):
        return {key: to_tensor(value, copy) for key, value in cell.items()}
    if isinstance(cell, list | tuple):
        return type(cell)(to_tensor(item, copy) for item in cell)
    if not isinstance(cell, np.ndarray | np.number | int | float):
        return cell
    if is_bfloat16((array := np.asarray(cell)).dtype):
        return Tensor(without_bfloat16(array), bfloat16)
    if array.dtype.kind not in "biufc":
        return cell
    if not (array.flags.carray and array.dtype.isnative):
        array = np.array(array, array.dtype.newbyteorder("="), order="C")
    return Tensor(array) if copy else Tensor.from_numpy(array)


def join_both_kinds() -> None:
    """Let each kind of dataset pass for a ``Dataset``, and do what only the other can."""
    Dataset.register(_TheirDataset)
    for name in "concat", "zip":
        setattr(_TheirDataset, name, _taking_ours(getattr(_TheirDataset, name)))
    for name in _BORROWED:
        setattr(BaseDataset, name, _borrowed(name))
    BaseDataset.device_que = _device_que  # type: ignore[attr-defined]


def _device_que(dataset: BaseDataset, *arguments: Any, **keywords: Any) -> Any:
    theirs = MindSporeDataset(dataset)
    if hasattr(dataset, "__total_batch__"):  # Where Model.train notes how many it will take.
        theirs.__total_batch__ = dataset.__total_batch__
    return theirs.device_que(*arguments, **keywords)


def _taking_ours(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def call(theirs: Any, datasets: Any) -> Any:
        return method(theirs, fallback.translated(datasets))

    return call


def _borrowed(name: str) -> Callable[..., Any]:
    def call(dataset: BaseDataset, *arguments: Any, **keywords: Any) -> Any:
        if not fallback.is_insider(fallback.calling_module()):
            fallback.report(f"Dataset.{name}")
        # It is kept, as `send` and `recv` go on from where they were.
        if "_lent" not in vars(dataset):
            vars(dataset)["_lent"] = MindSporeDataset(dataset)
        return fallback.call_translated(getattr(vars(dataset)["_lent"], name), arguments, keywords)

    return call


def _answered(name: str) -> Callable[..., Any]:
    def call(theirs: MindSporeDataset, *arguments: Any, **keywords: Any) -> Any:
        return getattr(theirs._ours, name)(*arguments, **keywords)

    return call


for _name in _ANSWERED:
    setattr(MindSporeDataset, _name, _answered(_name))
