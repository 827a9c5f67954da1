"""Which features some TFRecord files have, found by a pass over all their records."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from mindrecord._parallel import Mapper
from mindrecord.errors import DataError
from mindrecord.sources.tfrecord.framing import Outline, RecordFile, RecordFiles
from mindrecord.sources.tfrecord.messages import BYTES, INTS, Key, parse

MAX_FEATURES = 10_000


class FeatureTally:
    """What was seen under one key."""

    def __init__(self) -> None:
        #: The kinds of the lists that held anything, and of those that did not, as they came.
        self.kinds: dict[str, None] = {}
        self.empty_kinds: dict[str, None] = {}
        #: The numbers of items in a feature, or in a step of a feature list.
        self.sizes: set[int] = set()
        self.records = 0
        self.is_text = True
        self.longest_text = 0

    @property
    def kind(self) -> str:
        return next(iter(self.kinds or self.empty_kinds), INTS)

    @property
    def size(self) -> int | None:
        """The number of items, if there are some and it never varies."""
        return max(self.sizes) or None if len(self.sizes) == 1 else None

    def add(self, feature: Any) -> bool:
        """Count one feature. Returns False if it has no kind, which makes it absent."""
        if (kind := feature.WhichOneof("kind")) is None:
            return False
        items = getattr(feature, kind).value
        size = len(items)
        self.sizes.add(size)
        (self.kinds if size else self.empty_kinds)[kind] = None
        if kind == BYTES and self.is_text:
            self._add_text(items[:])
        return True

    def extend(self, later: "FeatureTally") -> None:
        self.kinds |= later.kinds
        self.empty_kinds |= later.empty_kinds
        self.sizes |= later.sizes
        self.records += later.records
        self.is_text &= later.is_text
        self.longest_text = max(self.longest_text, later.longest_text)

    def _add_text(self, items: Sequence[bytes]) -> None:
        try:
            text = b"\n".join(items).decode()
        except UnicodeDecodeError:
            self.is_text = False
        else:
            self.is_text = "\0" not in text  # Raw pixels and masks can pass for UTF-8.
            self.longest_text = max(self.longest_text, len(text))


class FeatureSurvey:
    """A tally for each key. Bad records are passed over here; a scan reports them later."""

    def __init__(self, files: RecordFiles, mapper: Mapper = map) -> None:
        tallies: dict[Key, FeatureTally] = defaultdict(FeatureTally)
        self.records, fault = 0, None
        for file, found in zip(files.files, mapper(_survey_file, files.files), strict=True):
            file.outline, fault = found.outline, found.fault or fault
            self.records += found.records
            for key, tally in found.tallies.items():
                tallies[key].extend(tally)
            _check_count(len(tallies), file.path)
        if not tallies:
            raise fault or DataError(f"{files.files[0].path} holds no features.")
        self.tallies = dict(sorted(tallies.items()))

    def labels(self) -> dict[str, Key]:
        """A column name for each key: its own, but for a list that shares it with a feature."""
        taken = {key.name for key in self.tallies}
        labels: dict[str, Key] = {}
        for key in self.tallies:
            label = key.name
            while label in labels or (label != key.name and label in taken):
                label += "_list"
            labels[label] = key
        return labels


class _FileSurvey(NamedTuple):
    tallies: dict[Key, FeatureTally]
    records: int
    outline: Outline
    #: That of the last bad record.
    fault: DataError | None


def _survey_file(file: RecordFile) -> _FileSurvey:
    faults: deque[DataError] = deque(maxlen=1)
    features: dict[str, FeatureTally] = defaultdict(FeatureTally)
    lists: dict[str, FeatureTally] = defaultdict(FeatureTally)
    records = 0
    for record in file.scan(faults.append):
        try:
            (example,) = parse([record])
        except DataError as error:
            faults.append(error)
            continue
        records += 1
        for name, feature in example.features.items():
            tally = features[name]
            tally.records += tally.add(feature)
        for name, steps in example.lists.items():
            tally = lists[name]
            tally.records += 1
            for step in steps:
                if not tally.add(step):
                    tally.sizes.add(0)
        _check_count(len(features) + len(lists), record)
    tallies = {Key(name): tally for name, tally in features.items()}
    tallies |= {Key(name, sequence=True): tally for name, tally in lists.items()}
    return _FileSurvey(tallies, records, file.outline, faults[0] if faults else None)


def _check_count(names: int, place: object) -> None:
    if names > MAX_FEATURES:
        raise DataError(f"{place}: there are more than {MAX_FEATURES:,} feature names.")
