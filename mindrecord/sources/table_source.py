"""Table files as sources. Every split of a dataset gets the same type for a column."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from mindrecord.errors import DataError, UsageError, warn
from mindrecord.format.batch import Batch
from mindrecord.format.header import digest
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Schema
from mindrecord.sources.arrow_columns import Layout, class_names
from mindrecord.sources.arrow_survey import Route, Survey
from mindrecord.sources.base import OnError, Partition, Source, fail

MAX_COLUMNS = 2**16
_SAMPLE_BYTES = 2**16


class TableFile(ABC):
    """One file, as Arrow record batches. Its partitions do not know the file's number."""

    #: Whether a column may be left out where it has no value.
    is_sparse = False

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()

    @abstractmethod
    def partitions(self) -> Sequence[Partition]: ...

    @abstractmethod
    def count(self, on_error: OnError) -> int: ...

    @abstractmethod
    def examine(self, survey: Survey, on_error: OnError) -> None:
        """Show every row to ``survey``."""

    @abstractmethod
    def schema(self, survey: Survey) -> pa.Schema:
        """The file's columns, once all files have been examined."""

    @abstractmethod
    def read(
        self, partition: Partition, schema: pa.Schema, on_error: OnError
    ) -> Iterator[pa.RecordBatch]:
        """Batches with at least those columns of ``schema`` that the file has."""

    @contextmanager
    def named_in_errors(self, *also: type[Exception]) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException, UnicodeError, RecursionError, *also) as error:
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
    """

    def __init__(
        self,
        splits: Mapping[str, Mapping[TableFile, Mapping[str, str | None]]],
        columns: Sequence[str] | None = None,
        on_error: OnError = fail,
    ) -> None:
        self.splits = splits
        self.on_error = fail if on_error is fail else _pass_over
        self._columns = list(dict.fromkeys(columns or ()))

    def sources(self) -> dict[str, "TableSource"]:
        return {split: TableSource(self, split) for split in self.splits}

    @cached_property
    def layouts(self) -> dict[str, tuple[pa.Schema, Layout]]:
        survey, rows = Survey(), {}
        for split, files in self.splits.items():
            before = survey.present[()]
            for file, constants in files.items():
                start = survey.present[()]
                with file.named_in_errors():
                    file.examine(survey, self.on_error)
                for name, value in constants.items():
                    survey.present[name,] += 0 if value is None else survey.present[()] - start
            rows[split] = survey.present[()] - before

        schemas = {split: self._schema(files, survey) for split, files in self.splits.items()}
        names = {name for schema in schemas.values() for name in schema.names}
        if unknown := [name for name in self._columns if name not in names]:
            raise UsageError(f"No column {unknown[0]!r}. There are: {', '.join(sorted(names))}.")
        for split, schema in schemas.items():
            for name in names.difference(schema.names):
                survey.excused[name,] += rows[split]
        self._check_classes(survey)
        return {split: self._layout(split, schemas[split], survey) for split in schemas}

    def _schema(
        self, files: Mapping[TableFile, Mapping[str, str | None]], survey: Survey
    ) -> pa.Schema:
        first, united = next(iter(files)), None
        for file, constants in files.items():
            with file.named_in_errors():
                schema = file.schema(survey)
            for name in constants:
                schema = schema if name in schema.names else schema.append(pa.field(name, "string"))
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

    def _check_classes(self, survey: Survey) -> None:
        known: dict[Route, tuple[list[str], TableFile]] = {}
        for file in (file for files in self.splits.values() for file in files):
            for route, names in class_names(file.schema(survey)):
                first_names, first = known.setdefault(route, (names, file))
                if names != first_names:
                    raise DataError(
                        f"{first.path} and {file.path} number the classes of "
                        f"{'.'.join(route)!r} differently. Convert them one by one."
                    )

    def _layout(self, split: str, schema: pa.Schema, survey: Survey) -> tuple[pa.Schema, Layout]:
        first = next(iter(self.splits[split]))
        path = first.path
        if self._columns:
            chosen = [schema.field(name) for name in self._columns if name in schema.names]
            schema = pa.schema(chosen, schema.metadata)
        if not schema:
            raise DataError(f"{path} is empty, or has none of the columns.")
        if len(schema) > MAX_COLUMNS:
            raise DataError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns.")
        for name in schema.names:
            if survey.present[name, "path"] > survey.present.get((name, "bytes"), float("inf")):
                warn(f"{path}: the column {name!r} names files that it does not hold.")
        with first.named_in_errors(DataError):
            return schema, Layout(schema, survey)


class TableSource(Source):
    def __init__(self, tables: Tables, split: str) -> None:
        self._tables = tables
        self._split = split
        self._files = list(tables.splits[split].items())

    @cached_property
    def schema(self) -> Schema:  # type: ignore[override]
        return self._layout.schema

    @cached_property
    def metadata(self) -> Metadata:  # type: ignore[override]
        return self._layout.metadata

    @cached_property
    def index_fields(self) -> tuple[str, ...]:  # type: ignore[override]
        return self._layout.index_fields

    @property
    def _layout(self) -> Layout:
        return self._tables.layouts[self._split][1]

    def partitions(self) -> Sequence[Partition]:
        _ = self._layout  # Its pass also finds where the text files can be cut.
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

    def file_counts(self) -> Iterator[int]:
        for file, _ in self._files:
            with file.named_in_errors():
                yield file.count(self._tables.on_error)

    def fingerprint(self) -> str:
        return digest(repr([(file.fingerprint(), given) for file, given in self._files]).encode())


def _conformed(
    batch: pa.RecordBatch, schema: pa.Schema, constants: Mapping[str, str | None]
) -> pa.RecordBatch:
    arrays = dict(zip(batch.schema.names, batch.columns, strict=True))
    for name in constants.keys() - arrays.keys():
        arrays[name] = pa.repeat(pa.scalar(constants[name], pa.string()), len(batch))
    return pa.record_batch([arrays[field.name].cast(field.type) for field in schema], schema.names)


def _pass_over(error: DataError) -> None:
    pass
