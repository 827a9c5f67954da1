"""MindSpore's ``FileWriter``."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any

from mindrecord import _arguments
from mindrecord.errors import (
    DataError,
    MRMAddSchemaError,
    MRMGetMetaError,
    MRMInvalidHeaderSizeError,
    MRMInvalidPageSizeError,
    ParamTypeError,
    ParamValueError,
    RowError,
    UsageError,
    warn,
)
from mindrecord.format.encoding import Encoder, Records
from mindrecord.format.header import HEADER_SIZES, MAX_SHARDS, PAGE_SIZES, Blueprint
from mindrecord.format.metadata import Metadata
from mindrecord.format.schema import Schema
from mindrecord.format.values import Misfit
from mindrecord.storage.commit.destination import lock_dataset
from mindrecord.storage.commit.draft import Draft
from mindrecord.storage.commit.guard import WriterGuard
from mindrecord.storage.commit.publish import check_absent, link, publish
from mindrecord.storage.commit.transaction import Transaction
from mindrecord.storage.naming import check_name, shard_names
from mindrecord.storage.shards.discovery import PathLike
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.urls import check_local


class FileWriter:
    """Writes rows to a fixed number of shards. Nothing appears until ``commit``.

    Threads may share a writer. After its first write, any other process is refused.

    Args:
        file_name: The data file. Several shards get their numbers appended to it.
        shard_num: How many shards, from 1 to 1000.
        overwrite: Whether to replace an existing dataset.

    Example:
        >>> writer = mindrecord.FileWriter("train.mindrecord", shard_num=4)
        >>> writer.add_schema({"label": {"type": "int32"}, "image": {"type": "bytes"}})
        >>> writer.write_raw_data([{"label": 3, "image": data[0]["image"]}])
        >>> writer.commit()
    """

    def __init__(self, file_name: PathLike, shard_num: int = 1, overwrite: bool = False) -> None:
        if not isinstance(file_name, str | os.PathLike):
            raise ParamValueError(f"file_name must be a path, not {file_name!r}.")
        if not isinstance(shard_num, int) or not 1 <= shard_num <= MAX_SHARDS:
            raise ParamValueError(f"shard_num must be from 1 to {MAX_SHARDS}, not {shard_num!r}.")
        if not isinstance(overwrite, bool):
            raise ParamValueError(f"overwrite must be a bool, not {overwrite!r}.")
        check_local(file_name)
        check_name(os.path.basename(file_name))
        self._path = Path(file_name).absolute()
        self._guard = WriterGuard(self._path)
        self._shard_num = shard_num
        self._overwrite = overwrite
        self._blueprint: Blueprint | None = None
        self._index: list[str] = []
        self._sizes: dict[str, Any] = {}
        self._session: _Session | None = None

    @classmethod
    def open_for_append(cls, file_name: PathLike) -> "FileWriter":
        """Make a writer that appends to the dataset of this shard. Only ``commit`` changes it."""
        writer = cls(file_name)
        transaction, old = lock_dataset(writer._path)
        writer._guard.claim()
        writer._blueprint = old[0].header.blueprint
        writer._session = _Session(transaction, writer._blueprint, len(old), old)
        return writer

    def add_schema(self, content: dict[str, Any], desc: str | None = None) -> None:
        """Set the fields, ``{name: {"type": ..., "shape": [...]}}``, and a description."""
        schema = Schema.native(content)
        with self._guard.lock():
            if self._blueprint:
                raise MRMAddSchemaError("The writer has a schema already.")
            if not isinstance(desc, str | None):
                raise ParamTypeError(f"desc must be a str, not {type(desc).__name__}.")
            self._blueprint = Blueprint(
                schema, schema.index_fields(), Metadata(description=desc or "")
            )

    def add_index(self, index_fields: list[str]) -> None:
        """Choose the fields to index. Without this call, every number and string is indexed."""
        is_list = isinstance(index_fields, list) and index_fields
        if not is_list or not all(isinstance(name, str) for name in index_fields):
            raise ParamTypeError(f"index_fields must be a list of names, not {index_fields!r}.")
        with self._guard.lock():
            if not self._blueprint:
                raise MRMGetMetaError("Call add_schema before add_index.")
            self._check_not_started("add_index")
            chosen = self._blueprint.schema.index_fields(self._index + index_fields)
            self._blueprint, self._index = (
                replace(self._blueprint, index_fields=chosen),
                list(chosen),
            )

    def set_header_size(self, header_size: int) -> None:
        """Set the header's size, from 16 KiB to 128 MiB. It is 16 MiB by default, and can grow."""
        self._set_size("header_size", header_size, HEADER_SIZES, MRMInvalidHeaderSizeError)

    def set_page_size(self, page_size: int) -> None:
        """Set the page size, from 32 KiB to 256 MiB; 32 MiB by default. A row must fit a page."""
        self._set_size("page_size", page_size, PAGE_SIZES, MRMInvalidPageSizeError)

    def write_raw_data(self, raw_data: list[dict[str, Any]], parallel_writer: bool = False) -> None:
        """Write a list of rows. It is divided into one consecutive part for each shard.

        With ``parallel_writer``, whole calls go to the shards in turn instead.

        Raises:
            RowError: A row does not fit. No row of this call is written, and the writer goes on.
        """
        _arguments.flag("parallel_writer", parallel_writer)
        if not isinstance(raw_data, list) or not all(
            issubclass(kind, dict) for kind in set(map(type, raw_data))
        ):
            raise ParamTypeError("raw_data must be a list of dicts.")
        if not raw_data:
            raise UsageError("raw_data is empty.")
        with self._guard.lock():
            session = self._start()
            try:
                records = session.encode(raw_data)
            except Misfit as misfit:
                row = f"row {session.rows + misfit.position}"
                if session.rows:
                    row += f" (item {misfit.position} of this call)"
                raise RowError(f"{self._path}, {row}: {misfit.cause}.") from None
            session.deal(records, parallel_writer)

    def commit(self) -> None:
        """Publish the dataset, whole and durable."""
        with self._guard.lock():
            session = self._start()
            with session.transaction as transaction:
                shards = session.draft.finish()
                if session.old:
                    link(transaction, shards, [shard.path.name for shard in session.old], fit=False)
                else:
                    publish(transaction, self._path.name, shards, self._overwrite, fit=False)
                transaction.commit()

    def _set_size(self, name: str, size: int, allowed: range, error: type[Exception]) -> None:
        if not isinstance(size, int) or size not in allowed:
            limits = f"from {allowed[0]:,} to {allowed[-1]:,}"
            raise error(f"{name} must be a multiple of 4 {limits}, not {size!r}.")
        with self._guard.lock():
            self._check_not_started(f"set_{name}")
            self._sizes[name] = size

    def _check_not_started(self, method: str) -> None:
        if self._session:
            raise UsageError(f"Call {method} before the first write, and not for an append.")

    def _start(self) -> "_Session":
        if not self._blueprint:
            raise UsageError("Call add_schema first.")
        if not self._session:
            folder, name = self._path.parent, self._path.name
            if not self._overwrite and folder.exists():
                check_absent(folder, name, shard_names(name, self._shard_num))
            blueprint = replace(self._blueprint, **self._sizes)
            transaction = Transaction(folder, [name])
            self._guard.claim()
            self._session = _Session(transaction, blueprint, self._shard_num, [])
        if not self._session.transaction.is_open:
            raise DataError(f"The writer of {self._path} has committed or failed. Make a new one.")
        return self._session


