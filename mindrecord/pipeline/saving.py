"""``Dataset.save``."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from uuid import uuid4

from mindrecord._progress import progress_bar
from mindrecord.errors import DataError, RowError, UsageError
from mindrecord.format.batch import Batch
from mindrecord.format.metadata import TokenizerRecord, common_tokenizer
from mindrecord.format.schema import Field
from mindrecord.format.values import Misfit
from mindrecord.pipeline.chunks import Chunk
from mindrecord.pipeline.pipeline import Pipeline
from mindrecord.pipeline.stage import Stage
from mindrecord.pipeline.stages.reading import Read, origins
from mindrecord.pipeline.storing import StoredForm
from mindrecord.storage.commit.division import even_shares
from mindrecord.storage.commit.loop import write_source
from mindrecord.storage.commit.publish import check_absent, publish
from mindrecord.storage.commit.transaction import Transaction
from mindrecord.storage.naming import check_name
from mindrecord.storage.shards.discovery import PathLike
from mindrecord.storage.shards.source import StoredSource
from mindrecord.storage.source import OnError, Partition, Source, around_bad_rows, fail
from mindrecord.storage.urls import check_local


def save(
    pipeline: Pipeline,
    file_name: PathLike,
    shards: int,
    *,
    overwrite: bool,
    keep_types: bool,
    progress: bool,
) -> None:
    stage = pipeline.stage
    if stage.endless:
        raise UsageError("A dataset that repeats without end cannot be saved.")
    check_local(file_name)
    path, names, current = Path(file_name), pipeline.visible_names, pipeline.next_pass()
    with Transaction(path.parent, [check_name(path.name)]) as transaction, current.executor:
        if not overwrite:
            check_absent(path.parent, path.name)
        # Counting may take a pass of its own, and one shard takes all the rows anyway.
        shard_rows = even_shares(stage.size(current) if shards > 1 else 0, shards)
        with progress_bar(
            progress, lambda: None if stage.streams else stage.size(current)
        ) as advance:
            chunks = current.executor.chunks(stage.spans(current))
            if (first := next(chunks, None)) is None:
                raise DataError(f"Cannot save {path}: there is no row to take a schema from.")
            own_types = _fields_read(stage) if keep_types else None
            form = StoredForm(first.columns, names, stage.classes, own_types, _tokenizer(stage))
            written = write_source(
                _RunningPass(chain([first], chunks), form, partial(stage.size, current)),
                transaction.new_path,
                shard_rows=shard_rows,
                source_name=str(path),
                progress=advance,
            )
        publish(transaction, path.name, written.shards, overwrite)
        transaction.commit()


def _tokenizer(stage: Stage) -> TokenizerRecord | None:
    """The pipeline's, unless some of its tokens come from a source that says otherwise."""
    if not (record := stage.tokenizer):
        return None
    return common_tokenizer([s.tokenizer for s in origins(stage) if record.field in s.names])


def _fields_read(stage: Stage) -> dict[str, Field]:
    """The fields of the datasets that a pipeline reads, as far as those agree."""
    found: dict[str, set[Field]] = defaultdict(set)
    for step in stage.walk():
        if isinstance(step, Read) and isinstance(step.source, StoredSource):
            for name in step.names:
                found[name].add(step.source.shards.blueprint.value_fields[name])
    return {
        name: max(fields, key=lambda field: field.nullable)
        for name, fields in found.items()
        if len({(field.type, field.shape) for field in fields}) == 1
    }


class _RunningPass(Source):
    """A pass that is under way, for the write loop alone. Unlike other sources, it scans once."""

    def __init__(self, chunks: Iterator[Chunk], form: StoredForm, count: Callable[[], int]) -> None:
        self.schema, self.metadata = form.schema, form.metadata
        self._chunks, self._form, self._count = chunks, form, count

    def partitions(self) -> Sequence[Partition]:
        return [Partition(0, 0, 0)]

    def scan(self, partition: Partition, on_error: OnError = fail) -> Iterator[Batch]:
        done = 0
        for chunk in self._chunks:
            convert = partial(self._convert, chunk.columns, done)
            yield from around_bad_rows(convert, slice(0, len(chunk)), on_error, RowError)
            done += len(chunk)

    def count(self) -> int:
        return self._count()

    def fingerprint(self) -> str:
        return uuid4().hex  # No other pass is known to give the same rows.

    def _convert(self, columns: Batch, first_row: int, rows: slice) -> Batch:
        some = {name: column[rows] for name, column in columns.items()}
        try:
            return self._form.convert(some, list(self.schema))
        except Misfit as misfit:
            row = first_row + rows.start + misfit.position
            raise RowError(f"row {row}: {misfit.cause}.") from None
