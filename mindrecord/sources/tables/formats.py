"""CSV, JSON, Parquet, Arrow and text lines: a file, or a folder of them.

Detection loads no pyarrow, so the readers are imported when a source is opened.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from mindrecord._parallel import Mapper
from mindrecord.errors import DataError, Message, UsageError
from mindrecord.format.schema import Schema
from mindrecord.sources.account import leave_out
from mindrecord.sources.format import Format, Option
from mindrecord.sources.parts import check_parts
from mindrecord.sources.tables.detection import SUFFIXES, detect, warn_of_media_beside
from mindrecord.sources.tables.finding import find_splits, folder_columns, refuse_two_homes
from mindrecord.sources.tables.labels import class_of_each, report_joined
from mindrecord.sources.tables.options import (
    COLUMNS,
    CSV_OPTIONS,
    ENCODING,
    LABEL,
    LABEL_FROM,
    RECORDS_KEY,
)
from mindrecord.storage.source import OnError, Source, fail

if TYPE_CHECKING:
    from mindrecord.sources.tables.source import Constants, TableFile

#: Takes the files that were found, and gives a reader for each that holds rows.
_Readers = Callable[[Sequence[Path]], Mapping[Path, "TableFile"]]


def open_csv(
    path: Path,
    *,
    delimiter: str | None = None,
    header: int | None = None,
    quoting: bool | None = None,
    decimal: str | None = None,
    missing: Sequence[str] = (),
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
    label_from: str | None = None,
    wanted: Schema | None = None,
    on_error: OnError = fail,
    mapper: Mapper = map,
) -> Mapping[str, Source]:
    from mindrecord.sources.tables.csv_files import CsvFile, CsvOptions, warn_of_doubtful_header

    texts = {name for name, field in (wanted or {}).items() if field["type"] in ("string", "bytes")}
    delimiter = "\t" if delimiter == r"\t" else delimiter
    options = CsvOptions(delimiter, header, quoting, decimal, missing, encoding, texts)

    def readers(paths: Sequence[Path]) -> dict[Path, CsvFile]:
        files = list(mapper(partial(CsvFile, options=options), paths))  # It may check every quote.
        warn_of_doubtful_header(files)
        return dict(zip(paths, files, strict=True))

    return _open(path, "csv", readers, columns, label_from, on_error, mapper)


def open_jsonl(
    path: Path,
    *,
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
    records_key: str | None = None,
    label_from: str | None = None,
    on_error: OnError = fail,
    mapper: Mapper = map,
) -> Mapping[str, Source]:
    from mindrecord.sources.tables.json_documents import json_files

    readers = partial(json_files, encoding=encoding, key=records_key, mapper=mapper)
    return _open(path, "jsonl", readers, columns, label_from, on_error, mapper)


def open_parquet(
    path: Path,
    *,
    columns: Sequence[str] | None = None,
    label_from: str | None = None,
    on_error: OnError = fail,
    mapper: Mapper = map,
) -> Mapping[str, Source]:
    from mindrecord.sources.tables.columnar_files import ParquetFile

    return _open(path, "parquet", _each(ParquetFile), columns, label_from, on_error, mapper)


def open_arrow(
    path: Path,
    *,
    columns: Sequence[str] | None = None,
    label_from: str | None = None,
    on_error: OnError = fail,
    mapper: Mapper = map,
) -> Mapping[str, Source]:
    from mindrecord.sources.tables.columnar_files import arrow_file

    return _open(path, "arrow", _each(arrow_file), columns, label_from, on_error, mapper)


def open_text(
    path: Path,
    *,
    encoding: str | None = None,
    label_from: str | None = None,
    on_error: OnError = fail,
    mapper: Mapper = map,
) -> Mapping[str, Source]:
    from mindrecord.sources.tables.text_files import LinesFile

    readers = _each(partial(LinesFile, encoding=encoding))
    return _open(path, "text", readers, None, label_from, on_error, mapper)


def _each(reader: Callable[[Path], "TableFile"]) -> _Readers:
    return lambda paths: {path: reader(path) for path in paths}


def _open(
    path: Path,
    format: str,
    readers: _Readers,
    columns: Sequence[str] | None,
    label_from: str | None,
    on_error: OnError,
    mapper: Mapper,
) -> Mapping[str, Source]:
    from mindrecord.sources.tables.source import Tables

    if not path.is_dir():
        if label_from:
            raise UsageError(Message(LABEL_FROM.keyword(), f" needs a folder, and not {path}."))
        return Tables(
            {"data": {readers([path])[path]: {}}}, columns, on_error, (), mapper
        ).sources()

    splits = find_splits(path, SUFFIXES[format])
    labels = _labels(path, splits, label_from) if label_from else {}
    splits = _only(splits, labels) if labels else splits
    for names in splits.values():
        _check_each_class(path, names, labels)
    files = readers([path / name for names in splits.values() for name in names])
    splits = _only(splits, {name for name in chain(*splits.values()) if path / name in files})
    for split, names in () if labels else splits.items():
        # Files with other columns are no classes. They are refused when they are read.
        if len({frozenset(filter(None, files[path / name].names)) for name in names}) == 1:
            report_joined(split, names)

    classes = sorted({labels[name] for name in chain(*splits.values()) if labels})
    numbers = {label: number for number, label in enumerate(classes)}

    def constants(name: str) -> "Constants":
        return {**folder_columns(name), **({LABEL: numbers[labels[name]]} if labels else {})}

    tables = {s: {files[path / n]: constants(n) for n in names} for s, names in splits.items()}
    return Tables(tables, columns, on_error, classes, mapper).sources()


def _labels(path: Path, splits: Mapping[str, list[str]], kind: str) -> dict[str, str]:
    names = list(chain(*splits.values()))
    if any(LABEL in folder_columns(name) for name in names):
        refusal = f"The folders of {path} give a column {LABEL!r}. Convert it without "
        raise DataError(Message(refusal, LABEL_FROM.keyword(), "."))
    labels = class_of_each(path, names, kind)
    leave_out([path / n for n in names if n not in labels], f"as no {kind} name gives their class")
    return labels


def _only(splits: Mapping[str, list[str]], kept: Container[str]) -> dict[str, list[str]]:
    some = {split: [name for name in names if name in kept] for split, names in splits.items()}
    return {split: names for split, names in some.items() if names}


def _check_each_class(path: Path, names: Sequence[str], labels: Mapping[str, str]) -> None:
    """Files of two classes are no copies or versions of each other, whatever their names."""
    by_class = defaultdict(list)
    for name in names:
        by_class[labels.get(name)].append(name)
    for parts in by_class.values():
        refuse_two_homes(path, parts)
        check_parts(path, [path / name for name in parts])


def _format(name: str, open: Callable[..., Mapping[str, Source]], *options: Option) -> Format:
    looks_for = (
        "CSV, JSON, Parquet, Arrow or text files, but not those that only describe other files"
    )
    options = *options, LABEL_FROM
    return Format(
        name, looks_for, partial(detect, name), open, options, check_guess=warn_of_media_beside
    )


FORMATS = (
    _format("csv", open_csv, COLUMNS, *CSV_OPTIONS, ENCODING),
    _format("jsonl", open_jsonl, COLUMNS, ENCODING, RECORDS_KEY),
    _format("parquet", open_parquet, COLUMNS),
    _format("arrow", open_arrow, COLUMNS),
    _format("text", open_text, ENCODING),
)
