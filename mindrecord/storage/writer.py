"""``mindrecord.create`` and ``mindrecord.append``."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mindrecord.errors import DataError, RowError, UsageError
from mindrecord.format.encoding import Encoder, Records
from mindrecord.format.header import PAGE_SIZES, Blueprint
from mindrecord.format.metadata import Metadata
from mindrecord.format.pages import provisional
from mindrecord.format.schema import Schema
from mindrecord.format.values import Misfit
from mindrecord.storage.discovery import PathLike
from mindrecord.storage.draft import (
    DEFAULT_SHARD_SIZE,
    Draft,
    continued_names,
    destination,
    lock_dataset,
)
from mindrecord.storage.publish import check_absent, link, publish
from mindrecord.storage.shard import Shard
from mindrecord.storage.transaction import Transaction, check_local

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
        schema: ``{name: {"type": ..., "shape": [...]}}``, as in MindSpore.
        index: The fields to index; by default every number and string.
        classes: Class names by number: a list for the field ``label``, or a dict of lists by field.
        description: Free text, stored with the data.
        shard_size: The bytes of records after which a new shard starts.
        overwrite: Whether to replace an existing dataset.

    Example:
        >>> with mindrecord.create("out/train.mindrecord", {"label": {"type": "int32"}}) as out:
        ...     out.write({"label": 3})
    """
    path, checked = destination(path), Schema(schema)
    name = path.name
    by_field = (
        classes if isinstance(classes, Mapping) else {} if classes is None else {"label": classes}
    )
    if not isinstance(description, str):
        raise TypeError(f"description is a str, not {type(description).__name__}.")
    metadata = Metadata(
        description=description,
        classes={field: _class_names(by_field[field]) for field in checked.select(by_field)},
    )
    blueprint = provisional(Blueprint(checked, checked.index_fields(index), metadata))
    if not overwrite and path.parent.exists():
        check_absent(path.parent, name)
    transaction = Transaction(path.parent, [name])

    def stage(shards: list[Shard]) -> None:
        publish(transaction, name, shards, overwrite)

    return Writer(path, transaction, Draft(transaction.new_path, blueprint), shard_size, stage)


def append(
    path: PathLike, split: str | None = None, *, shard_size: int = DEFAULT_SHARD_SIZE
) -> "Writer":
    """Add rows to the end of a dataset, which stays as it is until the writer commits.

    ``path`` is any of its shards, or its folder. Only the last shard is rewritten.
    """
    check_local(path)
    transaction, old = lock_dataset(Path(path), split)

    def stage(shards: list[Shard]) -> None:
        link(transaction, shards, continued_names(old, len(shards)), fit=True)

    draft = Draft(transaction.new_path, provisional(old[0].header.blueprint), old)
    return Writer(Path(path), transaction, draft, shard_size, stage)


class Writer:
    """Takes rows for a dataset. As a context manager it commits on success, and only then.

    A row that does not fit raises ``RowError``; that call writes nothing, and the writer goes on.
    """

    def __init__(
        self,
        path: Path,
        transaction: Transaction,
        draft: Draft,
        shard_size: int,
        stage: Callable[[list[Shard]], None],
    ) -> None:
        if shard_size < 1:
            transaction.close()
            raise UsageError(f"shard_size is a number of bytes, not {shard_size}.")
        self._path = path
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

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type:
            self.abort()
        elif self._transaction.is_open or self._failed:
            self.commit()

    @property
    def schema(self) -> dict[str, dict[str, Any]]:
        return self._draft.blueprint.schema

    def write(self, row: Mapping[str, Any]) -> None:
        """Write one row: a value for each field."""
        self._check_names(row)
        try:
            raw, blobs = self._encoder.parts({name: (value,) for name, value in row.items()})
            parts = (raw[0], *[blob[0] for blob in blobs])
            size = sum(map(len, parts))
            if size > _HELD_BYTES:
                self._encoder.checked(Records.of(raw, blobs))
        except Misfit as misfit:
            raise self._row_error(misfit) from None
        self._held.append(parts)
        self._held_bytes += size
        self._rows += 1
        if self._held_bytes >= _HELD_BYTES or len(self._held) >= _HELD_ROWS:
            self._flush()

    def write_batch(self, columns: Mapping[str, Any]) -> None:
        """Write many rows: a list or an array for each field, all of one length."""
        self._check_names(columns)
        sizes = {name: _column_length(name, column) for name, column in columns.items()}
        if len(set(sizes.values())) > 1:
            raise self._row_error(Misfit(min(sizes.values()), f"columns differ in length: {sizes}"))
        try:
            records = self._encoder.encode(columns)
        except Misfit as misfit:
            raise self._row_error(misfit) from None
        self._flush()
        self._add(records)
        self._rows += len(records)

    def commit(self) -> None:
        """Publish the dataset, whole and durable."""
        self._check_open()
        with self._transaction:
            self._flush()
            self._stage(self._draft.finish())
            self._transaction.commit()

    def abort(self) -> None:
        """Drop the rows written, and leave the destination as it was."""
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
