"""Table files as sources. Every split of a dataset gets the same type for a column."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pyarrow as pa

from mindrecord._parallel import Mapper, computed_once
from mindrecord.errors import DataError, Message, UsageError, warn
from mindrecord.format.batch import Batch
from mindrecord.format.header import digest
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Schema
from mindrecord.sources.tables.arrow_columns import TableLayout, class_names
from mindrecord.sources.tables.arrow_survey import ColumnPath, TableSurvey
from mindrecord.sources.tables.first_pass import first_pass
from mindrecord.sources.tables.options import LABEL, LABEL_FROM
from mindrecord.storage.shards.arrow_values import cast
from mindrecord.storage.source import OnError, Partition, Source, fail, ignore

MAX_COLUMNS = 2**16
_SAMPLE_BYTES = 2**16

#: The columns that a file gets from its path: text, or the number of a class.
Constants = Mapping[str, str | int | None]


class TableFile(ABC):
    """One file, as Arrow record batches. Its partitions do not know the file's number."""

    #: Whether a column may be left out where it has no value.
    is_sparse = False
    #: The names of its columns, if opening it shows them.
    names: Sequence[str] = ()

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()

    @abstractmethod
    def partitions(self) -> Sequence[Partition]: ...

    @abstractmethod
    def count(self, on_error: OnError) -> int: ...

    @abstractmethod
    def examine(self, survey: TableSurvey, on_error: OnError) -> None:
        """Show every row to ``survey``. This may run on a copy of both, in another process."""

    def conclude(self, survey: TableSurvey) -> None:  # noqa: B027
        """Called once the table's own survey has the rows of this file, and those before it."""

    @abstractmethod
    def schema(self, survey: TableSurvey) -> pa.Schema:
        """The file's columns, once all files have been examined."""

    def with_own_types(self, schema: pa.Schema, survey: TableSurvey) -> pa.Schema:
        """The schema to read with if types are kept, given that of all files."""
        return schema

    @abstractmethod
    def read(
        self, partition: Partition, schema: pa.Schema, on_error: OnError
    ) -> Iterator[pa.RecordBatch]:
        """Batches with at least those columns of ``schema`` that the file has."""

    @contextmanager
    def named_in_errors(self, *also: type[DataError]) -> Iterator[None]:
        try:
            yield
        except also as error:
            raise DataError(Message(f"{self.path}: ", error)) from None
        except (OSError, pa.ArrowException, UnicodeError, RecursionError) as error:
            cause = getattr(error, "strerror", None) or str(error).strip().rstrip(".")
            raise DataError(f"{self.path}: {cause}.") from None

    def fingerprint(self) -> str:
        with self.named_in_errors(), self.path.open("rb") as file:
            status, head = os.fstat(file.fileno()), file.read(_SAMPLE_BYTES)
            file.seek(max(0, status.st_size - _SAMPLE_BYTES))
            return digest(b"%d %b %b" % (status.st_size, head, file.read()))