class _Session:
    """A writer's state from its first write on."""

    def __init__(
        self, transaction: Transaction, blueprint: Blueprint, shards: int, old: list[Shard]
    ) -> None:
        self.transaction = transaction
        self.old = old
        try:
            self.draft = Draft(transaction.new_path, blueprint, old, shards)
        except BaseException:
            transaction.close()  # Or the traceback would keep the lock, and refuse a second try.
            raise
        self.rows = 0
        self._encoder = Encoder(blueprint, blueprint.page_size)
        self._known_keys = set(blueprint.schema)
        self._next_shard = sum(map(len, old)) % shards

    def encode(self, rows: list[dict[str, Any]]) -> Records:
        schema = self.draft.blueprint.schema
        records = self._encoder.encode(_columns_of(rows, schema))
        if max(map(len, rows)) > len(schema) and (extra := set().union(*rows) - self._known_keys):
            self._known_keys |= extra
            warn(f"Not in the schema, and so not stored: {', '.join(sorted(map(repr, extra)))}.")
        return records

    def deal(self, records: Records, whole: bool) -> None:
        """Spare rows go to the shards in turn, where MindSpore picks them at random."""
        shards = self.draft.shard_count
        share, spare = divmod(len(records), shards)
        if whole:
            counts, spare = {self._next_shard: len(records)}, 1
        else:
            counts = dict.fromkeys(range(shards) if share else (), share)
            counts |= {(self._next_shard + turn) % shards: share + 1 for turn in range(spare)}
        start = 0
        try:
            for number, count in sorted(counts.items()):
                self.draft.add_to(number, records[start : start + count])
                start += count
        except BaseException:
            # Some of the rows may be in the files, so this draft must never be published.
            self.transaction.close()
            raise
        self._next_shard = (self._next_shard + spare) % shards
        self.rows += len(records)


def _columns_of(rows: Sequence[Mapping[str, Any]], names: Iterable[str]) -> dict[str, list[Any]]:
    """Rows as columns. Raises ``Misfit``."""
    columns = {}
    for name in names:
        try:
            columns[name] = list(map(itemgetter(name), rows))
        except KeyError:
            position = next(position for position, row in enumerate(rows) if name not in row)
            raise Misfit(position, f"field {name!r} is missing") from None
    return columns
