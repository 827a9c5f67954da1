"""Which raw format a path holds."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from glob import glob
from importlib import import_module
from itertools import permutations
from pathlib import Path
from typing import Any

from mindrecord.errors import DataError, UsageError
from mindrecord.sources.base import Format, RandomAccessSource, Source
from mindrecord.storage.discovery import choose_split, is_dataset

# Each module, and what it looks for. An earlier group wins: a VOC tree also has folders of images,
# and a folder of images often has a table of labels.
_MODULES = (
    {
        "mnist": "MNIST's IDX files, such as train-images-idx3-ubyte.gz",
        "cifar": "CIFAR batches, or their archive",
        "voc": "PASCAL VOC's XML files and their images",
        "manifest": "a ModelArts .manifest file",
        "celeba": "CelebA's list_attr_celeba.txt",
        "tfrecord": "TFRecord files",
    },
    {"imagefolder": "a folder of images for each class, or images with a list of labels"},
    {"tables": "CSV, JSON Lines, Parquet, Arrow or text files"},
)


def find_format(path: Path, name: str | None = None) -> Format:
    """The format called ``name`` or, without one, the one that ``path`` looks like."""
    if not path.exists() and not glob(str(path), recursive=True):
        raise DataError(f"{path} does not exist.")
    if name is not None:
        for group in _groups():
            for known in group:
                if known.name == name.lower():
                    return known
        raise UsageError(f"There is no format {name!r}. There are: {', '.join(format_names())}.")
    for group in _groups():
        match [known for known in group if known.detect(path)]:
            case [only]:
                return only
            case [_, *_] as several:
                names = " or ".join(known.name for known in several)
                raise DataError(f"{path} could be {names}. Choose one with --format.")
    if is_dataset(path):
        raise DataError(f"{path} is MindRecord already. `mindrecord reshard` rewrites a dataset.")
    sought = "".join(f"\n  {what}" for group in _MODULES for what in group.values())
    raise DataError(
        f"{path} is in no known format. Looked for:{sought}\n"
        f"To read it as one of them, give --format: {', '.join(format_names())}."
    )


def format_names() -> list[str]:
    return [known.name for group in _groups() for known in group]


def open_source(
    path: Path,
    format: Format,
    options: Mapping[str, Any],
    splits: Sequence[str] = (),
    **offered: Any,
) -> dict[str, Source]:
    """A source for each of ``splits``; by default for all, less one that only repeats others.

    The format must take the ``options`` that are not None, and may ignore what is ``offered``.
    """
    taken = list(inspect.signature(format.open).parameters)[1:]
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if name not in taken:
            raise UsageError(
                f"{flag_of(name)} means nothing for {path}, which is read as {format.name}."
            )
    offered["splits"] = splits
    found = format.open(path, **given, **{n: v for n, v in offered.items() if n in taken})
    if splits:
        return {name: found[choose_split(path, found, name)] for name in map(str.lower, splits)}
    return {name: found[name] for name in found if not _repeats_others(name, found)}


def flag_of(option: str) -> str:
    """What the command line calls an option."""
    return "--column" if option == "columns" else f"--{option.replace('_', '-')}"


def _repeats_others(split: str, sources: Mapping[str, Source]) -> bool:
    """Whether ``split`` is named after two others, as ``trainval`` is, and adds no row to them."""
    for one, other in permutations(sources, 2):
        if split in (one + other, f"{one}_{other}"):
            whole, *parts = (sources[name] for name in (split, one, other))
            if isinstance(whole, RandomAccessSource) and "file_name" in whole.schema:
                return _file_names(whole) <= set().union(*map(_file_names, parts))
            return whole.count() == sum(part.count() for part in parts)
    return False


def _file_names(source: Source) -> set[str]:
    assert isinstance(source, RandomAccessSource)
    return set(source.take(range(len(source)), ["file_name"])["file_name"])


def _groups() -> Iterator[list[Format]]:
    for group in _MODULES:
        modules = [import_module(f"mindrecord.sources.{name}") for name in group]
        yield [known for module in modules for known in module.FORMATS]
