"""Which rows the page shows: a random sample of each split, and an example of each class."""

import random
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mindrecord.inspection.page.classes import class_name
from mindrecord.inspection.statistics import ClassBalance
from mindrecord.storage.shards.source import StoredSource

#: With more, a picture would get too few bytes to be made out.
MAX_EXAMPLES = 5000
#: Up to so many examples in all, each split has its own.
_FEW_EXAMPLES = 600


class Sample(NamedTuple):
    """Rows of one split, numbered as in its files."""

    #: In the order that the page shows them.
    rows: list[int]
    #: Those of them that stand for a class.
    examples: set[int]


def choose_rows(
    splits: Mapping[str, StoredSource], balances: Mapping[str, ClassBalance], rows: int, seed: int
) -> dict[str, Sample]:
    """Examples of classes take up to half of each split's ``rows``. Any more are added to those."""
    examples = _examples(balances) if rows else {}
    samples = {}
    for name, source in splits.items():
        rng, own = random.Random(seed), examples.get(name, [])
        drawn = rng.sample(range(len(source)), min(len(source), rows))
        first = rng.sample(own, min(len(own), rows // 2))
        chosen = list(dict.fromkeys(first + source.stored(np.array(drawn, int)).tolist()))[:rows]
        rng.shuffle(chosen)
        samples[name] = Sample(list(dict.fromkeys(chosen + own)), set(own))
    return samples


def _examples(balances: Mapping[str, ClassBalance]) -> dict[str, list[int]]:
    """A row for each class, by split. Of too many classes, the rarest are preferred."""
    found = [
        (balance.counts[value], class_name(balance.labels, value), split, row)
        for split, balance in balances.items()
        for value, row in balance.examples.items()
    ]
    if len(found) > _FEW_EXAMPLES:
        # The split that has the most of a class gives its example.
        found = list({entry[1]: entry for entry in sorted(found)}.values())
    by_split: dict[str, set[int]] = {split: set() for split in balances}
    for _, _, split, row in sorted(found)[:MAX_EXAMPLES]:
        by_split[split].add(row)
    return {split: sorted(rows) for split, rows in by_split.items()}
