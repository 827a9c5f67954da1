"""The class names that TensorFlow Datasets keeps beside its records."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from mindrecord.errors import DataError, warn
from mindrecord.sources.account import claim
from mindrecord.sources.folders import MAX_LIST_BYTES, entries, read_lines
from mindrecord.sources.pointers import refuse_pointers
from mindrecord.sources.tfrecord.framing import RecordFiles
from mindrecord.sources.tfrecord.messages import INTS, parse
from mindrecord.storage.source import ignore

_NAMES = ".labels.txt"
_FEATURES = "features.json"
#: TFDS gives every record every feature, so a few show them all.
_RECORDS_TO_READ = 16


def tfds_classes(records: RecordFiles) -> dict[str, list[str]]:
    """By feature, its class names. ``objects-label.labels.txt`` has those of ``objects/label``."""
    lists = [
        found
        for folder in dict.fromkeys(file.path.parent for file in records.files)
        for found in _lists_in(folder)
    ]
    features = _integer_features(records) if lists else {}
    classes: dict[str, tuple[list[str], Path]] = {}
    for name, names, path in lists:
        if feature := features.get(_file_stem(name)):
            first_names, first = classes.setdefault(feature, (names, path))
            if names != first_names:
                raise DataError(
                    f"{first} and {path} number the classes of {feature!r} differently. "
                    "Convert their folders one by one."
                )
            claim([path])
    return {feature: names for feature, (names, _) in classes.items()}


def _lists_in(folder: Path) -> Iterator[tuple[str, list[str], Path]]:
    """Each feature's name, its class names, and the file that has them."""
    files = [name for name in entries(folder)[1] if name == _FEATURES or name.endswith(_NAMES)]
    refuse_pointers(folder / name for name in files)
    declared = dict(_declared(folder / _FEATURES)) if _FEATURES in files else {}
    for name, settings in declared.items():
        if isinstance(names := settings.get("names"), list) and names:
            yield name, list(map(str, names)), folder / _FEATURES
    for file in files:
        if file.endswith(_NAMES):
            name, names = file.removesuffix(_NAMES), [line for _, line in read_lines(folder / file)]
            settings = declared.get(_file_stem(name), {})
            count = settings.get("numClasses") or settings.get("num_classes") or len(names)
            if str(count) != str(len(names)):
                warn(f"{folder / file} has {len(names):,} names, but {_FEATURES} says {count}.")
            elif names:
                yield name, names, folder / file


def _declared(path: Path) -> list[tuple[str, dict[str, Any]]]:
    """The settings of each ``ClassLabel``, in today's form of the file or in the older one."""

    def search(route: tuple[str, ...], feature: Any) -> Iterator[tuple[str, dict[str, Any]]]:
        match feature:
            case {"classLabel": dict(settings)}:
                yield _file_stem("/".join(route)), settings
            case {"type": str(kind), "content": dict(settings)} if kind.endswith("ClassLabel"):
                yield _file_stem("/".join(route)), settings
            case {"sequence": {"feature": inner}} | {"content": {"feature": inner, "length": _}}:
                yield from search(route, inner)
            case {"featuresDict": {"features": dict(members)}} | {"content": dict(members)}:
                for name, inner in members.get("features", members).items():
                    yield from search((*route, name), inner)

    # The records are whole without it, and the account reports a file that is not used.
    with suppress(OSError, ValueError, RecursionError, AttributeError):
        if path.stat().st_size <= MAX_LIST_BYTES:
            return list(search((), json.loads(path.read_bytes())))
    return []


def _integer_features(records: RecordFiles) -> dict[str, str]:
    """Their names, by the stems of their files."""
    found = {}
    for record in islice(records.scan(ignore), _RECORDS_TO_READ):
        with suppress(DataError):  # The scan of the rows reports it.
            (example,) = parse([record])
            steps = [(name, step) for name, each in example.lists.items() for step in each[:1]]
            for name, feature in [*example.features.items(), *steps]:
                if feature.WhichOneof("kind") == INTS:
                    found[_file_stem(name)] = name
    return found


def _file_stem(name: str) -> str:
    """TFDS writes a dash for a level of nesting, and a dot for a slash within a name."""
    return re.sub(r"[/.]", "-", name)
