"""``TFRecordDataset``."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

from mindrecord import _arguments as check
from mindrecord.dataset._sampled import SourceDataset
from mindrecord.dataset._schema import Schema, SchemaColumn, columns_of
from mindrecord.dataset._tfrecord_columns import Declared, Inferred
from mindrecord.errors import DataError, RowError, UsageError
from mindrecord.format.batch import Batch, Budget, Ints
from mindrecord.format.schema import check_columns
from mindrecord.format.values import Misfit
from mindrecord.pipeline.order import Shuffle
from mindrecord.pipeline.ranks import Dealing
from mindrecord.pipeline.storing import LoadedSource
from mindrecord.sources.tfrecord.finding import find_files
from mindrecord.sources.tfrecord.framing import RecordFiles
from mindrecord.sources.tfrecord.messages import FLOATS, INTS, Key, kind_held, parse
from mindrecord.sources.tfrecord.survey import FeatureSurvey
from mindrecord.sources.tfrecord.unpacked import UnpackedFile
from mindrecord.storage.source import fail

PathLike = str | os.PathLike[str]


class TFRecordDataset(SourceDataset):
    """The ``Example`` or ``SequenceExample`` records of TFRecord files, with checksums verified.

    Args:
        dataset_files: A file, a folder or a glob pattern, or a list of them. Files are sorted.
        schema: A ``Schema`` or its file. Without one, a pass over all records finds the columns,
            which are one-dimensional: int64, float32, uint8 for one byte string, and objects for
            several. A feature list has a row for each step.
        columns_list: The columns to read, in this order.
        num_samples: The most rows for each rank; by default the schema's ``numRows``.
        shard_equal_rows: Whether ranks get equal runs of rows, and not whole files in turn.
        compression_type: Checked, but not needed: compression is detected. A compressed file is
            unpacked into the temporary folder when it is first read.
    """

    def __init__(
        self,
        dataset_files: PathLike | Sequence[PathLike],
        schema: Schema | PathLike | None = None,
        columns_list: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        shard_equal_rows: bool = False,
        cache: object = None,
        compression_type: str | None = None,
    ) -> None:
        if compression_type not in (None, "", "GZIP", "ZLIB"):
            raise UsageError(f"compression_type is '', 'GZIP' or 'ZLIB', not {compression_type!r}.")
        if not isinstance(columns_list, list | tuple | None):
            raise TypeError(f"columns_list must be a list of names, not {columns_list!r}.")
        equal = shard_equal_rows is not None and check.flag("shard_equal_rows", shard_equal_rows)
        names = check.optional_names("columns_list", columns_list or None)
        paths = _paths(dataset_files)
        declared = [] if schema is None else columns_of(schema)
        if schema is not None and not num_samples:
            num_samples = Schema.get_num_rows(schema) or num_samples
        self.dataset_files = list(map(str, paths))
        super().__init__(
            _Records(paths, declared, names),
            num_samples=num_samples,
            num_parallel_workers=num_parallel_workers,
            shuffle=shuffle,
            num_shards=num_shards,
            shard_id=shard_id,
            cache=cache,
            dealing=Dealing.BLOCK if equal else Dealing.FILES,
        )


class _Records(LoadedSource):
    """It reads nothing until asked, and no payload for a count."""

    is_stateful = True

    def __init__(
        self, paths: Sequence[Path], declared: list[SchemaColumn], chosen: Sequence[str] | None
    ) -> None:
        self._paths, self._chosen = [path.absolute() for path in paths], chosen
        self._declared = {column.name: Declared(column) for column in declared}

    @cached_property
    def names(self) -> tuple[str, ...]:
        check_columns(self._chosen or (), self._columns)
        return tuple(self._chosen or self._columns)

    @cached_property
    def file_starts(self) -> Ints:  # type: ignore[override]
        self._files.count()  # It refuses a compressed file that is cut short.
        return self._files.starts

    def __len__(self) -> int:
        return int(self.file_starts[-1])

    def load(self, rows: Ints, names: Sequence[str], budget: Budget) -> Batch:
        records = self._files.read(rows[: budget.rows_within(self._files.sizes(rows))])
        examples = parse(records)
        try:
            return {name: self._columns[name].read(examples) for name in names}
        except Misfit as misfit:
            raise RowError(f"{records[misfit.position]}: {misfit.cause}.") from None

    def fingerprint(self) -> str:
        return self._files.fingerprint()

    @cached_property
    def _files(self) -> RecordFiles:
        files = RecordFiles.open(self._paths).files
        return RecordFiles([UnpackedFile(file.path) if file.compressed else file for file in files])

    @cached_property
    def _columns(self) -> Mapping[str, Declared | Inferred]:
        if columns := self._declared or self._chosen_numbers():
            return columns
        survey = FeatureSurvey(self._files)
        return {
            name: Inferred.of(key, survey.tallies[key]) for name, key in survey.labels().items()
        }

    def _chosen_numbers(self) -> dict[str, Inferred]:
        """If only lists of numbers are wanted, no later record can change their columns."""
        columns = {}
        for example in parse(islice(self._files.scan(fail), 1)):
            for name in self._chosen or ():
                kind = kind_held(example.features[name]) if name in example.features else None
                if kind not in (INTS, FLOATS):
                    return {}
                columns[name] = Inferred(Key(name), kind)
        return columns


def _paths(dataset_files: PathLike | Sequence[PathLike]) -> list[Path]:
    given = check.paths("dataset_files", dataset_files)
    try:
        return sorted((file for each in given for file in find_files(Path(each))), key=str)
    except DataError as error:
        raise UsageError(str(error)) from None
