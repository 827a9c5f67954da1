"""``mix``."""

from collections.abc import Sequence

from mindrecord import _arguments as check
from mindrecord.dataset._dataset import Dataset, as_datasets
from mindrecord.errors import UsageError
from mindrecord.pipeline.proportions import MAX_POSITIONS
from mindrecord.pipeline.stages.mixing import Mix


class MixDataset(Dataset):
    def laps(self) -> list[float]:
        """For each dataset, how often an epoch goes through it: 0.5 is half, and 2.0 is twice."""
        stage, current = self._stage, self._pipeline.next_pass()
        assert isinstance(stage, Mix)
        with current.executor:
            return stage.laps(current)


def mix(datasets: Sequence[Dataset], weights: Sequence[float], num_samples: int) -> MixDataset:
    """``num_samples`` rows of several datasets, in the proportions of ``weights`` at every point.

    A dataset that runs out starts again, reshuffled.

    Example:
        >>> large, small = (ds.MindDataset("out", split=name) for name in ("train", "val"))
        >>> ds.mix([large, small], weights=[3, 1], num_samples=96).laps()
        [1.5, 2.0]
    """
    first, *others = listed = as_datasets(datasets)
    given = [check.number("A weight", w, 0, 2**63) for w in check.sequence("weights", weights)]
    if len(given) != len(listed):
        raise UsageError(f"There are {len(given)} weights for {len(listed)} datasets.")
    if not any(given):
        raise UsageError("The weights must not all be zero.")
    rows = check.integer("num_samples", num_samples, 1, MAX_POSITIONS)
    stage = Mix([dataset._stage for dataset in listed], given, rows)
    return first._then_a(MixDataset, "mix", stage, others)
