"""CSV, JSON Lines, Parquet, Arrow and text lines: a file, or a folder of them.

Detection loads no pyarrow, so the readers are imported when a source is opened.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from mindrecord.errors import DataError
from mindrecord.format.schema import Schema
from mindrecord.sources.base import Format, OnError, Source, fail
from mindrecord.sources.table_folders import data_files, find_splits, suffix_of

if TYPE_CHECKING:
    from mindrecord.sources.table_source import TableFile

_SUFFIXES = {
    "csv": (".csv", ".tsv", ".tab"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "parquet": (".parquet", ".pq", ".parq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "text": (".txt", ".text"),
}
_MAGIC = {"parquet": b"PAR1", "arrow": b"ARROW1"}
_FILES_TO_DETECT = 1000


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
    wanted: Schema | None = None,
    on_error: OnError = fail,
) -> Mapping[str, Source]:
    from mindrecord.sources.csv_files import CsvFile, CsvOptions

    texts = {name for name, field in (wanted or {}).items() if field["type"] in ("string", "bytes")}
    delimiter = "\t" if delimiter == r"\t" else delimiter
    options = CsvOptions(delimiter, header, quoting, decimal, missing, encoding, texts)
    return _open(path, "csv", partial(CsvFile, options=options), columns, on_error)


def open_jsonl(
    path: Path,
    *,
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
    on_error: OnError = fail,
) -> Mapping[str, Source]:
    from mindrecord.sources.json_lines import JsonLinesFile

    return _open(path, "jsonl", partial(JsonLinesFile, encoding=encoding), columns, on_error)


def open_parquet(
    path: Path, *, columns: Sequence[str] | None = None, on_error: OnError = fail
) -> Mapping[str, Source]:
    from mindrecord.sources.columnar_files import ParquetFile

    return _open(path, "parquet", ParquetFile, columns, on_error)


def open_arrow(
    path: Path, *, columns: Sequence[str] | None = None, on_error: OnError = fail
) -> Mapping[str, Source]:
    from mindrecord.sources.columnar_files import arrow_file

    return _open(path, "arrow", arrow_file, columns, on_error)


def open_text(
    path: Path, *, encoding: str | None = None, on_error: OnError = fail
) -> Mapping[str, Source]:
    from mindrecord.sources.text_files import LinesFile

    return _open(path, "text", partial(LinesFile, encoding=encoding), None, on_error)


def _open(
    path: Path,
    format: str,
    reader: Callable[[Path], "TableFile"],
    columns: Sequence[str] | None,
    on_error: OnError,
) -> Mapping[str, Source]:
    from mindrecord.sources.table_source import Tables

    splits = {
        split: {reader(file): constants for file, constants in files.items()}
        for split, files in find_splits(path, _SUFFIXES[format]).items()
    }
    return Tables(splits, columns, on_error).sources()


def _detect(format: str, path: Path) -> bool:
    try:
        if path.is_dir():
            return _is_in_folder(format, path)
        if format in _MAGIC:
            with path.open("rb") as file:
                if file.read(len(_MAGIC[format])) == _MAGIC[format]:
                    return True
    except (OSError, DataError):
        return False
    return suffix_of(path.name) in _SUFFIXES[format]


def _is_in_folder(format: str, folder: Path) -> bool:
    """With other files beside them, tables are more likely the labels of those than the data."""
    found = set(map(suffix_of, islice(data_files(folder), _FILES_TO_DETECT)))
    if not found.issubset(suffix for suffixes in _SUFFIXES.values() for suffix in suffixes):
        return False
    # Notes and settings often lie beside the data.
    data = found - {".txt", ".json"} or found
    return not data.isdisjoint(_SUFFIXES[format])


FORMATS = (
    Format("csv", partial(_detect, "csv"), open_csv),
    Format("jsonl", partial(_detect, "jsonl"), open_jsonl),
    Format("parquet", partial(_detect, "parquet"), open_parquet),
    Format("arrow", partial(_detect, "arrow"), open_arrow),
    Format("text", partial(_detect, "text"), open_text),
)
