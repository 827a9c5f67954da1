"""``mindrecord.create`` and ``mindrecord.append``."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mindrecord import _arguments
from mindrecord.errors import DataError, RowError, warn
from mindrecord.format.encoding import Encoder, Records
from mindrecord.format.header import PAGE_SIZES, Blueprint
from mindrecord.format.metadata import Metadata
from mindrecord.format.missing import column_of, without_missing
from mindrecord.format.pages import provisional
from mindrecord.format.schema import Schema
from mindrecord.format.values import Misfit, check_column
from mindrecord.storage.commit.appending import is_last_full, link_appended
from mindrecord.storage.commit.destination import checked_destination, lock_dataset
from mindrecord.storage.commit.division import DEFAULT_SHARD_SIZE, check_division
from mindrecord.storage.commit.draft import Draft
from mindrecord.storage.commit.guard import WriterGuard
from mindrecord.storage.commit.publish import check_absent, publish
from mindrecord.storage.commit.transaction import Transaction
from mindrecord.storage.shards.discovery import PathLike
from mindrecord.storage.shards.labels import Labels
from mindrecord.storage.shards.long_text import long_text_fields
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.shards.shardset import ShardSet
from mindrecord.storage.urls import check_local

_HELD_BYTES = 2**22
_HELD_ROWS = 2**13


def create(
    path: PathLike,
    schema: Mapping[str, Mapping[str, Any]],
    *,
    index: Iterable[str] | None = None,
    classes: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    description: str = "",
    shard_size: int = DEFAULT_SHARD_SIZE,
    overwrite: bool = False,
) -> "Writer":
    """Start a dataset. Nothing appears at ``path`` until the writer commits.

    Args:
        path: The data file. Several shards get their numbers appended to it.
        schema: ``{name: {"type": ..., "shape": [...], "nullable": ...}}``. The types are
            MindSpore's, and ``bool``, every integer width, ``float16``, ``bfloat16`` and ``json``.
        index: The fields to index; by default every number, and every string but long text.
            Later appends keep the choice.
        classes: Class names by number: a list for the field ``label``, or a dict of lists by field.
        description: Free text, stored with the data.
        shard_size: The bytes of records after which a new shard starts.
        overwrite: Whether to replace an existing dataset.

    Example:
        >>> with mindrecord.create("new/train.mindrecord", {"label": {"type": "int32"}}) as out:
        ...     out.write({"label": 3})
    """
    check_division(None, shard_size)
    path, checked = checked_destination(path), Schema(schema)
    name = path.name
    by_field = (
        classes if isinstance(classes, Mapping) else {} if classes is None else {"label": classes}
    )
    metadata = Metadata(
        description=_arguments.instance("description", description, str),
        classes={field: _class_names(by_field[field]) for field in checked.select(by_field)},
    )
    blueprint = provisional(Blueprint(checked, checked.index_fields(index), metadata))
    _ = blueprint.stored_schema  # It may refuse a name, which must come before the lock.
    if not overwrite and path.parent.exists():
        check_absent(path.parent, name)
    transaction = Transaction(path.parent, [name])

    def stage(shards: list[Shard]) -> None:
        long_text = long_text_fields(ShardSet(shards)) if index is None else ()
        indexed = tuple(field for field in blueprint.index_fields if field not in long_text)
        publish(transaction, name, shards, overwrite, settled={"index_fields": indexed})

    return Writer(path, transaction, Draft(transaction.new_path, blueprint), shard_size, stage)


def append(
    path: PathLike, split: str | None = None, *, shard_size: int = DEFAULT_SHARD_SIZE
) -> "Writer":
    """Add rows to the end of a dataset, which stays as it is until the writer commits.

    A small last shard is rewritten. After a larger one, the rows start a new shard, so that an
    append costs no more as the dataset grows.

    A label outside the dataset's classes is stored, with a warning. -1 means unlabelled.

    Args:
        path: Any of its shards, or its folder.
        split: Which dataset of a folder. It is not needed if the folder has only one.
        shard_size: The bytes of records after which a new shard starts.

    Example:
        >>> with mindrecord.append("out", split="train") as out:
        ...     out.write(mindrecord.open("out", split="val")[0])
    """
    check_division(None, shard_size)
    check_local(path)
    transaction, old = lock_dataset(Path(path), split)

    blueprint = provisional(old[0].header.blueprint)
    draft = Draft(transaction.new_path, blueprint, old, is_last_full=is_last_full(old))
    stage = partial(link_appended, transaction, old)
    return Writer(Path(path), transaction, draft, shard_size, stage, blueprint.metadata.classes)


class Writer:
    """Takes rows for a dataset. As a context manager it commits on success, and only then.

    A row that does not fit raises ``RowError``; that call writes nothing, and the writer goes on.
    Threads may share a writer, and the rows of each call stay together. A forked child is refused.
    """

    def __init__(
        self,
        path: Path,
        transaction: Transaction,
        draft: Draft,
        shard_size: int,
        stage: Callable[[list[Shard]], None],
        labelled: Iterable[str] = (),
    ) -> None:
        """A label outside the classes gets a warning, if its field is one of the ``labelled``."""
        self._path = path
        self._guard = WriterGuard(path)
        self._guard.claim()
        self._transaction = transaction
        self._draft = draft
        self._shard_size = shard_size
        self._stage = stage
        self._encoder = Encoder(draft.blueprint, PAGE_SIZES[-1])
        self._rows = 0
        # Single rows are encoded at once, so that errors are prompt, but written together.
        self._held: list[tuple[bytes, ...]] = []
        self._held_bytes = 0
        self._failed = False
        self._watched = [
            Labels.of(draft.blueprint, name) for name in labelled if name in self.schema
        ]

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type:
            self.abort()
            return
        with self._guard.lock():
            if self._transaction.is_open or self._failed:
                self.commit()

    @property
    def schema(self) -> dict[str, dict[str, Any]]:
        """The definition of each field that a row must have, by name."""
        return self._draft.blueprint.schema

    def write(self, row: Mapping[str, Any]) -> None:
        """Write one row: a value for each field."""
        with self._guard.lock():
            self._check_names(row)
            try:
                raw, blobs = self._encoder.parts({name: (value,) for name, value in row.items()})
                parts = (raw[0], *[blob[0] for blob in blobs])
                size = sum(map(len, parts))
                if size > _HELD_BYTES:
                    self._encoder.checked(Records.of(raw, blobs))
            except Misfit as misfit:
                raise self._row_error(misfit) from None
            if self._watched:
                self._check_labels({name: (value,) for name, value in row.items()})
            self._held.append(parts)
            self._held_bytes += size
            self._rows += 1
            if self._held_bytes >= _HELD_BYTES or len(self._held) >= _HELD_ROWS:
                self._flush()

    def write_batch(self, columns: Mapping[str, Any]) -> None:
        """Write many rows: a list or an array for each field, all of one length."""
        with self._guard.lock():
            self._check_names(columns)
            sizes = {name: _column_length(name, column) for name, column in columns.items()}
            if len(set(sizes.values())) > 1:
                raise self._row_error(
                    Misfit(min(sizes.values()), f"columns differ in length: {sizes}")
                )
            try:
                records = self._encoder.encode(columns)
            except Misfit as misfit:
                raise self._row_error(misfit) from None
            self._check_labels(columns)
            self._flush()
            self._add(records)
            self._rows += len(records)

    def commit(self) -> None:
        """Publish the dataset, whole and durable."""
        with self._guard.lock():
            self._check_open()
            with self._transaction:
                self._flush()
                self._stage(self._draft.finish())
                self._transaction.commit()

    def abort(self) -> None:
        """Drop the rows written, and leave the destination as it was."""
        if not self._guard.is_anothers:  # The rows are the parent's to keep or drop.
            with self._guard.lock():
                self._transaction.close()

    def _flush(self) -> None:
        if self._held:
            raw, *blobs = zip(*self._held, strict=True)
            self._held, self._held_bytes = [], 0
            self._add(Records.of(raw, blobs))

    def _add(self, records: Records) -> None:
        try:
            self._draft.add(records, self._shard_size)
        except BaseException:
            # Some of the rows may be in the file, so this draft must never be published.
            self._failed = True
            self.abort()
            raise

    def _check_open(self) -> None:
        if not self._transaction.is_open:
            reason = "a write failed, and nothing was published" if self._failed else "it is closed"
            raise DataError(f"Cannot write to {self._path}: {reason}.")

    def _check_names(self, given: Mapping[str, Any]) -> None:
        self._check_open()
        if not isinstance(given, Mapping):
            raise TypeError(f"Expected a dict by field name, got {type(given).__name__}.")
        if given.keys() != self.schema.keys():
            problems = [f"field {name!r} is missing" for name in self.schema if name not in given]
            problems += [
                f"{name!r} is not in the schema" for name in given if name not in self.schema
            ]
            raise self._row_error(Misfit(0, "; ".join(problems)))

    def _check_labels(self, columns: Mapping[str, Any]) -> None:
        """Warns once for each field. The rows are known to fit their types."""
        for labels in self._watched[:]:
            field = labels.field
            checked = check_column(field, columns[field.name])
            if all(type(value) is int and 0 <= value < len(labels.names) for value in checked):
                continue
            positions, values = labels.strays(without_missing(column_of(checked, field), field)[0])
            if len(values):
                self._watched.remove(labels)
                warn(f"{self._path}, row {self._rows + positions[0]}: {labels.stray(values[0])}.")

    def _row_error(self, misfit: Misfit) -> RowError:
        return RowError(f"{self._path}, row {self._rows + misfit.position}: {misfit.cause}.")


def _class_names(names: Iterable[str]) -> list[str]:
    # These iterate too, but not over the names in the order of their numbers.
    if isinstance(names, str | bytes | Mapping | set | frozenset):
        raise TypeError(f"Class names are a list, by number, and not a {type(names).__name__}.")
    return list(map(str, names))


def _column_length(name: str, column: Any) -> int:
    if isinstance(column, str | bytes | bytearray | Mapping | set) or not hasattr(
        column, "__len__"
    ):
        raise TypeError(f"Column {name!r} must be a list or an array, not {type(column).__name__}.")
    return len(column)
