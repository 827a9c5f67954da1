"""What the shards hold, found by a pass over their headers. A tar file has no index or schema."""

import zlib
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from mindrecord.errors import DataError, warn
from mindrecord.sources.folders import a_few, legible
from mindrecord.sources.webdataset.samples import MAX_SUFFIXES, samples, too_many_suffixes
from mindrecord.sources.webdataset.tar import Damage

_EXAMPLES = 3


@dataclass(frozen=True)
class Shard:
    path: Path
    #: The samples before any damage, bad ones included, and the bytes of their members.
    count: int
    size: int
    fingerprint: str


class ShardSurvey:
    """One tar file. It keeps 12 bytes for each sample."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage: DataError | None = None
        #: By reason, how many members are in no sample, and the first of them.
        self.skipped: Counter[str] = Counter()
        self.first_skipped: dict[str, list[str]] = defaultdict(list)
        #: A number for each combination of suffixes. Bad samples have the empty one.
        self.layouts: dict[tuple[str, ...], int] = {}
        #: For each sample, the hash of its key and the number of its layout.
        self.key_hashes, self.layout_numbers = array("q"), array("i")
        self.shard = self._read()

    def _read(self) -> Shard:
        size = checksum = 0
        key = None
        suffixes: set[str] = set()
        try:
            for sample in samples(self.path, on_skip=self._skip):
                key, layout = sample.key, () if sample.fault else tuple(sample.members)
                if layout not in self.layouts:
                    self.layouts[layout] = len(self.layouts)
                    suffixes.update(layout)
                    if len(suffixes) > MAX_SUFFIXES:
                        raise too_many_suffixes(self.path, f"{key}.{layout[-1]}")
                self.key_hashes.append(hash(key))
                self.layout_numbers.append(self.layouts[layout])
                size += sample.size
                checksum = zlib.crc32(ascii((key, sample.size)).encode(), checksum)
        except Damage as damage:
            if damage.spoils_all or key is None:
                self.damage = DataError(f"{self.path} cannot be read: {damage}.")
                self.layouts.clear()
                del self.key_hashes[:], self.layout_numbers[:]
                return Shard(self.path, 0, 0, "unreadable")
            after = f"after the sample {legible(key)!r}"
            self.damage = DataError(f"{self.path} cannot be read {after}: {damage}.")
        # Only the time tells of a label that was changed to another of its length.
        fingerprint = f"{checksum} {self.path.stat().st_mtime_ns}"
        return Shard(self.path, len(self.key_hashes), size, fingerprint)

    def _skip(self, name: str, why: str) -> None:
        self.skipped[why] += 1
        if self.skipped[why] <= _EXAMPLES:
            self.first_skipped[why].append(f"{name} in {self.path.name}")


def suffixes_of(surveys: Iterable[ShardSurvey]) -> dict[str, bool]:
    """The suffixes in sorted order, each with whether any sample lacks it."""
    layouts: set[tuple[str, ...]] = set()
    having: Counter[str] = Counter()
    for survey in surveys:
        for layout in survey.layouts.keys() - layouts - {()}:
            layouts.add(layout)
            having.update(layout)
            if len(having) > MAX_SUFFIXES:
                raise too_many_suffixes(survey.path, f"*.{layout[-1]}")
    return {suffix: having[suffix] < len(layouts) for suffix in sorted(having)}


def report_skipped(source: Path, surveys: Sequence[ShardSurvey]) -> None:
    totals: Counter[str] = Counter()
    for survey in surveys:
        totals.update(survey.skipped)
    for why, total in totals.items():
        names = [name for survey in surveys for name in survey.first_skipped.get(why, ())]
        warn(f"Members left out of {source}, {why}: {a_few(names, of=total)}.")


def report_halves(surveys: Sequence[ShardSurvey]) -> None:
    """Warn of keys that come again with other members, which were surely meant to be one sample."""
    starts = np.cumsum([0, *(survey.shard.count for survey in surveys)])
    firsts = np.cumsum([0, *(len(survey.layouts) for survey in surveys)])
    layouts = [set(layout) for survey in surveys for layout in survey.layouts]
    hashes = np.concatenate([survey.key_hashes for survey in surveys])
    order = hashes.argsort(kind="stable")
    repeats = np.flatnonzero(np.diff(hashes[order]) == 0)
    if not len(repeats):
        return
    numbers = np.concatenate(
        [first + np.asarray(s.layout_numbers) for s, first in zip(surveys, firsts, strict=False)]
    )
    earlier, later = order[repeats], order[repeats + 1]
    pairs, which = np.unique(numbers[earlier] * len(layouts) + numbers[later], return_inverse=True)
    sets = (
        (layouts[one], layouts[other]) for one, other in (divmod(p, len(layouts)) for p in pairs)
    )
    are_halves = np.array([bool(one and other and not one & other) for one, other in sets])
    if len(halves := later[are_halves[which]]):
        row = int(halves.min())
        home = int(starts.searchsorted(row, side="right")) - 1
        path = surveys[home].path
        sample = next(islice(samples(path), row - starts[home], None))
        warn(
            f"{path}: the members of the sample {legible(sample.key)!r} are not neighbours, so it "
            f"falls apart into rows with missing values. Rows that repeat a key in this way: "
            f"{len(halves):,}. To join them, pack the files again in the order of their names."
        )
