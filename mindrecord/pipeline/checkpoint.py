"""Checkpoints of iterators. docs/loading.md describes the format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any

import msgspec

from mindrecord.errors import UsageError
from mindrecord.pipeline.descriptions import Description, in_words
from mindrecord.pipeline.pipeline import Pipeline
from mindrecord.pipeline.stage import Pass, Progress, Stage
from mindrecord.pipeline.stages.batching import batch_sizes_of
from mindrecord.pipeline.stages.mixing import Mix
from mindrecord.pipeline.stages.reading import chosen_seed, origins
from mindrecord.pipeline.stages.sampling import ranks_of, with_users_samplers
from mindrecord.pipeline.stages.sequencing import Repeat

VERSION = 2


class State(msgspec.Struct, frozen=True, kw_only=True):
    version: int
    #: The sources and the stages. Version 1 has them in words.
    data: list[Description | str]
    pipeline: list[Description | str]
    batch_sizes: list[int]
    seed: int
    epoch: int
    #: The rules of order that this epoch began under. Version 1 lacks it.
    order_version: int = 1
    ranks: int
    #: What other sets of ranks delivered of this epoch, before this one took over.
    inherited: tuple[int, int]
    #: What each rank has delivered since.
    delivered: int
    #: Both together, as laps and source rows; None if the pipeline hides that.
    position: tuple[int, int] | None
    #: Digests of the orders that users' samplers drew for this epoch.
    drawn: list[str]


def save(stage: Stage, current: Pass, delivered: int) -> dict[str, Any]:
    with stage.new_executor(workers=1) as executor:
        current = current.on(executor)
        position = stage.progress(current, delivered) if delivered else current.done
        state = State(
            version=VERSION,
            data=[*_data(stage)],
            pipeline=[step.describe() for step in stage.walk()],
            batch_sizes=batch_sizes_of(stage),
            seed=current.seed,
            epoch=current.epoch,
            order_version=current.order_version,
            ranks=ranks_of(stage),
            inherited=(current.done.laps, current.done.rows),
            delivered=delivered,
            position=position and (position.laps, position.rows),
            drawn=_drawn(stage, current),
        )
    plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(state))
    return plain


def restore(pipeline: Pipeline, saved: Mapping[str, Any]) -> tuple[Pass, int, bool]:
    """Set the seed and the epoch.

    Returns the pass, how many of its rows to skip, and whether those had other draws than today's.
    """
    stage, state = pipeline.stage, _parse(saved)
    _require_same("data", state.data, _data(stage), _data_in_words)
    _require_same("pipeline", state.pipeline, [step.describe() for step in stage.walk()], in_words)
    if (chosen := chosen_seed(stage)) is not None:
        _require_same("seed", [state.seed], [chosen])
    with stage.new_executor(workers=1) as executor:
        current = Pass(executor, state.seed, state.epoch, order_version=state.order_version)
        if state.ranks == ranks_of(stage):
            _require_same("batch size", state.batch_sizes, batch_sizes_of(stage))
            done, delivered = Progress(*state.inherited), state.delivered
        elif state.position and (not any(state.position) or stage.progress(current, 0)):
            done, delivered = Progress(*state.position), 0
        else:
            raise UsageError(
                f"The checkpoint is from {state.ranks} ranks, and this pipeline has "
                f"{ranks_of(stage)}. It can change their number only between epochs."
            )
        current = replace(current, done=done)
        if state.drawn != _drawn(stage, current):
            raise UsageError(
                "Cannot resume exactly: the sampler drew another order than before the checkpoint."
            )
    for origin in origins(stage):
        origin.resumed_seed = state.seed
    pipeline.epochs.go_to(state.epoch)
    has_begun = bool(state.delivered or any(state.inherited))
    return current, delivered, has_begun and state.version == 1


def draws_choose_rows(stage: Stage) -> bool:
    choosing = (step for step in stage.walk() if step.needs_values)
    return any(earlier.draws for step in choosing for earlier in step.walk())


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


def _require_same(
    what: str, saved: Sequence[Any], present: Sequence[Any], words: Callable[[Any], str] = str
) -> None:
    def said(value: Any) -> str:
        try:
            return value if isinstance(value, str) else words(value)
        except (KeyError, TypeError, AttributeError):  # It is damaged, or from a later release.
            return str(value)

    for then, now in zip_longest(saved, present, fillvalue="nothing"):
        if then not in (now, said(now)):
            one, other = (then, now) if said(then) == said(now) else (said(then), said(now))
            raise UsageError(f"The {what} differs: the checkpoint has {one}, and here is {other}.")


def _data(stage: Stage) -> list[Description]:
    found = [origin.describe_data() for origin in origins(stage)]
    if None in found:
        raise UsageError(
            "A generator cannot be resumed exactly, as its own state is hidden. "
            "Give GeneratorDataset a source with __len__ and __getitem__."
        )
    return list(filter(None, found))


def _data_in_words(data: Description) -> str:
    return f"{data['rows']} rows, {data['fingerprint']}"


def _drawn(stage: Stage, current: Pass) -> list[str]:
    """Users' samplers might not draw the same order again."""
    merging = (
        step for step in stage.walk() if len(step.inputs) > 1 or isinstance(step, Repeat | Mix)
    )
    if any(map(with_users_samplers, merging)):
        raise UsageError(
            "With your own sampler before repeat, concat, zip or mix, no one can check that a "
            "resume is exact. Loop over the epochs, or give the sampler's rows as a list."
        )
    return [step.order_digest(current) for step in with_users_samplers(stage)]
