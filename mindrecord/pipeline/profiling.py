"""``profile``: how fast a pipeline is, and where its time goes."""

import math
import time
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass

from mindrecord.pipeline import timing
from mindrecord.pipeline.executor.task import Runs
from mindrecord.pipeline.iterators import read
from mindrecord.pipeline.pipeline import Pipeline
from mindrecord.pipeline.spans import take
from mindrecord.pipeline.stage import Stage
from mindrecord.pipeline.stages.batching import Batched
from mindrecord.pipeline.stages.bucketing import Bucketed
from mindrecord.pipeline.stages.filtering import Filter
from mindrecord.pipeline.stages.generators import Generated
from mindrecord.storage.system import core_count

_SECONDS = 2
_LABELS: dict[Hashable, str] = {
    timing.FUSED: "image operators, fused",
    timing.OTHER: "ordering and handing over",
}
#: A function that keeps between these numbers of cores busy on any number of threads holds the GIL.
_GIL_CORES = 0.2, 1.25


@dataclass(frozen=True, repr=False)
class Profile:
    """What ``profile`` found. Print it for a report."""

    #: Rows before batching.
    rows: int
    #: How long the pipeline ran.
    seconds: float
    #: Each stage's name and its share of the working time, in the pipeline's order.
    shares: list[tuple[str, float]]
    #: What would make it faster, if a Python function is the limit.
    advice: str | None

    @property
    def rows_per_second(self) -> float:
        """The speed of the whole pipeline."""
        return self.rows / self.seconds

    def __repr__(self) -> str:
        lines = [f"{self.rows_per_second:,.0f} rows/s ({self.rows:,} in {self.seconds:.2f} s)"]
        lines += [f"{share:5.0%}  {name}" for name, share in self.shares]
        return "\n".join([*lines, self.advice] if self.advice else lines)


def profile(pipeline: Pipeline, batches: int | None) -> Profile:
    """By default it runs for about two seconds. The epoch stays as it is."""
    stopwatch, stage = timing.Stopwatch(), pipeline.stage
    executor = stage.new_executor(stopwatch=stopwatch)
    is_batched = any(isinstance(each, Batched | Bucketed) for each in stage.walk())
    current = pipeline.next_pass().on(executor)
    chunks = read(stage, current, lambda spans: take(spans, batches) if batches else spans)
    rows, start, patience = 0, time.perf_counter(), math.inf if batches else _SECONDS
    with stopwatch.charging(timing.OTHER):
        for chunk, _ in chunks:
            firsts = chunk.columns[stage.names[0]]
            rows += sum(map(_batch_size, firsts)) if is_batched else len(chunk)
            if time.perf_counter() - start > patience:
                break
    seconds, laps = time.perf_counter() - start, list(stopwatch.laps)
    chunks.close()

    spent: dict[Hashable, float] = defaultdict(float)
    for lap in laps:
        # Our bookkeeping waits for nothing but the GIL, which is another stage's doing.
        spent[lap.account] += lap.processor_seconds if lap.account == timing.OTHER else lap.seconds
    labels: dict[Hashable, str] = {id(each): each.label for each in stage.walk()}
    total, labels = sum(spent.values()), labels | _LABELS
    shares = [
        (label, spent[account] / total) for account, label in labels.items() if spent[account]
    ]
    slowest, advice = max(stage.walk(), key=lambda each: spent[id(each)]), None
    if spent[id(slowest)] == max(spent.values()):
        cores = sum(lap.processor_seconds for lap in laps if lap.account == id(slowest)) / seconds
        advice = _advice(slowest, cores, executor.workers)
    return Profile(rows, seconds, shares, advice)


def _batch_size(cell: object) -> int:
    while isinstance(cell, dict) and cell:
        cell = next(iter(cell.values()))
    return int((*getattr(cell, "shape", ()), 1)[0])


def _advice(stage: Stage, cores: float, workers: int) -> str | None:
    """For the stage that takes most of the time, and keeps so many cores busy."""
    limit, runs = f"The limit is {stage.label}", stage.placement.runs
    if isinstance(stage, Generated):
        return (
            f"{limit}, which runs on one thread. Give GeneratorDataset an object with __getitem__ "
            "and __len__, or move the work to a map, and several processes can share it."
        )
    if runs not in (Runs.ON_THREADS, Runs.IN_PROCESSES):
        return None
    workers = min(stage.placement.workers or workers, workers)
    if cores < _GIL_CORES[0]:
        return f"{limit}, which mostly waits. More than num_parallel_workers={workers} would help."
    if runs is Runs.ON_THREADS and cores < _GIL_CORES[1] and core_count() > 1:
        where = "move its work to a map with" if isinstance(stage, Filter) else "give it"
        more = " and more than one worker" if workers == 1 else ""
        return (
            f"{limit}, a Python function that uses only one core. Processes would help: "
            f"{where} python_multiprocessing=True{more}."
        )
    if workers < core_count():
        return f"{limit}. It has num_parallel_workers={workers}, and {core_count()} cores to use."
    return f"{limit}, a Python function that already has a worker for every core."
