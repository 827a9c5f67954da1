"""What features some records have. It takes all of them to tell."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from mindrecord.errors import DataError
from mindrecord.sources.tfrecord_framing import RecordFiles
from mindrecord.sources.tfrecord_messages import BYTES, INTS, Key, parse

MAX_FEATURES = 10_000


class Tally:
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
        """Return whether it has a kind."""
        if (kind := feature.WhichOneof("kind")) is None:
            return False
        items = getattr(feature, kind).value
        size = len(items)
        self.sizes.add(size)
        (self.kinds if size else self.empty_kinds)[kind] = None
        if kind == BYTES and self.is_text:
            self._add_text(items[:])
        return True

    def _add_text(self, items: Sequence[bytes]) -> None:
        try:
            text = b"\n".join(items).decode()
        except UnicodeDecodeError:
            self.is_text = False
        else:
            self.is_text = "\0" not in text  # Raw pixels and masks can pass for UTF-8.
            self.longest_text = max(self.longest_text, len(text))


class Survey:
    """It passes over bad records, which are reported when their values are asked for."""

    def __init__(self, files: RecordFiles) -> None:
        faults: deque[DataError] = deque(maxlen=1)
        features: dict[str, Tally] = defaultdict(Tally)
        lists: dict[str, Tally] = defaultdict(Tally)
        self.records = 0
        for record in files.scan(faults.append):
            try:
                (example,) = parse([record])
            except DataError as error:
                faults.append(error)
                continue
            self.records += 1
            for name, feature in example.features.items():
                tally = features[name]
                tally.records += tally.add(feature)
            for name, steps in example.lists.items():
                tally = lists[name]
                tally.records += 1
                for step in steps:
                    if not tally.add(step):
                        tally.sizes.add(0)
            if len(features) + len(lists) > MAX_FEATURES:
                raise DataError(f"{record}: there are more than {MAX_FEATURES:,} feature names.")
        if not features and not lists:
            raise faults[0] if faults else DataError(f"{files.files[0].path} holds no features.")

        tallies = {Key(name): tally for name, tally in features.items()}
        tallies |= {Key(name, sequence=True): tally for name, tally in lists.items()}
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
