"""One numbering of the classes for all splits of a COCO dataset."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from mindrecord.errors import warn
from mindrecord.format.metadata import Metadata
from mindrecord.sources.folders import a_few
from mindrecord.sources.images.coco_split import ClassKey, Split
from mindrecord.sources.images.image_files import LABELS


class Classes:
    """Labels follow the category ids. Where files disagree on those, the names join them."""

    def __init__(self, source: Path, splits: Iterable[Split]) -> None:
        # The largest split leads, so that its numbering stays whatever the others have.
        largest_first = sorted(splits, key=lambda split: -len(split.images))
        listed = [pair for split in largest_first for pair in split.categories]
        self._by_id = {each.id: key for key, each in reversed(listed) if key.name is not None}
        details: dict[ClassKey, dict[str, Any]] = {}
        for key, category in sorted(listed, key=lambda pair: pair[0].name is None):
            known = details.setdefault(self._named(key), {})
            for name, value in msgspec.to_builtins(category).items():
                known.setdefault(name, value)
        clashing = {
            str(key.name): None
            for key, each in listed
            if key.name is not None
            and (self._by_id[each.id] != key or details[key]["id"] != each.id)
        }
        if clashing:
            warn(
                f"The files of {source} give different ids to their categories, such as "
                f"{a_few(list(clashing))}. Classes are joined by name."
            )
        ordered = details if clashing else sorted(details, key=lambda key: details[key]["id"])
        self._labels = {key: label for label, key in enumerate(ordered)}
        self._details = [details[key] for key in ordered]

    def labels(self, split: Split) -> list[int]:
        """The label of each of its categories."""
        return [self._labels[self._named(key)] for key, _ in split.categories]

    def metadata(self, split: Split) -> Metadata:
        """With each label's id as the split has it, or else as another has."""
        categories = list(self._details)
        pairs = zip(self.labels(split), split.categories, strict=True)
        for label, (_, category) in reversed(list(pairs)):
            categories[label] = categories[label] | {"id": category.id}
        origin = {"category_ids": [each["id"] for each in categories], "categories": categories}
        names = [str(each["name"]) for each in categories]
        return Metadata(classes={LABELS.name: names}, origin={"coco": origin})

    def _named(self, key: ClassKey) -> ClassKey:
        """A file that lists no categories means those of the others."""
        return self._by_id.get(key.number, key) if key.name is None else key
