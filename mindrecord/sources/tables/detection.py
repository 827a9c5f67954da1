"""Whether a file or a folder is in one of the table formats. It loads no pyarrow."""

import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from mindrecord.errors import DataError, Message, keyword, warn
from mindrecord.sources.folders import is_archive_name, is_media, sample_files
from mindrecord.sources.splits import TABLES
from mindrecord.sources.tables.finding import data_files, log_of, suffix_of

SUFFIXES = {
    "csv": (".csv", ".tsv", ".tab"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "parquet": (".parquet", ".pq", ".parq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "text": (".txt", ".text"),
}
#: Hugging Face's names for a table that lists the images or sounds beside it.
METADATA_NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_ALL_SUFFIXES = frozenset(suffix for suffixes in SUFFIXES.values() for suffix in suffixes)
#: Notes and settings have these too, and often lie beside the data.
_UNSURE = frozenset({".txt", ".json"})
_MAGIC = {"parquet": b"PAR1", "arrow": b"ARROW1"}
_FILE_COLUMN = re.compile(r"(?i)file[_ ]?name")
_FILES_TO_DETECT = 1000
#: So many other files are strays, unless a table speaks of them.
_MAX_STRAYS = 20
#: A table with more bytes than this for each other file is no list of their labels.
_MAX_LABEL_BYTES = 2**16
_TABLES_TO_READ = 4


def detect(format: str, path: Path) -> bool:
    try:
        if path.is_dir():
            return not _suffixes_of_data(path).isdisjoint(SUFFIXES[format])
        if format in _MAGIC:
            with path.open("rb") as file:
                if file.read(len(_MAGIC[format])) == _MAGIC[format]:
                    return True
    except (OSError, DataError):
        return False
    return suffix_of(path.name) in SUFFIXES[format]


def warn_of_media_beside(path: Path) -> None:
    if path.name.lower() not in METADATA_NAMES:
        return
    # Parquet has its names at its end.
    names_files = suffix_of(path.name) == ".parquet" or _FILE_COLUMN.search(_start_of(path))
    if names_files and any(is_media(file.name) for file in sample_files(path.parent, depth=2)):
        warn(
            Message(
                f"{path} is read as a table alone. To store the images or audio beside it too, "
                "give its folder as the source. If the table is all that you want, give ",
                keyword("format", suffix_of(path.name).removeprefix(".")),
                ".",
            )
        )


def _suffixes_of_data(folder: Path) -> set[str]:
    """Those of the tables in a folder, if they are its data."""
    if log_of(folder):  # Its log may be most of its files. Opening it says what it is.
        return {".parquet"}
    names = list(islice(data_files(folder), _FILES_TO_DETECT))
    tables = [name for name in names if suffix_of(name) in _ALL_SUFFIXES]
    others = [name for name in names if suffix_of(name) not in _ALL_SUFFIXES]
    if not tables or _are_labels(folder, tables, others):
        return set()
    of_splits = [name for name in tables if TABLES.first_in(name)]
    if not (sure := [name for name in tables if suffix_of(name) not in _UNSURE]):
        return set(map(suffix_of, of_splits or tables))
    # As train.json and test.json do beside sample_submission.csv.
    rivals = [name for name in of_splits if suffix_of(name) == ".json"]
    do_compete = rivals and not any(map(TABLES.first_in, sure))
    is_outweighed = do_compete and _size(folder, rivals) > _size(folder, sure)
    return set(map(suffix_of, sure + rivals if is_outweighed else sure))


def _are_labels(folder: Path, tables: Sequence[str], others: Sequence[str]) -> bool:
    """Whether the other files are the data, and the tables only describe them."""
    if len(others) < 2 or 2 * len(others) < len(tables):
        return False
    if len(tables) + len(others) == _FILES_TO_DETECT and len(others) > 9 * len(tables):
        return True  # There may be millions more.
    if _size(folder, tables) > _MAX_LABEL_BYTES * len(others):
        return False
    if len(others) > _MAX_STRAYS:
        return True
    files = [Path(name) for name in others if not is_archive_name(name)]
    beside = {Path(name).stem for name in tables if suffix_of(name) in _UNSURE}
    text = " ".join(_start_of(folder / name) for name in tables[:_TABLES_TO_READ])
    words = {word.rpartition("/")[2] for word in re.findall(r"[\w./-]+", text)}
    # A short stem, such as `1` or `data`, is in many a table by chance.
    described = [
        file
        for file in files
        if file.stem in beside or file.name in words or (len(file.stem) > 4 and file.stem in words)
    ]
    return len(described) >= max(2, len(files) / 2)


def _size(folder: Path, names: Sequence[str]) -> int:
    return sum(file.stat().st_size for name in names if (file := folder / name).exists())


def _start_of(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return file.read(_MAX_LABEL_BYTES).decode(errors="replace")
