"""The list of raw formats, and how a path is opened as one of them."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from itertools import permutations
from pathlib import Path
from typing import Any

from mindrecord.errors import DataError, Message, UsageError, keyword
from mindrecord.sources.account import claim, leave_out_split
from mindrecord.sources.folders import a_few, entries, is_archive_name, sampling_once
from mindrecord.sources.format import Format, Option
from mindrecord.sources.patterns import matches
from mindrecord.storage.opening import is_dataset
from mindrecord.storage.shards.discovery import choose_split
from mindrecord.storage.source import RandomAccessSource, Source

#: The modules that declare ``FORMATS``. Detection and ``--help`` import them all, so each loads its
#: heavy packages only when a source is opened. In detection an earlier group wins: a VOC tree also
#: has folders of images, and a folder of images often has a table of labels.
MODULES = (
    [
        "images.mnist",
        "images.cifar",
        "images.voc",
        "images.manifest",
        "images.celeba",
        "tfrecord.source",
    ],
    ["images.coco", "images.yolo"],
    ["webdataset.source"],
    ["images.pairs.formats"],
    ["arrays.formats"],
    ["images.imagefolder.formats"],
    ["tables.formats"],
)
#: It holds for any format, as it changes what the folders seem to have in them.
EXCLUDE = Option(
    "exclude",
    "leave out the files and folders with this name or path; * and ? match.",
    list,
    "PATTERN",
)


@sampling_once()
def find_format(path: Path, name: str | None = None) -> Format:
    """The format called ``name`` or, without one, the one that ``path`` looks like."""
    if not path.exists() and not matches(path):
        raise DataError(f"{path} does not exist.")
    if name is not None:
        return named_format(name)
    match detected(path):
        case [only]:
            only.check_guess(path)
            return only
        case [_, *_] as several:
            names = " or ".join(known.name for known in several)
            raise DataError(
                Message(f"{path} could be {names}. Choose one with ", keyword("format"), ".")
            )
    if is_dataset(path):
        raise DataError(
            f"{path} is MindRecord already. `mindrecord reshard` rewrites a dataset, `filter` "
            "copies one, and `merge` joins several."
        )
    if path.is_dir() and (packed := list(filter(is_archive_name, entries(path)[1]))):
        raise DataError(
            f"{path} is in no known format, but has archives in it: {a_few(packed)}. "
            "Give one as the source, or unpack them first."
        )
    sought = "".join(dict.fromkeys(f"\n  {known.looks_for}" for known in all_formats()))
    raise DataError(
        Message(
            f"{path} is in no known format. Looked for:{sought}\nTo read it as one of them, give ",
            keyword("format"),
            f": {', '.join(format_names())}.",
        )
    )


def named_format(name: str) -> Format:
    for known in all_formats():
        if known.name == name.lower():
            return known
    raise UsageError(f"There is no format {name!r}. There are: {', '.join(format_names())}.")


def detected(path: Path) -> list[Format]:
    """The formats that ``path`` looks like, from the first group that has any."""
    fitting = ([known for known in group if known.detect(path)] for group in _groups())
    return next(filter(None, fitting), [])


def all_formats() -> list[Format]:
    return [known for group in _groups() for known in group]


def format_names() -> list[str]:
    return [known.name for known in all_formats()]


def declared_options() -> dict[str, dict[str, Option]]:
    """For each option's name, its declaration by each format that takes it."""
    found = {EXCLUDE.name: {"any format": EXCLUDE}}
    for known in all_formats():
        for option in known.options:
            found.setdefault(option.name, {})[known.name] = option
    return found


def mention(name: str) -> Message:
    """Any keyword of ``convert``, as part of a message."""
    declared = declared_options().get(name)
    return next(iter(declared.values())).keyword() if declared else keyword(name)


def open_source(
    path: Path,
    format: Format,
    options: Mapping[str, Any],
    splits: Sequence[str] = (),
    **offered: Any,
) -> dict[str, Source]:
    """A source for each of ``splits``; by default for all, less one that only repeats others.

    The format must declare the ``options`` that are not None, and may ignore what is ``offered``.
    """
    given = _checked_options(path, format, options)
    taken = inspect.signature(format.open).parameters
    offered["splits"] = splits
    found = format.open(path, **given, **{n: v for n, v in offered.items() if n in taken})
    if splits:
        chosen = {name: found[choose_split(path, found, name)] for name in map(str.lower, splits)}
    else:
        chosen = {name: found[name] for name in found if not _repeats_others(name, found)}
    for source in found.values():
        if any(source is each for each in chosen.values()):
            claim(source.files())
        else:
            leave_out_split(source.files())
    return chosen


def _checked_options(path: Path, format: Format, options: Mapping[str, Any]) -> dict[str, Any]:
    declared = {option.name: option for option in format.options}
    given = {name: value for name, value in options.items() if value is not None}
    if unknown := [name for name in given if name not in declared]:
        own = [part for option in format.options for part in (", ", option.keyword())][1:]
        refusal = f" means nothing for {path}, which is read as {format.name}. That format takes "
        raise UsageError(Message(mention(unknown[0]), refusal, *own or ["no options"], "."))
    return {name: declared[name].checked(value) for name, value in given.items()}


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
    for group in MODULES:
        modules = [import_module(f"mindrecord.sources.{name}") for name in group]
        yield [known for module in modules for known in module.FORMATS]
