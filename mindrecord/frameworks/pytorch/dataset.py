"""A pipeline as a dataset of PyTorch's."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from mindrecord import _arguments as check
from mindrecord._extras import require
from mindrecord.errors import UsageError
from mindrecord.format.values import is_bfloat16
from mindrecord.frameworks.pytorch import trainers
from mindrecord.frameworks.pytorch.passes import Passes
from mindrecord.pipeline import checkpoint, settings
from mindrecord.pipeline.chunks import Chunk
from mindrecord.pipeline.columns import present
from mindrecord.pipeline.iterators import as_dicts, read
from mindrecord.pipeline.pipeline import Pipeline
from mindrecord.pipeline.spans import skip, stride
from mindrecord.pipeline.stage import CHANCE_SEEDS, Pass, Stage
from mindrecord.pipeline.stages.reading import seed_of
from mindrecord.pipeline.stages.sampling import ranks_of, with_users_samplers

if TYPE_CHECKING:
    import torch
    from torch.utils.data import IterableDataset
else:
    torch = require("torch", "torch")
    IterableDataset = torch.utils.data.IterableDataset

_STATE_VERSION = 1


class TorchDataset(IterableDataset[dict[str, Any]]):  # type: ignore[misc]
    """Worker w of n gives the rows w, w + n, and so on, which the loader takes in turn."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._stage = pipeline, pipeline.stage
        self._passes = Passes(seed_of(pipeline.stage))
        pipeline.epochs.follow(self._passes.read)
        trainers.watch_loaders(TorchDataset)
        self._agree_on_seed()

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. This reaches persistent workers too."""
        trainers.check_accelerate(self, has_shards=ranks_of(self._stage) > 1)
        self._passes.choose(check.integer("epoch", epoch))

    def __len__(self) -> int:
        if self._stage.endless:
            raise TypeError("A dataset that repeats without end has no length.")
        with self._stage.new_executor(workers=1) as executor:
            return self._stage.size(Pass(executor, self._passes.seed, self._next_epoch))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        info = torch.utils.data.get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        if not _is_divisible(self._stage):
            if worker:
                return iter(())
            workers = 1
        return _Rows(self._pipeline, self._passes, worker, workers)

    @property
    def _next_epoch(self) -> int:
        return max(self._passes.read(), self._pipeline.epochs.mark)[1]

    def _before_first_pass(self) -> None:
        self._agree_on_seed()
        # A fit that goes on from a checkpoint does not begin with epoch 0.
        if self._next_epoch == 0 and (epoch := trainers.lightnings_epoch()):
            self._passes.choose(epoch)

    def _on_batch(self, number: int, rows: int) -> None:
        if number == 1:
            self._passes.note_peek(rows)
        elif number == 2:
            self._passes.note_use()

    def _agree_on_seed(self) -> None:
        if self._passes.seed >= CHANCE_SEEDS and trainers.is_in_group():
            self._passes.seed = settings.DEFAULT_SEED


class _State(msgspec.Struct, frozen=True):
    version: int
    seed: int
    epoch: int
    ranks: int
    workers: int
    delivered: int
    #: The pipeline's own checkpoint at the start of the pass, as JSON. A generator has none.
    start: str | None


class _Rows:
    """One worker's share of a pass. ``StatefulDataLoader`` saves and loads its state."""

    def __init__(self, pipeline: Pipeline, passes: Passes, worker: int, workers: int) -> None:
        self._pipeline, self._passes, self._share = pipeline, passes, (worker, workers)
        # Joined now, and not at the first row, which an abandoned worker may never be asked for.
        epoch = passes.join(pipeline.epochs.mark, worker, workers)
        executor = pipeline.stage.new_executor(workers=1 if workers > 1 else None)
        self._pass, self._delivered = Pass(executor, passes.seed, epoch), 0
        self._rows: Iterator[dict[str, Any]] | None = None

    def __iter__(self) -> "_Rows":
        return self

    def __next__(self) -> dict[str, Any]:
        if self._rows is None:
            share, done = self._share, self._delivered
            chunks = read(self._pipeline.stage, self._pass, lambda s: skip(stride(s, *share), done))
            self._rows = _rows_of(chunks, self._pipeline.visible_names, self._passes)
        row = next(self._rows)
        self._delivered += 1
        return row

    def state_dict(self) -> dict[str, Any]:
        current, ranks = self._pass, ranks_of(self._pipeline.stage)
        place = current.seed, current.epoch, ranks, self._share[1], self._delivered
        return msgspec.structs.asdict(_State(_STATE_VERSION, *place, self._start))

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        if saved.get("version", 0) > _STATE_VERSION:
            raise UsageError("This state is from a later release; upgrade mindrecord to load it.")
        state = msgspec.convert(saved, _State)
        then, now = (state.ranks, state.workers), (ranks_of(self._pipeline.stage), self._share[1])
        if then != now:
            raise UsageError(f"The state has {then} ranks and workers, and this loader has {now}.")
        if state.start:
            checkpoint.restore(self._pipeline, msgspec.json.decode(state.start))
        self._pass = replace(self._pass, seed=state.seed, epoch=state.epoch)
        self._delivered, self._passes.seed = state.delivered, state.seed
        self._passes.resume(state.epoch, has_begun=state.delivered > 0)
        vars(self).pop("_start", None)

    @cached_property
    def _start(self) -> str | None:
        """A loader asks for the state after every batch, whether or not anyone will save it."""
        with suppress(UsageError):
            return msgspec.json.encode(
                checkpoint.save(self._pipeline.stage, self._pass, 0)
            ).decode()
        return None


def _rows_of(
    chunks: Generator[tuple[Chunk, bool], None, None], names: list[str], passes: Passes
) -> Iterator[dict[str, Any]]:
    count, last_row = 0, []
    for chunk, is_last in chunks:
        rows, count = list(as_dicts(chunk, names)), count + len(chunk)
        last_row = [rows.pop()] if is_last else []
        yield from map(_row_for_torch, rows)
    # Before the last row goes out, as a trainer may not ask for one more.
    passes.finish(count)
    yield from map(_row_for_torch, last_row)


def _is_divisible(stage: Stage) -> bool:
    """Where users' code chooses the rows, it might choose others in each worker."""
    return not (with_users_samplers(stage) or stage.streams)


def _row_for_torch(row: dict[str, Any]) -> dict[str, Any]:
    return {name: _for_torch(present(cell, name)) for name, cell in row.items()}


def _for_torch(cell: Any) -> Any:
    """Numbers as tensors; text, bytes and JSON as Python's own, in lists if batched."""
    if isinstance(cell, dict):
        return {key: _for_torch(value) for key, value in cell.items()}
    if not isinstance(cell, np.ndarray):
        return cell
    if cell.dtype.kind == "S" and cell.shape[-1:] == (1,):
        return cell.tobytes() if cell.ndim == 1 else list(map(_for_torch, cell))
    if is_bfloat16(cell.dtype):
        return _for_torch(cell.view(np.int16)).view(torch.bfloat16)
    if cell.dtype.kind not in "biufc":
        return (cell[..., 0] if cell.dtype == object and cell.shape[1:] == (1,) else cell).tolist()
    # PyTorch can do next to nothing with these two types.
    dtype = np.int64 if cell.dtype in (np.uint16, np.uint32) else None
    return torch.from_numpy(np.require(cell, dtype, ["C", "W"]))