class Tables:
    """The files of all splits. The pass that judges their types waits until a type is needed.

    Args:
        splits: For each, its files, with the columns that each one's folders give it.
        columns: Which to take, by their names in the files; by default all.
        on_error: Unless it is ``fail``, bad rows are passed over here and reported by ``scan``.
        classes: If each file is given the number of a class as its ``label``, their names.
        mapper: Runs that pass.
        keep_types: Whether columns keep types that MindSpore lacks.
    """

    def __init__(
        self,
        splits: Mapping[str, Mapping[TableFile, Constants]],
        columns: Sequence[str] | None = None,
        on_error: OnError = fail,
        classes: Sequence[str] = (),
        mapper: Mapper = map,
        keep_types: bool = False,
    ) -> None:
        self.splits, self._mapper, self._keep_types = splits, mapper, keep_types
        self.on_error = fail if on_error is fail else ignore
        self._classes = {LABEL: list(classes)} if classes else {}
        self._columns = list(dict.fromkeys([*columns, *self._classes] if columns else ()))

    def sources(self) -> dict[str, "TableSource"]:
        return {split: TableSource(self, split) for split in self.splits}

    @computed_once
    def with_own_types(self) -> "Tables":
        classes = self._classes.get(LABEL, ())
        return Tables(self.splits, self._columns, self.on_error, classes, self._mapper, True)

    @computed_once
    def layouts(self) -> dict[str, tuple[pa.Schema, TableLayout]]:
        survey, rows = TableSurvey(), {}
        examined = first_pass(
            list(chain(*self.splits.values())), survey, self.on_error, self._mapper
        )
        for split, files in self.splits.items():
            before = survey.present[()]
            for constants in files.values():
                start = survey.present[()]
                next(examined).conclude(survey)
                for name, value in constants.items():
                    survey.present[name,] += 0 if value is None else survey.present[()] - start
            rows[split] = survey.present[()] - before

        schemas = {split: self._schema(files, survey) for split, files in self.splits.items()}
        names = {name for schema in schemas.values() for name in schema.names}
        # A header's names lose the space after each separator; the user's may still have it.
        self._columns = [name if name in names else name.strip(" ") for name in self._columns]
        if unknown := [name for name in self._columns if name not in names]:
            raise UsageError(f"No column {unknown[0]!r}. There are: {', '.join(sorted(names))}.")
        for split, schema in schemas.items():
            for name in names.difference(schema.names):
                survey.excused[name,] += rows[split]
        for split, files in self.splits.items():
            if not any(file.schema(survey) for file in files):
                self._raise_first_bad_row(split)  # The first pass may have passed over them all.
                if not rows[split]:  # An empty JSON file names no columns.
                    schemas[split] = max(schemas.values(), key=lambda s: len(self._chosen(s)))
        self._check_classes(survey)
        _check_time_units(survey)
        return {split: self._layout(split, schemas[split], survey) for split in schemas}

    def _schema(self, files: Mapping[TableFile, Constants], survey: TableSurvey) -> pa.Schema:
        first, united = next(iter(files)), None
        for file, constants in files.items():
            with file.named_in_errors():
                schema = file.schema(survey)
            for name in constants:
                if name not in schema.names:
                    kind = pa.int32() if name in self._classes else pa.string()
                    schema = schema.append(pa.field(name, kind))
                elif name in self._classes:
                    refusal = f"{file.path} has a column {name!r} of its own. Convert it without "
                    raise DataError(Message(refusal, LABEL_FROM.keyword(), "."))
            united = schema if united is None else united
            if not file.is_sparse and (odd := set(schema.names) ^ set(united.names)):
                raise DataError(
                    f"{first.path} and {file.path} are not one table: only one has the column "
                    f"{min(odd)!r}. Convert them one by one."
                )
            try:
                united = pa.unify_schemas([united, schema], promote_options="permissive")
            except pa.ArrowException as error:
                raise DataError(f"{first.path} and {file.path} differ in type: {error}.") from None
        return united

    def _chosen(self, schema: pa.Schema) -> pa.Schema:
        if not self._columns:
            return schema
        chosen = [schema.field(name) for name in self._columns if name in schema.names]
        return pa.schema(chosen, schema.metadata)

    def _raise_first_bad_row(self, split: str) -> None:
        for file in self.splits[split]:
            with file.named_in_errors():
                file.examine(TableSurvey(), fail)

    def _check_classes(self, survey: TableSurvey) -> None:
        known: dict[ColumnPath, tuple[list[str], TableFile]] = {}
        for file in (file for files in self.splits.values() for file in files):
            for route, names in class_names(file.schema(survey)):
                first_names, first = known.setdefault(route, (names, file))
                if names != first_names:
                    raise DataError(
                        f"{first.path} and {file.path} number the classes of "
                        f"{'.'.join(route)!r} differently. Convert them one by one."
                    )

    def _layout(
        self, split: str, schema: pa.Schema, survey: TableSurvey
    ) -> tuple[pa.Schema, TableLayout]:
        first = next(iter(self.splits[split]))
        path = first.path
        schema = self._chosen(schema)
        if not schema:
            raise DataError(f"{path} is empty, or has none of the columns.")
        if len(schema) > MAX_COLUMNS:
            raise DataError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns.")
        for name in schema.names:
            if survey.present[name, "path"] > survey.present.get((name, "bytes"), float("inf")):
                warn(f"{path}: the column {name!r} names files that it does not hold.")
        if self._keep_types:
            schema = first.with_own_types(schema, survey)
        with first.named_in_errors(DataError):
            return schema, TableLayout(schema, survey, self._classes, self._keep_types)


class TableSource(Source):
    def __init__(self, tables: Tables, split: str) -> None:
        self._tables = tables
        self._split = split
        self._files = list(tables.splits[split].items())

    @computed_once
    def schema(self) -> Schema:
        return self._layout.schema

    @computed_once
    def metadata(self) -> Metadata:
        return self._layout.metadata

    @computed_once
    def index_fields(self) -> tuple[str, ...]:
        return self._layout.index_fields

    @property
    def _layout(self) -> TableLayout:
        return self._tables.layouts[self._split][1]

    def with_own_types(self) -> "TableSource":
        return TableSource(self._tables.with_own_types, self._split)

    def partitions(self) -> Sequence[Partition]:
        _ = self._layout  # The pass that finds the layout also finds where text files can be cut.
        found = []
        for number, (file, _) in enumerate(self._files):
            with file.named_in_errors():
                found += [replace(partition, file=number) for partition in file.partitions()]
        return found

    def scan(self, partition: Partition, on_error: OnError = fail) -> Iterator[Batch]:
        schema, layout = self._tables.layouts[self._split]
        file, constants = self._files[partition.file]
        with file.named_in_errors():
            for batch in file.read(partition, schema, on_error):
                if len(batch):
                    with file.named_in_errors(DataError):
                        stored = layout.store(_conformed(batch, schema, constants))
                    yield stored

    def count(self) -> int:
        return sum(self.file_counts())

    def files(self) -> list[Path]:
        return [file.path for file, _ in self._files]

    def file_counts(self) -> Iterator[int]:
        for file, _ in self._files:
            with file.named_in_errors():
                yield file.count(self._tables.on_error)

    def fingerprint(self) -> str:
        return digest(repr([(file.fingerprint(), given) for file, given in self._files]).encode())


def _conformed(batch: pa.RecordBatch, schema: pa.Schema, constants: Constants) -> pa.RecordBatch:
    arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
    for name in constants.keys() - arrays.keys():
        arrays[name] = pa.repeat(constants[name], len(batch))
    columns = [
        cast(arrays[field.name], field.type)
        if field.name in arrays
        else pa.nulls(len(batch), field.type)
        for field in schema
    ]
    return pa.record_batch(columns, schema.names)


def _check_time_units(survey: TableSurvey) -> None:
    for name, path in survey.wrong_in_microseconds.items():
        if name in survey.in_microseconds:
            raise DataError(
                f"{path}: {name!r} has times before 1970 as an older Arrow wrote them in int96, "
                "which cannot be read in a column with any time outside the years 1677 to 2262. "
                "Write the file again without int96 timestamps."
            )
    for name, path in survey.finer_than_microseconds.items():
        if name in survey.in_microseconds:
            warn(
                f"{path}: the times in {name!r} lose their nanoseconds. The column has times "
                "outside the years 1677 to 2262, so it is stored in microseconds."
            )
