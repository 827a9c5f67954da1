"""Shards read as one table. Every reader in the package is a layer on this."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from mindrecord.errors import DamageError, DataError
from mindrecord.format.batch import Batch, Budget, Flat, Ints, row_numbers
from mindrecord.format.decoding import Decoder, Form, Mapped
from mindrecord.format.encoding import Records
from mindrecord.format.header import digest
from mindrecord.format.metadata import TokenizerRecord
from mindrecord.format.rowtable import record_sizes
from mindrecord.kernel.fault import BadRecord
from mindrecord.storage import encryption
from mindrecord.storage.shards.shard import Shard


class ShardSet:
    """Thread-safe, picklable and safe after fork: it holds mappings, but no handle or lock."""

    #: How many shards can be read at random together, if there is a limit.
    resident_shards: int | None = None

    def __init__(self, shards: Sequence[Shard], verify: bool = True) -> None:
        self.shards = tuple(shards)
        self.verify = verify
        self.blueprint = shards[0].header.blueprint
        check_together(shards)
        #: Each shard's first row, and then the total.
        self.starts: Ints = np.cumsum([0, *map(len, shards)], dtype=np.int64)
        self._decoder = Decoder(self.blueprint, verify)
        files = tuple(shard.file.view for shard in shards)
        tables = tuple(_table(s) if s.header.extras or not len(s) else None for s in shards)
        self._mapped = Mapped(files, tables, self.starts)

    def __len__(self) -> int:
        return int(self.starts[-1])

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds paths. Only one that starts a child process also holds the key."""
        from multiprocessing.context import get_spawning_popen

        recipes = [shard.__reduce__() for shard in self.shards]
        secrets = self.shards[0].secrets if get_spawning_popen() else None
        return _reopen, (recipes, self.verify, self.fingerprint, secrets)

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint_of(self.shards)

    @property
    def is_ready(self) -> bool:
        """Whether reads have nothing left to fetch or to work out, and so keep nothing."""
        return self._mapped.complete

    def take(
        self, indices: Iterable[int], columns: Iterable[str] | None = None, form: Form = Form.PLAIN
    ) -> Batch:
        return self.read(
            row_numbers(indices, len(self)), self.blueprint.schema.select(columns), form
        )

    def read(
        self,
        rows: Ints,
        names: Sequence[str],
        form: Form = Form.PLAIN,
        budget: Budget | None = None,
    ) -> Batch:
        """As ``take``, for arguments that are already checked. A ``budget`` may cut it short."""
        try:
            return self._decoder.columns(self._map(rows), rows, names, form, budget)
        except BadRecord as fault:
            raise self._damage(rows, fault) from None

    def read_flat(self, rows: Ints, names: Sequence[str], budget: Budget) -> dict[str, Flat]:
        """As ``read``, for local arrays of one dimension that are not nullable."""
        try:
            return self._decoder.flat_columns(self._map(rows), rows, names, budget)
        except BadRecord as fault:
            raise self._damage(rows, fault) from None

    def records(self, rows: Ints) -> Records:
        try:
            return self._decoder.records(self._map(rows), rows)
        except BadRecord as fault:
            raise self._damage(rows, fault) from None

    def runs(self, blobs: bool = True) -> Iterator[Ints]:
        """All row numbers in order, a few megabytes at a time."""
        for start, shard in zip(self.starts, self.shards, strict=False):
            for rows in shard.runs(blobs):
                yield start + rows

    def sizes(self, rows: Ints, blobs: bool = True) -> Ints:
        """The bytes of each row's record."""
        sizes, numbers = np.empty(len(rows), np.int64), self.shard_of(rows)
        order = numbers.argsort(kind="stable")
        for some in filter(len, np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1)):
            number = numbers[some[0]]
            places = self.shards[number].table[rows[some] - self.starts[number]]
            sizes[some] = record_sizes(places, blobs)
        return sizes

    def shard_of(self, rows: Ints) -> Ints:
        return self.starts.searchsorted(rows, side="right") - 1

    def _map(self, rows: Ints) -> Mapped:
        """Work out the row tables that ``rows`` need. Racing threads only repeat each other."""
        mapped = self._mapped
        if mapped.complete:
            return mapped
        tables = list(mapped.tables)
        for number in np.unique(self.shard_of(rows)).tolist():
            if tables[number] is None:
                tables[number] = _table(self.shards[number])
        mapped = self._mapped = Mapped(mapped.files, tuple(tables), self.starts)
        return mapped

    def _damage(self, rows: Ints, fault: BadRecord) -> DamageError:
        number = int(self.shard_of(rows)[fault.position])
        row = int(rows[fault.position] - self.starts[number])
        return self.shards[number].damage(row, fault.cause)


def fingerprint_of(shards: Sequence[Shard]) -> str:
    schema = repr(sorted(shards[0].header.blueprint.schema.items()))
    return digest("".join([schema, *(shard.fingerprint for shard in shards)]).encode())


def _table(shard: Shard) -> memoryview:
    return shard.table.view(np.uint8).data


def check_together(shards: Sequence[Shard]) -> None:
    """That each shard is whole, and that all can be read as one table."""
    tokenized = next((s for s in shards if s.header.blueprint.metadata.tokenizer), shards[0])
    for shard in shards:
        shard.check_length()
        check_alike(shards[0], shard)
        check_alike(tokenized, shard)


def check_alike(first: Shard, other: Shard) -> None:
    one, two = first.header.blueprint, other.header.blueprint
    if one is two:
        return
    check_same_fields(first, other)
    if _clash(one.metadata.classes, two.metadata.classes):
        raise DataError(
            f"{first.path} and {other.path} have different class names. `mindrecord merge` "
            "matches them."
        )
    if one.metadata.tokenizer and two.metadata.tokenizer:
        check_same_tokenizer(first.path, one.metadata.tokenizer, other.path, two.metadata.tokenizer)


def check_same_fields(first: Shard, other: Shard) -> None:
    one, two = first.header.blueprint, other.header.blueprint
    for what, differs in (
        ("schemas", one.schema != two.schema),
        ("format versions", one.version != two.version),
        ("pixel shapes", one.metadata.pixels != two.metadata.pixels),
    ):
        if differs:
            raise DataError(f"{first.path} and {other.path} have different {what}.")


def check_same_tokenizer(
    first: object, ours: TokenizerRecord, other: object, theirs: TokenizerRecord
) -> None:
    if ours.digest != theirs.digest:
        raise DataError(
            f"{first} and {other} were made by different tokenizers, {ours.name} and "
            f"{theirs.name}, so their ids stand for different tokens."
        )


def _clash(one: dict[str, list[str]], two: dict[str, list[str]]) -> bool:
    return any(one[field] != two[field] for field in one.keys() & two.keys())


def _reopen(
    recipes: list[tuple[Callable[..., Shard], tuple[Any, ...]]],
    verify: bool,
    fingerprint: str,
    secrets: encryption.Secrets | None,
) -> ShardSet:
    if secrets:
        encryption.use(secrets)
    shards = ShardSet([make(*arguments) for make, arguments in recipes], verify)
    if shards.fingerprint != fingerprint:
        raise DataError(f"{shards.shards[0].path} has changed since it was opened. Open it again.")
    return shards
