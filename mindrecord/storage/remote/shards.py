"""Shards in a store, read as local ones are. Each is fetched when its rows are first needed."""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar
from weakref import WeakSet

import numpy as np

from mindrecord.errors import DamageError, DataError
from mindrecord.format.batch import Array, Batch, Budget, Ints, joined
from mindrecord.format.decoding import Form
from mindrecord.format.encoding import Records
from mindrecord.format.header import (
    HEADER_SIZES,
    PREFIX,
    BadHeader,
    digest,
    json_length,
    parse_header,
)
from mindrecord.format.schema import Field
from mindrecord.storage.encryption import is_encrypted
from mindrecord.storage.remote import store
from mindrecord.storage.remote.cache import Cache, Original
from mindrecord.storage.shards.shard import Shard
from mindrecord.storage.shards.shardset import ShardSet, check_together

T = TypeVar("T")


def read_header(stored_at: store.Url, name: str) -> Original:
    """Of the shard ``name``, which the object ``stored_at`` holds."""
    url = stored_at.parent / name
    start, version = store.read(stored_at, 0, HEADER_SIZES[0])
    if is_encrypted(memoryview(start)):
        raise DataError(f"{url} is encrypted. Copy the dataset to a local folder to read it.")
    try:
        end = PREFIX + json_length(start)
        if end > version.size:
            raise BadHeader("it ends inside its header")
        if end > len(start):
            start += store.read(stored_at, len(start), end - len(start), version)[0]
        return Original(url, version, parse_header(start[PREFIX:end]), stored_at)
    except BadHeader as error:
        raise DamageError(f"{url} is not a MindRecord file, or is damaged: {error}.") from None


class RemoteShard(Shard):
    """Has its header at hand. The use of ``file`` or ``table`` fetches the rest."""

    def __init__(self, original: Original, cache: Cache) -> None:
        self.original, self.cache = original, cache
        self.path, self.header, self.size = original.url, original.header, original.version.size

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteShard, (self.original, self.cache)

    @property
    def file(self) -> Any:  # type: ignore[override]
        return self.cache.open([self.original])[0].file

    @property
    def table(self) -> Array:
        return self.cache.open([self.original])[0].table

    @cached_property
    def fingerprint(self) -> str:
        extras = self.header.extras
        return extras.table_digest if extras else digest(repr(self.original.version).encode())

    def _first_cut_row(self) -> None:
        """Naming the row is not worth a download."""


class _Resident(NamedTuple):
    """The shards that are at hand, as a set of their own."""

    shards: ShardSet
    numbers: frozenset[int]
    #: By shard number, what to add to a row's number to get its number in ``shards``.
    shifts: Ints


class RemoteShardSet(ShardSet):
    resident_shards: int

    def __init__(self, shards: Sequence[RemoteShard], verify: bool = True) -> None:
        self.shards, self.verify = tuple(shards), verify
        self.blueprint = shards[0].header.blueprint
        check_together(shards)
        self.starts = np.cumsum([0, *map(len, shards)], dtype=np.int64)
        self._originals = [shard.original for shard in shards]
        self._cache = shards[0].cache
        self._resident: _Resident | None = None
        #: How many shards the cache holds at once. A read of more than these fetches them in turns.
        self.resident_shards = self._cache.room_for([shard.size for shard in shards])
        _open_sets.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteShardSet, (self.shards, self.verify)

    @property
    def is_ready(self) -> bool:
        return False

    def read(
        self,
        rows: Ints,
        names: Sequence[str],
        form: Form = Form.PLAIN,
        budget: Budget | None = None,
    ) -> Batch:
        numbers, ranks = np.unique(self.shard_of(rows), return_inverse=True)
        if len(numbers) <= self.resident_shards:
            return self._from_copies(
                rows, lambda copies, own: copies.read(own, names, form, budget)
            )
        turns = ranks // self.resident_shards
        part_form = Form.PLAIN if form is Form.STACKED else form
        parts = [self.read(rows[turns == t], names, part_form) for t in range(turns.max() + 1)]
        order = turns.argsort(kind="stable").argsort()
        batch = {name: joined([part[name] for part in parts])[order] for name in names}
        if form is not Form.STACKED:
            return batch
        return {name: _stacked(batch[name], self.blueprint.schema.fields[name]) for name in names}

    def records(self, rows: Ints) -> Records:
        return self._from_copies(rows, ShardSet.records)

    def let_go(self) -> None:
        """Close the copies. The next read finds them in the cache again."""
        self._resident = None
        self._cache.let_go()

    def _from_copies(self, rows: Ints, read: Callable[[ShardSet, Ints], T]) -> T:
        """Call ``read`` with a local set that holds ``rows``, and with their numbers in it."""
        numbers = self.shard_of(rows)
        needed = np.unique(numbers).tolist() or [0]
        resident = self._resident
        if not resident or not resident.numbers.issuperset(needed):
            resident = self._resident = None  # A copy is not deleted while it is held.
            resident = self._resident = self._bring(needed)
        try:
            return read(resident.shards, rows + resident.shifts[numbers])
        except DamageError:  # Only a new copy can tell whether the store's is damaged too.
            resident = self._resident = self._bring(needed)
            return read(resident.shards, rows + resident.shifts[numbers])

    def _bring(self, needed: list[int]) -> _Resident:
        """Fetch what is missing. Racing threads each get a set that serves their own read."""
        fetched = self._cache.open([self._originals[number] for number in needed])
        mapped = self._cache.mapped()
        copies = {n: mapped[o.url] for n, o in enumerate(self._originals) if o.url in mapped}
        copies.update(zip(needed, fetched, strict=True))
        shards = ShardSet(list(copies.values()), self.verify)
        shifts = -self.starts
        shifts[list(copies)] += shards.starts[:-1]
        return _Resident(shards, frozenset(copies), shifts)


_open_sets: WeakSet[RemoteShardSet] = WeakSet()


def _let_go_after_fork() -> None:
    """A worker would keep its parent's copies on the disk, long after they are evicted."""
    for shards in _open_sets:
        shards.let_go()


os.register_at_fork(after_in_child=_let_go_after_fork)


def _stacked(column: Array, field: Field) -> Array:
    """A column of ``Form.PLAIN`` in ``Form.STACKED``."""
    if column.dtype != object or not field.is_blob or field.nullable:
        return column
    if isinstance(column[0], bytes):
        if len(set(map(len, column))) == 1:
            return np.ndarray(len(column), f"S{len(column[0])}", bytearray().join(column))
    elif len({cell.shape for cell in column}) == 1:
        return np.stack(list(column))
    return column
