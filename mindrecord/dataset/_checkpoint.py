"""Checkpoints of iterators. docs/loading.md describes the format."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import msgspec

from mindrecord.dataset import config
from mindrecord.dataset._batching import Batched
from mindrecord.dataset._run import Pass, Progress, Run
from mindrecord.dataset._sequencing import Repeat
from mindrecord.dataset._sources import Origin, Sampled
from mindrecord.dataset._stage import Stage
from mindrecord.errors import UsageError

VERSION = 1


class State(msgspec.Struct, frozen=True, kw_only=True):
    version: int
    data: list[str]
    pipeline: list[str]
    batch_sizes: list[int]
    seed: int
    epoch: int
    ranks: int
    #: What other sets of ranks delivered of this epoch, before this one took over.
    inherited: tuple[int, int]
    #: What each rank has delivered since.
    delivered: int
    #: Both together, as laps and source rows; None if the pipeline hides that.
    position: tuple[int, int] | None
    #: Digests of the orders that users' samplers drew for this epoch.
    drawn: list[str]


def seed_of(stage: Stage) -> int:
    """Unseeded ranks agree on one seed; a lone reader has one by chance."""
    first = _origins(stage)[0]
    by_default = config.get_seed() if ranks_of(stage) > 1 else first.chance_seed
    seeds = _chosen_seed(stage), first.resumed_seed, by_default
    return next(seed for seed in seeds if seed is not None)


def save(stage: Stage, current: Pass, delivered: int) -> dict[str, Any]:
    position = stage.progress(current, delivered) if delivered else current.done
    state = State(
        version=VERSION,
        data=_data(stage),
        pipeline=[step.describe() for step in stage.walk()],
        batch_sizes=_batch_sizes(stage),
        seed=current.seed,
        epoch=current.epoch,
        ranks=ranks_of(stage),
        inherited=(current.done.laps, current.done.rows),
        delivered=delivered,
        position=position and (position.laps, position.rows),
        drawn=_drawn(stage, current),
    )
    plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(state))
    return plain


def restore(stage: Stage, saved: Mapping[str, Any]) -> tuple[Progress, int]:
    """Set the seed and the epoch. Returns what sources leave out, and how many rows to skip."""
    state = _parse(saved)
    _require_same("data", state.data, _data(stage))
    _require_same("pipeline", state.pipeline, [step.describe() for step in stage.walk()])
    if (chosen := _chosen_seed(stage)) is not None:
        _require_same("seed", [state.seed], [chosen])
    with Run(1) as run:
        current = Pass(run, state.seed, state.epoch)
        if state.ranks == ranks_of(stage):
            _require_same("batch size", state.batch_sizes, _batch_sizes(stage))
            place = Progress(*state.inherited), state.delivered
        elif state.position and (not any(state.position) or stage.progress(current, 0)):
            place = Progress(*state.position), 0
        else:
            raise UsageError(
                f"The checkpoint is from {state.ranks} ranks, and this pipeline has "
                f"{ranks_of(stage)}. It can change their number only between epochs."
            )
        if state.drawn != _drawn(stage, replace(current, done=place[0])):
            raise UsageError(
                "Cannot resume exactly: the sampler drew another order than before the checkpoint."
            )
    for origin in _origins(stage):
        origin.resumed_seed = state.seed
    stage.set_epoch(state.epoch)
    return place


def _parse(saved: Mapping[str, Any]) -> State:
    version = saved.get("version") if isinstance(saved, Mapping) else None
    if isinstance(version, int) and version > VERSION:
        raise UsageError(f"The checkpoint has version {version}; upgrade mindrecord to load it.")
    try:
        state = msgspec.convert(saved, State)
    except msgspec.ValidationError as error:
        raise UsageError(f"This is not a checkpoint of an iterator: {error}.") from None
    if min(state.epoch, state.delivered, *state.inherited, *(state.position or ())) < 0:
        raise UsageError("This is not a checkpoint of an iterator: it counts below zero.")
    return state


def _require_same(what: str, saved: list[Any], present: list[Any]) -> None:
    for then, now in zip_longest(saved, present, fillvalue="nothing"):
        if then != now:
            raise UsageError(f"The {what} differs: the checkpoint has {then}, and here is {now}.")


def _origins(stage: Stage) -> list[Origin]:
    return [step for step in stage.walk() if isinstance(step, Origin)]


def _chosen_seed(stage: Stage) -> int | None:
    seeds = (origin.chosen_seed for origin in _origins(stage))
    return next((seed for seed in seeds if seed is not None), config._seed)


def ranks_of(stage: Stage) -> int:
    return max((step.ranks for step in stage.walk() if isinstance(step, Sampled)), default=1)


def _data(stage: Stage) -> list[str]:
    fingerprints = [origin.fingerprint() for origin in _origins(stage)]
    if None in fingerprints:
        raise UsageError(
            "A generator cannot be resumed exactly, as its own state is hidden. "
            "Give GeneratorDataset a source with __len__ and __getitem__."
        )
    return list(map(str, fingerprints))


def _batch_sizes(stage: Stage) -> list[int]:
    sizes = [step.batch_size for step in stage.walk() if isinstance(step, Batched)]
    return [size for size in sizes if isinstance(size, int)]


def _drawn(stage: Stage, current: Pass) -> list[str]:
    """Users' samplers might not draw the same order again."""

    def users(last: Stage) -> list[Sampled]:
        return [s for s in last.walk() if isinstance(s, Sampled) and s.has_users_sampler]

    if any(
        users(step) for step in stage.walk() if len(step.inputs) > 1 or isinstance(step, Repeat)
    ):
        raise UsageError(
            "With your own sampler before repeat, concat or zip, no one can check that a resume "
            "is exact. Loop over the epochs, or give the sampler's rows as a list."
        )
    return [step.witness(current) for step in users(stage)]
