"""A pipeline as a dataset of PyTorch's."""

import ctypes
import multiprocessing
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from mindrecord._extras import require
from mindrecord.dataset import _arguments as check
from mindrecord.dataset._checkpoint import seed_of
from mindrecord.dataset._iterators import as_dicts, read_rows, start_pass, visible_names
from mindrecord.dataset._run import Pass, Run
from mindrecord.dataset._sources import Sampled
from mindrecord.dataset._spans import stride
from mindrecord.dataset._stage import Stage

if TYPE_CHECKING:
    import torch
    from torch.utils.data import IterableDataset
else:
    torch = require("torch", "torch")
    IterableDataset = torch.utils.data.IterableDataset


class TorchDataset(IterableDataset[dict[str, Any]]):  # type: ignore[misc]
    """Worker w of n gives the rows w, w + n, and so on, which the loader takes in turn."""

    def __init__(self, stage: Stage) -> None:
        self._stage, self._seed = stage, seed_of(stage)
        self._clock = _SharedClock()
        stage.follow(self._clock.read)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. This reaches persistent workers too."""
        self._clock.set(check.integer("epoch", epoch))

    def __len__(self) -> int:
        if self._stage.endless:
            raise TypeError("A dataset that repeats without end has no length.")
        with Run(1) as run:
            return self._stage.size(Pass(run, self._seed, self._clock.upcoming(self._stage)))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        info = torch.utils.data.get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        if not _is_divisible(self._stage):
            if worker:
                return iter(())
            workers = 1
        # Joined now, and not at the first row, which an abandoned worker may never be asked for.
        epoch = self._clock.join(self._stage, worker, workers)
        run = Run(1) if workers > 1 else start_pass(self._stage).run
        return self._rows(Pass(run, self._seed, epoch), worker, workers)

    def _rows(self, current: Pass, worker: int, workers: int) -> Iterator[dict[str, Any]]:
        stage, names = self._stage, visible_names(self._stage)
        yield from map(
            _for_torch,
            read_rows(stage, current, names, as_dicts, lambda s: stride(s, worker, workers)),
        )
        self._clock.finish()


class _Passes(ctypes.Structure):
    _fields_ = (
        ("set_at", ctypes.c_int64),
        ("next_epoch", ctypes.c_int64),
        ("running_epoch", ctypes.c_int64),
        ("unfinished", ctypes.c_int64),
        ("awaited", ctypes.c_bool * check.MAX_WORKERS),
    )


class _SharedClock:
    """The epoch, where workers can move it on: they have only copies of the pipeline."""

    def __init__(self) -> None:
        # A lock of the spawn context can go to workers that start in any way.
        context = multiprocessing.get_context("spawn")
        self._lock, self._passes = context.RLock(), context.RawValue(_Passes)

    def read(self) -> tuple[int, int]:
        return self._passes.set_at, self._passes.next_epoch

    def set(self, epoch: int) -> None:
        with self._lock:
            self._passes.set_at, self._passes.next_epoch = time.monotonic_ns(), epoch

    def upcoming(self, stage: Stage) -> int:
        return max(self.read(), *(step.clock for step in stage.walk()))[1]

    def join(self, stage: Stage, worker: int, workers: int) -> int:
        """The pass's epoch. A worker that is not awaited starts a new pass."""
        passes = self._passes
        with self._lock:
            if not passes.awaited[worker]:
                passes.running_epoch, passes.unfinished = self.upcoming(stage), workers
                passes.awaited[:] = [number < workers for number in range(check.MAX_WORKERS)]
            passes.awaited[worker] = False
            return int(passes.running_epoch)

    def finish(self) -> None:
        with self._lock:
            self._passes.unfinished -= 1
            if not self._passes.unfinished:
                self.set(self._passes.running_epoch + 1)


def _is_divisible(stage: Stage) -> bool:
    """Where users' code chooses the rows, it might choose others in each worker."""
    own = any(isinstance(step, Sampled) and step.has_users_sampler for step in stage.walk())
    return not (own or stage.streams)


def _for_torch(cell: Any) -> Any:
    """Numbers as tensors; text and bytes as Python's own, in lists if batched."""
    if isinstance(cell, dict):
        return {key: _for_torch(value) for key, value in cell.items()}
    if not isinstance(cell, np.ndarray):
        return cell
    if cell.dtype.kind == "S" and cell.shape[-1:] == (1,):
        return cell.tobytes() if cell.ndim == 1 else list(map(_for_torch, cell))
    if cell.dtype.kind not in "biufc":
        return (cell[..., 0] if cell.dtype == object and cell.shape[1:] == (1,) else cell).tolist()
    # PyTorch can do next to nothing with these two types.
    dtype = np.int64 if cell.dtype in (np.uint16, np.uint32) else None
    return torch.from_numpy(np.require(cell, dtype, ["C", "W"]))
