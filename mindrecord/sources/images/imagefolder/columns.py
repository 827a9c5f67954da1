"""The other columns of a table that lists files. They are held in memory, as the paths are."""

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mindrecord.errors import Message, UsageError
from mindrecord.format.batch import Array, Ints, joined, objects
from mindrecord.format.metadata import Metadata
from mindrecord.format.missing import without_missing
from mindrecord.format.schema import Field
from mindrecord.sources import missing
from mindrecord.sources.images.imagefolder.options import ADD_COLUMNS
from mindrecord.sources.names import legal_names
from mindrecord.storage.source import OnError, Source, fail

if TYPE_CHECKING:
    from mindrecord.sources.tables.source import Constants, TableFile


@dataclass(frozen=True)
class Heading:
    """Where a table names its columns, and which of them name files."""

    path: Path
    line: int
    files: tuple[str, ...]


@dataclass(frozen=True)
class Spelling:
    """How the cells of a table are written and read, as far as the user says."""

    decimal: str | None = None
    missing: Sequence[str] = ()
    keep_types: bool = False


class Table:
    """A whole table, typed as the table formats type it. Missing values always have flags."""

    def __init__(self, source: Source, on_error: OnError) -> None:
        batches = [batch for part in source.partitions() for batch in source.scan(part, on_error)]
        self.fields = {n: replace(f, nullable=False) for n, f in source.schema.fields.items()}
        self.metadata = source.metadata
        self.flags: dict[str, str] = dict(source.metadata.origin.get("missing", {}))
        self.columns = {
            name: joined([batch[name] for batch in batches] or [_blank(field, 0)])
            for name, field in self.fields.items()
        }
        for name, field in source.schema.fields.items():
            if field.nullable:
                flag = self.flags[name] = f"{name} missing"  # No field can have this name.
                self.columns[name], self.columns[flag] = without_missing(self.columns[name], field)
        #: For each field but the flags, its name in the file.
        self.titles = {
            name: self.metadata.original_names.get(name, name).strip()
            for name in self.fields
            if name not in self.flags.values()
        }

    def texts(self, title: str) -> list[str]:
        """A column's cells; empty where it has none."""
        name = next((name for name, own in self.titles.items() if own == title), None)
        if name is None:
            return [""] * len(next(iter(self.columns.values())))
        return list(map(str, self.columns[name].tolist()))

    def named(self, titles: Collection[str]) -> list[str]:
        """The fields of these columns. A nested column has one for each member."""
        return [
            name
            for name, title in self.titles.items()
            if name in titles or title in titles or title.partition(".")[0] in titles
        ]

    def stored(
        self, names: Sequence[str], rows: Ints, taken: Iterable[str], always_flag: bool = False
    ) -> tuple[dict[Field, Array], Metadata]:
        """These fields for ``rows``, of which -1 is a missing one, under names not ``taken``."""
        taken = list(taken)
        flagged = [name for name in names if always_flag or name in self.flags]
        legal = legal_names([*taken, *names, *(f"{name}_missing" for name in flagged)])
        new = dict(zip(names, legal[len(taken) :], strict=False))
        flags = dict(zip(flagged, legal[len(taken) + len(names) :], strict=True))
        columns = {}
        for name in names:
            field = self.fields[name]
            cells = np.concatenate([self.columns[name], _blank(field, 1)])
            columns[replace(field, name=new[name])] = cells[rows]
            if name in flags:
                own = self.columns.get(self.flags.get(name, ""), np.zeros(len(cells) - 1))
                flag = np.append(own, [1]).astype(missing.FLAG_TYPE)
                columns[Field(flags[name], missing.FLAG_TYPE)] = flag[rows]
        return columns, Metadata(
            classes={new[n]: known for n, known in self.metadata.classes.items() if n in new},
            original_names={
                new[n]: self.titles[n] for n in names if self.titles[n] not in (new[n], *taken)
            },
            origin=missing.origin_of({new[name]: flag for name, flag in flags.items()}),
        )


def read_tables(
    headings: Iterable[Heading], spelling: Spelling, on_error: OnError = fail
) -> dict[Path, Table]:
    """They are read together, so that a column has one type in all of them."""
    from mindrecord.sources.tables.source import Tables

    files = {str(heading.path): _reader(heading, spelling) for heading in headings}
    splits: dict[str, dict[TableFile, Constants]] = {p: {file: {}} for p, file in files.items()}
    sources = Tables(splits, None, on_error, keep_types=spelling.keep_types).sources()
    return {Path(path): Table(source, on_error) for path, source in sources.items()}


def check_wanted(
    wanted: Iterable[str], tables: Collection[Table], offered: Iterable[str] = ()
) -> None:
    """``offered`` are the columns of tables that were not read."""
    for title in wanted:
        if not any(table.named([title]) for table in tables):
            known = sorted({*offered, *(own for table in tables for own in table.titles.values())})
            hint = f"There are: {', '.join(known)}." if known else "No table lists the files."
            raise UsageError(Message(ADD_COLUMNS.keyword(), f": no column {title!r}. {hint}"))


def join(names: Iterable[str], listed: Iterable[str | None]) -> Ints:
    """For each name, its row among those ``listed``, or -1. Repeats take their rows in turn."""
    rows: dict[str | None, deque[int]] = defaultdict(deque)
    for row, name in enumerate(listed):
        rows[name].append(row)
    return np.array([rows[name].popleft() if rows.get(name) else -1 for name in names], np.int64)


def _reader(heading: Heading, spelling: Spelling) -> "TableFile":
    from mindrecord.sources.tables.columnar_files import ParquetFile
    from mindrecord.sources.tables.csv_files import CsvFile, CsvOptions
    from mindrecord.sources.tables.json_lines import JsonLinesFile

    match heading.path.suffix.lower():
        case ".parquet":
            return ParquetFile(heading.path)
        case ".jsonl":
            return JsonLinesFile(heading.path, encoding=None)
    names = legal_names(heading.files)
    options = CsvOptions(
        header=heading.line, decimal=spelling.decimal, missing=spelling.missing, text_fields=names
    )
    return CsvFile(heading.path, options)


def _blank(field: Field, count: int) -> Array:
    if not field.is_dense:
        return objects([missing.filler(field)] * count)
    return np.full((count, *(field.shape or ())), missing.filler(field), field.dtype)
