"""``CSVDataset`` and ``TextFileDataset``."""

import glob
import os
import threading
from collections.abc import Callable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mindrecord import _arguments as check
from mindrecord.dataset._sampled import SourceDataset
from mindrecord.errors import DataError, UsageError
from mindrecord.format.batch import Array, Batch, Budget, Ints, row_count
from mindrecord.pipeline.order import Shuffle
from mindrecord.pipeline.ranks import Dealing
from mindrecord.pipeline.storing import LoadedSource
from mindrecord.sources.spool import random_access
from mindrecord.storage.shards.discovery import PathLike
from mindrecord.storage.source import RandomAccessSource

if TYPE_CHECKING:
    from mindrecord.sources.tables.source import TableFile

_MAX_FLOAT32 = 2.0**128 - 2.0**103  # From here on, rounding gives infinity.


class CSVDataset(SourceDataset):
    """Rows of CSV files, in the order of the files' names. Each rank gets an equal run of rows.

    Args:
        dataset_files: A file or a glob pattern, or a list of them.
        field_delim: The character between cells.
        column_defaults: From the first column on, a value of the column's type: an int for int32,
            a float for float32, a str for text. The other columns are text.
        column_names: The names of the columns, if the files have no header.
    """

    def __init__(
        self,
        dataset_files: PathLike | Sequence[PathLike],
        field_delim: str | None = ",",
        column_defaults: list[str | int | float] | None = None,
        column_names: list[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: object = None,
    ) -> None:
        from mindrecord.sources.tables.csv_files import CsvFile, CsvOptions

        if not isinstance(field_delim, str | None):
            raise TypeError(f"field_delim must be a character, not {field_delim!r}.")
        defaults = [] if column_defaults is None else column_defaults
        if not isinstance(defaults, list) or not all(
            isinstance(value, str | int | float) for value in defaults
        ):
            raise TypeError(f"column_defaults must be a list of str, int and float: {defaults!r}.")
        given = check.names("column_names", column_names) if column_names else ()
        options = CsvOptions(field_delim or ",", header=1, names=given, is_literal=True)
        self.dataset_files = list(map(str, paths := _find_files(dataset_files)))
        files = [CsvFile(path, options) for path in paths]
        names = [name or f"column_{n}" for n, name in enumerate(files[0].names, start=1)]
        if len(defaults) > len(names):
            raise UsageError(f"column_defaults has {len(defaults)} values for the columns {names}.")
        dtypes = {
            name: "int32" if isinstance(value, int) else "float32"
            for name, value in zip(names, defaults, strict=False)
            if not isinstance(value, str)
        }
        super().__init__(
            _TextColumns(files, check.names("The header", names), dtypes),
            num_samples=num_samples,
            num_parallel_workers=num_parallel_workers,
            shuffle=shuffle,
            num_shards=num_shards,
            shard_id=shard_id,
            cache=cache,
            dealing=Dealing.BLOCK,
        )


class TextFileDataset(SourceDataset):
    """The lines that are not empty, as the column ``text``. Spaces and carriage returns stay.

    Files come in the order of their names, and each rank gets an equal run of lines.

    Args:
        dataset_files: A file or a glob pattern, or a list of them.
    """

    def __init__(
        self,
        dataset_files: PathLike | Sequence[PathLike],
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: object = None,
    ) -> None:
        from mindrecord.sources.tables.text_files import LinesFile

        self.dataset_files = list(map(str, paths := _find_files(dataset_files)))
        files = [LinesFile(path, keep_cr=True) for path in paths]
        super().__init__(
            _TextColumns(files, ("text",), {}),
            num_samples=num_samples,
            num_parallel_workers=num_parallel_workers,
            shuffle=shuffle,
            num_shards=num_shards,
            shard_id=shard_id,
            cache=cache,
            dealing=Dealing.BLOCK,
        )


class _TextColumns(LoadedSource):
    """Columns of text, some of them read as numbers. The first read spools the files."""

    file_starts: Ints
    is_stateful = True

    def __init__(
        self, files: Sequence["TableFile"], names: tuple[str, ...], dtypes: dict[str, str]
    ) -> None:
        from mindrecord.sources.tables.source import Tables

        self._names = names
        self._dtypes = dtypes
        self._paths = [file.path for file in files]
        self._source = Tables({"data": {file: {} for file in files}}).sources()["data"]
        self.file_starts = np.cumsum([0, *self._source.file_counts()], dtype=np.int64)
        if not len(self):
            raise DataError(f"There are no rows in {', '.join(map(str, self._paths[:3]))}.")
        self.__setstate__({})

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None, "_spool": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lock = threading.Lock()
        self._spool: RandomAccessSource | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    def __len__(self) -> int:
        return int(self.file_starts[-1])

    def load(self, rows: Ints, names: Sequence[str], budget: Budget) -> Batch:
        spool = self._spooled()
        fields = dict(zip(self.names, spool.schema, strict=True))
        texts = spool.load(rows, [fields[name] for name in names], budget)
        rows = rows[: row_count(texts)]
        return {name: self._typed(name, texts[fields[name]], rows) for name in names}

    def fingerprint(self) -> str:
        return self._source.fingerprint()

    def _spooled(self) -> RandomAccessSource:
        with self._lock:
            if self._spool is None:
                self._spool = random_access(self._source)
        if len(self._spool) != len(self):
            raise DataError(
                f"{self._paths[0]}, or a file after it, has changed since it was opened."
            )
        return self._spool

    def _typed(self, name: str, texts: Array, rows: Ints) -> Array:
        if (dtype := self._dtypes.get(name)) is None:
            return texts
        numbers, parse = [], _PARSERS[dtype]
        for row, text in zip(rows, texts, strict=True):
            try:
                numbers.append(parse(text))
            except (ValueError, ArithmeticError):
                file = self.file_starts.searchsorted(row, side="right") - 1
                raise DataError(
                    f"{self._paths[file]}, row {row - self.file_starts[file]}: {name!r} is "
                    f"{text[:40]!r}, which is no {dtype}. Give it a str in column_defaults."
                ) from None
        return np.array(numbers, dtype)


def _int32(text: str) -> int:
    number = Decimal(text)
    if "_" in text or not -(2**31) <= number < 2**31 or number != int(number):
        raise ValueError
    return int(number)


def _float32(text: str) -> float:
    number = float(text)
    if "_" in text or (abs(number) >= _MAX_FLOAT32 and "inf" not in text.lower()):
        raise ValueError
    return number


_PARSERS: dict[str, Callable[[str], float]] = {"int32": _int32, "float32": _float32}


def _find_files(given: PathLike | Sequence[PathLike]) -> list[Path]:
    found = []
    for pattern in check.paths("dataset_files", given):
        matches = [pattern] if os.path.isfile(pattern) else glob.glob(pattern, recursive=True)
        if not (files := list(filter(os.path.isfile, matches))):
            raise UsageError(f"No file matches {pattern!r}.")
        found += files
    return list(map(Path, sorted(found)))
