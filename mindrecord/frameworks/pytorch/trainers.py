"""What a dataset of PyTorch's is not told, and must find out.

Trainers call ``set_epoch`` only on samplers, and may stop before a pass ends. Workers read ahead,
so they cannot tell that from a look at the first batch. Only the loader's iterator knows.
"""

import os
import sys
from collections.abc import Iterator
from functools import cache, wraps
from traceback import walk_stack
from typing import Any, Protocol

from mindrecord._extras import require
from mindrecord.errors import UsageError, warn

torch = require("torch", "torch")


class Watcher(Protocol):
    def _before_first_pass(self) -> None: ...

    def _on_batch(self, number: int, rows: int) -> None: ...


@cache
def watch_loaders(kind: type[Watcher]) -> None:
    """Let the iterators of all loaders report to datasets of this kind. Others are not affected."""
    iterator: Any = torch.utils.data.dataloader._BaseDataLoaderIter
    plain_init, plain_next = iterator.__init__, iterator.__next__

    @wraps(plain_init)
    def start(self: Any, loader: Any, *arguments: Any, **keywords: Any) -> None:
        self._watchers = [each for each in _nested(loader.dataset) if isinstance(each, kind)]
        self._rows_at_once = loader.batch_size or 1
        for watcher in self._watchers:
            watcher._before_first_pass()
        plain_init(self, loader, *arguments, **keywords)

    @wraps(plain_next)
    def advance(self: Any) -> Any:
        batch = plain_next(self)
        for watcher in getattr(self, "_watchers", ()):
            watcher._on_batch(self._num_yielded, self._rows_at_once)
        return batch

    iterator.__init__, iterator.__next__ = start, advance


def is_in_group() -> bool:
    """Whether several processes train together. Launchers say so before a group is formed."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return bool(torch.distributed.get_world_size() > 1)
    return os.environ.get("WORLD_SIZE", "1") != "1"


def lightnings_epoch() -> int | None:
    """The epoch that Lightning is in, if its training loop is what starts this pass."""
    for frame, _ in walk_stack(sys._getframe()):
        package, _, loop = frame.f_globals.get("__name__", "").rpartition(".loops.")
        if package in ("lightning.pytorch", "pytorch_lightning") and "self" in frame.f_locals:
            if loop in ("fit_loop", "training_epoch_loop"):
                fit = frame.f_locals["self"].trainer.fit_loop
                epochs = fit.epoch_progress.current
                # A checkpoint may be from the last step of an epoch, before that was counted.
                is_over = fit.epoch_loop.batch_progress.is_last_batch
                return int(epochs.started if is_over else epochs.processed)
            if loop.endswith("_loop"):
                return None
    return None


def check_accelerate(dataset: object, has_shards: bool) -> None:
    """A loader that Accelerate has prepared is its active one, while it calls ``set_epoch``."""
    if not (accelerate := sys.modules.get("accelerate.state")):
        return
    loader = accelerate.GradientState().active_dataloader
    if loader is None or not any(each is dataset for each in _nested(loader.dataset)):
        return
    if has_shards and accelerate.PartialState().num_processes > 1:
        raise UsageError(
            "This dataset has num_shards, and Accelerate would shard it a second time and lose "
            "rows. Leave out num_shards, or do not give its loader to accelerator.prepare."
        )
    if getattr(loader, "next_iter_state", None):
        warn(
            "Accelerate's use_stateful_dataloader keeps neither the epoch nor the exact place of "
            "an iterable dataset, so rows may be lost or repeated. To resume exactly, call the "
            "loader's set_epoch, and then accelerator.skip_first_batches."
        )


def _nested(dataset: Any) -> Iterator[Any]:
    """Itself, and any that it wraps, as Accelerate's does."""
    yield dataset
    inner = getattr(dataset, "__dict__", {}).get("dataset")
    if isinstance(inner, torch.utils.data.IterableDataset) and inner is not dataset:
        yield from _nested(inner)
