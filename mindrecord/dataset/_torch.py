"""A pipeline as a dataset of PyTorch's."""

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

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. This reaches persistent workers too."""
        self._clock.set(time.monotonic_ns(), check.integer("epoch", epoch))

    def __len__(self) -> int:
        if self._stage.endless:
            raise TypeError("A dataset that repeats without end has no length.")
        with Run(1) as run:
            return self._stage.size(Pass(run, self._seed, self._clock.upcoming(self._stage)))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        info = torch.utils.data.get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        # Joined now, and not at the first row, which an abandoned worker may never be asked for.
        epoch = self._clock.join(self._stage, worker, workers)
        run = Run(1) if info else start_pass(self._stage).run
        return self._rows(Pass(run, self._seed, epoch), worker, workers)

    def _rows(self, current: Pass, worker: int, workers: int) -> Iterator[dict[str, Any]]:
        stage, names = self._stage, visible_names(self._stage)
        yield from map(
            _for_torch,
            read_rows(stage, current, names, as_dicts, lambda s: stride(s, worker, workers)),
        )
        self._clock.finish()


class _SharedClock:
    """The epoch, where workers can move it on: they have only copies of the pipeline."""

    _SET_AT, _NEXT, _RUNNING, _UNFINISHED, _JOINED = range(5)

    def __init__(self) -> None:
        # A lock of the spawn context can go to workers that start in any way.
        context = multiprocessing.get_context("spawn")
        self._cells = context.Array("q", self._JOINED + check.MAX_WORKERS)

    def set(self, at: int, epoch: int) -> None:
        with self._cells.get_lock():
            self._cells[self._SET_AT], self._cells[self._NEXT] = at, epoch

    def upcoming(self, stage: Stage) -> int:
        own = self._cells[self._SET_AT], self._cells[self._NEXT]
        return int(max(own, *(step.clock for step in stage.walk()))[1])

    def join(self, stage: Stage, worker: int, workers: int) -> int:
        """The pass's epoch. The first worker to come, or to come again, starts a pass."""
        cells = self._cells
        with cells.get_lock():
            if not cells[self._JOINED + worker]:
                cells[self._RUNNING], cells[self._UNFINISHED] = self.upcoming(stage), workers
                cells[self._JOINED :] = [n < workers for n in range(check.MAX_WORKERS)]
            cells[self._JOINED + worker] = False
            return int(cells[self._RUNNING])

    def finish(self) -> None:
        with self._cells.get_lock():
            self._cells[self._UNFINISHED] -= 1
            if not self._cells[self._UNFINISHED]:
                self.set(time.monotonic_ns(), self._cells[self._RUNNING] + 1)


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
