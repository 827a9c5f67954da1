"""Which raw format a path holds."""

import inspect
from collections.abc import Iterator, Mapping
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from mindrecord.errors import DataError, UsageError
from mindrecord.sources.base import Format, OnError, Source, fail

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
    if not path.exists():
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
    sought = "".join(f"\n  {what}" for group in _MODULES for what in group.values())
    raise DataError(
        f"{path} is in no known format. Looked for:{sought}\n"
        f"To read it as one of them, give --format: {', '.join(format_names())}."
    )


def format_names() -> list[str]:
    return [known.name for group in _groups() for known in group]


def open_source(
    path: Path, format: Format, options: Mapping[str, Any], on_error: OnError = fail, **offered: Any
) -> dict[str, Source]:
    """A source for each split. The format must take ``options``; it may ignore ``offered``."""
    taken = list(inspect.signature(format.open).parameters)[1:]
    given = {name: value for name, value in options.items() if value is not None}
    for name in given:
        if name not in taken:
            flag = name.replace("_", "-")
            raise UsageError(f"--{flag} means nothing for {path}, which is read as {format.name}.")
    offered["on_error"] = on_error
    return dict(format.open(path, **given, **{n: v for n, v in offered.items() if n in taken}))


def _groups() -> Iterator[list[Format]]:
    for group in _MODULES:
        names = [f"mindrecord.sources.{name}" for name in group]
        modules = [import_module(name) for name in names if find_spec(name)]
        yield [known for module in modules for known in getattr(module, "FORMATS", ())]
