"""An object, or a dict of them, as a source for each split."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from mindrecord._parallel import Mapper
from mindrecord.errors import Message, UsageError, keyword
from mindrecord.sources.format import Format
from mindrecord.sources.formats import open_source
from mindrecord.sources.objects.hugging_face import DatasetTable, is_dataset
from mindrecord.sources.objects.libraries import is_instance
from mindrecord.sources.objects.streams import SpooledStream, is_stream
from mindrecord.sources.tables.options import COLUMNS
from mindrecord.sources.tables.source import Constants, TableFile, Tables
from mindrecord.storage.naming import UNNAMED_SPLIT, check_split_name
from mindrecord.storage.reader import Reader, stored_source
from mindrecord.storage.scratch import scratch_folder
from mindrecord.storage.shards.discovery import choose_split
from mindrecord.storage.shards.source import SomeFields
from mindrecord.storage.source import OnError, Source, fail

_FORMAT = "arrow"


@contextmanager
def open_objects(
    source: object,
    format: str | None,
    options: Mapping[str, Any],
    splits: Sequence[str],
    scratch: Path | None,
    *,
    on_error: OnError = fail,
    mapper: Mapper = map,
    **unused: Any,
) -> Iterator[tuple[Path, Format, dict[str, Source]]]:
    """The source's name, its format and its splits, as ``open_raw`` gives them for a file.

    A stream may give its rows only once, so all that can be checked is checked before it is read.
    """
    name, objects = _name_of(source), _by_split(source)
    if format is not None and format.lower() != _FORMAT:
        raise UsageError(Message(keyword("format", format), f" is for files, and not for {name}."))
    if mapper is not map:
        refusal = f" needs files, as Ray's workers cannot see {name}. Save it as Parquet first."
        raise UsageError(Message(keyword("ray", True), refusal))
    with scratch_folder(scratch) as folder:
        opener = partial(_open, objects, folder)
        found = Format(_FORMAT, "an object", lambda _: False, opener, [COLUMNS])
        # Named, as otherwise a `trainval` would be left out.
        chosen = splits or list(objects)
        yield name, found, open_source(name, found, options, chosen, on_error=on_error)


def _open(
    objects: Mapping[str, Any],
    folder: Path,
    name: Path,
    *,
    columns: Sequence[str] | None = None,
    keep_types: bool = False,
    splits: Sequence[str],
    on_error: OnError,
) -> Mapping[str, Source]:
    chosen = dict.fromkeys(choose_split(name, objects, split.lower()) for split in splits)
    tables: dict[str, dict[TableFile, Constants]] = {}
    sources: dict[str, Source] = {}
    for number, split in enumerate(chosen):
        table = objects[split]
        is_in_dict = _name_of(table) != name
        own_name = _name_of(table, split) if is_in_dict else name
        if isinstance(table, Reader):
            rows = stored_source(table).with_every_digit()
            names = rows.blueprint.stored_names(columns or ())
            sources[split] = SomeFields(rows, names) if names else rows
        elif is_dataset(table):
            tables[split] = {DatasetTable(own_name, table, columns): {}}
        else:
            copy = folder / str(number)
            tables[split] = {SpooledStream(own_name, table, columns, copy, keep_types): {}}
    sources.update(Tables(tables, columns, on_error).sources())
    return {split: sources[split] for split in chosen}


def _name_of(source: object, split: str | None = None) -> Path:
    """What messages call an object, where they would name a file: ``<pandas.DataFrame>``."""
    kind = type(source)
    name = f"{kind.__module__.partition('.')[0].strip('_')}.{kind.__name__}".removeprefix(
        "builtins."
    )
    return Path(f"<{name} for {split}>" if split else f"<{name}>")


def _by_split(source: object) -> dict[str, Any]:
    if not isinstance(source, Mapping):
        if not _is_table(source):
            raise TypeError(
                f"{_name_of(source)} cannot be converted. The source is a path, an object with "
                "__arrow_c_stream__ such as a DataFrame, a Hugging Face Dataset, or a dict of "
                "such objects by split."
            )
        return {UNNAMED_SPLIT: source}
    if not source:
        raise UsageError(f"{_name_of(source)} has no splits.")
    splits = {}
    for key, table in source.items():
        if not _is_table(table):
            raise TypeError(
                f"The split {key!r} is {_name_of(table)}. Each split of a dict is an object with "
                "__arrow_c_stream__, or a Hugging Face Dataset. If the dict holds the columns of "
                "one table, give pyarrow.table(source)."
            )
        if (name := _split_name(key)) in splits:
            raise UsageError(f"Two splits would be called {name!r}, as names are lowered.")
        splits[name] = table
    return splits


def _is_table(source: object) -> bool:
    return is_dataset(source) or is_stream(source)


def _split_name(key: object) -> str:
    is_text = isinstance(key, str) or is_instance(key, "datasets", "NamedSplit")
    return check_split_name(str(key).lower() if is_text else key)
